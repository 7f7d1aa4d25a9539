import enum
import math
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tallytree

TABLE = pl.DataFrame(
    {
        "colour": ["red", "red", "blue", None],
        "size": [1, 2, 3, None],
        "ratio": [0.1, 0.5, 0.1, None],
        "fine": [True, False, True, True],
        "day": [date(2024, 1, 1), date(2024, 1, 2), date(2024, 1, 2), None],
        "at": [datetime(2024, 1, 1, hour, 30) for hour in (1, 2, 3, 3)],
        "7": ["a", "a", "a", "b"],
    }
)
Colour = enum.Enum("Colour", {"RED": "red"})

FILTERS = [
    ({"size": np.int8(2)}, 1),
    ({"ratio": np.float64(0.1)}, 2),
    ({"ratio": np.float32(0.1)}, 2),
    ({"ratio": Decimal("0.5")}, 1),
    ({"colour": np.str_("red")}, 2),
    ({"colour": Colour.RED}, 2),
    ({"colour": pa.scalar("red")}, 2),
    ({"fine": np.True_}, 3),
    ({"size": (1, 3)}, 2),
    ({"size": {1, None}}, 2),
    ({"size": frozenset()}, 0),
    ({"size": range(2, 9)}, 2),
    ({"size": np.array([1, 2])}, 2),
    ({"colour": np.array(["red", "blue"])}, 3),
    ({"colour": pd.Series(["blue"])}, 1),
    ({"colour": pl.Series(["red"])}, 2),
    ({"colour": {"red": 0}.keys()}, 2),
    ({"colour": {"not": ("red",)}}, 2),
    ({"size": {"ge": np.int64(2), "missing": np.True_}}, 3),
    ({"day": date(2024, 1, 2)}, 2),
    ({"day": np.datetime64("2024-01-02")}, 2),
    ({"day": {"lt": date(2024, 1, 2)}}, 1),
    ({"at": datetime(2024, 1, 1, 3, 30)}, 2),
    ({"at": pd.Timestamp("2024-01-01 03:30")}, 2),
    ({"at": np.datetime64("2024-01-01T03:30", "ns")}, 2),
    ({"ratio": math.nan}, 1),
    ({"colour": math.nan}, 1),
    ({"colour": pd.NA}, 1),
    ({"day": pd.NaT}, 1),
    ({"ratio": {"lt": math.inf}}, 3),
    ({"ratio": math.inf}, 0),
    ({7: "a"}, 3),
    (MappingProxyType({"size": "1"}), 1),
]


@pytest.fixture
def small(client, name):
    return client.upload(name, TABLE)


def test_filters_may_hold_what_python_callers_hold(small):
    filters, expected = map(list, zip(*FILTERS, strict=True))
    for where, count in FILTERS:
        assert (small.count(where), small.counts([where]), small.crosstab("fine", where).total) == (
            count,
            [count],
            count,
        ), where
    assert small.counts(filters) == expected


def test_a_number_too_long_for_python_to_print_is_refused(small):
    with pytest.raises(tallytree.InvalidValue, match="'size'"):
        small.count({"size": 10**5000})


@pytest.mark.parametrize(
    ("where", "error"),
    [
        ({"color": "red"}, tallytree.UnknownColumn),
        ({"size": "big"}, tallytree.InvalidValue),
        ({"size": {"under": 3}}, tallytree.InvalidRequest),
        ({"colour": {"lt": "red"}}, tallytree.InvalidRequest),
        ({"colour": [["red"]]}, tallytree.InvalidRequest),
        ({"colour": ...}, tallytree.InvalidRequest),
        ({"colour": b"red"}, tallytree.InvalidRequest),
        ({"colour": "\ud800"}, tallytree.InvalidRequest),
        ("colour=red", tallytree.InvalidRequest),
        ([], tallytree.InvalidRequest),
    ],
    ids=ascii,
)
def test_a_bad_filter_raises_the_same_error_on_both_transports(service, name, where, error):
    def refusals(client):
        with client:
            dataset = client.upload(name, TABLE)
            for call in (dataset.count, lambda w: dataset.counts([{}, w]), lambda w: dataset.crosstab("fine", w)):
                with pytest.raises(error) as raised:
                    call(where)
                yield type(raised.value), raised.value.detail, raised.value.extra

    assert list(refusals(tallytree.open())) == list(refusals(tallytree.connect(service.url)))


def test_counts_takes_any_collection_of_filters_and_gives_ints(small):
    filters = [{"colour": "red"}, {}, {"size": [1, 3]}]
    for given in (filters, tuple(filters), iter(filters), dict(enumerate(filters)).values(), np.array(filters)):
        found = small.counts(given)
        assert found == [2, 4, 2]
        assert {type(count) for count in found} == {int}
    assert small.counts([]) == []
    with pytest.raises(tallytree.InvalidRequest, match="use count"):
        small.counts({"colour": "red"})


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame, pa.table])
def test_counts_takes_a_frame_whose_empty_cells_are_no_condition(small, make):
    assert small.counts(make({"colour": ["red", None, "red", "green"], "size": [None, 3, 2, 1]})) == [2, 1, 1, 0]


def test_threads_share_a_client(dataset, customers):
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda age: dataset.count({"age": age}), range(18, 86)))
    ages = Counter(customers["age"])
    assert found == [ages[age] for age in range(18, 86)]


def test_a_crosstab_equals_a_scan_in_every_form(dataset, customers):
    cells = dataset.crosstab(["plan", "satisfaction"], {"age": {"lt": 40}})
    young = customers.filter(pl.col("age") < 40)
    expected = Counter(young.select("plan", "satisfaction").iter_rows())
    assert cells.to_dict() == {(plan, level): count for plan, level, count in cells} == expected
    assert (cells.total, cells.version, len(cells)) == (young.height, 1, 18)
    assert cells.categories == {"plan": ["basic", "plus", "premium"], "satisfaction": [1, 2, 3, 4, 5, None]}
    plans, levels = cells.categories.values()
    assert cells.to_numpy().tolist() == [[expected[plan, level] for level in levels] for plan in plans]
    assert cells.to_polars().to_dict(as_series=False) == cells.columns | {"count": cells.counts}
    assert pl.from_pandas(cells.to_pandas()).equals(cells.to_polars())


def test_dense_axes_follow_the_declared_order(client, name):
    grades = pl.Series(["high", "low", "mid", "low"], dtype=pl.Enum(["low", "mid", "high"]))
    cells = client.upload(name, pl.DataFrame({"group": list("abbb"), "grade": grades})).crosstab(["group", "grade"])
    assert cells.categories["grade"] == ["low", "mid", "high"]
    assert cells.to_numpy().tolist() == [[0, 0, 1], [2, 1, 0]]
    assert list(cells.to_pandas()["grade"].cat.categories) == ["low", "mid", "high"]


def test_top_bins_and_no_rows(dataset, customers):
    top = dataset.crosstab(["region", "plan"], top=2)
    assert top.counts == sorted(Counter(customers.select("region", "plan").iter_rows()).values())[:-3:-1]
    assert top.total == customers.height
    binned = dataset.crosstab("age", bins={"age": 4})
    assert binned.columns["age"] == binned.edges["age"]
    assert sum(binned.counts) == customers.height
    empty = dataset.crosstab(["region", "plan"], {"age": 0})
    assert (len(empty), empty.to_numpy().shape, empty.to_pandas().shape) == (0, (0, 0), (0, 3))
    assert "0 rows" in repr(empty)


def test_a_dense_form_past_the_limit_is_refused(client, name):
    random = np.random.default_rng(0)
    columns = {f"c{number}": random.integers(4, size=200) for number in range(40)}
    cells = client.upload(name, columns).crosstab(list(columns))
    assert sum(cells.counts) == 200
    with pytest.raises(tallytree.LimitExceeded) as raised:
        cells.to_numpy()
    assert raised.value.extra["size"] == 4**40


def test_changing_an_answer_does_not_change_the_next(small):
    first = small.crosstab("colour")
    frame, table = first.to_polars(), first.to_pandas()
    frame[0, "count"], frame[0, "colour"], table.loc[0, "count"], first.counts[0] = 99, "pink", 99, 99
    small.columns.clear()
    assert small.crosstab("colour").to_dict() == {("blue",): 1, ("red",): 2, (None,): 1}
    assert len(small.columns) == TABLE.width


def test_independence(client, name):
    rows = {"x": ["a"] * 40 + ["b"] * 40, "y": ["no"] * 30 + ["yes"] * 10 + ["no"] * 10 + ["yes"] * 30}
    dataset = client.upload(name, rows | {"same": rows["x"]})
    test = dataset.independence("x", "y")
    assert (test.statistic, test.df, test.p) == (pytest.approx(20), 1, pytest.approx(7.744e-06, rel=1e-3))
    assert dataset.independence("x", "y", statistic="likelihood_ratio").statistic == pytest.approx(20.930, abs=1e-3)
    assert dataset.independence("x", "y", "same").p == dataset.independence("x", "y", where={"x": "a"}).p == 1


def test_the_adtree_takes_options(dataset, customers):
    info = dataset.configure_adtree(clump_ratio=None, leaf_list=4, depth=1)
    assert (info.options.clump_ratio, info.options.leaf_list) == (None, 4)
    assert dataset.adtree().options == info.options
    assert dataset.count({"plan": "plus"}) == (customers["plan"] == "plus").sum()


@pytest.mark.parametrize(("absent", "convert"), [("pyarrow", "to_pandas"), ("pandas", "to_numpy")])
def test_converting_needs_only_the_library_asked_for(service, name, absent, convert):
    table = "__import__('pandas').DataFrame(columns)" if absent == "pyarrow" else "columns"
    script = f"""
import sys
sys.modules[{absent!r}] = None
import tallytree
columns = {{"a": ["x", "x", None], "b": [1.5, None, 2.5], "c": [True, False, None]}}
print(tallytree.connect({service.url!r}).upload({name!r}, {table}).crosstab(list(columns)).{convert}().shape)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == {"to_pandas": "(3, 4)\n", "to_numpy": "(2, 3, 3)\n"}[convert], done.stderr


def test_a_column_whose_name_looks_like_a_pattern_is_only_that_column(client, name):
    dataset = client.upload(name, b"^a.*$,*\nx,p\ny,q\nx,q\n")
    table = dataset.crosstab(["^a.*$", "*"])
    assert (table.categories, table.to_numpy().tolist()) == ({"^a.*$": ["x", "y"], "*": ["p", "q"]}, [[1, 1], [0, 1]])
    assert "total" in table.to_text()
    assert dataset.counts(b"^a.*$,*\nx,\nx,q\n") == [2, 1]


def test_values_of_pandas_own_types_find_their_rows(client, name):
    waits = pd.to_timedelta([1, 1, 1500], unit="ms").as_unit("ns")
    frame = pd.DataFrame(
        {
            "band": pd.cut([1, 2, 9], 2),
            "month": pd.PeriodIndex(["2024-01", "2024-01", "2024-02"], freq="M"),
            "wait": waits,
        }
    )
    dataset = client.upload(name, frame)
    for column in frame:
        for values in (frame[column], frame[column].to_numpy()):
            assert [dataset.count({column: value}) for value in values] == [2, 2, 1]


def test_a_range_of_long_whole_numbers_may_have_any_other_bound(client, name):
    dataset = client.upload(name, {"id": [0, 2**60, 2**60 + 1]})
    ranges = [{"gt": 2**60, "lt": math.inf}, {"gt": 0.5, "le": 2**60}, {"ge": 2**60, "lt": 2**63}]
    assert dataset.counts([{"id": each} for each in ranges]) == [1, 1, 2]


def test_a_misshapen_condition_is_told_the_grammar(small):
    with pytest.raises(tallytree.InvalidRequest, match=r"where\.size: give a value, a list"):
        small.count({"size": {"not": {"gt": 1}}})


def test_an_empty_row_of_queries_keeps_its_place(small):
    assert small.counts(b"colour,size\nred,\n,\n,3\n\n") == small.counts(b"colour\nred\n\nblue\n") == [2, 4, 1]


def test_a_last_query_that_looks_like_a_row_of_totals_is_counted(client, name):
    stations = b"brand,pumps\nShell,1\nEsso,2\nTotal,3\n"
    assert client.upload(name, stations + b"Total,3\nEsso,2\n").counts(stations) == [1, 2, 2]


def test_a_list_in_a_table_of_queries_is_refused_unless_the_column_holds_such_text(client, name):
    dataset = client.upload(name, pl.DataFrame({"colour": ["red", "blue"], "tags": [["a", "b"], ["c"]]}))
    for queries in (
        b'[{"colour": ["red", "blue"]}]',
        b'{"colour": {"not": "red"}}\n',
        pl.DataFrame({"colour": [["red"]]}),
    ):
        with pytest.raises(tallytree.InvalidValue, match="a cell is one value"):
            dataset.counts(queries)
    assert dataset.counts(pl.DataFrame({"tags": [["c"], ["d"], None], "colour": [None, None, "[deleted]"]})) == [
        1,
        0,
        0,
    ]


def test_bands_in_a_table_of_queries_are_values_but_a_list_of_them_is_not(client, name):
    dataset = client.upload(name, {"band": ["(25,35]", "(25,35]", "[5, 9)"], "word": ["1", "2", "a"]})
    assert dataset.counts(b'band,word\n"[18,25]",\n"(25,35]",\n,"[1, 5)"\n') == [0, 2, 0]
    for queries in b'[{"band": ["(25,35]", "[5, 9)"]}]', b'[{"word": [1, 2]}]', b"word\n\"['a', '1']\"\n":
        with pytest.raises(tallytree.InvalidValue, match="a cell is one value"):
            dataset.counts(queries)


FORKS = """
import multiprocessing, tallytree
dataset = {client}.upload({name!r}, {{"a": range(200)}})
def below(bound):
    try:
        return dataset.count({{"a": {{"lt": bound}}}})
    except tallytree.Unavailable as error:
        return error.detail
with multiprocessing.get_context("fork").Pool(4) as pool:
    print(pool.map_async(below, range(200)).get(60), below(7))
"""


def test_forked_processes_get_their_own_answers_from_a_service_and_a_refusal_from_a_store(service, name):
    def printed(client):
        script = FORKS.format(client=client, name=name)
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert printed(f"tallytree.connect({service.url!r})") == f"{list(range(200))} 7\n"
    refusals = printed("tallytree.open()")
    assert (refusals.count("A forked process cannot"), refusals[-3:]) == (200, " 7\n")


EXITS = """
import os, sys, tallytree
dataset = tallytree.open().upload("d", {"a": [1]})
if not os.fork():
    try:
        dataset.count()
    except tallytree.Unavailable:
        sys.exit(7)
status = os.waitstatus_to_exitcode(os.wait()[1])
dataset.append({"a": [1]})
print(status, dataset.count({"a": 1}))
"""


def test_a_forked_childs_exit_leaves_its_parents_store_alone():
    assert subprocess.run([sys.executable, "-c", EXITS], capture_output=True, text=True).stdout == "7 2\n"
