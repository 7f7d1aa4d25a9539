"""CSV, TSV and their kin, read as text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeVar

import numpy as np
import polars as pl

from tallytree_core.table.encode import coded
from tallytree_core.table.read.cells import Dictionaries, unquoted
from tallytree_core.table.read.layout import find_layout
from tallytree_core.table.read.machine import kernels_pay
from tallytree_core.table.read.rows import split_rows
from tallytree_core.table.read.source import Source, counted, rows_per_shard
from tallytree_core.table.read.text import Text
from tallytree_core.table.read.totals import without_totals
from tallytree_core.table.shard import Shard, code_type
from tallytree_schemas import limits
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import LimitExceeded, UnreadableFile

T = TypeVar("T")

_BYTES_PER_CELL = 3
"""Rather few, which starts the kernels rather early."""


def read_delimited(text: Text, options: ReadOptions, shard_rows: int | None) -> Source:
    blocks = text.blocks()
    head = b""
    for block in blocks:
        head += block
        if kernels_pay(len(head) // _BYTES_PER_CELL):
            break
    reader, large = _Reader(text, head, options), kernels_pay(len(head) // _BYTES_PER_CELL)
    rest = chain([head[reader.layout.start :]], blocks)
    shards = reader.large(rest, shard_rows) if large else reader.small(rest, shard_rows)
    reader.source.shards = without_totals(shards, reader.source.notes)
    return reader.source


class _Reader:
    def __init__(self, text: Text, head: bytes, options: ReadOptions) -> None:
        self._text = text
        self._keep_empty = options.keep_empty_rows
        self.layout = find_layout(head, options)
        self._width = len(self.layout.headings)
        self.source = Source(self.layout.headings, semicolons=self.layout.delimiter == b";", notes=self.layout.notes)

    def large(self, blocks: Iterable[bytes], shard_rows: int | None) -> Iterator[Shard]:
        from tallytree_core.table.read.blocks import code_splits, split

        splits = self._split(blocks, lambda block: split(block, self.layout.delimiter, self._width, self._keep_empty))
        return code_splits(splits, self.source.names, shard_rows, unquoted)

    def small(self, blocks: Iterable[bytes], shard_rows: int | None) -> Iterator[Shard]:
        rows = list(chain.from_iterable(self._split(blocks, self._split_plainly)))
        step = rows_per_shard(self._width, shard_rows)
        for start in range(0, len(rows) or 1, step):
            yield _code_rows(rows[start : start + step], self.source.names)

    def _split_plainly(self, block: bytes) -> tuple[list[list[bytes]], int, int, int]:
        """As `blocks.split`."""
        rows, used, empty = [], 0, 0
        for _, end, cells, blank in split_rows(block, self.layout.delimiter):
            if blank and not (self._keep_empty and len(cells) == self._width):
                empty += 1
            elif len(cells) == self._width:
                rows.append(cells)
            else:
                return rows, used, empty, len(cells)
            used = end
        return rows, used, empty, 0

    def _split(self, blocks: Iterable[bytes], split: Callable[[bytes], tuple[T, int, int, int]]) -> Iterator[T]:
        """A block ends a line, but that may be within quotes: such a row is split again with the next block."""
        rest, offset, all_empty = b"", self.layout.start, 0
        for block in blocks:
            block = rest + block
            rows, used, empty, ragged = split(block)
            rest, offset, all_empty = block[used:], offset + used, all_empty + empty
            if ragged:
                raise self._ragged(offset, ragged)
            if len(rest) > limits.ROW_BYTES:
                row = f"bytes in the row on line {self._text.line_at(offset):,}"
                LimitExceeded.check(len(rest), limits.ROW_BYTES, row, "Is a quote on it never closed?")
            yield rows
        if rest:
            line = self._text.line_at(offset)
            raise UnreadableFile(f"A quote in the row on line {line:,} is never closed.", line=line)
        self.source.notes[:0] = self._text.notes
        self.source.note_empty_rows(all_empty)

    def _ragged(self, offset: int, cells: int) -> UnreadableFile:
        line = self._text.line_at(offset)
        return UnreadableFile(
            f"The row on line {line} has {counted(cells, 'cell')}, but the table has {counted(self._width, 'column')}. "
            f"Correct the row, and quote any cell that holds {self.layout.delimiter.decode()!r}; "
            "or set `delimiter` or `header_row`, if the columns were mistaken.",
            line=line,
        )


def _code_rows(rows: list[list[bytes]], names: list[str]) -> Shard:
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    tallies = [Counter(column) for column in columns]
    dictionaries = Dictionaries(
        pl.Series(list(chain.from_iterable(tallies)), dtype=pl.Binary),
        np.array([count for tally in tallies for count in tally.values()], np.int64),
        np.array([len(tally) for tally in tallies]),
        unquoted,
    )
    new_codes, coded_columns = iter(dictionaries.codes.tolist()), {}
    for index, (name, column, tally) in enumerate(zip(names, columns, tallies, strict=True)):
        written, counts = dictionaries[index]
        code_of = dict(zip(tally, new_codes, strict=False)).__getitem__
        coded_columns[name] = coded(written, counts, np.fromiter(map(code_of, column), code_type(len(written))))
    return Shard(len(rows), coded_columns)
