"""A tree depends on its rows and settings alone: not on their order, the shards, the threads or the batches."""

import numpy as np
import polars as pl
import pytest

from tallytree_core.chaid import shuffle
from tallytree_core.chaid.mapping import mapper
from tallytree_core.chaid.planning import planner
from tallytree_core.hashing import hash_values
from tallytree_core.table.load import load
from tallytree_core.table.where import matching_rows
from tallytree_schemas.errors import LimitExceeded
from tallytree_schemas.settings import TreeSettings
from tallytree_workers import spans, stages
from tallytree_workers.training import train
from tests.growth.tables import PREDICTORS, grow, mixed

pytestmark = pytest.mark.kernels

SMALL = {"predictors": PREDICTORS, "min_parent": 40, "min_child": 15, "max_depth": 4}
JOBS = [
    {"target": "kind"},
    {"target": "kind", "frequency": "share"},
    {"target": "kind", "frequency": "share", "influence": "pull", "predictors": PREDICTORS[:4]},
    {"target": "price"},
    {"target": "amount", "where": {"age": {"gt": 30}}},
    {"target": "amount", "frequency": "share", "influence": "pull"},
]


@pytest.fixture
def tiny_tasks(monkeypatch):
    """Make a small table take the paths of a huge one."""
    monkeypatch.setattr(spans, "TASK_CELLS", (100, 9000))
    monkeypatch.setattr(stages, "BATCH_BYTES", (20_000, 20_000))
    monkeypatch.setattr(shuffle, "_REDUCER_STEPS", (10, 500_000))


@pytest.mark.parametrize("job", JOBS)
def test_row_order_shards_threads_and_batches_change_nothing(job, request):
    frame, settings = mixed(), SMALL | job
    tree = grow(frame, **settings)
    assert len(tree.nodes) > 10
    assert grow(frame.sample(fraction=1, shuffle=True, seed=1), shard_rows=97, **settings) == tree
    assert grow(frame.sort("height"), shard_rows=700, threads=2, **settings) == tree
    request.getfixturevalue("tiny_tasks")
    assert grow(frame, threads=3, **settings) == tree


@pytest.mark.parametrize("target", ["kind", "price", "amount"])
def test_frequencies_are_repeated_rows(target):
    frame = mixed(600)
    expanded = frame[np.repeat(np.arange(frame.height), frame["times"])]
    ours, theirs = grow(frame, target, frequency="times", **SMALL), grow(expanded, target, **SMALL)
    assert len(ours.nodes) > 5
    assert (ours.nodes, ours.predictors, ours.risk) == (theirs.nodes, theirs.predictors, theirs.risk)


@pytest.mark.parametrize(
    "spell",
    [lambda row: row, lambda row: row / 4, lambda row: row.cast(str), lambda row: "customer no. " + row.cast(str)],
)
def test_hashes_tell_values_apart_and_sample_them_evenly(spell):
    values = spell(pl.int_range(100_000, eager=True))
    hashes = hash_values(values)
    assert len(set(hashes.tolist())) == len(values)
    assert np.array_equal(hash_values(values[::-7]), hashes[::-7])
    assert np.mean(hashes < 2**64 // 10) == pytest.approx(0.1, abs=0.005)
    assert not len(hash_values(values[:0]))


@pytest.mark.parametrize("hashes", [1 << 22, 2000])
def test_values_that_recur_only_in_other_shards_make_no_identifier(monkeypatch, hashes):
    monkeypatch.setattr(planner, "_HASHES", hashes)
    x, shuffled = np.r_[0:4000:2, 1002:5002:2], np.random.default_rng(0).permutation(4000)
    data = {"x": x, "row": np.arange(4000), "shuffled": shuffled, "y": x > 2500}
    tree = grow(data, shard_rows=2000)
    assert ([each.name for each in tree.predictors], tree) == (["x"], grow(data))


@pytest.mark.parametrize("shard_rows", [None, 12_000, 15_000])
def test_text_is_an_identifier_by_its_values_in_the_training_rows(shard_rows):
    row = np.arange(24_000)
    data = {"customer": [f"c{number % 12_000}" for number in row], "x": row % 2, "y": row % 2 > 0, "row": row}
    with pytest.raises(LimitExceeded, match="12,000"):
        grow(data, shard_rows=shard_rows)
    tree = grow(data, shard_rows=shard_rows, where={"row": {"ge": 500, "lt": 13_000}})
    assert [each.name for each in tree.predictors] == ["x"]


def test_a_value_that_is_spelled_in_two_ways_counts_once(tmp_path):
    numbers = "".join(f"{x},{x > 900}\n{x}.0,{x > 900}\n" for x in range(0, 4000, 2))
    words = "".join(f"w{x},a\nw{x} ,b\n" for x in range(12_000))
    for name, rows in ("numbers", numbers), ("words", words):
        (tmp_path / name).write_text(f"x,y\n{rows}")
    assert train(load(tmp_path / "numbers").table, TreeSettings(target="y")).nodes[0].split_predictor == "x"
    with pytest.raises(LimitExceeded, match="12,000"):
        train(load(tmp_path / "words").table, TreeSettings(target="y"))


@pytest.mark.parametrize("role", ["target", "frequency", "influence"])
@pytest.mark.parametrize("unit", [1, 0.25, 1 / 3, 1e9 / 7, 1e-30 / 7])
def test_terms_kept_for_each_code_are_those_worked_out_for_each_row(monkeypatch, role, unit):
    frame = mixed().with_columns(factor=(pl.col("times") * unit + (pl.col("age") > 40) / 2).replace(unit, None))
    settings = {"target": "kind", role: "factor", "types": {"factor": "continuous"}, "predictors": PREDICTORS[:4]}
    settings |= {"min_parent": "4%", "min_child": "2%", "max_depth": 2}
    tree = grow(frame, **settings)
    monkeypatch.setattr(mapper, "_FEW_CODES", 0)
    assert grow(frame, **settings) == tree


def test_a_filter_is_the_filtered_table():
    frame = mixed()
    ours = grow(frame, "kind", where={"town": {"not": "t7"}, "age": {"le": 40}}, **SMALL)
    theirs = grow(frame.filter(pl.col("town") != "t7", pl.col("age") <= 40), "kind", **SMALL)
    assert (ours.nodes, ours.predictors) == (theirs.nodes, theirs.predictors)


@pytest.mark.parametrize("validation", [{"holdout": 0.3, "seed": 5}, {"folds": 3, "seed": 5}])
def test_validation_is_the_same_on_any_shards(validation, tiny_tasks):
    frame, settings = mixed(600), SMALL | {"validation": validation, "max_depth": 2}
    assert grow(frame, "kind", shard_rows=170, threads=2, **settings) == grow(frame, "kind", **settings)


@pytest.mark.parametrize("frequency", [None, "share"])
def test_every_node_of_a_large_table_holds_what_a_scan_finds(frequency):
    """Enough rows for packs of several predictors, many blocks, and codes of one, two and four bytes."""
    frame = mixed(150_000)
    table = load(frame).table
    assert {table.column(name).pieces[0].codes.itemsize for name in PREDICTORS} == {1, 2, 4}
    tree = grow(frame, "kind", threads=2, predictors=PREDICTORS, frequency=frequency, min_parent=6000, min_child=3000)
    kinds, weights = frame["kind"].to_numpy(), frame["share"].to_numpy() if frequency else np.ones(frame.height)
    assert len(tree.nodes) > 20
    for node in tree.nodes:
        rows = matching_rows(table, node.where)
        assert node.counts == pytest.approx(np.bincount(kinds[rows], weights[rows], 3), rel=1e-11)
