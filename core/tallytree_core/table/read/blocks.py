"""Large delimited files: blocks of text are split in turn, coded on all cores, and merged into shards.

A block is small enough to stay in the processor's cache, with a hash table to match. Only its distinct cells
are looked up again when blocks are merged. A column of mostly distinct numbers gains nothing by that, and is packed
as numerals instead.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table import numerals
from tallytree_core.table.encode import SEED, coded, encode_column, encode_numerals, hash_slots
from tallytree_core.table.read import kernels
from tallytree_core.table.read.cells import Decode, Dictionaries, cell_texts
from tallytree_core.table.read.machine import in_parallel
from tallytree_core.table.read.source import ENTRY_BYTES, SHARD_DICTIONARY_BYTES, rows_per_shard
from tallytree_core.table.shard import Coded, Shard, code_type

_BLOCK_ROWS = 1 << 16
_VARIED_ROWS = 1 << 18
"""A column of ids takes some 300 bytes a row while its dictionary is built, so its shards are short."""
PACKED_CELLS = 1 << 15
"""A first block with fewer cells is likely the whole file, and too small to repay packing."""
_SAMPLE_ROWS = 1 << 12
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
    """The shape is (columns that are not packed, rows)."""
    packed: list[pl.Series | NDArray[np.int64]]
    """The numerals of each other column, or the bytes of its cells if one of them is no numeral."""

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
    first = next(pieces)
    packs = _worth_packing(first)
    held: list[_Block] = []
    rows = size = varied_rows = 0
    for block in in_parallel(partial(_code_block, packs), chain([first], pieces)):
        full = rows + block.rows > most or size > SHARD_DICTIONARY_BYTES or varied_rows > _VARIED_ROWS
        if full and rows and block.rows:
            yield _shard(held, names, packs, decode)
            rows = size = varied_rows = 0
        if block.rows or not held:
            held.append(block)
        rows += block.rows
        unpacked = [int(each.estimated_size()) for each in block.packed if isinstance(each, pl.Series)]
        varied_rows += block.rows if unpacked or 2 * block.distinct.sizes.max(initial=0) > block.rows else 0
        size += block.distinct.text.size + ENTRY_BYTES * block.distinct.spans.size
        size += sum(unpacked) + 8 * block.rows * len(block.packed)
    yield _shard(held, names, packs, decode)


def _worth_packing(first: Split) -> NDArray[np.bool_]:
    """For each column, whether its first cells are numerals and mostly distinct."""
    rows, width = first.spans.shape
    if not rows or rows * width < PACKED_CELLS:
        return np.zeros(width, np.bool_)
    sample, failed = _pack(Split(first.text, first.spans[:_SAMPLE_ROWS]), np.arange(width))
    distinct = 1 + np.count_nonzero(np.diff(np.sort(sample)), axis=1)
    return np.asarray(~failed & (2 * distinct > sample.shape[1]))


def _pack(piece: Split, columns: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    out, failed = np.empty((len(columns), len(piece.spans)), np.int64), np.zeros(len(columns), np.bool_)
    kernels.pack_numerals(piece.text, piece.spans, columns, out, failed)
    return out, failed


def _code_block(packs: NDArray[np.bool_], piece: Split) -> _Block:
    (rows, width), others, numeric = piece.spans.shape, np.flatnonzero(~packs), np.flatnonzero(packs)
    distinct, codes = _number(piece.text, piece.spans.ravel(), others, np.full(len(others), rows), width)
    packed = [
        _cells(*_copied(piece.text, piece.spans[:, column].copy())) if failed else cells
        for column, cells, failed in zip(numeric, *_pack(piece, numeric), strict=True)
    ]
    return _Block(distinct, codes.astype(np.uint16).reshape(len(others), rows), packed)


def _shard(blocks: list[_Block], names: Sequence[str], packs: NDArray[np.bool_], decode: Decode) -> Shard:
    """Empties `blocks`."""
    packed = in_parallel(partial(_merge_packed, decode), zip(*(block.packed for block in blocks), strict=True))
    others = iter(() if packs.all() else _merge(blocks, decode))
    columns = {name: next(packed if is_packed else others) for name, is_packed in zip(names, packs, strict=True)}
    rows = sum(block.rows for block in blocks)
    blocks.clear()
    return Shard(rows, columns)


def _merge_packed(decode: Decode, pieces: Sequence[pl.Series | NDArray[np.int64]]) -> Coded:
    if not any(isinstance(piece, pl.Series) for piece in pieces):
        return encode_numerals(np.concatenate(pieces))
    texts = [
        cell_texts(piece, decode) if isinstance(piece, pl.Series) else numerals.texts(pl.Series(piece))
        for piece in pieces
    ]
    return encode_column(pl.concat(texts), lambda written: written, compiled=True)


def _number(
    text: NDArray[np.uint8], spans: NDArray[np.int64], firsts: NDArray[Any], cells: NDArray[Any], step: int
) -> tuple[_Distinct, NDArray[np.uint32]]:
    """Column c has `cells[c]` spans, `step` apart from `firsts[c]` on. Gives their codes column after column."""
    bounds, ends = np.cumsum([0, *cells.tolist()]), np.empty(len(cells), np.int64)
    entries, codes = np.empty(4 * bounds[-1], np.uint64), np.empty(bounds[-1], np.uint32)
    slots = hash_slots(int(cells.max(initial=0)))
    kernels.number_cells(text, spans, firsts, bounds, step, SEED, slots, entries, codes, ends)
    kept, counts = (entries[field : 4 * ends.max(initial=0) : 4].astype(np.int64) for field in (2, 3))
    return _Distinct(*_copied(text, kept), counts, np.diff(ends, prepend=0)), codes


def _copied(text: NDArray[np.uint8], spans: NDArray[np.int64]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The spans' bytes alone, and `spans` changed to point there."""
    out = np.empty((spans & _LENGTH).sum() + kernels.PADDING, np.uint8)
    kernels.copy_spans(text, spans, out)
    return out, spans


def _cells(text: NDArray[np.uint8], spans: NDArray[np.int64]) -> pl.Series:
    return pl.select(pl.lit(text.tobytes()).bin.slice(pl.Series(spans >> 32), pl.Series(spans & _LENGTH))).to_series()


def _merge(blocks: Sequence[_Block], decode: Decode) -> list[Coded]:
    """Each thread takes a run of columns, with about as many distinct cells as the others."""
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
    runs = np.split(np.arange(sizes.shape[1]), np.flatnonzero(np.diff(tasks * (work - 1) // work[-1])) + 1)
    return [column for run in in_parallel(merge_columns, runs) for column in run]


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
    cells = _cells(distinct.text, distinct.spans)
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
