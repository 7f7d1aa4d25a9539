"""Polars reads the names "^…$" and "*" as patterns. To us they are names like any other."""

import io
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import tallytree

ROW = np.arange(20_000)
COLUMNS = {
    "text": [["=a", "b", "c", None][row % 4] for row in ROW],
    "whole": [int(row % 50) if row % 9 else None for row in ROW],
    "number": [row * 0.37 % 11 if row % 7 else None for row in ROW],
    "day": [date(2020, 1, 1) + timedelta(int(row % 30)) for row in ROW],
    "weight": ROW % 3 + 0.5,
    "y": np.where(ROW % 4 + ROW % 50 / 12 + ROW * 0.37 % 11 / 3 + ROW % 30 / 8 > 7, "yes", "no"),
}
WRITERS = {"csv": pl.DataFrame.write_csv, "parquet": pl.DataFrame.write_parquet, "jsonl": pl.DataFrame.write_ndjson}


def answers(names, form):
    source = pl.DataFrame({names[name]: values for name, values in COLUMNS.items()})
    if form in WRITERS:
        WRITERS[form](source, file := io.BytesIO())
        source = file.getvalue()
    with tallytree.open() as client:
        dataset = client.upload("t", source)
        dataset.append(source)
        yield dataset.count({names["text"]: {"not": "b"}, names["number"]: {"gt": 3}, names["day"]: "2020-01-03"})
        yield dataset.crosstab([names["text"], names["whole"]], top=3).to_polars().rows()
        yield dataset.independence(names["text"], names["y"], [names["day"]]).statistic
        for target in ("y", "number"):
            tree = dataset.train(names[target], frequency=names["weight"], validation={"folds": 2})
            yield [node.n for node in tree.nodes], tree.validation.risk, tree.evaluate(source).risk
            yield tree.score(source).rows(), tree.segments().height


@pytest.mark.parametrize("form", ["frame", *WRITERS])
def test_a_name_that_looks_like_a_pattern_changes_no_answer(form):
    patterns = {name: f"^{name[0]}.*{place}$" for place, name in enumerate(COLUMNS)} | {"whole": "*"}
    assert list(answers(patterns, form)) == list(answers({name: name for name in COLUMNS}, form))
