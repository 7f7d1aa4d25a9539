"""JSON Lines, and the JSON array of objects that is often sent in its place.

Lines are split as delimited text is, with each value's JSON as its cell. Where the kernel is stuck, some lines are
parsed for their keys. If none is new, those lines are written again in a form that it can split.
"""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any

import polars as pl

from tallytree_core.table.read.objects import text_of
from tallytree_core.table.read.source import Source, shown
from tallytree_core.table.shard import Shard
from tallytree_core.table.text.blocks import code_splits
from tallytree_core.table.text.cells import Cells, Split, padded, tidy_cells
from tallytree_core.table.text.lines import Text, check_unpacked, undecodable
from tallytree_core.table.text.records import Splitter
from tallytree_core.table.types.convert import read_each
from tallytree_schemas import limits
from tallytree_schemas.errors import TooLarge, UnreadableFile

Record = dict[str, Any]

_STARTS_JSON = re.compile(
    rb'\s*+(?:(?://|```)[^\r\n]*+\s++)*+(?:\[\s*+)?(?:\{\s*+(?:"(?:[^"\\]|\\.)*+"\s*:|\})|\]\s*\Z)'
)
_ARRAY = re.compile(rb"\s*\[")
_PLAIN = r'^(?:"[^\\\x00-\x1f]*"|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null|)$'
_PARSED_BYTES = 1 << 16
_PARSED_RECORDS = 1 << 12


def is_json(head: bytes) -> bool:
    return _STARTS_JSON.match(head) is not None


def read_json(text: Text, head: bytes, shard_rows: int | None) -> Source:
    """A key may first occur in the last record. So all that follows the first shard is read for its keys first, and if
    any is new, the work starts again."""
    reader = _Reader(text, _array(text) if _ARRAY.match(head) else None)
    deque(takewhile(lambda _: not reader.splitter.keys, reader.splits()), 0)  # Up to the first keys.
    source = reader.source(shard_rows)
    first = next(source.shards)
    if not reader.has_ended:
        deque(reader.splits(reader.blocks_read), 0)
    if len(reader.splitter.keys) > len(source.names):
        return reader.source(shard_rows)
    source.shards = chain(iter([first]), source.shards)
    return source


class _Reader:
    def __init__(self, text: Text, array: list[Record] | None) -> None:
        self._text = text
        self._array = array
        self.splitter = Splitter()
        self.splitter.learn(array or [])
        self.blocks_read, self.has_ended = 0, False

    def source(self, shard_rows: int | None) -> Source:
        """With the keys that are known. Its rows end where another is found."""
        source = Source(list(self.splitter.keys), own_numbers=True)

        def shards() -> Iterator[Shard]:
            splits = takewhile(lambda split: split.spans.shape[1] == len(source.names), self.splits())
            try:
                yield from code_splits(splits, source.names, shard_rows, _decoded)
            except ValueError:
                for block, offset in self._blocks() if self._array is None else ():  # Finds the line, and raises.
                    _lines(block, partial(self._text.line_at, offset))
                raise
            source.quoted = {name for name, bare in zip(source.names, self.splitter.bare, strict=True) if not bare}
            source.notes[:0] = self._text.notes

        source.shards = shards()
        return source

    def splits(self, first_block: int = 0) -> Iterator[Split]:
        rows, size = 0, self._text.path.stat().st_size
        self.has_ended = False
        for split in self._of_lines(first_block) if self._array is None else self._of_records(self._array):
            rows += len(split.spans)
            check_unpacked(rows * len(self.splitter.keys), size)  # An absent key takes a cell too.
            yield split
        self.has_ended = True

    def _blocks(self) -> Iterator[tuple[bytes, int]]:
        offset = 0
        for block in self._text.blocks():
            yield block, offset
            offset += len(block)

    def _of_lines(self, first_block: int) -> Iterator[Split]:
        for number, (block, offset) in islice(enumerate(self._blocks()), first_block, None):
            text, at = padded(block), 0
            while at < len(block):
                split, at, stuck = self.splitter.split(text, at, len(block))
                yield split
                if stuck:
                    end = block.find(b"\n", at + _PARSED_BYTES) + 1 or len(block)
                    records = _lines(block[at:end], partial(self._text.line_at, offset + at))
                    if not self.splitter.learn(records):
                        yield from self._of_records(records)
                        at = end
            self.blocks_read = number + 1

    def _of_records(self, records: list[Record]) -> Iterator[Split]:
        for start in range(0, len(records), _PARSED_RECORDS):
            block = "\n".join([*map(json.dumps, records[start : start + _PARSED_RECORDS]), ""]).encode()
            text, at = padded(block), 0
            while at < len(block):
                split, at, stuck = self.splitter.split(text, at, len(block))
                if stuck:
                    raise AssertionError("the kernel splits all that json.dumps writes")
                yield split


def _decoded(cells: Cells) -> pl.Series:
    """Raises ValueError for a value that is not valid JSON."""
    values = cells.strings().str.strip_chars_end(" \t")
    texts = values.str.strip_chars('"').set(values == "null", None)
    others = (~values.str.contains(_PLAIN)).arg_true()
    return tidy_cells(texts.scatter(others, read_each(values[others], lambda v: text_of(json.loads(v)), pl.String())))


def _lines(block: bytes, first_line: Callable[[], int]) -> list[Record]:
    records = []
    for place, line in enumerate(block.splitlines()):
        if line.strip() and not line.startswith((b"//", b"```")):
            records.append(_parsed(line.rstrip(b", \t"), first_line, place))
            if not isinstance(records[-1], dict):
                number = first_line() + place
                raise UnreadableFile(f"Line {number} is not a JSON object: {shown(records[-1])}.", line=number)
    return records


def _array(text: Text) -> list[Record]:
    whole = bytearray()
    for block in text.blocks():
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
