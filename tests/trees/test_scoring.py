"""Scoring rows that differ from those of training, and loading trees that differ from what was saved."""

import json
from contextlib import suppress
from datetime import date, datetime
from typing import get_args

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallytree_core.export import export
from tallytree_core.scoring.gains import training_fit
from tallytree_core.scoring.saved import load_tree
from tallytree_core.scoring.scorer import Scorer
from tallytree_core.scoring.slots import ValueSlots
from tallytree_core.table.load import load
from tallytree_schemas.datasets import ColumnSpec, ReadOptions
from tallytree_schemas.errors import DoesNotFit, TallytreeError, UnreadableTree
from tallytree_schemas.trees import ExportFormat
from tests.trees.planted import counted, frame_of, grow, plant

pytestmark = pytest.mark.kernels

TWO = counted(a=(50, 0), b=(0, 80))


def recoded(**columns):
    return TWO.with_columns(pl.col(name).replace_strict(values) for name, values in columns.items())


def test_an_unseen_category_follows_the_largest_child_and_is_flagged():
    scores = Scorer(grow(TWO)).score([{"x": "a", "other": [1]}, {"x": "new"}, {"x": None}, {}])
    assert scores.predicted.to_list() == ["no", "yes", "yes", "yes"]
    assert scores.unseen.tolist() == [False, True, True, True]
    assert scores.probabilities.tolist() == [[1, 0], [0, 1], [0, 1], [0, 1]]


@pytest.mark.parametrize("classes", [(0, 1), (False, True), ("0a", "1"), (date(2020, 1, 1), date(2021, 1, 1))])
def test_predictions_are_of_the_targets_own_type(classes):
    frame = recoded(y=dict(zip(("no", "yes"), classes, strict=True)))
    scores = Scorer(grow(frame, types={"y": "nominal"})).score(frame)
    assert scores.predicted.equals(frame["y"], check_dtypes=True)
    assert scores.classes == list(classes)


@pytest.mark.parametrize(("scale", "predicted"), [("ordinal", ["no", "yes", "no"]), ("nominal", ["no", "yes", "yes"])])
def test_decimals_are_scored_in_a_column_of_whole_numbers(scale, predicted):
    scorer = Scorer(grow(recoded(x={"a": 1, "b": 2}), types={"x": scale}))
    frame = pl.DataFrame({"x": [1.0, 1.5, 0.5]})
    for source in (frame, frame.to_dicts(), [{"x": "1"}, {"x": 1.5}, {"x": "0.5"}], load(frame).table):
        assert scorer.score(source).predicted.to_list() == predicted


def test_times_are_scored_in_a_column_of_dates():
    scorer = Scorer(grow(recoded(x={"a": date(2020, 1, 1), "b": date(2020, 6, 1)})))
    frame = pl.DataFrame({"x": [datetime(2020, 1, 1), datetime(2020, 1, 1, 12)]})
    for source in (frame, load(frame).table):
        assert scorer.score(source).predicted.to_list() == ["no", "yes"]


def test_many_ranges_and_many_blocks_of_rows():
    x = np.arange(70_000)
    frame = pl.DataFrame({"x": x / 7, "y": x // 1000 % 2})
    tree = grow(frame, bins=70, max_depth=1)
    assert len(tree.nodes) == 71
    assert np.array_equal(Scorer(tree).score(frame).node, x // 1000 + 1)


def test_what_training_called_missing_is_missing_everywhere():
    tree = grow(counted(**{"?": (50, 0), "b": (0, 80), "c": (40, 40)}), ReadOptions(missing=["?"]), force_first="x")
    frame = pl.DataFrame({"x": ["?", None, ""]})
    expected = Scorer(tree).score([{"x": None}]).node.tolist() * 3
    for source in (frame, frame.to_dicts(), load(frame).table):
        assert Scorer(tree).score(source).node.tolist() == expected


def test_codes_are_scored_by_a_tree_that_knows_their_labels():
    tree = grow(TWO)
    tree.predictors[0].column = ColumnSpec(name="x", type="text", labels={"1": "a", "2": "b"})
    frame = pl.DataFrame({"x": [1, 2]})
    for source in (frame, frame.to_dicts(), load(frame).table):
        assert Scorer(tree).score(source).predicted.to_list() == ["no", "yes"]


def test_rows_that_do_not_fit_are_refused_with_their_column():
    scorer = Scorer(grow(recoded(x={"a": 1, "b": 2})))
    for frame in (pl.DataFrame({"x": ["1", "many"]}), pl.DataFrame({"z": [1]})):
        for source in (frame, frame.to_dicts(), load(frame).table):
            with pytest.raises(DoesNotFit) as raised:
                scorer.score(source)
            assert raised.value.extra["column"] == "x"


def test_every_row_is_scored_however_few_or_empty():
    for tree in (grow(TWO), grow(TWO, max_depth=0)):
        for source in ([], TWO.clear(), [{"x": None}] * 2, pd.DataFrame({"x": [None, np.nan]})):
            assert Scorer(tree).score(source).to_frame().height == len(source)


def test_a_scored_file_keeps_its_own_columns_as_they_were_written(tmp_path):
    (tmp_path / "rows.csv").write_text("Node,zip,X,price\n7,01234,a,1.50\n")
    assert Scorer(grow(TWO)).scored_file(tmp_path / "rows.csv").row(0, named=True) == {
        "Node": "7",
        "zip": "01234",
        "X": "a",
        "price": "1.50",
        "node_2": 1,
        "predicted": "no",
        "probability_no": 1,
        "probability_yes": 0,
        "unseen": False,
    }


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda tree: tree.update(format=99, nodes="of a new kind"), "Upgrade"),
        (lambda tree: tree["nodes"][2].update(id=10**6), "position"),
        (lambda tree: tree["nodes"][1].update(parent=2), "after its parent"),
        (lambda tree: tree["nodes"][1].update(default_child=True), "one default child"),
        (lambda tree: tree["nodes"][1].update(predicted="maybe"), "unknown class"),
        (lambda tree: tree["nodes"][1]["condition"].update(le=5), "gap"),
        (lambda tree: tree["nodes"][1]["condition"].update(le="1; DROP TABLE t"), "not integer"),
        (lambda tree: tree["nodes"].pop(), "two branches"),
        (lambda tree: tree.pop("target"), "target"),
    ],
)
def test_a_damaged_tree_is_refused_with_the_reason(damage, words):
    saved = json.loads(export(grow(recoded(x={"a": 1, "b": 2})), "json"))
    damage(saved)
    with pytest.raises(UnreadableTree, match=words):
        load_tree(json.dumps(saved))


@pytest.mark.parametrize("saved", [b"", b"\xff\xfe", b"[]", b'{"nodes": ', b"[" * 100_000])
def test_what_is_no_tree_is_refused(saved):
    with pytest.raises(UnreadableTree):
        load_tree(saved)


def test_an_infinite_statistic_survives_saving():
    tree = grow(recoded(y={"no": 0.5, "yes": 2.5}))
    assert load_tree(export(tree, "json")) == tree
    assert tree.nodes[0].statistic == np.inf


ROWS = frame_of(60, 0)
SAVED = [
    export(plant(ROWS, seed, target, depth=2), "json") for seed, target in enumerate(["class", "amount", "launch"])
]
EDITS = [None, -1, 0, 1, 3, 2**70, 0.5, 1e308, "NaN", "Infinity", "", "text", "date", "2020-01-01", True, [], [1], {}]


@settings(max_examples=150)
@given(st.sampled_from(SAVED), st.randoms(use_true_random=True), st.sampled_from(EDITS))
def test_an_edited_tree_is_refused_or_works(saved, rng, edit):
    fields = json.loads(saved)
    holder, key = fields, rng.choice(["nodes", "nodes", "nodes", *fields])
    while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.9:
        holder = holder[key]
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    holder[key] = edit
    with suppress(TallytreeError):
        tree = load_tree(json.dumps(fields))
        assert all(export(tree, format) for format in get_args(ExportFormat))
        assert training_fit(tree).gains
        assert all(tree.nodes[node].split_predictor is None for node in Scorer(tree).score(ROWS).node)
        assert Scorer(tree).evaluate(ROWS).n > 0


def test_whole_numbers_and_decimals_find_each_other():
    whole = ValueSlots([2**53 + 1, 3, 2**53, 2**54 + 1], ColumnSpec(name="x", type="integer"))
    assert whole.of(pl.Series([3, 2**53 + 1, 2**54, None])).tolist() == [2, 1, 5, 0]
    assert whole.of(pl.Series([3.0, 3.5, 2.0**53, 2.0**54, None])).tolist() == [2, 5, 3, 4, 0]
    decimals = ValueSlots([0.5, 2.0**53], ColumnSpec(name="x", type="number"))
    assert decimals.of(pl.Series([0, 2**53 + 1, None])).tolist() == [3, 2, 0]


@pytest.mark.parametrize("where", [None, {"wave": {"not": 1}}, {"wave": {"ge": 2}}])
def test_a_file_is_judged_as_it_would_be_if_it_were_stored(tmp_path, where):
    scorer = Scorer(grow(recoded(x={"a": 1, "b": 2}).with_columns(z=pl.int_range(pl.len()) % 2)))
    (path := tmp_path / "rows.csv").write_text("x,Z,wave,y\n1,0,1.0,no\n2,1,2.0,no\n2,1,2.0,yes\nNA,NA,2.0,no\n")
    found = scorer.evaluate(path, where=where)
    assert found == scorer.evaluate(load(path).table, where=where)
    assert found.n == (2 if where else 3)
