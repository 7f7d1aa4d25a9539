"""The tree has the paper's nodes, and each of the paper's changes does what the paper says."""

import itertools

import numpy as np
import polars as pl
import pytest

from tests.adtree.support import PAPER, append, plant, random_frame, scanned

pytestmark = pytest.mark.kernels

TABLE_1 = {(0, 0, 0): 1, (0, 0, 1): 2, (0, 2, 1): 4, (1, 0, 1): 8, (1, 1, 1): 16, (1, 2, 0): 32}


def frame_of(counts, names):
    return pl.DataFrame([row for row, count in counts.items() for _ in range(count)], list(names), orient="row")


def kinds(tree):
    return {kind: count for kind, count in tree.info().nodes_by_kind.items() if count}


def all_conjunctions(frame):
    choices = [[{}, *({name: value} for value in frame[name].drop_nulls().unique())] for name in frame.columns]
    return [{name: value for term in terms for name, value in term.items()} for terms in itertools.product(*choices)]


def test_table_1():
    """By falling arity the order is a2, a1, a3. Below, each Vary node has in brackets the value that it leaves out.

    63: a2 (2): a2=0 11: a1 (1): a1=0 3: a3 (1): a3=0 1
                         a3 (1): a3=0 1
                a2=1 16: a1 (1), a3 (1)
        a1 (1): a1=0 7:  a3 (1): a3=0 1
        a3 (0): a3=1 30
    """
    frame = frame_of(TABLE_1, ["a1", "a2", "a3"])
    tree = plant(frame, **PAPER)
    tree.build(3)
    assert kinds(tree) == {"ad": 9, "vary": 9}

    queries = all_conjunctions(frame)
    assert tree.counts(queries)[0].tolist() == scanned(frame, queries)
    assert [tree.count(dict(zip(frame.columns, row, strict=True)))[0] for row in TABLE_1] == list(TABLE_1.values())
    assert tree.info().misses == 0
    assert kinds(tree) == {"ad": 9, "vary": 9}


def test_with_every_value_kept_there_is_an_ad_node_for_each_conjunction_that_occurs():
    frame = frame_of(dict.fromkeys(itertools.product(range(4), range(3), range(2)), 1), "abc")
    tree = plant(frame, **PAPER | {"arity_threshold": 1})
    tree.build(3)
    assert kinds(tree) == {"ad": 5 * 4 * 3, "complete_vary": 3 + 4 * 2 + 3 + 4 * 3}


def test_leaving_out_the_most_common_value_takes_binary_columns_from_3_to_2_to_the_power_m():
    frame = frame_of(dict.fromkeys(itertools.product(range(2), repeat=6), 1), "abcdef")
    for threshold, ad_nodes in (1, 3**6), (None, 2**6):
        tree = plant(frame, **PAPER | {"arity_threshold": threshold})
        tree.build(6)
        assert kinds(tree)["ad"] == ad_nodes


def words(commonest, siblings=200):
    """Word 0 has `commonest` rows and each other word 20, all evenly over two tags."""
    word = np.repeat(np.arange(siblings + 1), [commonest] + [20] * siblings)
    return pl.DataFrame({"word": word, "tag": np.arange(word.size) % 2})


@pytest.mark.parametrize(
    ("commonest", "options", "vary_nodes"),
    [
        (100, {}, {"vary": 2 + 200}),
        (100, {"arity_threshold": 201}, {"vary": 2 + 200}),
        (100, {"arity_threshold": 200}, {"complete_vary": 1, "vary": 1}),
        (4000, {"arity_threshold": 100, "mcv_ratio": 0.5}, {"complete_vary": 1, "vary": 1}),
        (4002, {"arity_threshold": 100, "mcv_ratio": 0.5}, {"vary": 2 + 200}),
        (100, {"clump_ratio": 0.5}, {"clump": 1, "vary": 3}),
        (4002, {"arity_threshold": 100, "mcv_ratio": 0.5, "clump_ratio": 0.5}, {"clump": 1, "vary": 3}),
    ],
)
def test_what_a_query_of_the_most_common_value_expands(commonest, options, vary_nodes):
    tree = plant(words(commonest), **PAPER | options)
    assert tree.count({"word": 0, "tag": 1})[0] == commonest // 2
    assert {kind: count for kind, count in kinds(tree).items() if kind != "ad"} == vary_nodes


def test_arity_is_judged_at_each_node():
    frame = frame_of({(a, b): 1 + (a == 2) for a in range(9) for b in range(6 if a == 0 else 2)}, "ab")
    tree = plant(frame, **PAPER | {"arity_threshold": 5})
    tree.counts([{"a": 0, "b": 1}])
    before = kinds(tree)
    tree.counts([{"a": 1, "b": 1}])
    assert kinds(tree)["complete_vary"] == before["complete_vary"] >= 2
    assert kinds(tree)["vary"] == before.get("vary", 0) + 1


def test_a_clump_node_is_deleted_once_half_of_its_values_are_expanded():
    tree = plant(words(100), **PAPER | {"clump_ratio": 0.5})
    tree.counts([{"word": word, "tag": 0} for word in range(100)])
    assert kinds(tree)["clump"] == 1
    tree.count({"word": 100, "tag": 0})
    assert "clump" not in kinds(tree)
    assert tree.count({"word": 0, "tag": 1})[0] == 50


@pytest.mark.parametrize(("leaf_list", "grown"), [(20, 200), (21, 0)])
def test_a_leaf_list_grows_no_children(leaf_list, grown):
    tree = plant(words(100), **PAPER | {"leaf_list": leaf_list})
    assert tree.counts([{"word": word, "tag": 0} for word in range(1, 201)])[0].tolist() == [10] * 200
    assert kinds(tree)["vary"] == 1 + grown


def test_a_vary_node_is_expanded_once_that_pays():
    frame = random_frame(np.random.default_rng(0), 1_000_000)
    tree, queries = plant(frame), all_conjunctions(frame.select("e", "d", "c"))
    tree.counts([{"d": 5, "c": 2}])
    assert kinds(tree)["unexpanded_vary"] == 1
    first = tree.info().nodes
    tree.counts(queries)
    assert tree.info().nodes > 100 * first


def test_an_append_updates_the_grown_nodes_and_adds_those_of_new_values():
    frame, more = frame_of(TABLE_1, ["a1", "a2", "a3"]), frame_of({(0, 0, 0): 100, (0, 0, 7): 1}, ["a1", "a2", "a3"])
    tree = plant(frame, **PAPER)
    tree.build(3)
    append(tree, more)
    assert kinds(tree) == {"ad": 9 + 4, "vary": 9}
    queries = all_conjunctions(pl.concat([frame, more]))
    assert tree.counts(queries)[0].tolist() == scanned(pl.concat([frame, more]), queries)
    assert tree.info().misses == 0


def test_the_static_tree_stops_at_its_depth_and_within_the_budget():
    frame = random_frame(np.random.default_rng(0), 50_000)
    sizes = []
    for depth, budget in (1, 1 << 30), (2, 1 << 30), (6, 1 << 30), (6, 3_000_000):
        tree = plant(frame, budget, leaf_list=0)
        tree.build(depth)
        assert tree.info().bytes <= budget
        sizes.append(tree.info().nodes)
    assert sizes[0] < sizes[1] < sizes[2] and sizes[0] < sizes[3] < sizes[2]
