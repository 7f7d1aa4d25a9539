"""Shards: immutable blocks of rows, each with dictionaries of its own that keep the values as they were written."""

import io
import mmap
import os
import struct
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from tallytree_core.table import numerals
from tallytree_schemas.errors import DamagedShard

Codes: TypeAlias = NDArray[np.unsignedinteger[Any]]

_MAGIC = b"TTSHARD1"
_TRAILER = struct.Struct("<Q")
_ALIGNMENT = 64
_SMALL_BYTES = 1 << 20
_SHARED_VALUES = 1 << 13


def code_type(values: int) -> np.dtype[np.unsignedinteger[Any]]:
    """The narrowest unsigned type that can number this many values."""
    return np.dtype(np.uint8 if values <= 1 << 8 else np.uint16 if values <= 1 << 16 else np.uint32)


@dataclass(frozen=True)
class Coded:
    """One column of one shard: row r was written as `written[codes[r]]`, and `counts` tallies the codes."""

    stored: pl.Series
    """`written`, or its numerals if `packed`."""
    counts: NDArray[np.int64]
    load_codes: Callable[[], Codes]
    packed: bool = False

    @cached_property
    def written(self) -> pl.Series:
        return numerals.texts(self.stored) if self.packed else self.stored

    def cells(self) -> pl.Series:
        return self.written.gather(self.codes)

    def written_at(self, codes: slice) -> pl.Series:
        return numerals.texts(self.stored[codes]) if self.packed else self.stored[codes]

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
        return _ShardFile(self.path, self.checksum)

    def verify(self) -> None:
        """Check every block of the file as it is now."""
        for column in _ShardFile(self.path, self.checksum).values():
            column.load_codes()


class _ShardFile(Mapping[str, Coded]):
    """The magic, each column's codes, the dictionaries as Arrow tables, a JSON index, and the index's length.

    The index holds each block's checksum, and the shard's checksum is that of the index. Small dictionaries of one
    data type share a table; a large one has its own, so that it takes no memory until its column is used.
    """

    def __init__(self, path: Path, checksum: str) -> None:
        blocks = self._blocks = _Blocks(path)
        index = orjson.loads(blocks.index(checksum))
        self._entries = {entry["name"]: entry for entry in index["columns"]}
        self._dictionary = cache(
            lambda number: _read_dictionaries(blocks.read("a dictionary", *index["dictionaries"][number]))
        )
        self._opened: dict[str, Coded] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, name: str) -> Coded:
        if name not in self._opened:
            entry = self._entries[name]
            written, counts = self._dictionary(entry["dictionary"])
            start, size = entry["start"], entry["size"]
            read = partial(self._blocks.read, f"column {name!r}", *entry["codes"])
            self._opened[name] = Coded(
                written.slice(start, size),
                counts[start : start + size],
                lambda: np.frombuffer(read(), code_type(size)),
                "numerals" in entry,
            )
        return self._opened[name]


class _Blocks:
    """A shard file's bytes, given out only under their checksums."""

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

    def index(self, checksum: str) -> memoryview:
        end = len(self._mapped) - _TRAILER.size
        if end < len(_MAGIC):
            raise self._damaged("its file is cut short")
        (size,) = _TRAILER.unpack(self._mapped[end:])
        return self.read("its index", max(end - size, 0), size, checksum)

    def read(self, what: str, offset: int, size: int, checksum: str) -> memoryview:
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
        tables: dict[pl.DataType | str, dict[str, Coded]] = {}
        for name, column in shard.columns.items():
            tables.setdefault(name if len(column.stored) > _SHARED_VALUES else column.stored.dtype, {})[name] = column
        entries, dictionaries = {}, []
        for number, columns in enumerate(tables.values()):
            start = 0
            for name, column in columns.items():
                size = len(column.stored)
                codes = block(column.codes.astype(code_type(size), copy=False).data)
                entries[name] = {"name": name, "codes": codes, "dictionary": number, "start": start, "size": size}
                if column.packed:
                    entries[name]["numerals"] = True
                start += size
            dictionaries.append(block(_arrow_dictionaries(list(columns.values()))))
        index = orjson.dumps({"columns": [entries[name] for name in shard.columns], "dictionaries": dictionaries})
        _, size, checksum = block(index)
        file.write(_TRAILER.pack(size))
    return StoredShard(path, shard.rows, checksum)


def _arrow_dictionaries(columns: list[Coded]) -> memoryview:
    written = pl.concat([column.stored for column in columns], rechunk=True)
    buffer = io.BytesIO()
    pl.DataFrame({"written": written, "count": np.concatenate([column.counts for column in columns])}).write_ipc(buffer)
    return buffer.getbuffer()


def _read_dictionaries(block: memoryview) -> tuple[pl.Series, NDArray[np.int64]]:
    table = pl.read_ipc(bytes(block)).rechunk()  # In chunks, a long dictionary would be copied at each use.
    return table["written"], table["count"].to_numpy()


def flush(paths: Iterable[Path]) -> None:
    """Force files, or the entries of folders, to disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
