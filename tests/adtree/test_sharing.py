"""Trees share one budget, and threads share one tree."""

import gc
import itertools
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from tallytree_core.adtree import keys
from tallytree_core.adtree.budget import Budget
from tallytree_core.adtree.nodes import storage
from tallytree_core.adtree.queries import chunks
from tests.adtree.support import append, plant, random_frame, random_queries, scan, scanned

pytestmark = pytest.mark.kernels


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_the_reported_bytes_are_what_closing_gives_back(random):
    frame, queries = random_frame(random, 300_000), random_queries(random, 4000)
    tracemalloc.start()
    try:
        tree = plant(frame)
        tree.counts(queries[:2000])  # Bitmaps are kept from their second scan on.
        tree.counts(queries)
        for where in queries:
            tree.count(where)
        reported = tree.info().bytes
        gc.collect()
        before = tracemalloc.get_traced_memory()[0]
        tree.close()
        gc.collect()
        freed = before - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0.95 * reported < freed <= reported
    assert tree.info().bytes == 0


def test_an_idle_tree_loses_its_row_sets_first_and_then_its_nodes(random):
    frame, budget = random_frame(random, 100_000), Budget(1 << 30)
    idle, busy = plant(frame, budget, eager=True), plant(frame, budget, eager=True)
    for tree in idle, busy:
        tree.counts([{"e": value, "d": value % 12, "c": 1} for value in range(200)])
    grown = busy.info()

    budget.limit = budget.used - grown.bytes // 2
    assert idle.info().bytes <= grown.bytes // 2
    assert (idle.info().nodes, busy.info().bytes) == (grown.nodes, grown.bytes)

    busy.close()
    budget.limit = 20_000
    assert 0 < idle.info().nodes < grown.nodes
    assert 0 < budget.used <= budget.limit


def test_a_stream_of_distinct_queries_keeps_to_the_budget_and_to_what_is_asked_often(random):
    frame, budget = random_frame(random, 20_000), Budget(1_500_000)
    tree, often = plant(frame, budget), random_queries(random, 50)
    for _ in range(30):
        once = pl.DataFrame({name: random.integers(250, size=1000) for name in "ef"})
        tree.counts_table(once)
        misses = tree.info().misses
        assert tree.counts(often)[0].tolist() == scanned(frame, often)
        assert budget.used <= budget.limit
    assert tree.info().evictions > 0
    assert tree.info().misses == misses


def test_a_closed_tree_lets_go_of_its_table_at_once(random):
    """A deleted dataset's files go with the last reference to its table, which must not wait for the collector."""
    gc.disable()
    try:
        tree = plant(random_frame(random, 1000))
        tree.counts(random_queries(random, 50))
        table = weakref.ref(tree.snapshot()[0])
        tree.close()
        del tree
        assert table() is None
    finally:
        gc.enable()


def test_what_is_remembered_outlasts_an_append_but_not_the_budget(random):
    tree = plant(random_frame(random, 10), 10_000)
    tree.remember("first", 1, 6000)
    append(tree, random_frame(random, 10))
    assert tree.recall("first") == 1
    tree.remember("second", 2, 6000)
    tree.remember("too large", 3, 20_000)
    assert [tree.recall(key) for key in ("first", "second", "too large")] == [None, 2, None]


def test_an_earlier_snapshot_keeps_its_rows_and_codes(random):
    frame = random_frame(random, 1000)
    tree = plant(frame)
    old, where = tree.snapshot()[0], {"e": {"ge": 100}, "a": 1}
    tree.codes(old, "e")
    append(tree, random_frame(random, 500, shift=2))
    for table in tree.snapshot()[0], old:
        assert np.array_equal(tree.codes(table, "e"), table.column("e").read_codes())
    assert np.array_equal(tree.rows(old, where), scan(frame, where))


def test_warm_counts_do_not_wait_for_a_walk(random):
    frame, queries = random_frame(random, 1000), random_queries(random, 100)
    tree = plant(frame)
    tree.counts(queries)
    with ThreadPoolExecutor(1) as pool, tree._nodes.turn():
        assert pool.submit(tree.counts, queries).result(30)[0].tolist() == scanned(frame, queries)
        assert pool.submit(tree.count, queries[0]).result(30) == (scanned(frame, queries)[0], 1)


@pytest.mark.parametrize("interruption", ["append", "close"])
def test_a_batch_keeps_to_its_version_and_holds_nobody_up(random, monkeypatch, interruption):
    frame, queries = random_frame(random, 3000), random_queries(random, 300)
    tree = plant(frame)
    monkeypatch.setattr(chunks, "_QUERIES", 20)

    class Interrupted(list):
        def __getitem__(self, part):
            append(tree, random_frame(random, 50, shift=2)) if interruption == "append" else tree.close()
            return super().__getitem__(part)

    counts, version = tree.counts(Interrupted(queries))
    assert (counts.tolist(), version) == (scanned(frame, queries), 1)
    assert interruption == "append" or tree.info().bytes == 0


@pytest.mark.parametrize("limit", [1 << 30, 150_000, 0])
def test_threads_that_count_beside_appends_see_whole_versions_and_none_that_is_stale(random, monkeypatch, limit):
    monkeypatch.setattr(storage, "_TURN", 20_000)
    parts = [random_frame(random, 300 if version else 5000, shift=version % 3) for version in range(12)]
    queries, budget = random_queries(random, 150), Budget(limit)
    expected = np.cumsum([scanned(part, queries) for part in parts], axis=0)
    trees, answered, done = (
        [plant(parts[0], budget), plant(parts[0], budget, eager=True)],
        threading.Semaphore(0),
        threading.Event(),
    )

    def ask(seed):
        tree, random = trees[seed % 2], np.random.default_rng(seed)
        try:
            while not done.is_set():
                picks, acknowledged = random.integers(len(queries), size=40), tree.snapshot()[1]
                counts, version = tree.counts([queries[pick] for pick in picks])
                assert version >= acknowledged and np.array_equal(counts, expected[version - 1, picks])
                count, later = tree.warm_count(queries[picks[0]]) or tree.count(queries[picks[0]])
                assert later >= version and count == expected[later - 1, picks[0]]
                answered.release()
        finally:
            answered.release(1000)

    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(ask, seed) for seed in range(4)]
        try:
            for part in parts[1:]:
                for tree in trees:
                    assert all(answered.acquire(timeout=120) for _ in range(3))
                    append(tree, part)
        finally:
            done.set()
    for asker in askers:
        asker.result()
    assert sum(tree.info().bytes for tree in trees) == budget.used <= limit


@pytest.mark.parametrize(("module", "kernel"), [(keys, "_insert"), (storage, "walk"), (storage, "copy_warm")])
def test_ctrl_c_spoils_no_later_count(random, monkeypatch, module, kernel):
    """Python raises the interrupt as soon as the kernel that it arrived in has returned."""
    frame, queries = random_frame(random, 3000), random_queries(random, 100)
    real, expected = getattr(module, kernel), scanned(frame, queries)

    def interrupted(*arguments):
        found = real(*arguments)
        if next(calls) == fatal:
            raise KeyboardInterrupt
        return found

    monkeypatch.setattr(module, kernel, interrupted)
    for fatal in range(4):  # noqa: B007
        tree, calls = plant(frame, 20_000, eager=True), itertools.count()
        with pytest.raises(KeyboardInterrupt):
            [tree.counts(queries[start : start + 20]) for start in range(0, 100, 20)]
        assert tree.counts(queries)[0].tolist() == expected
