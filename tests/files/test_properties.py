"""The kernels against plain twins, and the readers against damaged files."""

import csv
import gzip
import io
import json
import random
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallytree_core.table.dictionary import Dictionary
from tallytree_core.table.encode import encode_column
from tallytree_core.table.load import load
from tallytree_core.table.read.source import InLine
from tallytree_core.table.text import delimited, lines, rows
from tallytree_core.table.text.cells import padded, run_starts
from tallytree_core.table.text.kernels import unquote
from tallytree_schemas.errors import TallytreeError
from tests.files.tables import cells

pytestmark = pytest.mark.kernels

CELLS = st.text('ab1é,;" \t\r\n\0', max_size=4) | st.sampled_from(["x" * 15, "x" * 16, "x" * 70 + '"', "x" * 17 + "y"])


def plain_rows(text, delimiter):
    """Each row's cells and its end, up to one whose quote is never closed. An empty row has no cells."""
    mark, spaces = re.escape(delimiter), b"" if delimiter == b" " else b" *+"
    opened = spaces + rb'"(?:[^"]++|"")*+'
    found = []
    for cell in re.finditer(rb'%s\Z|(%s"%s|[^%s\r\n]*+)(%s|\r\n?|\n)' % (opened, opened, spaces, mark, mark), text):
        if cell[1] is None:
            return
        found.append(cell[1])
        if cell[2] != delimiter:
            blank = rb'(?:[ \t]|""(?!"))*' if len(found) > 1 else rb"[ \t]*"
            yield [] if all(re.fullmatch(blank, each) for each in found) else found, cell.end()
            found = []


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from([*'a,,""  \t\r\n\n', "a" * 62])), st.sampled_from([b",", b" ", b"\t"]), st.integers(1, 3)
)
def test_the_kernel_splits_any_text_as_plain_python_does(pieces, delimiter, width):
    content = "".join(pieces).encode() + b"\n"
    expected, end, ragged = [], 0, 0
    plain = list(plain_rows(content, delimiter))
    for row, row_end in plain:
        if row and len(row) != width:
            ragged = len(row)
            break
        expected, end = expected + [row] * bool(row), row_end
    split, used, _, cells_in_ragged = delimited.split(content, delimiter, width, False)
    found = [[content[span >> 32 :][: span & 0xFFFFFFFF] for span in row] for row in split.spans.tolist()]
    assert (found, used, cells_in_ragged) == (expected, end, ragged)
    head = [([cell.encode() for cell in row.cells], row.end) for row in rows.rows_of(content, delimiter)]
    assert head == [(row, row_end if row else 0) for row, row_end in plain]


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from([b'"', b'""', b" ", b"a", b"\t", b"\r", b"\x0b", b"\x1f"])).map(b"".join)))
def test_the_kernel_unquotes_as_plain_python_does(written):
    def said(cell):
        quoted = re.fullmatch(rb' *"((?:[^"]|"")*)" *', cell)
        return (quoted[1].replace(b'""', b'"') if quoted else cell).strip()

    lengths = np.array([len(cell) for cell in written], np.int64)
    text, spans = padded(b"".join(written)), run_starts(lengths) << 32 | lengths
    unquote(text, spans)
    assert [text[span >> 32 :][: span & 0xFFFFFFFF].tobytes() for span in spans] == [*map(said, written)]


@settings(max_examples=40)
@given(st.lists(st.tuples(CELLS, CELLS), max_size=30), st.sampled_from(",;\t"), st.sampled_from([2, 64]))
def test_what_is_written_is_read_back_across_blocks_and_shards(read, monkeypatch, table, delimiter, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(lines, "HEAD_BYTES", 40)
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("a", "b"), *table])
    options = {"delimiter": delimiter, "header_row": 1, "text": ["a", "b"], "keep_empty_rows": True, "shard_rows": 7}
    expected = {name: [row[place].strip() or None for row in table] for place, name in enumerate("ab")}
    assert cells(read(file.getvalue(), **options)) == expected
    if table:
        records = "\n".join(json.dumps({"a": a, "b": b}) for a, b in table)
        assert cells(read(records, text=["a", "b"], shard_rows=7)) == expected


@given(st.lists(st.sampled_from([None, None, "x", "x\n,"]), max_size=12), st.sampled_from(["\n", "\r\n"]))
def test_rows_in_line_lose_only_the_empty_ones_at_the_end(tmp_path, monkeypatch, column, end):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 4)
    monkeypatch.setattr(lines, "HEAD_BYTES", 4)
    written = ["a,b", *(f',"{cell}\n"' if cell else "," for cell in column), ""]
    (tmp_path / "rows").write_bytes(end.join(written).encode())
    last = max((place for place, cell in enumerate(column, 1) if cell), default=0)
    assert cells(load(tmp_path / "rows", InLine(header_row=1)))["b"] == column[:last]


@pytest.mark.parametrize("distinct", [1, 256, 257, 70_000, 140_000])
@pytest.mark.parametrize("dtype", [pl.Int32, pl.Float64, pl.String])
def test_codes_stand_for_their_values(distinct, dtype):
    numbers = pl.Series(np.random.default_rng(0).permutation(np.arange(distinct + 1000) % distinct - 5)).cast(dtype)
    for series in (numbers, numbers.extend_constant(None, 2)):
        column = encode_column(series)
        assert column.written.gather(column.codes).equals(series)
        assert column.counts.tolist() == np.bincount(column.codes).tolist()
        assert column.written.equals(series.unique().sort(nulls_last=True))


@pytest.mark.parametrize("size", [0, 30, 2000])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_an_extended_dictionary_keeps_its_codes_and_its_order(size, dtype):
    rng = np.random.default_rng(0)
    dictionary, seen = Dictionary.of(pl.Series(dtype=dtype)), set()
    for _ in range(4):
        values = pl.Series([*rng.integers(0, 2 * size + 1, size).tolist(), None], dtype=pl.Int64).cast(dtype)
        before = dictionary.values
        dictionary, codes = dictionary.extended(values)
        seen.update(values.drop_nulls())
        assert dictionary.values[codes].equals(values)
        assert dictionary.values.head(len(before)).equals(before)
        assert dictionary.values[dictionary.ascending].to_list() == sorted(seen)


@settings(max_examples=150)
@given(st.binary(max_size=40) | st.text('01.,;/-:{}[]"\\a é\r\n', max_size=40))
def test_any_bytes_are_read_or_refused(read, content):
    with suppress(TallytreeError):
        table = read(content).table
        assert {len(column) for column in cells(table).values()} == {table.rows}


def sample(kind, folder):
    frame = pl.DataFrame({"n": [1, 2, None], "word": ["a", "b" * 20, None], "x": [0.5, 1.5, 2.5]})
    path = folder / ("sample.xlsx" if kind == "excel" else "sample")
    if kind == "sav":
        pyreadstat.write_sav(frame, path, variable_value_labels={"n": {1: "one"}}, row_compress=True)
    elif kind.startswith("to_"):
        getattr(frame.to_pandas().astype({"word": pd.CategoricalDtype(ordered=True)}), kind)(path)
    elif kind == "gzip":
        return gzip.compress(frame.write_csv().encode())
    else:
        getattr(frame, f"write_{kind}")(path)
    return path.read_bytes()


@pytest.mark.parametrize(
    "kind", ["gzip", "ndjson", "parquet", "ipc", "ipc_stream", "excel", "sav", "to_parquet", "to_feather"]
)
def test_damaged_files_are_read_or_refused(read, tmp_path, kind):
    content, chance = sample(kind, tmp_path), random.Random(0)
    for attempt in range(2 if kind == "sav" else 40):  # Each .sav takes a process.
        damaged = bytearray(content[: chance.randrange(len(content)) + 1] if attempt % 4 == 0 else content)
        damaged[chance.randrange(len(damaged))] = chance.choice([0, 127, 255, chance.randrange(256)])
        with suppress(TallytreeError):
            table = read(bytes(damaged)).table
            assert {len(column) for column in cells(table).values()} == {table.rows}
