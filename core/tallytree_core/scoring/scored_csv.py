"""Scored rows as CSV.

They are the values of a few dictionaries and the predictions of a few leaves, over and over. So each of those is
spelled once, and a kernel strings the spellings together.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.export.files import csv_header, csv_lines
from tallytree_core.intrinsics import STRIDE, copy_stride
from tallytree_core.kernel import kernel
from tallytree_core.scoring.scores import Scores
from tallytree_core.table.load import Loaded
from tallytree_core.table.shard import Coded, Codes
from tallytree_schemas.trees import PREDICTION_FIELDS

_BLOCK_CELLS = 1 << 18
_CHUNK_BYTES = 1 << 21
_QUOTE, _COMMA, _NEWLINE = b'",\n'


class _Field(NamedTuple):
    """Row r holds the spelling numbered `first + codes[r]`."""

    first: int
    codes: Codes


def scored_csv(
    scores: Scores, given: Loaded | None = None, only: Collection[str] = PREDICTION_FIELDS
) -> Iterator[bytes]:
    """The file in chunks: the columns of the rows that were `given`, as they were written, and then ours."""
    names = given.written_names if given else {}
    outcomes, outcome = _outcomes(scores, only, names.values())
    yield csv_header([*names.values(), *outcomes.columns])
    if given is None:
        yield from _rows([], outcomes, outcome)
        return
    start = 0
    for part in given.table.parts:
        yield from _rows([part.shard.columns[name] for name in names], outcomes, outcome[start : start + part.rows])
        start += part.rows


def _outcomes(scores: Scores, only: Collection[str], beside: Iterable[str]) -> tuple[pl.DataFrame, Codes]:
    """The different predictions that were made, and each row's place among them."""
    made = np.bincount(scores.outcomes) > 0
    places = (made.cumsum() - 1).astype(np.uint32).take(scores.outcomes)
    return Scores(scores.tree, np.flatnonzero(made).astype(np.uint32)).to_frame(only, beside), places


def _rows(columns: Sequence[Coded], outcomes: pl.DataFrame, outcome: Codes) -> Iterator[bytes]:
    text, starts, fields = _spellings(columns, outcomes, outcome)
    block_rows = max(_BLOCK_CELLS // len(fields), 256)
    block = np.empty((len(fields), min(block_rows, len(outcome))), np.uint32)
    for start in range(0, len(outcome), block_rows):
        rows = min(block_rows, len(outcome) - start)
        for line, (first, codes) in zip(block, fields, strict=True):
            np.add(codes[start : start + rows], np.uint32(first), out=line[:rows])
        done = 0
        while done < rows:
            chunk, done = _string_together(text, starts, block, done, rows)
            yield chunk.tobytes()


def _spellings(
    columns: Sequence[Coded], outcomes: pl.DataFrame, outcome: Codes
) -> tuple[NDArray[np.uint8], NDArray[np.int64], list[_Field]]:
    """Every spelling with the comma or newline after it, where each starts, and the fields that use them."""
    by_type: dict[pl.DataType, list[int]] = {}
    for place, column in enumerate(columns):
        by_type.setdefault(column.written.dtype, []).append(place)
    fields, lines, count = {}, [], 0
    for places in by_type.values():
        lines.append(csv_lines(pl.concat([columns[place].written for place in places]).to_frame()))
        for place in places:
            fields[place] = _Field(count, columns[place].codes)
            count += len(columns[place].written)
    text = np.frombuffer(bytearray().join([*lines, csv_lines(outcomes), bytes(STRIDE)]), np.uint8)
    newlines = np.flatnonzero(text == _NEWLINE)
    ends = newlines[np.flatnonzero(text == _QUOTE).searchsorted(newlines) % 2 == 0]
    if len(ends) != count + outcomes.height:
        raise IndexError("the spellings and the values differ in number")
    text[ends[:count]] = _COMMA
    return text, np.append(0, ends + 1), [*(fields[place] for place in sorted(fields)), _Field(count, outcome)]


@kernel
def _string_together(
    text: NDArray[np.uint8], starts: NDArray[np.int64], block: NDArray[np.uint32], first: int, rows: int
) -> tuple[NDArray[np.uint8], int]:
    """About a chunk of the block's rows from `first` on, and the row after them. `text` ends in a spare stride."""
    size, end = 0, first
    while end < rows and size < _CHUNK_BYTES:
        for field in range(len(block)):
            size += starts[block[field, end] + 1] - starts[block[field, end]]
        end += 1
    out, at = np.empty(size + STRIDE, np.uint8), 0
    for row in range(first, end):
        for field in range(len(block)):
            start = starts[block[field, row]]
            length = starts[block[field, row] + 1] - start
            # What a stride copies past the end of a spelling, the next one covers.
            copy_stride(out, at, text, start)
            for done in range(STRIDE, length, STRIDE):
                copy_stride(out, at + done, text, start + done)
            at += length
    return out[:size], end
