"""Columns that are packed as numerals, against the same files read as text."""

import math
from decimal import Decimal, localcontext

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallytree_core.table import numbering
from tallytree_core.table.load import load
from tallytree_core.table.numerals import Numerals
from tallytree_core.table.retype import retype
from tallytree_core.table.shard_file import write_shard
from tallytree_core.table.text import blocks, lines
from tallytree_core.table.types import convert, survey
from tallytree_schemas.errors import TallytreeError
from tests.files.tables import cells, load_bytes

pytestmark = pytest.mark.kernels

WHOLE = (st.integers(-(10**15), 10**15) | st.integers(0, 10**8)).map(str)
THOUSANDTHS = st.integers(1000, 9999).map(lambda number: f"{number / 1000:.3f}")
DECIMALS = st.from_regex(r"-?(0|[1-9][0-9]{0,6})(\.[0-9]{1,8})?", fullmatch=True)
FLOATS = st.floats(-1e17, 1e17).map(repr) | st.from_regex(r"-?[0-9]{1,2}\.0{0,7}[0-9]{12,18}", fullmatch=True)
ODD = st.text("019.-+e/:é ", max_size=9) | st.sampled_from(["", "NA", '"1"', "1,5", "-0", "-0.0", "9" * 16, "1.0"])
COLUMNS = st.one_of(st.lists(kind, min_size=12, max_size=90) for kind in (WHOLE, THOUSANDTHS, DECIMALS, FLOATS))


@settings(max_examples=200)
@given(COLUMNS, st.lists(ODD, max_size=2), st.sampled_from([None, 40]), st.sampled_from([[], ["1"]]))
def test_packing_changes_nothing(tmp_path, monkeypatch, column, odd, shard_rows, missing):
    monkeypatch.setattr(numbering, "_CACHED_KEYS", 20)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 64)
    monkeypatch.setattr(lines, "HEAD_BYTES", 40)
    content = "row;x\n" + "".join(f"{row};{cell}\n" for row, cell in enumerate(column + odd))

    def outcome(packed_cells):
        monkeypatch.setattr(blocks, "PACKED_CELLS", packed_cells)
        try:
            loaded = load_bytes(tmp_path, content, shard_rows=shard_rows, missing=missing)
        except TallytreeError as error:
            return error.code, error.extra
        assert isinstance(loaded.table.parts[0].shard.columns["row"].stored, Numerals) == (packed_cells == 0)
        return loaded.table.specs, cells(loaded), pl.concat(loaded.as_written()).rows()

    assert outcome(0) == outcome(1 << 60)


@settings(max_examples=150)
@given(COLUMNS, st.lists(ODD, max_size=2), st.sampled_from(".,"), st.sampled_from([0, 400]))
def test_passing_over_plain_numbers_changes_nothing(tmp_path, column, odd, mark, few_to_match):
    content = "x;y\n" + "".join(f"{cell.replace('.', mark)};a\n" for cell in column + odd)

    def outcome(plain_numbers):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(convert, "FEW", 8)
            patch.setattr(survey, "_FEW_TO_MATCH", few_to_match)
            patch.setattr(survey, "_plain_numbers", plain_numbers)
            try:
                loaded = load_bytes(tmp_path, content)
            except TallytreeError as error:
                return error.code, error.extra
            return loaded.table.specs, cells(loaded), loaded.notes

    assert outcome(survey._plain_numbers) == outcome(lambda readings: None)


def test_stored_numerals_come_back_as_they_were_written(tmp_path):
    numbers = np.random.default_rng(0).normal(size=40_000)
    written = [None if row % 9 == 0 else f"{number:.{row % 23 + 1}f}" for row, number in enumerate(numbers)]
    written[::100] = [f"{number:e}" for number in numbers[::100]]
    pl.DataFrame({"x": written, "word": "a"}).write_csv(tmp_path / "table")
    table = load(tmp_path / "table", keep=lambda shard: write_shard(shard, tmp_path)).table
    assert isinstance(table.parts[0].shard.columns["x"].stored, Numerals)
    assert table.column("x").dictionary.values.gather(table.column("x").read_codes()).to_list() == [
        cell and float(cell) for cell in written
    ]
    as_text = retype(table, {"x": "text"}).column("x")
    assert as_text.dictionary.values.gather(as_text.read_codes()).to_list() == written


def test_long_numerals_round_as_python_does(tmp_path):
    """The hardest lie next to the midpoint between two floats."""
    rng = np.random.default_rng(0)
    floats = rng.uniform(1, 10, 40_000) * 10.0 ** rng.integers(-6, 15, 40_000)
    with localcontext(prec=17):
        written = [f"{Decimal(number) + Decimal(math.ulp(number) / 2):f}" for number in floats]
    shard = load_bytes(tmp_path, "\n".join(["x", *written])).table.parts[0].shard
    assert shard.columns["x"].stored.numbers().gather(shard.columns["x"].codes).to_list() == list(map(float, written))
