"""Large delimited files: blocks of text are split in turn, coded on all cores, and merged into shards.

A block is small enough to stay in the processor's cache, with a hash table to match. Only its distinct cells
are looked up again when blocks are merged.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table.encode import SEED, coded, hash_slots
from tallytree_core.table.read import kernels
from tallytree_core.table.read.cells import Decode, Dictionaries
from tallytree_core.table.read.machine import in_parallel
from tallytree_core.table.read.source import ENTRY_BYTES, SHARD_DICTIONARY_BYTES, rows_per_shard
from tallytree_core.table.shard import Coded, Shard, code_type

_BLOCK_ROWS = 1 << 16
_VARIED_ROWS = 1 << 18
"""A column of ids takes some 300 bytes a row while its dictionary is built, so its shards are short."""
_TASK_ENTRIES = 1 << 15
_MOST_TASKS = 12
_LENGTH = 0xFFFFFFFF


@dataclass(frozen=True)
class Split:
    """Text, and the spans of its cells, a row of `spans` for each row."""

    text: NDArray[np.uint8]
    spans: NDArray[np.int64]


@dataclass(frozen=True)
class _Distinct:
    """Each column's distinct cells: `sizes[c]` spans of `text` for column c."""

    text: NDArray[np.uint8]
    spans: NDArray[np.int64]
    counts: NDArray[np.int64]
    sizes: NDArray[np.int64]


@dataclass(frozen=True)
class _Block:
    distinct: _Distinct
    codes: NDArray[np.uint16]
    """The shape is (columns, rows)."""

    @property
    def rows(self) -> int:
        return int(self.codes.shape[1])


def padded(block: bytes) -> NDArray[np.uint8]:
    text = np.empty(len(block) + kernels.PADDING, np.uint8)
    text[: len(block)], text[len(block) :] = np.frombuffer(block, np.uint8), ord("\n")
    return text


def split(block: bytes, delimiter: bytes, width: int, keep_empty: bool) -> tuple[Split, int, int, int]:
    """The rows of `block`, the bytes that they take, the empty rows left out, and a ragged row's cells or 0."""
    text, spans = padded(block), np.empty(len(block) + 1, np.int64)
    rows, used, empty, ragged = kernels.split_rows(text, len(block), delimiter[0], width, keep_empty, spans)
    return Split(text, spans[: rows * width].reshape(rows, width)), used, empty, ragged


def code_splits(
    splits: Iterable[Split], names: Sequence[str], shard_rows: int | None, decode: Decode
) -> Iterator[Shard]:
    most = rows_per_shard(len(names), shard_rows)
    step = min(most, _BLOCK_ROWS)
    pieces = (
        Split(each.text, each.spans[at : at + step]) for each in splits for at in range(0, len(each.spans) or 1, step)
    )
    held: list[_Block] = []
    rows = size = varied_rows = 0
    for block in in_parallel(_code_block, pieces):
        full = rows + block.rows > most or size > SHARD_DICTIONARY_BYTES or varied_rows > _VARIED_ROWS
        if full and rows and block.rows:
            yield _merge(held, names, decode)
            rows = size = varied_rows = 0
        if block.rows or not held:
            held.append(block)
        rows += block.rows
        varied_rows += block.rows if 2 * block.distinct.sizes.max() > block.rows else 0
        size += block.distinct.text.size + ENTRY_BYTES * block.distinct.spans.size
    yield _merge(held, names, decode)


def _code_block(piece: Split) -> _Block:
    rows, width = piece.spans.shape
    distinct, codes = _number(piece.text, piece.spans.ravel(), np.arange(width), np.full(width, rows), width)
    return _Block(distinct, codes.astype(np.uint16).reshape(width, rows))


def _number(
    text: NDArray[np.uint8], spans: NDArray[np.int64], firsts: NDArray[Any], cells: NDArray[Any], step: int
) -> tuple[_Distinct, NDArray[np.uint32]]:
    """Column c has `cells[c]` spans, `step` apart from `firsts[c]` on. Gives their codes column after column."""
    bounds, ends = np.cumsum([0, *cells.tolist()]), np.empty(len(cells), np.int64)
    entries, codes = np.empty(4 * bounds[-1], np.uint64), np.empty(bounds[-1], np.uint32)
    kernels.number_cells(text, spans, firsts, bounds, step, SEED, hash_slots(int(cells.max())), entries, codes, ends)
    kept, counts = (entries[field : 4 * ends[-1] : 4].astype(np.int64) for field in (2, 3))
    packed = np.empty((kept & _LENGTH).sum() + kernels.PADDING, np.uint8)
    kernels.copy_spans(text, kept, packed)
    return _Distinct(packed, kept, counts, np.diff(ends, prepend=0)), codes


def _merge(blocks: list[_Block], names: Sequence[str], decode: Decode) -> Shard:
    """Each thread takes a run of columns, with about as many distinct cells as the others. Empties `blocks`."""
    parts = [block.distinct for block in blocks]
    text = np.concatenate([part.text for part in parts])
    offsets = np.cumsum([0] + [part.text.size for part in parts])
    sizes = np.stack([part.sizes for part in parts])
    firsts = np.cumsum(sizes, axis=1) - sizes

    def merge_columns(columns: NDArray[np.int64]) -> list[Coded]:
        own = sizes[:, columns]
        runs = [slice(first, first + size) for first, size in zip(firsts[:, columns[0]], own.sum(axis=1), strict=True)]
        spans = np.concatenate(
            [part.spans[run] + (at << 32) for part, run, at in zip(parts, runs, offsets, strict=False)]
        )
        counts = np.concatenate([part.counts[run] for part, run in zip(parts, runs, strict=True)])
        order, places = _by_column(own)
        dictionaries, new_codes = _dictionaries(text, spans[order], counts[order], own.sum(axis=0), decode)
        codes = _recoded(blocks, columns, places, new_codes, dictionaries.sizes)
        return [coded(*dictionaries[index], codes[index]) for index in range(len(columns))]

    work = np.cumsum(sizes.sum(axis=0) + sum(block.rows for block in blocks) // 50 + 1)
    tasks = min(work[-1] // _TASK_ENTRIES + 1, _MOST_TASKS)
    runs = np.split(np.arange(len(names)), np.flatnonzero(np.diff(tasks * (work - 1) // work[-1])) + 1)
    columns = [column for run in in_parallel(merge_columns, runs) for column in run]
    blocks.clear()
    return Shard(len(columns[0].codes), dict(zip(names, columns, strict=True)))


def _by_column(sizes: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For entries that lie block after block, `sizes[block, column]` at a time: the order that lays them column
    after column, and where each block's entries for each column then begin."""
    before = (np.cumsum(sizes) - sizes.ravel()).reshape(sizes.shape)
    after = np.cumsum(sizes.T) - sizes.T.ravel()
    order = np.repeat(before.T.ravel() - after, sizes.T.ravel()) + np.arange(sizes.sum())
    return order, np.ascontiguousarray(after.reshape(sizes.T.shape).T)


def _dictionaries(
    text: NDArray[np.uint8],
    spans: NDArray[np.int64],
    counts: NDArray[np.int64],
    sizes: NDArray[np.int64],
    decode: Decode,
) -> tuple[Dictionaries, NDArray[np.uint32]]:
    """The dictionaries of the blocks' entries, and each entry's code in them."""
    distinct, codes = _number(text, spans, np.cumsum(sizes) - sizes, sizes, 1)
    merged = codes + np.repeat(np.cumsum(distinct.sizes) - distinct.sizes, sizes)
    starts, lengths = pl.Series(distinct.spans >> 32), pl.Series(distinct.spans & _LENGTH)
    cells = pl.select(pl.lit(distinct.text.tobytes()).bin.slice(starts, lengths)).to_series()
    dictionaries = Dictionaries(cells, np.bincount(merged, counts).astype(np.int64), distinct.sizes, decode)
    return dictionaries, dictionaries.codes[merged]


def _recoded(
    blocks: Sequence[_Block],
    columns: NDArray[np.int64],
    firsts: NDArray[np.int64],
    new_codes: NDArray[np.uint32],
    sizes: NDArray[np.int64],
) -> dict[int, NDArray[Any]]:
    """The shard's codes for each of `columns`, by its place among them."""
    types = [code_type(size) for size in sizes.tolist()]
    codes: dict[int, NDArray[Any]] = {}
    for dtype in set(types):
        chosen = np.array([index for index, each in enumerate(types) if each == dtype])
        out, row = np.empty((len(chosen), sum(block.rows for block in blocks)), dtype), 0
        for block, first in zip(blocks, firsts, strict=True):
            kernels.recode_block(block.codes[columns[0] :], first, new_codes, chosen, out, row)
            row += block.rows
        codes.update(zip(chosen.tolist(), out, strict=True))
    return codes
