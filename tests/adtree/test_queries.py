"""The road from JSON, dicts and frames to terms."""

import json
import math
from datetime import date, datetime

import numpy as np
import orjson
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallytree_core.adtree.budget import Budget
from tallytree_core.adtree.queries import chunks
from tallytree_core.adtree.tree import ADTree
from tallytree_core.table.load import load
from tallytree_core.table.where import matching_rows
from tallytree_schemas import limits
from tallytree_schemas.adtree import ADTreeOptions
from tallytree_schemas.errors import InvalidRequest, InvalidValue, LimitExceeded, UnknownColumn
from tests.adtree.support import append, plant, random_frame, random_queries, scan, scanned

pytestmark = pytest.mark.kernels

AWKWARD = ['a"b', "a\\", "},{", "[", "x,y", "null", "é", "1", "true"]


@pytest.fixture
def tree():
    return plant(pl.DataFrame({"t": [*AWKWARD, None], 'n"}': [1, 1, 1, 2, 2, 3, 2**53, 2**53 + 1, None, None]}))


def test_text_that_looks_like_json_stays_text(tree):
    queries = [{"t": value, 'n"}': {"not": [9]}} for value in AWKWARD] + [{}, {"t": AWKWARD}]
    for body in orjson.dumps({"queries": queries}), json.dumps({"queries": queries}, indent="\t").encode():
        assert tree.counts_json(body)[0].tolist() == [1] * 9 + [10, 9]


def test_values_that_python_hashes_alike_are_told_apart(tree):
    assert [tree.count({"t": value})[0] for value in (1, True, "1", 1.5)] == [1, 1, 1, 0]
    values = [1, 1.0, "1", 1.5, 2**53 + 1, None, math.nan, math.inf, np.int8(2), {2, 3}, range(3)]
    assert tree.counts([{'n"}': value} for value in values])[0].tolist() == [3, 3, 3, 0, 1, 2, 2, 0, 2, 3, 5]


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        (b'{"queries": []}', []),
        (b'{"\\u0071ueries": [{"\\u0074": "1"}]}', [1]),
        (b'{"queries": [{"t": "zz", "t": "1"}]}', [1]),
        (b'{"queries": [{}], "queries": [{}, {}]}', [10, 10]),
    ],
)
def test_any_valid_json_is_taken(tree, body, counts):
    assert tree.counts_json(body)[0].tolist() == counts


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, 70), st.integers(0, 2), st.sampled_from([*'{}[],:"\\ 1', ""])), max_size=3))
def test_a_damaged_body_means_what_a_parser_says_or_is_refused(edits):
    text = '{"queries": [{"t": "x", "n": [1, 2]}, {}, {"n": {"not": 1}}, {"t": "x"}]}'
    tree = plant(pl.DataFrame({"t": ["x", "x", "1"], "n": [1, 11, 2]}))
    tree.counts_json(text.encode())
    for at, cut, new in edits:
        text = text[:at] + new + text[at + cut :]
    try:
        (name, queries), *others = orjson.loads(text).items()
        assert name == "queries" and not others and isinstance(queries, list)
        expected = [matching_rows(tree.snapshot()[0], where).sum() for where in queries]
    except (orjson.JSONDecodeError, AssertionError, AttributeError, InvalidRequest):
        with pytest.raises(InvalidRequest):
            tree.counts_json(text.encode())
    else:
        assert tree.counts_json(text.encode())[0].tolist() == expected


@pytest.mark.parametrize(
    ("bad", "kind"),
    [
        ({"tt": 1}, UnknownColumn),
        ({'n"}': "many"}, InvalidValue),
        ({'n"}': {"lt": None}}, InvalidValue),
        ({"t": {"lt": "b"}}, InvalidRequest),
        ({"t": "never", 'n"}': {"near": 1}}, InvalidRequest),
        ({"t": [["1"]]}, InvalidRequest),
        ("t=1", InvalidRequest),
        (None, InvalidRequest),
    ],
)
def test_an_error_names_the_position_of_its_query(tree, bad, kind):
    queries = [{'n"}': number % 500} for number in range(40_000)] + [bad, {"t": "other"}]
    for ask in tree.counts, lambda queries: tree.counts_json(orjson.dumps({"queries": queries})):
        with pytest.raises(kind, match=r"^queries\[40000\]: ") as raised:
            ask(queries)
        assert raised.value.extra["query"] == 40_000


def test_a_batch_past_the_limit_is_refused_with_its_size(tree, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_QUERIES", 5)
    asked = (tree.counts, [{}] * 6), (tree.counts_json, orjson.dumps({"queries": [{}] * 6}))
    for ask, batch in (*asked, (tree.counts_table, pl.DataFrame({"t": ["1"] * 6}))):
        with pytest.raises(LimitExceeded) as raised:
            ask(batch)
        assert (raised.value.extra["size"], raised.value.extra["limit"]) == (6, 5)


def test_chunks_may_end_anywhere(monkeypatch):
    random = np.random.default_rng(0)
    frame, queries = random_frame(random, 500), random_queries(random, 200)
    monkeypatch.setattr(chunks, "_TERMS", 9)
    for size in 1, 7, 50, 333:
        monkeypatch.setattr(chunks, "_TEXT_BYTES", size)
        assert plant(frame).counts(queries)[0].tolist() == scanned(frame, queries)


def test_a_frame_of_queries_has_no_condition_where_it_is_null(tree):
    frame = pl.DataFrame({"t": ["null", None, None, "é", None], 'n"}': ["3", "1", None, "1", "2.0"]})
    assert tree.counts_table(frame)[0].tolist() == [1, 3, 10, 0, 2]
    assert tree.counts_table(pl.DataFrame({'n"}': [1.0, math.nan], "t": [None, None]}))[0].tolist() == [3, 10]
    assert tree.counts_table(pl.DataFrame({'n"}': [[1, 3], None, [2]]}))[0].tolist() == [4, 10, 2]
    assert tree.counts_table(frame.clear())[0].tolist() == []
    with pytest.raises(InvalidValue, match=r"^queries\[2\]"):
        tree.counts_table(pl.DataFrame({'n"}': ["1", None, "many"]}))


@pytest.mark.parametrize(
    "values",
    [
        [3, -1, 7, 5, 0],
        [0.5, -2.0, 1e300, 0.25, 0.0],
        [date(2020, 1, day) for day in (9, 2, 20, 11, 1)],
        [datetime(2020, 1, 1, hour) for hour in (9, 2, 20, 11, 1)],
        pl.Series(["mid", "low", "top", "high", "none"], dtype=pl.Enum(["none", "low", "mid", "high", "top"])),
    ],
)
def test_ranges_on_each_ordered_type_take_in_appended_values(values):
    column = pl.Series("x", values).extend_constant(None, 1).to_frame()
    table = load(column[:3]).table
    tree = ADTree(table, 1, Budget(1 << 20), ADTreeOptions(), 1)
    bounds = [*values, 2.5] if isinstance(values[0], int) else list(values)
    queries = [{"x": {name: bound}} for name in ("gt", "ge", "lt", "le") for bound in bounds]
    queries += [{"x": {"gt": low, "le": high, "missing": True}} for low in bounds for high in bounds]
    for version in 2, 3:
        assert tree.counts(queries)[0].tolist() == [matching_rows(table, where).sum() for where in queries]
        table = table.with_parts(table.parts + load(column[3:], like=table.specs).table.parts)
        tree.update(table, version)


def test_sets_on_a_column_that_outgrows_two_bytes():
    random = np.random.default_rng(0)
    frame, more = (
        pl.DataFrame({"id": random.permutation(300_000)[:rows], "g": np.arange(rows) % 3}) for rows in (60_000, 30_000)
    )
    listed = [random.integers(300_000, size=size).tolist() for size in (3, 40, 5000)]
    conditions = [*listed, *({"not": each} for each in listed), {"ge": 1000, "lt": 200_000}, more["id"][0]]
    queries = [{"id": condition, "g": 1} for condition in conditions]
    tree = plant(frame)
    assert tree.counts(queries)[0].tolist() == scanned(frame, queries)
    append(tree, more)
    frame = pl.concat([frame, more])
    assert tree.counts(queries)[0].tolist() == scanned(frame, queries)
    assert all(np.array_equal(tree.rows(tree.snapshot()[0], where), scan(frame, where)) for where in queries)


def test_a_repeated_query_touches_no_rows_however_it_is_ordered():
    random = np.random.default_rng(0)
    tree, queries = plant(random_frame(random, 50_000)), random_queries(random, 300)
    first, misses = tree.counts(queries)[0], tree.info().misses
    assert misses > 0
    assert np.array_equal(tree.counts([dict(reversed(where.items())) for where in queries])[0], first)
    assert (tree.info().misses, tree.info().hits) == (misses, 600 - misses)


def test_a_warm_count_is_never_stale(tree):
    assert tree.warm_count({"t": "new"}) is None
    assert tree.count({"t": "new"}) == tree.warm_count({"t": "new"}) == (0, 1)
    append(tree, pl.DataFrame({"t": ["new"], 'n"}': [1]}))
    assert tree.warm_count({"t": "new"}) is None
    assert tree.count({"t": "new"}) == (1, 2)
