"""Small tables that other CHAID tools get wrong. A pair of numbers is a category's rows of "no" and of "yes"."""

import re

import numpy as np
import polars as pl
import pytest

from tallytree_core.export import export
from tallytree_core.table.load import load
from tallytree_schemas.settings import TreeSettings
from tallytree_workers.training import train


def table(counts):
    rows = [(x, y) for x, pair in counts.items() for y, n in zip(["no", "yes"], pair, strict=True) for _ in range(n)]
    return pl.DataFrame(rows, ["x", "y"], orient="row")


def grow(columns, **settings):
    settings = {"target": "y", "min_parent": 31, "min_child": 30} | settings
    return train(load(pl.DataFrame(columns)).table, TreeSettings(**settings))


def branches(tree):
    return [node.condition.values or (node.condition.gt, node.condition.le) for node in tree.nodes if node.parent == 0]


def test_noise_seldom_splits():
    def splits(rng):
        return len(grow({"x": rng.choice(list("abcdefghij"), 1000), "y": rng.integers(2, size=1000)}).nodes) > 1

    assert sum(splits(np.random.default_rng(seed)) for seed in range(200)) <= 10


def test_a_small_category_merges_and_the_split_is_kept():
    assert branches(grow(table({"a": (0, 10), "b": (90, 10), "c": (50, 50)}))) == [["a", "c"], ["b"]]


@pytest.mark.parametrize("weight", ["frequency", "influence"])
def test_weights_of_one_change_nothing(weight):
    root = grow(table({"a": (50, 50), "b": (0, 50)}).with_columns(w=1.0), **{weight: "w"}).nodes[0]
    assert (root.statistic, root.df) == (pytest.approx(37.5), 1)


def test_frequencies_stand_for_rows():
    collapsed = table({"a": (1, 1), "b": (1, 1)}).with_columns(f=np.array([400, 100, 100, 400]))
    tree, expanded = grow(collapsed, frequency="f"), grow(table({"a": (400, 100), "b": (100, 400)}))
    assert (tree.nodes, tree.risk) == (expanded.nodes, expanded.risk)
    assert tree.nodes[0].statistic == pytest.approx(360)


@pytest.mark.parametrize("codes", [(1, 2, 3), (10, 20, 30), (0.25, 0.5, 0.75)])
def test_only_the_order_of_ordinal_codes_matters(codes):
    tree = grow(table(dict(zip(codes, [(45, 5), (45, 5), (5, 45)], strict=True))), types={"x": "ordinal"})
    assert branches(tree) == [(None, codes[1]), (codes[1], None)]
    assert tree.nodes[0].statistic == pytest.approx(91.87, abs=0.005)


def test_text_keeps_its_declared_order():
    tree = grow(table({"high": (0, 50), "low": (50, 0), "mid": (0, 50)}), order={"x": ["low", "mid", "high"]})
    assert tree.predictors[0].type == "ordinal"
    assert branches(tree) == [["low"], ["mid", "high"]]
    assert all("mid, high" in export(tree, format) for format in ("text", "svg", "dot"))


def test_rows_with_no_target_are_left_out_and_reported():
    unlabelled = pl.DataFrame({"x": ["b"] * 40, "y": pl.Series([None] * 40, dtype=pl.String)})
    tree = grow(pl.concat([table({"a": (50, 0), "b": (0, 20)}), unlabelled]), min_child=10)
    assert [node.counts for node in tree.nodes] == [[50, 20], [50, 0], [0, 20]]
    assert [entry.rows for entry in tree.left_out] == [40]


def test_a_numeric_target_splits_on_its_mean_and_not_on_its_spread():
    x, noise = np.repeat(["a", "b"], 60), np.tile(np.linspace(-1, 1, 60), 2)
    assert branches(grow({"x": x, "y": np.repeat([10, 100], 60) + noise})) == [["a"], ["b"]]
    assert branches(grow({"x": x, "y": 10 + np.repeat([1, 30], 60) * noise})) == []


def test_exhaustive_chaid_may_keep_every_category():
    tree = grow(table({"a": (90, 10), "b": (50, 50), "c": (10, 90)}), method="exhaustive")
    assert branches(tree) == [["a"], ["b"], ["c"]]
    assert tree.nodes[0].statistic == pytest.approx(128)


def test_raw_ages_become_two_open_ranges():
    ages = np.repeat(np.arange(18, 78), 10)
    assert branches(grow({"age": ages, "y": ages >= 48})) == [(None, 47), (47, None)]


def test_ten_rows_give_a_root_that_says_why():
    (root,) = grow(table({"a": (5, 0), "b": (0, 5)}), min_parent=100, min_child=50).nodes
    assert {"min_parent", "100", "10"} <= set(re.findall(r"\w+", root.stop_reason))


@pytest.mark.parametrize(
    ("counts", "settings", "cause"),
    [
        ({"a": (50, 0), "b": (0, 50)}, {"max_depth": 0}, "max_depth"),
        ({"a": (50, 0), "b": (0, 29)}, {}, "min_child"),
        ({"a": (26, 24), "b": (24, 26)}, {}, "alpha_split"),
    ],
)
def test_a_stop_reason_names_its_own_cause_and_no_other(counts, settings, cause):
    (root,) = grow(table(counts), **settings).nodes
    assert [name for name in ("max_depth", "min_parent", "min_child", "alpha_split") if name in root.stop_reason] == [
        cause
    ]


@pytest.mark.parametrize("classes", [(0, 1), ("no", "yes"), (False, True)])
def test_a_two_valued_target_is_classified_in_its_own_type(classes):
    tree = grow({"x": np.repeat(["a", "b"], 50), "y": np.repeat(classes, 50)})
    assert tree.target.type == "nominal"
    assert [(type(node.predicted), node.predicted) for node in tree.nodes[1:]] == [(type(y), y) for y in classes]


def test_two_hundred_labels_fall_into_their_two_kinds():
    labels = np.repeat(np.arange(200), 100)
    yes = np.tile(np.arange(100), 200) < np.where(labels % 2, 70, 30)
    tree = grow({"x": [f"v{label:03}" for label in labels], "y": yes})
    assert branches(tree) == [[f"v{label:03}" for label in range(start, 200, 2)] for start in (0, 1)]
