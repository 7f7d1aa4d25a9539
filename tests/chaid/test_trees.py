"""Whole trees on seeded synthetic tables, held to the twin under the options that no SPSS output covers."""

import numpy as np
import polars as pl
import pytest

from tallytree_core.table.load import load
from tallytree_schemas.settings import TreeSettings
from tallytree_workers.training import train
from tests.chaid.compare import assert_same_tree
from tests.chaid.twin import Twin

PREDICTORS = {"colour": "nominal", "grade": "ordinal", "amount": "continuous", "echo": "nominal", "flag": "nominal"}
OPTIONS = {
    "defaults": {},
    "exhaustive": {"method": "exhaustive"},
    "resplit": {"resplit": True, "alpha_merge": 0.01},
    "frequency": {"frequency": "f"},
    "rounded": {"frequency": "f", "round_frequency": True},
    "influence": {"influence": "w"},
    "both_weights": {"frequency": "f", "influence": "w", "method": "exhaustive"},
    "unadjusted": {"bonferroni": False, "alpha_merge": 0.2, "alpha_split": 0.01},
    "shares": {"min_parent": "12.5%", "min_child": "5%", "frequency": "f", "bins": 4},
    "forced": {"force_first": "flag", "cuts": {"amount": [-0.5, 0.0, 1.25]}},
    "tiny_nodes": {"min_parent": 2, "min_child": 1, "max_depth": 5, "alpha_split": 0.5},
}
TARGETS = {
    "binary": ("nominal", {}),
    "costs": ("nominal", {"costs": {"0": {"1": 2.5}, "2": {"0": 4, "1": 0.5}}}),
    "likelihood_ratio": ("nominal", {"statistic": "likelihood_ratio"}),
    "ordinal": ("ordinal", {}),
    "scores": ("ordinal", {"scores": [0, 1, 3]}),
    "continuous": ("continuous", {}),
}


def synthetic_table(seed, target, rows=400):
    """Every column but the case weight has gaps, and `echo` is `colour` renamed, so the two always tie."""
    rng = np.random.default_rng(seed)
    colour, grade, amount = rng.integers(6, size=rows), rng.integers(5, size=rows), rng.normal(size=rows).round(1)
    latent = rng.normal(size=6)[colour] + 0.5 * (grade - 2) + amount * (grade > 1) + rng.normal(0, 0.6, rows)
    y = latent.round(1) if target == "continuous" else np.digitize(latent, [0] if target == "binary" else [-0.7, 0.7])
    columns = {
        "colour": np.array(list("abcdef"))[colour],
        "grade": grade * 10,
        "amount": amount,
        "flag": rng.choice(["p", "q"], rows),
        "y": y,
        "f": rng.choice([0, 0.1, 0.5, 0.7, 1, 1.5, 2.3], rows),
    }
    gaps = {name: np.flatnonzero(rng.random(rows) < rng.choice([0.02, 0.2])) for name in columns}
    gaps["amount"] = np.flatnonzero((latent > rng.normal()) & (rng.random(rows) < 0.25))
    frame = pl.DataFrame([pl.Series(name, values).scatter(gaps[name], None) for name, values in columns.items()])
    return frame.with_columns(echo=pl.col("colour").str.to_uppercase(), w=rng.choice([0.5, 1, 3], rows))


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("target", TARGETS)
def test_the_tree_is_the_twins(target, options, seed=0):
    frame = synthetic_table([seed, list(TARGETS).index(target), list(OPTIONS).index(options)], target)
    scale, of_target = TARGETS[target]
    settings = {"target": "y", "predictors": list(PREDICTORS), "types": PREDICTORS | {"y": scale}}
    settings |= {"min_parent": 30, "min_child": 12} | of_target | OPTIONS[options]
    twin = Twin(frame.to_dicts(), **settings)
    tree = train(load(frame, shard_rows=128).table, TreeSettings(**settings)).model_dump()
    assert len(twin.nodes) > 1
    assert_same_tree(tree["nodes"], twin.nodes, 1e-7)
    assert [node["parent"] for node in tree["nodes"]] == [node["parent"] for node in twin.nodes]
    assert tree["risk"] == pytest.approx(twin.risk, rel=1e-7)
