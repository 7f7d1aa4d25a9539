"""Every option, any budget, and any order of queries and appends give what a plain scan gives."""

from collections import Counter

import numpy as np
import orjson
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallytree_core.adtree.budget import ENTRY_BYTES
from tallytree_core.adtree.nodes import storage
from tallytree_core.adtree.queries import plan
from tallytree_core.adtree.rows import bitmaps
from tests.adtree.support import append, plant, random_frame, random_queries, scan, scanned

pytestmark = pytest.mark.kernels

OPTIONS = st.fixed_dictionaries(
    {
        "arity_threshold": st.sampled_from([None, 1, 3, 100]),
        "mcv_ratio": st.sampled_from([None, 0.2, 0.5, 1]),
        "clump_ratio": st.sampled_from([None, 0.1, 0.5, 1]),
        "leaf_list": st.sampled_from([0, 1, 4, 16, 10_000]),
        "eager": st.booleans(),
    }
)
BUDGETS = st.sampled_from([1 << 30, 1 << 30, 200_000, 30_000, 2_000, 0])
STEPS = st.lists(
    st.sampled_from(["counts", "json", "count", "rows", "repeat", "append", "append", "build"]), min_size=3, max_size=12
)


def play(seed, rows, options, budget, steps):
    random = np.random.default_rng(seed)
    frame = random_frame(random, rows)
    tree, asked, version = plant(frame, budget, **options), [], 1
    for step in [*steps, "repeat"]:
        queries = asked if step == "repeat" else random_queries(random, 3 if step in ("count", "rows") else 25)
        if step == "append":
            more = random_frame(random, int(random.choice([0, 1, 70, 400])), shift=int(random.integers(3)))
            append(tree, more)
            frame, version = pl.concat([frame, more]), version + 1
        elif step == "build":
            tree.build(int(random.integers(4)))
        elif step == "rows":
            for where in filter(None, queries):
                assert tree.rows(tree.snapshot()[0], where).tolist() == scan(frame, where).tolist()
        elif step == "count":
            queries += asked[:3]
            assert [tree.count(where) for where in queries] == [(n, version) for n in scanned(frame, queries)]
        else:
            body = orjson.dumps({"queries": queries}, option=orjson.OPT_INDENT_2)
            counts, seen = tree.counts_json(body) if step == "json" else tree.counts(queries)
            assert (counts.tolist(), seen) == (scanned(frame, queries), version)
        asked = asked if step in ("repeat", "append") else asked + queries
        assert tree._account.budget.used <= budget
    assert tree.info().bytes == tree._account.budget.used
    tree.close()
    assert tree._account.budget.used == 0


@settings(max_examples=70)
@given(st.integers(0, 2**32), st.sampled_from([0, 1, 64, 200, 1500, 17_000]), OPTIONS, BUDGETS, STEPS)
def test_any_history(seed, rows, options, budget, steps):
    play(seed, rows, options, budget, steps)


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sampled_from([100, 3000]), OPTIONS, BUDGETS, STEPS, st.sampled_from([0, 4000, 30_000]))
def test_any_history_with_little_working_memory(seed, rows, options, budget, steps, working):
    """What a table larger than memory meets: no room for codes, row sets or nodes, and many turns at the lock."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "WORKING_BYTES", working)
        patch.setattr(storage, "WORKING_BYTES", working)
        patch.setattr(storage, "_TURN", 5000)
        patch.setattr(storage, "_UPDATE_ROWS", 100)
        play(seed, rows, options, budget, steps)


def test_a_batch_on_a_small_table_is_left_to_bitmaps():
    random = np.random.default_rng(0)
    frame = random_frame(random, 500)
    queries = [where for where in random_queries(random, 2000) if len(where) > 1]
    tree = plant(frame)
    assert tree.counts(queries)[0].tolist() == scanned(frame, queries)
    assert tree.info().nodes == 1


@pytest.mark.parametrize(("arity", "budget"), [(200, 1 << 30), (3000, 1 << 30), (3000, 0), (70_000, 1 << 30)])
def test_many_rare_values_are_counted_by_their_digits(arity, budget, monkeypatch):
    """With no budget the codes come a shard at a time. A small scratch makes the blocks short."""
    monkeypatch.setattr(plan, "WORKING_BYTES", 0)
    monkeypatch.setattr(bitmaps, "_SCRATCH_WORDS", 5000)
    added, factored = [], plan._factored
    monkeypatch.setattr(plan, "_factored", lambda *given: added.append(found := factored(*given)) or found)
    random = np.random.default_rng(arity)
    rows = arity + 2001
    frame = pl.DataFrame({"a": np.arange(rows) % arity, "b": random.integers(90, size=rows)})
    tree = plant(frame[:100], budget)
    append(tree, frame[100:])
    queries = frame.sample(1500, seed=0).with_columns(pl.col("b").shift(1).head(500).append(pl.col("b").tail(1000)))
    known = Counter(frame.rows())
    assert tree.counts(queries.to_dicts())[0].tolist() == [known[row] for row in queries.rows()]
    assert (added[0][1] != -1).all(axis=1).sum() > 100


def test_a_bitmap_is_kept_from_its_second_scan_and_lengthened_after_an_append():
    random = np.random.default_rng(0)
    frame, more, where = random_frame(random, 140_001), random_frame(random, 999), {"a": 0}
    tree, held = plant(frame), []
    for step in range(5):
        if step == 3:
            append(tree, more)
            frame = pl.concat([frame, more])
        assert np.array_equal(tree.rows(tree.snapshot()[0], where), scan(frame, where))
        held.append(tree._bitmaps.nbytes - ENTRY_BYTES)
    assert held == [0, 17_504, 17_504, 17_632, 17_632]


def test_row_sets_outlast_the_growth_of_their_pool():
    """Under this budget the pool is copied as it grows to 2 MiB, and grows in place from there."""
    random = np.random.default_rng(0)
    frame = random_frame(random, 150_000)
    queries = random_queries(random, 60)
    tree = plant(frame, 64 << 20, eager=True)
    assert [tree.count(where)[0] for where in queries] == scanned(frame, queries)
    assert tree._nodes._nodes.pool.nbytes > 3 << 20
