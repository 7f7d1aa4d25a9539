"""JSON Lines, and the JSON array of objects that is often sent in its place."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any

import orjson

from tallytree_core.table.read.machine import in_parallel, kernels_pay
from tallytree_core.table.read.objects import code_cells
from tallytree_core.table.read.source import Source, check_columns, shown
from tallytree_core.table.read.text import Text, check_unpacked, undecodable
from tallytree_core.table.shard import Shard
from tallytree_schemas import limits
from tallytree_schemas.errors import TooLarge, UnreadableFile

Record = dict[str, Any]

_STARTS_JSON = re.compile(
    rb'\s*+(?:(?://|```)[^\r\n]*+\s++)*+(?:\[\s*+)?(?:\{\s*+(?:"(?:[^"\\]|\\.)*+"\s*:|\})|\]\s*\Z)'
)
_ARRAY = re.compile(rb"\s*\[")
_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"0" * 9)
_BLOCK_CELLS = 1 << 18
_BYTES_PER_CELL = 8


def is_json(head: bytes) -> bool:
    return _STARTS_JSON.match(head) is not None


def read_json(text: Text, head: bytes, shard_rows: int | None) -> Source:
    """The file is read twice, since a key may first occur in its last record."""
    size = text.path.stat().st_size
    if not _ARRAY.match(head) and kernels_pay(max(size, len(head)) // _BYTES_PER_CELL):
        return _read_large(text, shard_rows)
    keys = _Keys(size)
    for records in _records(text):
        keys.add(records)
    source = Source(list(keys.known), own_numbers=True, notes=text.notes)
    source.shards = code_cells(_blocks(text, source.headings, shard_rows), source, shard_rows)
    return source


class _Keys:
    def __init__(self, file_bytes: int) -> None:
        self.known: Record = {}
        self._rows = 0
        self._file_bytes = file_bytes

    def add(self, records: list[Record], other_rows: int = 0) -> None:
        for record in records:
            self.known |= record
        self._rows += len(records) + other_rows
        check_columns(len(self.known))
        check_unpacked(self._rows * len(self.known), self._file_bytes)  # An absent key takes a cell too.


def _read_large(text: Text, shard_rows: int | None) -> Source:
    from tallytree_core.table.read.blocks import Split, code_splits
    from tallytree_core.table.read.records import Splitter, decoded

    keys, splitter, offset = _Keys(text.path.stat().st_size), Splitter([]), 0
    irregular = set()

    def counted(block: bytes) -> tuple[bytes, int | None]:
        return block, splitter.count(block)

    for number, (block, rows) in enumerate(in_parallel(counted, text.blocks())):
        if rows is None and (rows := splitter.count(block)) is None:
            keys.add(_lines(block, partial(text.line_at, offset)))
            splitter = Splitter(keys.known)
            if splitter.count(block) is None:
                irregular.add(number)
        keys.add([], rows or 0)
        offset += len(block)
    source, splitter = Source(list(keys.known), own_numbers=True, notes=text.notes), Splitter(keys.known)

    def splits() -> Iterator[Split]:
        for number, block in enumerate(text.blocks()):
            yield from filter(None, splitter.splits(_regular(block) if number in irregular else block))
        source.quoted = {name for name, bare in zip(source.names, splitter.bare, strict=True) if not bare}

    def shards() -> Iterator[Shard]:
        try:
            yield from code_splits(splits(), source.names, shard_rows, decoded)
        except ValueError:
            deque(_records(text), 0)  # Finds the line, and raises.
            raise

    source.shards = shards()
    return source


def _regular(block: bytes) -> bytes:
    return "\n".join([*map(json.dumps, _lines(block, lambda: 1)), ""]).encode()


def _blocks(text: Text, keys: list[str], shard_rows: int | None) -> Iterator[list[list[Any]]]:
    step = min(shard_rows or _BLOCK_CELLS, max(_BLOCK_CELLS // len(keys), 1024))
    for records in _records(text):
        for start in range(0, len(records), step):
            yield [_column(records[start : start + step], key) for key in keys]


def _column(records: list[Record], key: str) -> list[Any]:
    try:
        return list(map(itemgetter(key), records))
    except KeyError:
        return [record.get(key) for record in records]


def _records(text: Text) -> Iterator[list[Record]]:
    offset, blocks = 0, text.blocks()
    for block in blocks:
        if offset == 0 and _ARRAY.match(block):
            yield _array(block, blocks)
            return
        yield _lines(block, partial(text.line_at, offset))
        offset += len(block)


def _lines(block: bytes, first_line: Callable[[], int]) -> list[Record]:
    lines = block.splitlines()
    # orjson is the faster, but it refuses NaN and rounds whole numbers beyond 64 bits.
    if b"0" * 19 not in block.translate(_DIGITS_ALIKE):
        with suppress(orjson.JSONDecodeError):
            records = list(map(orjson.loads, filter(None, lines)))
            if set(map(type, records)) == {dict}:
                return records
    records = []
    for place, line in enumerate(lines):
        if line.strip() and not line.startswith((b"//", b"```")):
            records.append(_parsed(line.rstrip(b", \t"), first_line, place))
            if not isinstance(records[-1], dict):
                number = first_line() + place
                raise UnreadableFile(f"Line {number} is not a JSON object: {shown(records[-1])}.", line=number)
    return records


def _array(first: bytes, blocks: Iterator[bytes]) -> list[Record]:
    whole = bytearray(first)
    for block in blocks:
        whole += block
        TooLarge.check(len(whole), limits.JSON_ARRAY_BYTES, "bytes in a JSON array", "Write one object on each line.")
    records: list[Record] = _parsed(bytes(whole), lambda: 1)
    if not all(isinstance(record, dict) for record in records):
        raise UnreadableFile("A JSON array must hold one object for each row.")
    return records


def _parsed(text: bytes, first_line: Callable[[], int], skipped: int = 0) -> Any:
    try:
        return json.loads(text.decode())
    except UnicodeDecodeError:
        raise undecodable() from None
    except json.JSONDecodeError as error:
        line = first_line() + skipped + error.lineno - 1
        detail = f"Line {line} is not valid JSON: {error.msg}, at character {error.colno}."
        raise UnreadableFile(f"{detail} JSON Lines has one whole object on each line.", line=line) from None
    except ValueError:
        raise UnreadableFile("A number in the file has thousands of digits.") from None
