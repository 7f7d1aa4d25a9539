"""Compile the kernels ahead of their first use, by running small jobs: `python -m tallytree_service.warm_up`."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tallytree_core.scoring.scored_csv import scored_csv
from tallytree_core.scoring.scorer import Scorer
from tallytree_schemas.counts import CrosstabQuery, IndependenceQuery
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.settings import TreeSettings
from tallytree_service.engine import Engine
from tallytree_service.settings import ServiceSettings
from tallytree_workers.training import train

_ROWS = 140_000  # Enough for a column with four-byte codes, and for the ADtree to use bitmaps.
_COLUMNS = ["narrow", "wide", "widest"]
_TRAININGS: list[dict[str, Any]] = [
    {},
    {"frequency": "weight", "validation": {"holdout": 0.2}},
    {"influence": "weight", "method": "exhaustive"},
    {"resplit": True, "where": {column: {"ge": 1} for column in _COLUMNS}},
]


def compile_kernels() -> None:
    row = np.arange(_ROWS)
    amount = row % 3 * 4.5 + row % 300 / 100 + row % 7 / 10
    columns = dict(zip(_COLUMNS, (row % 3, row % 300, row % 70_000), strict=True))
    frame = pl.DataFrame(columns | {"weight": row % 4 / 3 + 0.5, "amount": amount, "high": amount > 6})
    with tempfile.TemporaryDirectory() as folder:
        settings = ServiceSettings(data_dir=Path(folder), redis_url=None)
        with closing(Engine(settings, durable=False)) as engine:
            for write in (frame.write_ndjson, frame.with_columns(id=row).write_csv):
                write(file := Path(folder, "table"))
                engine.datasets.create("file", file, ReadOptions(), replace=True)
            engine.datasets.create("t", frame, ReadOptions())
            _count(engine)
            engine.datasets.append("t", frame.head(10), ReadOptions())
            _count(engine)
            table = engine.datasets.get("t").table
            for target in ("high", "amount"):
                for options in _TRAININGS:
                    tree = train(table, TreeSettings(target=target, predictors=_COLUMNS, **options))
                list(scored_csv(Scorer(tree).score(table)))
                Scorer(tree).evaluate(table)


def _count(engine: Engine) -> None:
    for x, y in zip(_COLUMNS, ["high", *_COLUMNS], strict=False):
        engine.counting.counts("t", [{x: 1, y: 1}, {x: {"ge": 1}, y: [0, 1]}])
        engine.counting.count("t", {x: 0, y: 0})
        engine.counting.crosstab("t", CrosstabQuery(by=[x], where={y: 1}))
        engine.counting.independence("t", IndependenceQuery(x=x, y=y))
    engine.counting.adtree("t")


if __name__ == "__main__":
    compile_kernels()
