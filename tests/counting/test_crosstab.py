from collections import Counter
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallytree_core.adtree.budget import Budget
from tallytree_core.adtree.tree import ADTree
from tallytree_core.crosstab import tally
from tallytree_core.crosstab.ranges import lower_edges
from tallytree_core.crosstab.tabulator import Tabulator
from tallytree_core.table.load import load
from tallytree_schemas import limits
from tallytree_schemas.adtree import ADTreeOptions
from tallytree_schemas.counts import CrosstabQuery
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import InvalidRequest, LimitExceeded

pytestmark = pytest.mark.kernels


def tabulator(frame):
    return Tabulator(ADTree(load(frame).table, 1, Budget(1 << 26), ADTreeOptions(), 1))


def cells(crosstab):
    return list(zip(crosstab.frame.rows(), crosstab.counts.tolist(), strict=True))


def random_frame(rng, rows, arities):
    columns = {f"c{i}": pl.Series(rng.integers(0, arity + 1, rows)) for i, arity in enumerate(arities)}
    return pl.DataFrame(columns).select(pl.when(pl.col(name) > 0).then(name) for name in columns)


def naive(frame, by, top):
    found = sorted(Counter(frame.select(by).rows()).items(), key=lambda cell: [(v is None, v) for v in cell[0]])
    return sorted(found, key=lambda cell: -cell[1])[:top] if top else found


@settings(max_examples=80)
@given(
    seed=st.integers(0, 2**32),
    arities=st.lists(st.sampled_from([1, 2, 5, 300, 100_000]), min_size=1, max_size=12),
    batches=st.lists(st.integers(1, 400), min_size=1, max_size=4),
    top=st.none() | st.integers(1, 9),
    filtered=st.booleans(),
    budget=st.sampled_from([0, 1 << 26]),
    block=st.sampled_from([300, 1 << 22]),
)
def test_a_crosstab_equals_a_scan_through_appends(seed, arities, batches, top, filtered, budget, block):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({f"c{i}": [1] for i in range(len(arities))})
    table = load(frame).table
    adtree = ADTree(table, 0, Budget(budget), ADTreeOptions(), 1)
    by = [str(name) for name in rng.permutation(frame.columns)]
    query = CrosstabQuery(by=by, top=top, where={"c0": {"not": 1}} if filtered else {})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tally, "_BLOCK_VALUES", block)
        for version, rows in enumerate(batches, 1):
            batch = random_frame(rng, rows, arities)
            frame = pl.concat([frame, batch])
            table = table.with_parts(table.parts + load(batch, like=table.specs).table.parts)
            adtree.update(table, version)
            matching = frame.filter(pl.col("c0").ne_missing(1)) if filtered else frame
            for _ in ("cold", "warm"):
                found = Tabulator(adtree).crosstab(query)
                assert (cells(found), found.total, found.version) == (naive(matching, by, top), len(matching), version)


def test_forty_columns_give_only_the_cells_that_occur():
    frame = random_frame(np.random.default_rng(0), 200, [3] * 40)
    assert cells(tabulator(frame).crosstab(CrosstabQuery(by=frame.columns))) == naive(frame, frame.columns, None)


def test_a_filter_that_matches_nothing_gives_an_empty_table():
    frame = random_frame(np.random.default_rng(0), 200, [3] * 4)
    found = tabulator(frame).crosstab(CrosstabQuery(by=frame.columns, where={"c0": 99}))
    assert (found.frame.shape, found.total) == ((0, 4), 0)


def test_declared_order_is_kept():
    frame = pl.DataFrame({"size": pl.Series(["high", None, "low", "mid"], dtype=pl.Enum(["low", "mid", "high"]))})
    assert tabulator(frame).crosstab(CrosstabQuery(by=["size"])).frame["size"].to_list() == ["low", "mid", "high", None]


@pytest.mark.parametrize(("by", "size"), [(["id"], 150), (["a", "b"], 150)])
def test_too_many_cells_are_refused_with_size_and_limit(monkeypatch, by, size):
    monkeypatch.setattr(limits, "CROSSTAB_CELLS", 100)
    ids = np.arange(150)
    with pytest.raises(LimitExceeded) as refusal:
        tabulator(pl.DataFrame({"id": ids, "a": ids // 10, "b": ids % 10})).crosstab(CrosstabQuery(by=by))
    assert refusal.value.extra == {"size": size, "limit": 100}


def test_ranges_have_round_edges_and_follow_appends(engine):
    engine.datasets.create("t", pl.DataFrame({"age": [18, 19, 35, 77, None]}), ReadOptions())
    query = CrosstabQuery(by=["age"], bins={"age": 4})
    found = engine.counting.crosstab("t", query)
    assert (found.edges, cells(found)) == ({"age": [0, 20, 40, 60]}, [((0,), 2), ((20,), 1), ((60,), 1), ((None,), 1)])
    engine.datasets.append("t", pl.DataFrame({"age": [40]}), ReadOptions())
    assert engine.counting.crosstab("t", query).counts.tolist() == [2, 1, 1, 1, 1]
    engine.datasets.append("t", pl.DataFrame({"age": [120]}), ReadOptions())
    assert cells(engine.counting.crosstab("t", query)) == [((0,), 4), ((50,), 1), ((100,), 1), ((None,), 1)]


@given(
    st.one_of(
        st.lists(values, min_size=1, max_size=3)
        for values in (
            st.integers(-(2**63), 2**63 - 1),
            st.floats(allow_nan=False),
            st.dates(),
            st.datetimes(),
            st.timedeltas(timedelta(0), timedelta(days=3)).map(datetime(2020, 2, 28).__add__),
        )
    ),
    st.integers(2, 40),
)
def test_ranges_cover_any_values(values, most):
    edges = lower_edges(pl.Series(values), most, "x").to_list()
    assert len(edges) <= most
    assert edges == sorted(set(edges))
    assert edges[0] <= min(values)
    assert edges[-1] <= max(values)


def test_dates_are_cut_at_months():
    edges = lower_edges(pl.Series([date(2013, 1, 15), date(2013, 12, 31)]), 20, "day")
    assert edges.to_list() == [date(2013, month, 1) for month in range(1, 13)]


def test_text_has_no_ranges():
    with pytest.raises(InvalidRequest, match="neither numbers nor dates"):
        tabulator(pl.DataFrame({"x": ["a"]})).crosstab(CrosstabQuery(by=["x"], bins={"x": 5}))
