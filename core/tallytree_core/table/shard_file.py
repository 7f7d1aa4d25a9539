"""A shard on disk: the magic, each column's codes, the dictionaries as Arrow tables, a JSON index, and its length.

The index holds each block's checksum, and the shard's checksum is that of the index. Small dictionaries of one data
type share a table; a large one has its own, so that it takes no memory until its column is used. The numerals of a
packed column and their counts are plain arrays, and its table holds its other cells.
"""

import mmap
import os
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import orjson
import polars as pl
from numpy.typing import DTypeLike, NDArray
from xxhash import xxh3_64_hexdigest

from tallytree_core.table.lazy import lazy
from tallytree_core.table.numerals import Numerals
from tallytree_core.table.shard import Coded, Codes, Shard, code_type
from tallytree_schemas.errors import DamagedShard

_MAGIC = b"TTSHARD1"
_TRAILER = struct.Struct("<Q")
_ALIGNMENT = 64
_SMALL_BYTES = 1 << 20
_SHARED_VALUES = 1 << 13
_BUFFER_BYTES = 1 << 18


class _Member(NamedTuple):
    """A column's entry in the index, and its share of a table of dictionaries."""

    entry: dict[str, Any]
    written: pl.Series
    counts: NDArray[np.int64]


class StoredShard(Shard):
    """A shard in a memory-mapped file. Each block is checked when it is first used."""

    def __init__(self, path: Path, rows: int, checksum: str) -> None:
        self.id = path.stem
        self.rows = rows
        self.path = path
        self.checksum = checksum

    @lazy
    def columns(self) -> Mapping[str, Coded]:  # type: ignore[override]
        return _open(self.path, self.checksum)

    def verify(self) -> None:
        """Check every block of the file as it is now."""
        for column in _open(self.path, self.checksum).values():
            _ = column.stored, column.counts, column.codes


def _open(path: Path, checksum: str) -> dict[str, Coded]:
    file = _ShardFile(path, checksum)
    return {entry["name"]: _StoredColumn(file, entry) for entry in file.index["columns"]}


class _StoredColumn(Coded):
    def __init__(self, file: "_ShardFile", entry: dict[str, Any]) -> None:
        self._file, self._entry = file, entry

    @lazy
    def stored(self) -> pl.Series | Numerals:  # type: ignore[override]
        entry = self._entry
        written = self._file.dictionaries(entry["dictionary"])[0].slice(entry["start"], entry["size"])
        if "packed" in entry:
            return Numerals(self._array("packed", np.int64), written)
        return Numerals.of_format_1(written.to_numpy()) if "numerals" in entry else written

    @lazy
    def counts(self) -> NDArray[np.int64]:  # type: ignore[override]
        entry = self._entry
        if "packed" in entry:
            return self._array("counts", entry["count_type"]).astype(np.int64)
        return self._file.dictionaries(entry["dictionary"])[1][entry["start"] : entry["start"] + entry["size"]]

    @lazy
    def codes(self) -> Codes:  # type: ignore[override]
        return self._array("codes", code_type(len(self.counts)))

    def _array(self, block: str, dtype: DTypeLike) -> NDArray[Any]:
        return np.frombuffer(self._file.read(f"column {self._entry['name']!r}", *self._entry[block]), dtype)


class _ShardFile:
    """Its bytes are given out only under their checksums."""

    def __init__(self, path: Path, checksum: str) -> None:
        self._path = path
        self._dictionaries: dict[int, tuple[pl.Series, NDArray[np.int64]]] = {}
        try:
            with path.open("rb") as file:
                # A mapping holds a file descriptor, which a small shard is not worth.
                small = path.stat().st_size < _SMALL_BYTES
                self._bytes = memoryview(file.read() if small else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except FileNotFoundError:
            raise self._damaged("its file is gone") from None
        end = len(self._bytes) - _TRAILER.size
        if end < len(_MAGIC):
            raise self._damaged("its file is cut short")
        (size,) = _TRAILER.unpack(self._bytes[end:])
        self.index = orjson.loads(self.read("its index", max(end - size, 0), size, checksum))

    def dictionaries(self, number: int) -> tuple[pl.Series, NDArray[np.int64]]:
        """The values and the counts of one table."""
        if number not in self._dictionaries:
            block = bytes(self.read("a dictionary", *self.index["dictionaries"][number]))
            # Format 1 had Arrow files, which Polars takes thirty times as long to open as streams.
            written, counts = pl.read_ipc(block) if block.startswith(b"ARROW1") else pl.read_ipc_stream(block)
            # In chunks, a long dictionary would be copied at each use.
            self._dictionaries[number] = written.rechunk(), counts.to_numpy()
        return self._dictionaries[number]

    def read(self, what: str, offset: int, size: int, checksum: str) -> memoryview:
        block = self._bytes[offset : offset + size]
        if xxh3_64_hexdigest(block) != checksum:
            raise self._damaged(f"{what} fails its checksum")
        return block

    def _damaged(self, why: str) -> DamagedShard:
        detail = f"Shard {self._path.name} is damaged: {why}. Restore it from a backup, or upload the dataset again."
        return DamagedShard(detail, shard=self._path.stem)


def shard_path(folder: Path, shard_id: str) -> Path:
    return folder / f"{shard_id}.shard"


def write_shard(shard: Shard, folder: Path) -> StoredShard:
    """Write `shard` into `folder`. It is durable only after `flush`."""
    path = shard_path(folder, shard.id)
    tables: dict[pl.DataType | str, list[_Member]] = {}
    with path.open("xb", _BUFFER_BYTES) as file:
        file.write(_MAGIC)
        members = [_write_arrays(file, name, column) for name, column in shard.columns.items()]
        for member in members:
            shared = len(member.counts) <= _SHARED_VALUES
            tables.setdefault(member.written.dtype if shared else member.entry["name"], []).append(member)
        dictionaries = [_write_dictionaries(file, number, each) for number, each in enumerate(tables.values())]
        index = {"columns": [member.entry for member in members], "dictionaries": dictionaries}
        _, size, checksum = _write(file, orjson.dumps(index))
        file.write(_TRAILER.pack(size))
    return StoredShard(path, shard.rows, checksum)


def _write(file: BinaryIO, block: bytes | memoryview) -> tuple[int, int, str]:
    """Gives the block's offset, size and checksum."""
    offset = file.tell()
    return offset + file.write(bytes(-offset % _ALIGNMENT)), file.write(block), xxh3_64_hexdigest(block)


def _write_arrays(file: BinaryIO, name: str, column: Coded) -> _Member:
    stored, codes = column.stored, column.codes.astype(code_type(len(column.counts)), copy=False)
    entry: dict[str, Any] = {"name": name, "codes": _write(file, codes.data)}
    if not isinstance(stored, Numerals):
        return _Member(entry, stored, column.counts)
    counts = column.counts.astype(code_type(column.counts.max(initial=0) + 1))
    entry.update(packed=_write(file, stored.packed.data), counts=_write(file, counts.data), count_type=counts.dtype.str)
    return _Member(entry, stored.others, np.zeros(len(stored.others), np.int64))


def _write_dictionaries(file: BinaryIO, number: int, members: list[_Member]) -> tuple[int, int, str]:
    start = 0
    for entry, _, counts in members:
        entry.update(dictionary=number, start=start, size=len(counts))
        start += len(counts)
    _, written, all_counts = zip(*members, strict=True)
    table = pl.DataFrame({"written": pl.concat(written, rechunk=True), "count": np.concatenate(all_counts)})
    return _write(file, table.write_ipc_stream(None).getbuffer())


def flush(paths: Iterable[Path]) -> None:
    """Force files, or the entries of folders, to disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
