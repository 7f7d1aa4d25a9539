"""The head of a delimited file as rows of text. Titles may stand above the table, so a row may have any width."""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tallytree_core.table.text.cells import Ints, padded
from tallytree_core.table.text.kernels import LENGTH, split_rows, unquote


class Row(NamedTuple):
    start: int
    end: int
    cells: list[str]
    """With their quotes. An empty row has none, nor a place."""
    texts: list[str]


def rows_of(head: bytes, delimiter: bytes) -> Iterator[Row]:
    """The rows of `head`, which ends a line, up to one whose quote is never closed."""
    text, spans, at = padded(head), np.empty(len(head) + 1, np.int64), 0
    while True:
        # Against a width of 0, the first row that is not empty is ragged, and so ends the kernel's work.
        _, start, empty, width = split_rows(text[at:], len(head) - at, delimiter[0], 0, False, spans)
        yield from repeat(Row(0, 0, [], []), empty)
        if not width:
            return
        last = spans.item(width - 1)
        start, end = at + start, at + (last >> 32) + (last & LENGTH)
        if '"' in (line := head[start:end].decode(errors="replace")):
            cells = _cut(head[at:end], spans[:width])
            unquote(text[at:], spans[:width])
            texts = _cut(text[at:end].tobytes(), spans[:width])
        else:
            cells = texts = line.split(delimiter.decode())
        at = end + 1 + head.startswith(b"\r\n", end)
        yield Row(start, at, cells, [*map(str.strip, texts)])


def _cut(text: bytes, spans: Ints) -> list[str]:
    return [text[span >> 32 : (span >> 32) + (span & LENGTH)].decode(errors="replace") for span in spans.tolist()]
