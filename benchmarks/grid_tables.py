"""The grid's tables, synthetic unless called real. Each has text predictors, and the TARGETS.

Those that are held out have never been profiled, and must stay so.
"""

import numpy as np
import polars as pl

from benchmarks.harness import DATA

TARGETS = ["y", "amount", "grade", "weight"]
"""Binary; numeric; the fifths of `amount`; and a survey's weight."""


def with_targets(columns, y, amount):
    weight = np.random.default_rng(1).uniform(0.2, 3, len(y)).round(2)
    grade = np.quantile(amount, [0.2, 0.4, 0.6, 0.8]).searchsorted(amount)
    return pl.DataFrame(columns | dict(zip(TARGETS, (y, amount, grade, weight), strict=True)))


def as_codes(frame):
    """The predictors as arrays of category numbers, for the peers."""
    codes = frame.drop(TARGETS).select(pl.all().rank("dense").fill_null(0))
    return {series.name: series.to_numpy() for series in codes}


def synthetic(rows, arities, skew=1, missing=0):
    rng = np.random.default_rng([rows, len(arities)])
    codes = {f"c{i}": (arity * rng.random(rows) ** skew).astype(np.uint32) for i, arity in enumerate(arities)}
    signal = sum(rng.normal(0, 0.5, arities[i])[codes[f"c{i}"]] for i in range(4))
    labels = pl.Series([f"v{code}" for code in range(max(arities))])
    columns = {name: labels.gather(each) for name, each in codes.items()}
    if missing:
        columns = {name: each.set(pl.Series(rng.random(rows) < missing), None) for name, each in columns.items()}
    amount = np.round(signal + rng.normal(size=rows), 2)
    return with_targets(columns, (rng.logistic(size=rows) < signal).astype(np.int64), amount)


def real(frame, y, amount):
    text = frame.select(pl.col(pl.String))
    columns = {f"c{i}": series for i, series in enumerate(text) if series.n_unique() < frame.height / 10}
    return with_targets(columns, frame[y].cast(pl.Int64), frame[amount].cast(pl.Float64).to_numpy())


TABLES = {
    "tiny, real (penguins)": lambda: real(
        pl.read_csv(DATA / "penguins.csv", null_values="NA")
        .drop_nulls("body_mass_g")
        .with_columns(pl.col("year").cast(pl.String), long=pl.col("bill_length_mm") > 45),
        "long",
        "body_mass_g",
    ),
    "middling, real (job-change)": lambda: real(pl.read_csv(DATA / "job-change.csv.gz"), "target", "training_hours"),
    "middling, wide": lambda: synthetic(20_000, [3, 5, 8, 13] * 125),
    "middling, 90% missing": lambda: synthetic(200_000, [4, 9, 20, 50] * 5, missing=0.9),
    "large, skewed": lambda: synthetic(3_000_000, [3, 7, 30, 90] * 3, skew=5),
    "large, many-valued": lambda: synthetic(1_000_000, [6, 40, 250, 700, 15, 900, 4, 100], skew=2),
    "held out, real (bank)": lambda: real(
        pl.read_csv(DATA / "bank-additional-full.csv", separator=";", infer_schema_length=None).with_columns(
            pl.col("y") == "yes"
        ),
        "y",
        "duration",
    ),
    "held out, mixed": lambda: synthetic(1_500_000, [2, 11, 60, 170, 5, 24] * 4, skew=3, missing=0.3),
}
