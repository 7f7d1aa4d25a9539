"""Shards: immutable blocks of rows, each with dictionaries of its own that keep the values as they were written."""

import io
import mmap
import os
import struct
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from tallytree_schemas.errors import DamagedShard

Codes: TypeAlias = NDArray[np.unsignedinteger[Any]]

_MAGIC = b"TTSHARD1"
_TRAILER = struct.Struct("<Q")
_ALIGNMENT = 64
_SMALL_BYTES = 1 << 20


def code_type(values: int) -> np.dtype[np.unsignedinteger[Any]]:
    """The narrowest unsigned type that can number this many values."""
    return np.dtype(np.uint8 if values <= 1 << 8 else np.uint16 if values <= 1 << 16 else np.uint32)


@dataclass(frozen=True)
class Coded:
    """One column of one shard: row r was written as `written[codes[r]]`, and `counts` tallies the codes."""

    written: pl.Series
    counts: NDArray[np.int64]
    load_codes: Callable[[], Codes]

    @cached_property
    def codes(self) -> Codes:
        """Read-only, contiguous, and below len(written): kernels rely on it."""
        codes = self.load_codes()
        codes.flags.writeable = False
        return codes


class Shard:
    """Coded columns by name, in memory."""

    def __init__(self, rows: int, columns: Mapping[str, Coded]) -> None:
        self.id = uuid.uuid4().hex
        self.rows = rows
        self.columns = columns


class StoredShard(Shard):
    """A shard in a memory-mapped file. Each block is checked when it is first used."""

    def __init__(self, path: Path, rows: int, checksum: str) -> None:
        self.id = path.stem
        self.rows = rows
        self.path = path
        self.checksum = checksum

    @cached_property
    def columns(self) -> Mapping[str, Coded]:  # type: ignore[override]
        return _ShardFile(self.path).columns(self.checksum)

    def verify(self) -> None:
        """Check every block of the file as it is now."""
        for column in _ShardFile(self.path).columns(self.checksum).values():
            column.load_codes()


class _ShardFile:
    """The magic, each column's codes, the dictionaries as one Arrow table per data type, a JSON index, its length.

    The index holds each block's checksum, and the shard's checksum is that of the index.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with path.open("rb") as file:
                # A mapping holds a file descriptor, which a small shard is not worth.
                small = path.stat().st_size < _SMALL_BYTES
                self._mapped = memoryview(
                    file.read() if small else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                )
        except FileNotFoundError:
            raise self._damaged("its file is gone") from None

    def columns(self, checksum: str) -> dict[str, Coded]:
        end = len(self._mapped) - _TRAILER.size
        if end < len(_MAGIC):
            raise self._damaged("its file is cut short")
        (size,) = _TRAILER.unpack(self._mapped[end:])
        index = orjson.loads(self._block("its index", max(end - size, 0), size, checksum))
        tables = [pl.read_ipc(bytes(self._block("a dictionary", *block))) for block in index["dictionaries"]]
        dictionaries = [(table["written"], table["count"].to_numpy()) for table in tables]
        return {entry["name"]: self._coded(entry, *dictionaries[entry["dictionary"]]) for entry in index["columns"]}

    def _coded(self, entry: dict[str, Any], written: pl.Series, counts: NDArray[np.int64]) -> Coded:
        def load_codes() -> Codes:
            return np.frombuffer(self._block(f"column {entry['name']!r}", *entry["codes"]), code_type(size))

        start, size = entry["start"], entry["size"]
        return Coded(written.slice(start, size), counts[start : start + size], load_codes)

    def _block(self, what: str, offset: int, size: int, checksum: str) -> memoryview:
        block = self._mapped[offset : offset + size]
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
    with path.open("xb") as file:

        def block(data: bytes | memoryview) -> tuple[int, int, str]:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            return file.tell(), file.write(data), xxh3_64_hexdigest(data)

        file.write(_MAGIC)
        by_type: dict[pl.DataType, dict[str, Coded]] = {}
        for name, column in shard.columns.items():
            by_type.setdefault(column.written.dtype, {})[name] = column
        entries, dictionaries = {}, []
        for number, columns in enumerate(by_type.values()):
            start = 0
            for name, column in columns.items():
                size = len(column.written)
                codes = block(column.codes.astype(code_type(size), copy=False).data)
                entries[name] = {"name": name, "codes": codes, "dictionary": number, "start": start, "size": size}
                start += size
            dictionaries.append(block(_arrow_dictionaries(list(columns.values()))))
        index = orjson.dumps({"columns": [entries[name] for name in shard.columns], "dictionaries": dictionaries})
        _, size, checksum = block(index)
        file.write(_TRAILER.pack(size))
    return StoredShard(path, shard.rows, checksum)


def _arrow_dictionaries(columns: list[Coded]) -> memoryview:
    written = pl.concat([column.written for column in columns], rechunk=True)
    buffer = io.BytesIO()
    pl.DataFrame({"written": written, "count": np.concatenate([column.counts for column in columns])}).write_ipc(buffer)
    return buffer.getbuffer()


def flush(paths: Iterable[Path]) -> None:
    """Force files, or the entries of folders, to disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
