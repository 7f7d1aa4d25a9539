import io
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tallytree_core.table.load import load
from tallytree_core.table.read import columnar
from tallytree_core.table.read.coding import read_frames
from tallytree_core.table.read.frames import to_polars
from tallytree_core.table.where import matching_rows
from tallytree_schemas.errors import InvalidRequest, UnreadableFile
from tests.files.tables import cells, types

pytestmark = pytest.mark.kernels

NOON = datetime(2020, 6, 1, 12)
POLARS = {
    "text": (pl.Series(["01", "NA", "", None]), "text", ["01", "NA", None, None]),
    "bytes": (pl.Series([-128, 127], dtype=pl.Int8), "integer", [-128, 127]),
    "small ids": (pl.Series([1, 2**63 - 1], dtype=pl.UInt64), "integer", [1, 2**63 - 1]),
    "long ids": (pl.Series([1, 2**64 - 1], dtype=pl.UInt64), "text", ["1", str(2**64 - 1)]),
    "floats": (pl.Series([np.nan, -0.0, 0.0, np.inf, None]), "number", [None, 0.0, 0.0, "Infinity", None]),
    "float32": (pl.Series([0.1], dtype=pl.Float32), "number", [0.1]),
    "decimals": (pl.Series([Decimal("1.230"), None]), "number", [1.23, None]),
    "booleans": (pl.Series([True, None, False]), "boolean", [True, None, False]),
    "dates": (pl.Series([date(2020, 1, 31), None]), "date", ["2020-01-31", None]),
    "zoned": (pl.Series([NOON]).dt.replace_time_zone("Europe/Warsaw"), "datetime", ["2020-06-01T10:00:00"]),
    "times": (pl.Series([time(9, 30)]), "text", ["09:30:00"]),
    "durations": (pl.Series([timedelta(minutes=1.5)]), "number", [90.0]),
    "categories": (pl.Series(["b", None, "1"], dtype=pl.Categorical), "text", ["b", None, "1"]),
    "nulls": (pl.Series([None, None]), "text", [None, None]),
    "lists": (pl.Series([[1, 2], None]), "text", ["[1,2]", None]),
    "structs": (pl.Series([{"a": date(2020, 1, 1)}]), "text", ['{"a":"2020-01-01"}']),
    "binary": (pl.Series([b"ab", b"\xff"]), "text", ["ab", "\\xff"]),
    "no rows": (pl.Series([], dtype=pl.Int32), "integer", []),
}
PANDAS = {
    "nullable": (pd.array([2**62 + 1, None], "Int64"), "integer", [2**62 + 1, None]),
    "nullable booleans": (pd.array([True, None], "boolean"), "boolean", [True, None]),
    "strings": (pd.array(["1", None], "string[python]"), "text", ["1", None]),
    "arrow": (pd.array([1, None], "int64[pyarrow]"), "integer", [1, None]),
    "objects": (np.array([1, "a", np.nan, pd.NA], object), "text", ["1", "a", None, None]),
    "binary": (np.array([b"ab", b"\xff", None], object), "text", ["ab", "\\xff", None]),
    "object numbers": (np.array([1, 2.5, None], object), "number", [1.0, 2.5, None]),
    "zoned": (pd.to_datetime([NOON, None]).tz_localize("Europe/Warsaw"), "datetime", ["2020-06-01T10:00:00", None]),
    "offset": (pd.to_datetime(["2020-06-01 12:00+05:30"]), "datetime", ["2020-06-01T06:30:00"]),
    "durations": (pd.to_timedelta([90, None], "s"), "number", [90.0, None]),
    "intervals": (pd.cut([1, 20], [0, 5, 50]), "text", ["(0, 5]", "(5, 50]"]),
    "periods": (pd.period_range("2020-01", periods=1, freq="M"), "text", ["2020-01"]),
    "whole categories": (pd.Categorical([30, None, 10]), "integer", [30, None, 10]),
    "empty categories": (pd.Categorical([None, None]), "number", [None, None]),
}


def saved(frame, method):
    file = io.BytesIO()
    getattr(frame, method)(file)
    return file.getvalue()


@pytest.mark.parametrize("case", POLARS)
@pytest.mark.parametrize("copies", [1, 300])
def test_typed_sources_keep_their_types(read, case, copies):
    series, kind, values = POLARS[case]
    frame = pl.concat([series.to_frame("x")] * copies)
    files = [read(saved(frame, method)) for method in ("write_parquet", "write_ipc", "write_ipc_stream")]
    for loaded in (load(frame), load(frame.to_arrow()), *files):
        assert (types(loaded), cells(loaded)) == ({"x": kind}, {"x": values * copies})


@pytest.mark.parametrize("case", PANDAS)
def test_pandas_columns_load_alike_here_and_as_an_arrow_file(read, case):
    column, kind, values = PANDAS[case]
    frame = pd.DataFrame({"x": column})
    here, sent = load(frame), read(saved(to_polars(frame), "write_ipc"))
    assert here.table.specs == sent.table.specs
    assert cells(here) == cells(sent) == {"x": values}
    assert types(here) == {"x": kind}


def test_ordered_categories_keep_their_order(read):
    levels = ["low", "mid", "high"]
    frame = pd.DataFrame({"x": pd.Categorical(["high", "low", None], levels, ordered=True)})
    arrow = pa.Table.from_pandas(frame)
    polars = pl.DataFrame({"x": pl.Series(["high", "low", None], dtype=pl.Enum(levels))})
    files = [read(saved(polars, method)) for method in ("write_parquet", "write_ipc", "write_ipc_stream")]
    for loaded in (load(frame), load(arrow), load(polars), *files):
        assert (loaded.table.specs[0].order, loaded.table.specs[0].scale) == (levels, "ordinal")
        assert matching_rows(loaded.table, {"x": {"ge": "mid"}}).tolist() == [True, False, False]


def test_integer_categories_keep_their_scale(read):
    frame = pd.DataFrame({"store": pd.Categorical([7, 3]), "stars": pd.Categorical([5, 1], ordered=True)})
    parquet = read(saved(frame, "to_parquet"))
    for loaded in (load(frame), read(saved(frame, "to_feather")), parquet):
        assert [(spec.type, spec.scale) for spec in loaded.table.specs] == [
            ("integer", "nominal"),
            ("integer", "ordinal"),
        ]
    assert "'stars' are taken to ascend" in parquet.notes[0]


def test_odd_names_become_text_and_a_named_index_a_column():
    frame = pd.DataFrame([[1, 2, 3, 4, 5]], columns=[0, "a", "a", "", "^b.*$"]).rename_axis("id")
    assert cells(load(frame)) == {"id": [0], "0": [1], "a": [2], "a_2": [3], "column_5": [4], "^b.*$": [5]}


def test_plain_python_is_a_table_too():
    expected = {"a": [1, 2], "b": [None, "x"]}
    assert cells(load([{"a": 1}, {"b": "x", "a": np.int8(2)}])) == cells(load(expected)) == expected
    for wrong in (7, [1, 2], {"a": 1}, {"a": [1], "b": []}, []):
        with pytest.raises(InvalidRequest):
            load(wrong)


def test_files_are_read_in_shards_across_their_own_batches(read):
    table = pa.table({"n": range(1000), "word": pa.array([f"w{n % 7}" for n in range(1000)]).dictionary_encode()})
    parquet, stream = io.BytesIO(), io.BytesIO()
    pq.write_table(table, parquet, row_group_size=130)
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table, 130)
    for file in (parquet, stream):
        loaded = read(file.getvalue(), shard_rows=300)
        assert cells(loaded) == table.to_pydict()
        assert max(part.rows for part in loaded.table.parts) == 300


def test_small_blocks_are_joined_into_shards():
    frame = pl.DataFrame({"n": range(1000), "word": [f"w{n * n % 11}" if n % 9 else None for n in range(1000)]})
    shards = list(read_frames(frame.iter_slices(130), shard_rows=300).shards)
    assert [shard.rows for shard in shards] == [260, 260, 260, 220]
    for name in frame.columns:
        columns = [shard.columns[name] for shard in shards]
        assert pl.concat([column.cells() for column in columns]).to_list() == frame[name].to_list()
        assert all(column.counts.tolist() == np.bincount(column.codes).tolist() for column in columns)


def test_a_date_that_python_cannot_hold_is_refused():
    with pytest.raises(UnreadableFile, match="'x' holds a date outside"):
        load(pl.DataFrame({"x": pl.Series([2**31 - 1], dtype=pl.Int32).cast(pl.Date)}))


def test_a_frame_is_made_ready_to_send_without_numba():
    code = "import sys, tallytree_core.table.read.frames as f; f.to_polars({'a': [1]}); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"


def to_stream(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write_table(table, 2)


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather, to_stream])
def test_ordered_categories_keep_their_order_in_a_file_from_pandas(tmp_path, write):
    sizes = pd.Categorical(["large", None, "small"], ["small", "medium", "large"], ordered=True)
    frame = pd.DataFrame({"*": sizes, "colour": pd.Categorical(["red", "blue", "red"])})
    write(frame, tmp_path / "table")
    loaded = load(tmp_path / "table")
    assert [spec.order for spec in loaded.table.specs] == [["small", "medium", "large"], None]
    assert (loaded.table.specs, cells(loaded)) == (load(frame).table.specs, cells(load(frame)))


def test_an_index_with_no_name_is_no_column_of_a_parquet_file(tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3, 4]}).iloc[[3, 0, 1]]
    frame.to_parquet(tmp_path / "table")
    assert cells(load(tmp_path / "table")) == cells(load(frame)) == {"a": [4, 1, 2]}


@pytest.mark.parametrize("series", [pd.Series([1, 2]), pl.Series([1, 2])])
def test_a_series_is_refused_with_the_way_out(series):
    with pytest.raises(InvalidRequest, match="to_frame"):
        load(series)


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize("frame_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    ("categories", "order"), [(["1", "2", "3+"],) * 2, (["low", "mid", "high"],) * 2, ([1, 2, 3], None)]
)
def test_an_ordered_category_may_first_occur_in_any_batch(read, monkeypatch, writer, frame_bytes, categories, order):
    monkeypatch.setattr(columnar, "_STREAM_BYTES", frame_bytes)
    first, second = (
        pa.record_batch({"kids": pa.DictionaryArray.from_arrays(codes, categories[: max(codes) + 1], ordered=True)})
        for codes in ([0, 1], [2])
    )
    file = io.BytesIO()
    with writer(file, first.schema, options=pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)) as batches:
        batches.write(first)
        batches.write(second)
    table = read(file.getvalue()).table
    assert cells(table) == {"kids": categories}
    assert (table.specs[0].scale, table.specs[0].order) == ("ordinal", order)


def in_batches(form, dictionaries, ordered=True):
    """A row for each category of each dictionary."""
    chunks = [
        pa.DictionaryArray.from_arrays(np.arange(len(d), dtype=np.int8), d, ordered=ordered) for d in dictionaries
    ]
    table, file = pa.table({"c": pa.chunked_array(chunks)}), io.BytesIO()
    if form == "table":
        return table
    with (pq.ParquetWriter if form == "parquet" else pa.ipc.new_stream)(file, table.schema) as writer:
        for batch in table.to_batches():
            writer.write_batch(batch)
    return file.getvalue()


@pytest.mark.parametrize("form", ["parquet", "stream", "table"])
def test_batches_may_each_list_categories_of_their_own(read, form):
    open_ = load if form == "table" else read
    loaded = open_(in_batches(form, [["low", "high"], ["low", "mid", "high"]]))
    assert (loaded.table.specs[0].order, loaded.notes) == (["low", "mid", "high"], [])
    assert cells(loaded) == {"c": ["low", "high", "low", "mid", "high"]}
    words = [f"w{number}" for number in range(200)]
    assert cells(open_(in_batches(form, [words[:100], words[100:]], ordered=False))) == {"c": words}


def test_an_order_that_is_left_open_is_not_guessed_silently(read):
    apart, undictionaried = [["low", "high"], ["mid"]], io.BytesIO()
    pq.write_table(in_batches("table", [["low", "high"]]), undictionaried, use_dictionary=False)
    one_row_group = io.BytesIO()  # It stores the first dictionary only.
    pq.write_table(in_batches("table", [["low", "high"], ["low", "mid", "high"]]), one_row_group)
    files = undictionaried.getvalue(), one_row_group.getvalue()
    for content in in_batches("parquet", apart), in_batches("stream", apart), *files:
        assert "no one order" in read(content).notes[0]
    with pytest.raises(InvalidRequest, match="no one order"):
        load(in_batches("table", apart))


def test_a_parquet_order_is_found_below_any_number_of_missing_values(read):
    frame = pd.DataFrame({"x": pd.Categorical([None] * 50_000 + ["high", "low"], ["low", "mid", "high"], ordered=True)})
    loaded = read(frame.to_parquet(row_group_size=30_000))
    assert (loaded.table.specs[0].order, loaded.notes) == (["low", "mid", "high"], [])


def test_a_float16_is_read_as_it_prints():
    assert cells(load({"x": np.array([0.1, np.nan, -np.inf], np.float16)})) == {"x": [0.1, None, "-Infinity"]}
