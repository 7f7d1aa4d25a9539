"""Cells as a file has them, and as text: unpadded, unquoted, and with their accents composed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.packing import runs
from tallytree_core.table.read.header import NO_BREAK_SPACE
from tallytree_core.table.text.kernels import LENGTH, PADDING, copy_spans
from tallytree_core.table.text.lines import undecodable

Ints: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True)
class Split:
    """Text, and the spans of its cells, a row of `spans` for each row."""

    text: NDArray[np.uint8]
    spans: Ints


@dataclass(frozen=True)
class Cells:
    """Some cells of each column: `sizes[c]` spans of `text` for column c."""

    text: NDArray[np.uint8]
    spans: Ints
    sizes: Ints

    def copied(self) -> "Cells":
        """With no more text than their own."""
        text, spans = np.zeros((self.spans & LENGTH).sum() + PADDING, np.uint8), self.spans.copy()
        copy_spans(self.text, spans, text)
        return Cells(text, spans, self.sizes)

    def strings(self) -> pl.Series:
        starts, lengths = pl.Series(self.spans >> 32), pl.Series(self.spans & LENGTH)
        cells = pl.select(pl.lit(self.text.tobytes()).bin.slice(starts, lengths)).to_series()
        try:
            return cells.cast(pl.String)
        except pl.exceptions.PolarsError:
            raise undecodable() from None


Decode: TypeAlias = Callable[[Cells], pl.Series]
"""From cells as a format writes them to their tidy text. It may spoil the cells' text and spans."""


class Gathered:
    """The cells of many blocks, to be taken by column."""

    def __init__(self, parts: Sequence[Cells]) -> None:
        offsets = accumulate((part.text.size for part in parts), initial=0)
        self._text = np.concatenate([part.text for part in parts])
        self._spans = np.concatenate([part.spans + (at << 32) for part, at in zip(parts, offsets, strict=False)])
        self.sizes = np.array([part.sizes for part in parts])
        """The shape is (blocks, columns)."""
        self._starts = run_starts(self.sizes)

    def of_columns(self, first: int, end: int) -> tuple[Cells, Ints, Ints]:
        """Their cells, the place of each among those of all blocks, and where each column's blocks begin among them."""
        sizes, starts = self.sizes[:, first:end].T, self._starts[:, first:end].T
        places = runs(starts.ravel(), sizes.ravel())
        return Cells(self._text, self._spans[places], sizes.sum(axis=1)), places, run_starts(sizes)


def run_starts(sizes: Ints) -> Ints:
    """Where runs of these sizes start, if they are laid end to end, in the shape of `sizes`."""
    starts: Ints = sizes.cumsum().reshape(sizes.shape) - sizes
    return starts


def padded(block: bytes) -> NDArray[np.uint8]:
    text = np.empty(len(block) + PADDING, np.uint8)
    text[: len(block)], text[len(block) :] = np.frombuffer(block, np.uint8), ord("\n")
    return text


def tidy_cells(cells: pl.Series) -> pl.Series:
    """Without padding, with plain spaces for no-break ones, accents composed, and null for an empty cell."""
    cells = cells.str.strip_chars()
    if not cells.str.len_bytes().equals(cells.str.len_chars()):
        cells = cells.str.replace_all(NO_BREAK_SPACE, " ").str.normalize("NFC")
    return empty_as_null(cells)


def empty_as_null(cells: pl.Series) -> pl.Series:
    return cells.set(cells == "", None)
