import gzip
import io
import json

import polars as pl
import pytest

from tallytree_core.table.load import load
from tallytree_schemas import limits
from tallytree_schemas.errors import LimitExceeded, TooLarge, UnreadableFile


def test_columns_are_limited(read):
    names = [f"c{place}" for place in range(limits.COLUMNS + 1)]
    for content in (",".join(names), "," * 10**6 + "a", json.dumps(dict.fromkeys(names, 1))):
        with pytest.raises(LimitExceeded, match="columns"):
            read(content)


def test_cells_are_limited(read):
    longest = "x" * limits.CELL_BYTES
    assert read(f"a\n{longest}\n").table.rows == 1
    file = io.BytesIO()
    pl.DataFrame({"a": [longest + "x"]}).write_parquet(file)
    for content in (f"a\n{longest}x\n", json.dumps({"a": longest + "x"}), file.getvalue()):
        with pytest.raises(LimitExceeded, match="bytes in a cell of column 'a'"):
            read(content)


def test_a_line_without_end_is_refused_early(read):
    with pytest.raises(LimitExceeded, match="bytes in one line"):
        read(gzip.compress(b"x" * (1 << 20)) * 10_000)


def test_a_gzip_bomb_is_refused_early(tmp_path):
    (tmp_path / "bomb").write_bytes(gzip.compress(b"a\n") + gzip.compress((b"x" * 1023 + b"\n") * 1024) * 1000)
    with pytest.raises(TooLarge, match="unpacked") as refusal:
        load(tmp_path / "bomb")
    assert refusal.value.extra["size"] < 600 << 20


def test_absent_keys_count_towards_the_unpacked_size(read):
    with pytest.raises(TooLarge):
        read(json.dumps({f"c{place}": 1 for place in range(5000)}) + "\n{}" * 100_000)


def test_bottomless_nesting_is_refused(read):
    with pytest.raises(UnreadableFile, match="nested"):
        read('{"a":' + "[" * 40_000 + "]" * 40_000 + "}")


@pytest.mark.parametrize("method", ["write_ipc", "write_ipc_stream"])
def test_no_size_that_an_arrow_file_claims_is_allocated_unchecked(tmp_path, method):
    getattr(pl.DataFrame({"word": ["b" * 20, None]}), method)(path := tmp_path / "table")
    content, refused = path.read_bytes(), 0
    for place in range(13, len(content), 8):
        path.write_bytes(content[:place] + b"\x7f" + content[place + 1 :])
        try:
            load(path)
        except UnreadableFile:
            refused += 1
    assert refused > 10
