"""Columns that are packed as numerals, against the same files read as text."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallytree_core.table.load import load, retype
from tallytree_core.table.read import blocks, machine, text
from tallytree_core.table.shard import write_shard
from tallytree_schemas.errors import TallytreeError
from tests.files.tables import cells, load_bytes

pytestmark = pytest.mark.kernels

WHOLE = (st.integers(-(10**15), 10**15) | st.integers(0, 10**8)).map(str)
THOUSANDTHS = st.integers(1000, 9999).map(lambda number: f"{number / 1000:.3f}")
DECIMALS = st.from_regex(r"-?(0|[1-9][0-9]{0,6})(\.[0-9]{1,8})?", fullmatch=True)
ODD = st.text("019.-+e/:é ", max_size=9) | st.sampled_from(["", "NA", '"1"', "1,5", "-0", "-0.0", "9" * 16, "1.0"])
COLUMNS = st.one_of(st.lists(kind, min_size=12, max_size=90) for kind in (WHOLE, THOUSANDTHS, DECIMALS))


@settings(max_examples=150)
@given(COLUMNS, st.lists(ODD, max_size=2), st.sampled_from([None, 40]), st.sampled_from([[], ["1"]]))
def test_packing_changes_nothing(tmp_path, monkeypatch, column, odd, shard_rows, missing):
    monkeypatch.setattr(machine, "CELLS_TO_USE_KERNELS", 0)
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    monkeypatch.setattr(text, "HEAD_BYTES", 40)
    content = "row;x\n" + "".join(f"{row};{cell}\n" for row, cell in enumerate(column + odd))

    def outcome(packed_cells):
        monkeypatch.setattr(blocks, "PACKED_CELLS", packed_cells)
        try:
            loaded = load_bytes(tmp_path, content, shard_rows=shard_rows, missing=missing)
        except TallytreeError as error:
            return error.code, error.extra
        assert loaded.table.parts[0].shard.columns["row"].packed == (packed_cells == 0)
        return loaded.table.specs, cells(loaded), pl.concat(loaded.as_written()).rows()

    assert outcome(0) == outcome(1 << 60)


def test_stored_numerals_come_back_as_they_were_written(tmp_path):
    numbers = np.random.default_rng(0).normal(size=40_000)
    written = [None if row % 9 == 0 else f"{number:.{row % 4 + 2}f}" for row, number in enumerate(numbers)]
    pl.DataFrame({"x": written, "word": "a"}).write_csv(tmp_path / "table")
    table = load(tmp_path / "table", keep=lambda shard: write_shard(shard, tmp_path)).table
    assert table.parts[0].shard.columns["x"].packed
    assert table.column("x").dictionary.values.gather(table.column("x").read_codes()).to_list() == [
        cell and float(cell) for cell in written
    ]
    as_text = retype(table, {"x": "text"}).column("x")
    assert as_text.dictionary.values.gather(as_text.read_codes()).to_list() == written
