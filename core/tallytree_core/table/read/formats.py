"""Which reader a source needs. A file's format is told from its bytes, never from its name."""

import os
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from tallytree_core.table.read import columnar
from tallytree_core.table.read.coding import read_frames
from tallytree_core.table.read.frames import to_polars
from tallytree_core.table.read.sav import read_sav
from tallytree_core.table.read.source import Source, shown
from tallytree_core.table.shard import Shard
from tallytree_core.table.text.delimited import read_delimited
from tallytree_core.table.text.jsonl import is_json, read_json
from tallytree_core.table.text.lines import GZIP_MAGIC, Text, unpacked
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import UnreadableFile

_PARQUET, _ARROW_FILE, _ARROW_STREAM, _ZIP = b"PAR1\x15", b"ARROW1\0\0", b"\xff\xff\xff\xff", b"PK\x03\x04"
_SAV = (b"$FL2", b"$FL3")
_OTHERS = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password. Save it as .xlsx or CSV",
    b"%PDF-": "a PDF document. Export the table as CSV",
    b"SQLite format 3\0": "an SQLite database. Export the table as CSV",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it, or use gzip",
    b"\xfd7zXZ\0": "packed with xz. Unpack it, or use gzip",
    b"BZh91AY": "packed with bzip2. Unpack it, or use gzip",
}


def open_source(source: Any, options: ReadOptions, shard_rows: int | None) -> Source:
    with _reporting_damage():
        if isinstance(source, str | os.PathLike):
            opened = _open_file(Path(source), options, shard_rows)
        else:
            opened = read_frames(iter([to_polars(source)]), shard_rows)
    opened.shards = _guarded(opened.shards)
    return opened


def _open_file(path: Path, options: ReadOptions, shard_rows: int | None) -> Source:
    try:
        with path.open("rb") as file:
            magic = file.read(16)
            file.seek(max(path.stat().st_size - 4, 0))
            ending = file.read()
    except OSError as error:
        raise UnreadableFile(f"{shown(path.name)} cannot be read: {error.strerror}.") from None
    if magic.startswith(_PARQUET) or magic[:4] == ending == _PARQUET[:4]:
        return columnar.read_parquet(path, shard_rows)
    if magic.startswith(_ARROW_FILE):
        return columnar.read_arrow_file(path, shard_rows)
    if magic.startswith(_ARROW_STREAM):
        return columnar.read_arrow_stream(path, shard_rows)
    if magic.startswith(_ZIP):
        from tallytree_core.table.read.workbook import read_workbook

        return read_workbook(path, options, shard_rows)
    if magic.startswith(_SAV):
        return read_sav(path, options, shard_rows)
    _refuse_other_formats(path, magic)
    text = Text(path, options.encoding)
    blocks = text.blocks()
    head = next(blocks, b"")
    if is_json(head):
        return read_json(text, head, shard_rows)
    return read_delimited(text, head, blocks, options, shard_rows)


def _refuse_other_formats(path: Path, magic: bytes) -> None:
    for start, what in _OTHERS.items():
        if magic.startswith(start):
            raise UnreadableFile(f"The file is {what}.")
    if magic.startswith(GZIP_MAGIC):
        with closing(unpacked(path)) as blocks:
            if next(blocks, b"").startswith((_PARQUET, _ARROW_FILE, _ARROW_STREAM, _ZIP, *_SAV, GZIP_MAGIC)):
                raise UnreadableFile("Only CSV, TSV and JSON Lines are read gzipped. Unpack the file first.")


def _guarded(shards: Iterator[Shard]) -> Iterator[Shard]:
    with _reporting_damage():
        yield from shards


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise UnreadableFile("The values are nested too deeply.") from None
    except UnicodeError:
        raise UnreadableFile("The table holds text that is not valid Unicode.") from None
    except BaseException as error:
        # Each library written in Rust has a PanicException of its own, and none is an Exception.
        damaged = (
            isinstance(error, pl.exceptions.PolarsError | OSError | struct.error)
            or type(error).__name__ == "PanicException"
        )
        if not damaged:
            raise
        raise UnreadableFile(f"The file is damaged, or uses what cannot be read: {shown(error)}.") from None
