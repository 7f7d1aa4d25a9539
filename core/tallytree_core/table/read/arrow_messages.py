"""A check of the sizes that the messages of an Arrow file or stream claim.

Polars allocates what a message claims, and a failed allocation ends the process, so one damaged byte could.
The field numbers are those of Message.fbs and File.fbs in the Arrow specification.
"""

import mmap
import struct
from pathlib import Path
from typing import Any

from tallytree_schemas import limits
from tallytree_schemas.errors import TooLarge

_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3
_MARKER = b"\xff\xff\xff\xff"
_MOST_ROWS_WITHOUT_BYTES = 1 << 26


class _Table:
    """A FlatBuffers table. Reading past its bytes raises struct.error."""

    def __init__(self, data: memoryview, pointer: int = 0) -> None:
        self._data = data
        self._at = pointer + self._read("<I", pointer)

    def _read(self, layout: str, at: int) -> int:
        return int(struct.unpack_from(layout, self._data, at)[0])

    def place(self, field: int) -> int:
        """0 for a field that is absent."""
        fields, entry = self._at - self._read("<i", self._at), 4 + 2 * field
        offset = self._read("<H", fields + entry) if entry < self._read("<H", fields) else 0
        return offset and self._at + offset

    def number(self, field: int, layout: str) -> int:
        return self._read(layout, place) if (place := self.place(field)) else 0

    def table(self, field: int) -> "_Table":
        return _Table(self._data, self.place(field))

    def structs(self, field: int, layout: str) -> list[Any]:
        if not (place := self.place(field)):
            return []
        start = place + self._read("<I", place) + 4
        return list(
            struct.iter_unpack(layout, self._data[start:][: self._read("<I", start - 4) * struct.calcsize(layout)])
        )


def check_arrow_stream(path: Path) -> None:
    rest = _mapped(path)
    while rest and rest[4:8] != bytes(4):
        rest = rest[_checked_size(rest) :]


def check_arrow_file(path: Path) -> int:
    """Gives the number of its dictionaries."""
    data = _mapped(path)
    (size,) = struct.unpack("<I6x", data[-10:])
    footer = _Table(data[-10 - size : -10])
    dictionaries = footer.structs(2, "<QI4xQ")
    for offset, head, body in dictionaries + footer.structs(3, "<QI4xQ"):
        _require(offset + head + body <= len(data))
        _checked_size(data[offset:])
    return len(dictionaries)


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _checked_size(data: memoryview) -> int:
    """A message is a marker, a length, a table of that length, and the body that the table measures."""
    start = 8 if data[:4] == _MARKER else 4
    end = start + struct.unpack_from("<I", data, start - 4)[0]
    table = _Table(data[start:end])
    kind, size = table.number(1, "<B"), end + table.number(3, "<Q")
    _require(size <= len(data))
    if kind in (_DICTIONARY_BATCH, _RECORD_BATCH):
        _check_batch(table.table(2) if kind == _RECORD_BATCH else table.table(2).table(1), data[end:size])
    return int(size)


def _check_batch(batch: _Table, body: memoryview) -> None:
    buffers, size = batch.structs(2, "<QQ"), len(body)
    _require(all(offset + length <= size for offset, length in buffers))
    _require(sum(count for (count,) in batch.structs(4, "<Q")) <= len(buffers))
    if batch.place(3):  # Each compressed buffer starts with its full size.
        size += sum(max(struct.unpack_from("<q", body, offset)[0], 0) for offset, length in buffers if length)
        TooLarge.check(size, limits.ARROW_BATCH_BYTES, "bytes unpacked from one Arrow batch", "Write smaller batches.")
    rows = [batch.number(0, "<Q"), *(length for length, _ in batch.structs(1, "<QQ"))]
    _require(max(rows) <= max(8 * size, _MOST_ROWS_WITHOUT_BYTES))


def _require(sound: bool) -> None:
    if not sound:
        raise struct.error("a size points past the end of the data")
