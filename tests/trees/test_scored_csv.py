"""Scored CSV, strung together from dictionaries, beside its twin: the whole frame, written by Polars."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from tallytree_core.export.files import csv_text
from tallytree_core.scoring.scored_csv import scored_csv
from tallytree_core.scoring.scorer import Scorer
from tallytree_core.table.load import load
from tests.trees.planted import AWKWARD, counted, grow

pytestmark = pytest.mark.kernels

POOLS = {
    "x": ["a", "b", "never seen", None],
    "=text": [*AWKWARD, '"', '"\n"', "a\r\nb", "x" * 31, "y" * 32, "z" * 700, None],
    "node": [1, -2, 2**60, None],
    "dose": [0.1, 1e-30, 1 / 3, None],
    "day": [date(2020, 2, 29), None],
    "moment": [datetime(2020, 2, 29, 1, 2, 3), None],
    "flag": [True, False, None],
}


@pytest.fixture(scope="module")
def scorer():
    return Scorer(grow(counted(a=(50, 10), b=(10, 80))))


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(("rows", "shard_rows"), [(0, None), (1, None), (300, 70), (60_000, None)])
def test_it_is_what_polars_writes(scorer, rows, shard_rows, as_file, tmp_path):
    rng = np.random.default_rng(rows)
    source = pl.DataFrame({name: pl.Series(pool)[rng.integers(0, len(pool), rows)] for name, pool in POOLS.items()})
    if as_file:
        source.write_csv(source := tmp_path / "rows.csv")
    given = load(source, like=scorer.specs, keep_extra=True, shard_rows=shard_rows)
    scores = scorer.score(given.table)
    assert b"".join(scored_csv(scores, given)).decode() == csv_text(scores.after(given.as_written()))
    for only in (["node"], ["unseen", "probabilities"]):
        assert b"".join(scored_csv(scores, only=only)).decode() == csv_text(scores.to_frame(only))
