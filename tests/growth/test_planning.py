from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tallytree_core.chaid.planning import planner
from tallytree_core.table.load import load
from tallytree_schemas import limits
from tallytree_schemas.datasets import ReadOptions, Retype
from tallytree_schemas.errors import InvalidRequest, LimitExceeded
from tallytree_schemas.settings import TreeSettings
from tallytree_workers.training import train
from tests.chaid.twin import cut_points
from tests.growth.tables import grow, mixed
from tests.support.shared import shared_path

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("shard_rows", [None, 20, 580])
def test_each_decision_is_recorded_with_its_reason(shard_rows):
    row = np.random.default_rng(0).permutation(1200)
    data = {
        "row": row + 1,
        "id": row * 2 + 5000,
        "name": [f"n{number % 1190}" for number in row],
        "same": ["a"] * 1200,
        "flag": [None if number % 2 else "set" for number in row],
        "unique": row / 7,
        "salary": row**2,
        "few": (row % 10).astype(float),
        "many": row % 11,
        "halves": row % 3 / 2,
        "day": pl.Series(row % 4).cast(pl.Date),
        "size": pl.Series(["low", "high"] * 600, dtype=pl.Enum(["low", "high"])),
        "unwanted": row % 2,
        "f": row % 3 + 1,
        "y": row % 2,
    }
    tree = grow(data, shard_rows=shard_rows, frequency="f", exclude=["unwanted"], max_depth=0)
    by_decision = {}
    for each in tree.decisions:
        by_decision.setdefault(each.decision, set()).add(each.column)
        assert each.reason
    assert by_decision == {
        "left out": {"row", "id", "name", "same", "unwanted", "f"},
        "nominal": {"flag", "y"},
        "ordinal": {"few", "size"},
        "continuous": {"unique", "salary", "many", "halves", "day"},
    }


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(("rows", "shard_rows"), [(500, None), (500, 70), (12_000, None), (12_000, 11_000)])
def test_a_row_number_that_is_declared_categorical_is_left_out(ordered, rows, shard_rows):
    row = np.arange(rows)
    frame = pd.DataFrame({"id": pd.Categorical(row + 1, ordered=ordered), "x": row % 2, "y": row % 2 > 0})
    tree = train(load(frame, shard_rows=shard_rows).table, TreeSettings(target="y"))
    assert [each.column for each in tree.decisions if "identifier" in each.reason] == ["id"]
    assert [node.split_predictor for node in tree.nodes] == ["x", None, None]


@pytest.mark.parametrize("shard_rows", [None, 6000])
def test_different_codes_too_many_for_categories_are_left_out_however_far_apart(shard_rows):
    row = np.arange(12_000)
    frame = pd.DataFrame({"id": pd.Categorical(row**2, ordered=True), "x": row % 2, "y": row % 2 > 0})
    tree = train(load(frame, shard_rows=shard_rows).table, TreeSettings(target="y"))
    assert [each.name for each in tree.predictors] == ["x"]


def test_ordered_codes_that_are_all_different_but_far_apart_serve():
    frame = pd.DataFrame({"x": pd.Categorical(np.arange(200) ** 2, ordered=True), "y": np.arange(200) >= 100})
    assert train(load(frame).table, TreeSettings(target="y")).nodes[0].split_predictor == "x"


def test_a_real_survey_trains_with_no_settings():
    tree = train(load(shared_path("data/ESS8PL.sav")).table, TreeSettings(target="vote"))
    assert "identifier" in next(each.reason for each in tree.decisions if each.column == "idno")
    assert tree.nodes[0].n == sum(node.n for node in tree.nodes if node.depth == 1)


def test_ages_that_happen_to_be_consecutive_are_no_row_number():
    tree = grow({"age": range(18, 78), "y": [age >= 48 for age in range(18, 78)]}, min_parent=31, min_child=30)
    assert [(node.condition.gt, node.condition.le) for node in tree.nodes[1:]] == [(None, 47), (47, None)]


@pytest.mark.parametrize("y", [[0, 1] * 100, [0.5, 1.5] * 100])
def test_constant_predictors_give_a_root_that_says_so(y):
    data = {"text": ["a"] * 200, "number": [1.5] * 200, "row": range(200), "y": y}
    (root,) = grow(data, validation={"folds": 2}).nodes
    assert (root.n, root.stop_reason) == (200, "Every predictor is constant in it (size 200).")
    with pytest.raises(InvalidRequest, match="identifier"):
        grow(data, exclude=["text", "number"])


def test_each_row_left_out_is_counted_once():
    rows = [("a", "u", 1, 1.0, 1.0, "in")] * 3 + [("b", None, 0, 1.0, 1.0, "in")] * 2
    rows += [("a", "v", None, -1.0, 1.0, "out"), ("a", "v", None, 0.0, 1.0, "in"), (None, None, 7, 1.0, 1.0, "in")]
    rows += [("a", "v", 1, 0.4, 1.0, "in"), ("a", "v", 1, None, 1.0, "in"), ("a", "v", 1, 1.0, 0.0, "in")]
    frame = pl.DataFrame(rows, ["x", "z", "y", "f", "w", "part"], orient="row")
    tree = grow(frame, shard_rows=4, where={"part": "in"}, frequency="f", round_frequency=True, influence="w")
    assert {each.reason: each.rows for each in tree.left_out} == {
        "outside the filter": 1,
        "the target is missing": 1,
        "the frequency is missing or rounds to 0": 2,
        "the influence is missing or 0": 1,
        "every predictor is missing": 1,
    }
    assert (tree.target.categories, tree.nodes[0].counts) == ([0, 1], [2, 3])


@pytest.mark.parametrize("seed", range(12))
def test_bins_found_in_rounds_are_those_of_the_joined_column(seed, monkeypatch):
    monkeypatch.setattr(planner, "_RUNS", [4, 512][seed % 2])
    chance = np.random.default_rng(seed)
    x = [chance.normal(size=2000), chance.zipf(1.3, 2000) % 10**9, np.sort(chance.exponential(size=2000).round(2))][
        seed % 3
    ]
    f = [np.ones(2000), chance.zipf(2, 2000), chance.integers(1, 999, 2000) / 10**5][seed // 4]
    bins, x = (
        int(chance.choice([2, 10, 40])),
        [None if row % 50 == 0 else value for row, value in enumerate(x.tolist())],
    )
    data, weighted = {"x": x, "z": [1] * 2000, "f": f, "y": [0, 1] * 1000}, {"frequency": "f"} if seed > 3 else {}
    tree = grow(data, shard_rows=330, predictors=["x", "z"], bins=bins, max_depth=0, **weighted)
    alone = grow(data, predictors=["x", "z"], bins=bins, max_depth=0, **weighted)
    assert tree.predictors[0].cuts == alone.predictors[0].cuts == cut_points(x, f.tolist(), bins)


def test_numbers_kept_as_text_and_retyped_give_the_same_tree(engine):
    frame = mixed().select("height", "age", "kind")
    texts = frame.with_columns(pl.col("height", "age").cast(pl.String))
    engine.datasets.create("t", texts, ReadOptions(text=["height", "age"]))
    engine.datasets.retype("t", Retype(types={"height": "number", "age": "integer"}))
    assert train(engine.datasets.get("t").table, TreeSettings(target="kind")).nodes == grow(frame, "kind").nodes


def test_own_cuts_on_dates():
    days = [date(2024, 1, 1 + row % 30) for row in range(300)]
    tree = grow({"day": days, "y": [day.day > 12 for day in days]}, cuts={"day": ["2024-01-05", "2024-01-12"]})
    assert [(node.condition.gt, node.condition.le) for node in tree.nodes[1:]] == [
        (None, "2024-01-12"),
        ("2024-01-12", None),
    ]


@pytest.mark.parametrize(
    ("order", "branches"), [([1, 2, 3], [(None, 2), (None, None)]), ([3, 2, 1], [([3], None), ([2, 1], None)])]
)
def test_an_order_of_numbers_gives_ranges_only_if_it_ascends(order, branches):
    tree = grow({"x": [1, 2, 3] * 60, "y": [0, 0, 1] * 60}, order={"x": order})
    assert [(node.condition.values, node.condition.le) for node in tree.nodes[1:]] == branches


@pytest.mark.parametrize("scale", ["nominal", "ordinal", "continuous"])
def test_infinite_predictor_values_are_the_ends(scale):
    tree = grow({"x": [-np.inf, 1.5, 2.5, np.inf] * 60, "y": [0, 0, 1, 1] * 60}, types={"x": scale})
    assert [node.counts for node in tree.nodes[1:]] == [[120, 0], [0, 120]]


@pytest.mark.parametrize("shard_rows", [None, 50])
@pytest.mark.parametrize("given", [{}, {"cuts": {"x": ["-Infinity", 1.5]}}])
def test_the_logarithm_of_zero_can_be_cut_off(shard_rows, given):
    tree = grow({"x": [-np.inf, 1.5, np.inf] * 60, "y": [0, 1, 2] * 60}, shard_rows=shard_rows, **given)
    assert tree.predictors[0].cuts == ["-Infinity", 1.5]
    assert [node.counts for node in tree.nodes[1:]] == [[60, 0, 0], [0, 60, 0], [0, 0, 60]]


def test_a_tree_spells_its_filter_as_its_nodes_do():
    data = {"b": [True, False] * 100, "n": [2**60, 3, 4, 5] * 50, "t": ["1", "2"] * 100, "y": [0, 1] * 100}
    where = {"b": ["yes", "no"], "n": {"ge": "4", "lt": "inf", "missing": True}, "t": {"not": 3}}
    tree = grow(data, where=where)
    assert tree.settings.where == {
        "b": [True, False],
        "n": {"ge": 4, "lt": "Infinity", "missing": True},
        "t": {"not": "3"},
    }
    assert tree.nodes[0].n == 150


def test_percentages_are_of_the_training_rows_frequencies():
    data = {"x": ["a", "b", "c"], "y": [0, 1, None], "f": [180, 20, 500]}
    assert len(grow(data, frequency="f", min_parent="20%", min_child="10%").nodes) == 3
    (root,) = grow(data, frequency="f", min_parent="20%", min_child="10.5%").nodes
    assert "`min_child` (10.5% of the rows, or 21)" in root.stop_reason


@pytest.mark.parametrize("shard_rows", [None, 4000])
def test_too_many_categories_or_classes_name_the_column(shard_rows):
    data = {"word": [f"w{row // 2}" for row in range(2 * limits.CATEGORIES + 2)], "y": [0, 1] * (limits.CATEGORIES + 1)}
    for target, field in (("y", "predictors"), ("word", "target")):
        with pytest.raises(LimitExceeded, match="'word'") as raised:
            grow(data, target, shard_rows)
        assert raised.value.extra["field"] == field


REFUSED = [
    ("target", {"target": "knd"}),
    ("target", {"target": "day"}),
    ("target", {"target": "endless"}),
    ("target", {"target": "nothing"}),
    ("predictors", {"predictors": ["age", "kind"]}),
    ("predictors", {"predictors": ["age", "age"]}),
    ("predictors", {"predictors": ["share"], "frequency": "share"}),
    ("predictors", {"predictors": ["nothing"]}),
    ("exclude", {"exclude": ["agee"]}),
    ("exclude", {"exclude": ["age"], "predictors": ["grade"]}),
    ("types", {"types": {"colour": "continuous"}}),
    ("order", {"order": {"colour": ["red", "green"]}}),
    ("order", {"order": {"grade": [1, 2, 3, 4, 5, "5"]}}),
    ("order", {"order": {"grade": [1, "two"]}}),
    ("order", {"order": {"grade": [1, 2, 3, 4, 5]}, "types": {"grade": "nominal"}}),
    ("cuts", {"cuts": {"age": [40, 30]}}),
    ("cuts", {"cuts": {"age": [None]}}),
    ("cuts", {"cuts": {"colour": ["red"]}}),
    ("cuts", {"cuts": {"age": [40]}, "predictors": ["grade"]}),
    ("scores", {"scores": [1, 2, 3]}),
    ("scores", {"scores": [1, 2], "types": {"kind": "ordinal"}}),
    ("scores", {"scores": [1, 1, 1], "types": {"kind": "ordinal"}}),
    ("where", {"where": {"age": 3}}),
    ("where", {"where": {"age": "old"}}),
    ("where", {"where": {"colour": {"gt": "red"}}}),
    ("frequency", {"frequency": "colour"}),
    ("frequency", {"frequency": "kind"}),
    ("frequency", {"frequency": "amount"}),
    ("frequency", {"frequency": "endless"}),
    ("round_frequency", {"round_frequency": True}),
    ("influence", {"frequency": "share", "influence": "share"}),
    ("costs", {"costs": {"0": {"9": 2}}}),
    ("costs", {"target": "amount", "costs": {"0": {"1": 2}}}),
    ("statistic", {"target": "amount", "statistic": "pearson"}),
    ("resplit", {"resplit": True, "method": "exhaustive"}),
    ("min_parent", {"min_parent": 50}),
    ("min_child", {"min_parent": "2%", "min_child": "2%"}),
    ("min_child", {"min_child": "0%"}),
    ("force_first", {"force_first": "age", "predictors": ["grade"]}),
    ("force_first", {"force_first": "age", "max_depth": 0}),
    ("validation", {"validation": {"holdout": 0.9999}}),
    ("validation", {"validation": {"holdout": 0.0001}}),
]


@pytest.mark.parametrize(("field", "settings"), REFUSED)
def test_a_contradiction_names_its_field(field, settings):
    frame = mixed(200).with_columns(endless=pl.col("share") / pl.col("times"), nothing=pl.lit(None, pl.Int64))
    with pytest.raises(InvalidRequest) as raised:
        grow(frame, **{"target": "kind"} | settings)
    assert raised.value.extra["field"] == field


def test_an_empty_table_is_refused():
    with pytest.raises(InvalidRequest, match="no row"):
        grow(mixed().clear(), "kind")
