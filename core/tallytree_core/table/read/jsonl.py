"""JSON Lines, and the JSON array of objects that is often sent in its place."""

import json
import re
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import orjson

from tallytree_core.table.read.objects import code_cells
from tallytree_core.table.read.source import Source, check_columns, shown
from tallytree_core.table.read.text import Text, undecodable
from tallytree_schemas import limits
from tallytree_schemas.errors import TooLarge, UnreadableFile

Record = dict[str, Any]

_STARTS_JSON = re.compile(rb'\s*(?:(?://|```)[^\r\n]*\s+)*(?:\[\s*)?(?:\{\s*(?:"(?:[^"\\]|\\.)*+"\s*:|\})|\]\s*\Z)')
_ARRAY = re.compile(rb"\s*\[")
_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"0" * 9)
_BLOCK_CELLS = 1 << 18


def is_json(head: bytes) -> bool:
    return _STARTS_JSON.match(head) is not None


def read_json(text: Text, shard_rows: int | None) -> Source:
    """The file is read twice, since a key may first occur in its last record."""
    keys: Record = {}
    for records in _records(text):
        for record in records:
            keys |= record
        check_columns(len(keys))
    source = Source(list(keys), notes=text.notes)
    source.shards = code_cells(_blocks(text, list(keys), shard_rows), source, shard_rows)
    return source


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
    line, blocks = 1, text.blocks()
    for block in blocks:
        if line == 1 and _ARRAY.match(block):
            yield _array(block, blocks)
            return
        lines = block.splitlines()
        yield _quickly(block, lines) or _carefully(lines, line)
        line += len(lines)


def _quickly(block: bytes, lines: list[bytes]) -> list[Record]:
    """Nothing, if the lines need care: orjson refuses NaN, and rounds whole numbers beyond 64 bits."""
    if b"0" * 19 in block.translate(_DIGITS_ALIKE):
        return []
    try:
        records = list(map(orjson.loads, filter(None, lines)))
    except orjson.JSONDecodeError:
        return []
    return records if set(map(type, records)) == {dict} else []


def _carefully(lines: list[bytes], first_line: int) -> list[Record]:
    records = []
    for number, line in enumerate(lines, first_line):
        if line.strip() and not line.startswith((b"//", b"```")):
            record = _parsed(line.rstrip(b", \t"), number)
            if not isinstance(record, dict):
                raise UnreadableFile(f"Line {number} is not a JSON object: {shown(record)}.", line=number)
            records.append(record)
    return records


def _array(first: bytes, blocks: Iterator[bytes]) -> list[Record]:
    whole = bytearray(first)
    for block in blocks:
        whole += block
        TooLarge.check(len(whole), limits.JSON_ARRAY_BYTES, "bytes in a JSON array", "Write one object on each line.")
    records: list[Record] = _parsed(bytes(whole), 1)
    if not all(isinstance(record, dict) for record in records):
        raise UnreadableFile("A JSON array must hold one object for each row.")
    return records


def _parsed(text: bytes, first_line: int) -> Any:
    try:
        return json.loads(text.decode())
    except UnicodeDecodeError:
        raise undecodable() from None
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        detail = f"Line {line} is not valid JSON: {error.msg}, at character {error.colno}."
        raise UnreadableFile(f"{detail} JSON Lines has one whole object on each line.", line=line) from None
    except ValueError:
        raise UnreadableFile(f"A number on line {first_line} or after it is too long.", line=first_line) from None
