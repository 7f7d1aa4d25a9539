"""Rows read into columns that exist already: appends, scoring and retyping."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tallytree_core.table.census import describe_columns
from tallytree_core.table.compact import compacted
from tallytree_core.table.load import load
from tallytree_core.table.retype import retype
from tallytree_core.table.shard_file import write_shard
from tallytree_core.table.where import matching_rows
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import AmbiguousFile, DoesNotFit, InvalidRequest
from tests.files.tables import cells, types

pytestmark = pytest.mark.kernels


@pytest.fixture
def like(read):
    return read("Zip,n,ok\n01234,1,true\n").table.specs


def test_columns_may_come_in_another_order_and_case(read, like):
    loaded = read("OK, N ,zip\n0,2.0,10001\n", like=like)
    assert (loaded.table.specs, cells(loaded)) == (like, {"Zip": ["10001"], "n": [2], "ok": [False]})
    assert cells(load({"ok": [False], "n": [2.0], "zip": [10001]}, like=like)) == cells(loaded)


@pytest.mark.parametrize(
    ("text", "extra"),
    [
        ("zip,n,ok\n1,1.5,true\n1,NA,true\n1,many,true\n", {"column": "n", "row": 3}),
        ("zip,n,ok\n1,007,true\n", {"column": "n", "row": 1}),
        ("zip,n,ok\n1,1,true\n1,1,2\n", {"column": "ok", "row": 2}),
        ("zip,n\n1,1\n", {"column": "ok"}),
        ("zip,n,ok,more\n1,1,true,1\n", {"column": "more"}),
        ("zip,n,ok,\n1,1,true,1\n", {"column": "column_4"}),
    ],
)
def test_what_does_not_fit_is_named(read, like, text, extra):
    with pytest.raises(DoesNotFit) as refusal:
        read(text, like=like, shard_rows=2)
    assert refusal.value.extra == extra


def test_whole_numbers_widen_unless_they_would_lose_digits(read, like):
    assert types(read("zip,n,ok\n1,1.5,true\n", like=like))["n"] == "number"
    ids = read("id\n9007199254740993\n").table
    with pytest.raises(DoesNotFit, match="too long"):
        read("id\n0.5\n", like=ids.specs, earlier=ids)


def test_typed_integers_join_decimals_only_if_they_stay_exact():
    table, long = load({"x": [1.5]}).table, {"x": [2**53, None, 2**53 + 1]}
    assert cells(load({"x": [2**53, -3]}, like=table.specs, earlier=table)) == {"x": [2.0**53, -3.0]}
    with pytest.raises(DoesNotFit) as refusal:
        load(long, like=table.specs, earlier=table)
    assert refusal.value.extra == {"column": "x", "row": 3}
    assert cells(load(long, like=table.specs)) == long


@pytest.mark.parametrize(
    ("later", "order", "settled"),
    [("b", "bd", True), ("abcd", "abcd", True), ("bc", "bdc", False), ("db", "bd", False)],
)
def test_appended_categories_take_their_places(later, order, settled):
    first, more = ({"x": pl.Series(list(each), dtype=pl.Enum(list(each)))} for each in ("bd", later))
    table = load(first).table
    added = load(more, like=table.specs, earlier=table)
    assert (added.table.specs[0].order, not added.notes) == (list(order), settled)


def test_a_column_with_no_value_yet_takes_any_type(read):
    table = read("a,b\n1,\n").table
    added = read("a,b\n2,0.5\n", like=table.specs, earlier=table).table
    assert cells(table.with_parts(table.parts + added.parts, added.specs)) == {"a": [1, 2], "b": [None, 0.5]}


def test_the_dataset_settles_an_ambiguous_append(read):
    table, more = read("day;x\n25/12/2020;0,5\n").table, "day;x\n03/04/2020;1,234\n"
    assert cells(read(more, like=table.specs, earlier=table)) == {"day": ["2020-04-03"], "x": [1.234]}
    with pytest.raises(AmbiguousFile):
        read(more, like=table.specs)


def test_an_appends_missing_values_leave_earlier_rows_alone(read):
    table = read("a\n9\n").table
    added = read("a\n9\n", like=table.specs, missing=["9"]).table
    assert cells(table.with_parts(table.parts + added.parts, added.specs)) == {"a": [9, None]}


def test_a_file_to_score_comes_back_as_written(read, like):
    loaded = read("day,N,zip\n03/04/2020,1.50,007\n", like=like, keep_extra=True, partial=True)
    assert cells(loaded) == {"Zip": ["007"], "n": [1.5], "day": ["03/04/2020"]}
    written = pl.DataFrame({"day": ["03/04/2020"], "N": ["1.50"], "zip": ["007"]})
    assert pl.concat(loaded.as_written()).equals(written)


def test_retyping_reads_the_written_values_again(read):
    table = read("a,b\n1.50,007\n2,NA\n3,8\n", shard_rows=2).table
    assert cells(retype(table, {"a": "text", "b": "integer"})) == {"a": ["1.50", "2", "3"], "b": [7, None, 8]}
    with pytest.raises(DoesNotFit) as refusal:
        retype(table, {"a": "integer"})
    assert refusal.value.extra == {"column": "a", "row": 1}


def test_columns_of_many_shards_are_described_as_those_of_one(tmp_path):
    numbers = [None if row % 10 == 0 else row % 4500 for row in range(6100)]
    frame = pl.DataFrame({"n": numbers}).with_columns(word=pl.format("w{}", "n"), few=pl.col.n % 3)
    stored = load(frame, keep=lambda shard: write_shard(shard, tmp_path), shard_rows=2000).table
    assert describe_columns(stored) == [column.info() for column in load(frame).table.columns.values()]


@pytest.mark.parametrize(
    ("written", "kind", "values"),
    [
        ("1,234 0,5", "number", [1.234, 0.5]),
        ("1,234 0.5", "number", [1234, 0.5]),
        ("1.234 1.234.567", "integer", [1234, 1234567]),
        ("03/04/2020 13/04/2020", "date", ["2020-04-03", "2020-04-13"]),
    ],
)
def test_retyping_text_takes_the_mark_that_its_values_show(read, written, kind, values):
    table = read("x\n" + "".join(f'"{cell}"\n' for cell in written.split()), text=["x"], shard_rows=1).table
    retyped = retype(table, {"x": kind})
    assert cells(retyped) == {"x": values}
    assert set(retyped.parts) == set(table.parts), "the store would delete the shards"


@pytest.mark.parametrize(
    ("written", "kind", "option", "setting", "value"),
    [
        ("1,234", "number", "decimal", ",", 1.234),
        ("1,234", "integer", "decimal", ".", 1234),
        ("1.234", "number", "decimal", ".", 1.234),
        ("1.234", "integer", "decimal", ",", 1234),
        ("03/04/2020", "date", "date_order", "mdy", "2020-03-04"),
    ],
)
def test_retyping_text_does_not_guess(read, written, kind, option, setting, value):
    table = read(f'x\n"{written}"\n', text=["x"]).table
    with pytest.raises(AmbiguousFile, match=option):
        retype(table, {"x": kind})
    assert cells(retype(table, {"x": kind}, ReadOptions(**{option: setting}))) == {"x": [value]}


@pytest.mark.parametrize("distinct", [300, 140_000])
def test_the_shards_of_a_column_of_measurements_share_one_dictionary(read, distinct):
    numbers = np.random.default_rng(0).normal(size=distinct).tolist()
    written = [*map(repr, numbers + numbers[:200]), "inf", "NA", "-0.0", "0", "1e-07", "0.0000001"]
    column = read("\n".join(["x", *written]), shard_rows=distinct * 2 // 3).table.column("x")
    values = [None if cell == "NA" else float(cell) for cell in written]
    assert (column.info().distinct, column.info().missing) == (distinct + 3, 1)
    assert column.dictionary.values.to_list() == [None, *sorted(set(values) - {None})]
    assert column.dictionary.values.gather(column.read_codes()).to_list() == values


def test_a_column_of_nothing_but_na_takes_any_type(read):
    table = read("a,b\nNA,none\n-,x\n").table
    added = read("a,b\n0.5,1\n", like=table.specs, earlier=table).table
    assert cells(table.with_parts(table.parts + added.parts, added.specs)) == {
        "a": [None, None, 0.5],
        "b": ["none", "x", "1"],
    }


def test_a_retype_that_shows_no_date_order_settles_none(read):
    table = retype(load({"day": ["2020-01-31"]}).table, {"day": "date"})
    with pytest.raises(AmbiguousFile, match="date_order"):
        read("day\n03/04/2020\n", like=table.specs, earlier=table)


@pytest.mark.parametrize(
    ("written", "kind", "option", "first", "second", "value"),
    [("1,234", "number", "decimal", ",", ".", 1.234), ("03/04/2020", "date", "date_order", "dmy", "mdy", "2020-04-03")],
)
def test_retyping_refuses_an_option_that_it_would_ignore(read, written, kind, option, first, second, value):
    stored = read(f'x\n"{written}"\n', **{option: first}).table
    for table in stored, retype(stored, {"x": "text"}):
        assert cells(retype(table, {"x": kind}, ReadOptions(**{option: first}))) == {"x": [value]}
        with pytest.raises(InvalidRequest, match=f"another `{option}`"):
            retype(table, {"x": kind}, ReadOptions(**{option: second}))


@pytest.mark.parametrize(("later", "kind"), [("a", "text"), (0.5, "number"), (True, "boolean"), (7, "number")])
def test_a_pandas_column_of_nothing_but_nan_takes_any_type(later, kind):
    table = load(pd.DataFrame({"x": [np.nan, np.nan]})).table
    assert table.specs[0].type == "number"
    for value in np.nan, later, np.nan:
        added = load(pd.DataFrame({"x": [value]}), like=table.specs, earlier=table).table
        table = table.with_parts(table.parts + added.parts, added.specs)
    assert (table.specs[0].type, cells(table)["x"]) == (kind, [None, None, None, later, None])


@pytest.mark.parametrize("edges", [[-1, 18, 40], [-1.0, 18.0, 40.0]])
def test_a_band_is_found_as_pandas_hands_it_out(edges):
    frame = pd.DataFrame({"band": pd.cut([1, 2, 30, np.nan], edges)})
    table = load(frame).table
    assert matching_rows(table, {"band": "(-1.0, 18.0]"}).sum() == 2
    assert cells(load(frame.to_dict("records"), like=table.specs)) == cells(table)


def test_a_decimal_comma_outlasts_compaction_as_text(read):
    table = retype(read('x\n"1,234"\n', decimal=",").table, {"x": "text"})
    for _ in range(8):
        parts = table.parts + load({"x": ["1.5"]}, like=table.specs, earlier=table).table.parts
        table = table.with_parts(compacted(parts, table.specs, lambda shard: shard))
    assert (len(table.parts), cells(retype(table, {"x": "number"}))["x"]) == (2, [1.234] + [1.5] * 8)


@pytest.mark.parametrize(("later", "value"), [(None, None), ("n/a", None), ("1.5", 1.5)])
def test_an_empty_number_column_keeps_its_type_for_rows_that_fit(later, value):
    table = load(pl.DataFrame(schema={"x": pl.Float64})).table
    added = load([{"x": later}], like=table.specs, earlier=table).table
    assert (added.specs, cells(added)) == (table.specs, {"x": [value]})


def test_the_attrs_of_a_pandas_frame_are_not_copied_for_each_column():
    copies = []

    class Labels:
        def __deepcopy__(self, memo):
            copies.append(self)
            return self

    frame = pd.DataFrame(np.zeros((1, 20)))
    frame.attrs["labels"] = Labels()
    assert (len(load(frame).table.specs), list(frame.attrs)) == (20, ["labels"])
    assert len(copies) <= 1
