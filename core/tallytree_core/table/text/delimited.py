"""CSV, TSV and their kin, read as text."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, repeat

import numpy as np
import polars as pl

from tallytree_core.prose import counted
from tallytree_core.table.read.source import InLine, Source
from tallytree_core.table.read.totals import without_totals
from tallytree_core.table.text.blocks import code_splits
from tallytree_core.table.text.cells import Cells, Split, empty_as_null, padded, tidy_cells
from tallytree_core.table.text.kernels import split_rows, unquote
from tallytree_core.table.text.layout import Layout, find_layout
from tallytree_core.table.text.lines import Text
from tallytree_schemas import limits
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import LimitExceeded, UnreadableFile

_LINE_END = re.compile(rb"\r\n?|\n")
_MOST_EMPTY_BLOCKS = 32


def read_delimited(
    text: Text, head: bytes, blocks: Iterator[bytes], options: ReadOptions, shard_rows: int | None
) -> Source:
    """`head` is the first block of `text`, and `blocks` are the rest."""
    layout = find_layout(head, options)
    source = Source(layout.headings, semicolons=layout.delimiter == b";", notes=layout.notes)
    body, keep_empty = chain([head[layout.start :]], blocks), options.keep_empty_rows
    in_line = isinstance(options, InLine) and not keep_empty
    splits = _splits(text, _end_apart(body, layout) if in_line else zip(body, repeat(keep_empty)), layout, source)
    source.shards = without_totals(code_splits(splits, source.names, shard_rows, _decoded), source.notes, options)
    return source


def split(block: bytes, delimiter: bytes, width: int, keep_empty: bool) -> tuple[Split, int, int, int]:
    """The rows of `block`, the bytes that they take, the empty rows left out, and a ragged row's cells or 0."""
    text, spans = padded(block), np.empty(len(block) + 1, np.int64)
    rows, used, empty, ragged = split_rows(text, len(block), delimiter[0], width, keep_empty, spans)
    return Split(text, spans[: rows * width].reshape(rows, width)), used, empty, ragged


def _end_apart(blocks: Iterable[bytes], layout: Layout) -> Iterator[tuple[bytes, bool]]:
    """The same lines in blocks, each with whether a line that holds something is in it or follows it."""
    held: list[bytes] = []
    for block in blocks:
        filled = len(block.rstrip(b' \t\r\n"' + layout.delimiter))
        if (filled or len(held) > _MOST_EMPTY_BLOCKS) and (end := _LINE_END.search(block, filled)):
            yield b"".join([*held, block[: end.end()]]), True
            held, block = [], block[end.end() :]
        held.append(block)
    yield from zip(held, repeat(False))


def _splits(text: Text, blocks: Iterable[tuple[bytes, bool]], layout: Layout, source: Source) -> Iterator[Split]:
    """A block ends a line, but that may be within quotes: such a row is split again with the next block."""
    rest, offset, all_empty = b"", layout.start, 0
    for block, keep_empty in blocks:
        block = rest + block
        rows, used, empty, ragged = split(block, layout.delimiter, len(layout.headings), keep_empty)
        rest, offset, all_empty = block[used:], offset + used, all_empty + empty
        if ragged:
            raise _ragged(text.line_at(offset), ragged, layout)
        if len(rest) > limits.ROW_BYTES:
            row = f"bytes in the row on line {text.line_at(offset):,}"
            LimitExceeded.check(len(rest), limits.ROW_BYTES, row, "Is a quote on it never closed?")
        yield rows
    if rest:
        line = text.line_at(offset)
        raise UnreadableFile(f"A quote in the row on line {line:,} is never closed.", line=line)
    source.notes[:0] = text.notes
    source.note_empty_rows(all_empty)


def _decoded(cells: Cells) -> pl.Series:
    unquote(cells.text, cells.spans)
    return (empty_as_null if cells.text.max() < 128 else tidy_cells)(cells.strings())


def _ragged(line: int, cells: int, layout: Layout) -> UnreadableFile:
    columns = counted(len(layout.headings), "column")
    return UnreadableFile(
        f"The row on line {line} has {counted(cells, 'cell')}, but the table has {columns}. "
        f"Correct the row, and quote any cell that holds {layout.delimiter.decode()!r}; "
        "or set `delimiter` or `header_row`, if the columns were mistaken.",
        line=line,
    )
