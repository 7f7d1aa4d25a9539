"""From the cells of a text file to shards: blocks are coded on all cores, and then merged.

A block is small enough to stay in the processor's cache, with a hash table to match. Only its distinct cells
are looked up again when blocks are merged. A column of mostly distinct numbers gains nothing by that, and is packed
as numerals instead.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table import numerals
from tallytree_core.table.encode import ascending_order, encode_numerals
from tallytree_core.table.numbering import SEED, hash_slots
from tallytree_core.table.parallel import for_columns, in_parallel
from tallytree_core.table.read.source import ENTRY_BYTES, SHARD_DICTIONARY_BYTES, rows_per_shard
from tallytree_core.table.shard import Coded, Codes, Shard, code_type
from tallytree_core.table.text.cells import Cells, Decode, Gathered, Ints, Split, run_starts
from tallytree_core.table.text.kernels import number_cells, recode_block

_BLOCK_ROWS = 1 << 16
_VARIED_ROWS = 1 << 18
"""A column of ids takes some 300 bytes a row while its dictionary is built, so its shards are short."""
PACKED_CELLS = 1 << 15
"""A first block with fewer cells is likely the whole file, and too small to repay packing."""
_SAMPLE_ROWS = 1 << 12
_TASK_ENTRIES = 1 << 15
_MOST_TASKS = 12


@dataclass(frozen=True)
class _Block:
    rows: int
    distinct: Cells
    """Those of the columns that are hashed."""
    counts: Ints
    codes: NDArray[np.uint16]
    """The shape is (hashed columns, rows)."""
    packed: Ints
    """The shape is (packed columns, rows)."""
    others: Cells
    """The cells of the packed columns that are no numerals."""

    def is_varied(self) -> bool:
        return any(2 * cells.sizes.max(initial=0) > self.rows for cells in (self.distinct, self.others))

    def dictionary_bytes(self) -> int:
        cells = sum(each.text.size + ENTRY_BYTES * each.spans.size for each in (self.distinct, self.others))
        return cells + self.packed.nbytes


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
        varied_rows += block.rows * block.is_varied()
        size += block.dictionary_bytes()
    yield _shard(held, names, packs, decode)


def _worth_packing(first: Split) -> NDArray[np.bool_]:
    """For each column, whether its first cells are mostly numerals, and those mostly distinct."""
    rows, width = first.spans.shape
    packs, sample = np.zeros(width, np.bool_), first.spans[:_SAMPLE_ROWS]
    if not rows or rows * width < PACKED_CELLS:
        return packs
    glimpse = _pack(Split(first.text, sample[:: len(sample) // 16 + 1].copy()), np.arange(width))
    (numeric,) = (glimpse.max(axis=1) >= 0).nonzero()  # Words show in a few rows, and are spared the rest.
    packed = np.sort(_pack(Split(first.text, sample), numeric))
    packs[numeric] = 2 * (1 + np.count_nonzero(np.diff(packed), axis=1)) > len(sample)
    return packs


def _pack(piece: Split, columns: Ints) -> Ints:
    out = np.empty((len(columns), len(piece.spans)), np.int64)
    if len(columns):
        numerals.pack(piece.text, piece.spans, columns, out)
    return out


def _code_block(packs: NDArray[np.bool_], piece: Split) -> _Block:
    (rows, width), (hashed,), (numeric,) = piece.spans.shape, (~packs).nonzero(), packs.nonzero()
    distinct, counts, codes = _number(Cells(piece.text, piece.spans.ravel(), np.full(len(hashed), rows)), hashed, width)
    packed = _pack(piece, numeric)
    column, row = np.divmod(np.flatnonzero(packed == numerals.OTHER), rows or 1)
    others = Cells(piece.text, piece.spans[row, numeric[column]], np.bincount(column, minlength=len(numeric)))
    return _Block(rows, distinct, counts, codes.astype(np.uint16).reshape(len(hashed), rows), packed, others.copied())


def _number(cells: Cells, firsts: Ints, step: int) -> tuple[Cells, Ints, NDArray[np.uint32]]:
    """The distinct cells, their counts, and the codes. Column c has the spans `step` apart from `firsts[c]` on."""
    total, sizes = cells.sizes.sum(), np.empty_like(cells.sizes)
    entries, codes = np.empty(4 * total, np.uint64), np.empty(total, np.uint32)
    slots = hash_slots(int(cells.sizes.max(initial=0)))
    used = number_cells(cells.text, cells.spans, firsts, cells.sizes, step, SEED, slots, entries, codes, sizes)
    kept = entries[: 4 * used].view(np.int64)
    return Cells(cells.text, kept[2::4], sizes).copied(), kept[3::4].copy(), codes


def _shard(blocks: list[_Block], names: Sequence[str], packs: NDArray[np.bool_], decode: Decode) -> Shard:
    """Empties `blocks`."""
    packed = iter(_merge_packed(blocks, decode) if packs.any() else ())
    hashed = iter(() if packs.all() else _merge_hashed(blocks, decode))
    columns = {name: next(packed if is_packed else hashed) for name, is_packed in zip(names, packs, strict=True)}
    rows = sum(block.rows for block in blocks)
    blocks.clear()
    return Shard(rows, columns)


def _merge_packed(blocks: Sequence[_Block], decode: Decode) -> list[Coded]:
    others = Gathered([block.others for block in blocks])

    def merge_column(column: int) -> Coded:
        own, _, _ = others.of_columns(column, column + 1)
        texts = decode(own.copied()) if own.spans.size else pl.Series(dtype=pl.String)
        return encode_numerals(np.concatenate([block.packed[column] for block in blocks]), texts)

    return for_columns(merge_column, range(len(blocks[0].packed)), sum(block.rows for block in blocks))


def _merge_hashed(blocks: Sequence[_Block], decode: Decode) -> list[Coded]:
    """Each thread takes a run of columns, with about as many distinct cells as the others. A run is decoded and sorted
    in one go, since it may have thousands of columns."""
    gathered = Gathered([block.distinct for block in blocks])
    counts = np.concatenate([block.counts for block in blocks])

    def merge_columns(run: tuple[int, int]) -> list[Coded]:
        cells, places, begins = gathered.of_columns(*run)
        distinct, _, codes = _number(cells, run_starts(cells.sizes), 1)
        texts, starts = decode(distinct), run_starts(distinct.sizes)
        order = _ascending(texts, distinct.sizes)
        ranks, first_ranks = np.empty_like(order), starts.repeat(cells.sizes)
        ranks[order] = np.arange(len(order))
        ranks = ranks[codes + first_ranks]
        texts, totals = texts[order], np.bincount(ranks, counts[places]).astype(np.int64)
        recoded = _recoded(blocks, run[0], begins.T.copy(), (ranks - first_ranks).astype(np.uint32), distinct.sizes)
        return [
            Coded(texts.slice(start, size), totals[start : start + size], recoded[index])
            for index, (start, size) in enumerate(zip(starts.tolist(), distinct.sizes.tolist(), strict=True))
        ]

    work = (gathered.sizes.sum(axis=0) + sum(block.rows for block in blocks) // 50 + 1).cumsum()
    task = min(work[-1] // _TASK_ENTRIES + 1, _MOST_TASKS) * (work - 1) // work[-1]
    runs = pairwise([0, *(np.flatnonzero(task[1:] > task[:-1]) + 1).tolist(), len(work)])
    return [column for run in in_parallel(merge_columns, runs) for column in run]


def _ascending(texts: pl.Series, sizes: Ints) -> Ints:
    """The order in which each column ascends: as numbers if it is mostly those, and with null last."""
    column, numbers = np.arange(len(sizes)).repeat(sizes), texts.cast(pl.Float64, strict=False).to_numpy()
    numbers = np.where((2 * np.bincount(column, np.isnan(numbers), len(sizes)) > sizes)[column], np.nan, numbers)
    by_text = ascending_order(texts).astype(np.int64)
    return by_text[np.lexsort((numbers[by_text], column[by_text]))]


def _recoded(
    blocks: Sequence[_Block], first_column: int, firsts: Ints, new_codes: NDArray[np.uint32], sizes: Ints
) -> dict[int, Codes]:
    """The shard's codes for a run of columns, by their places in it."""
    types = [code_type(size) for size in sizes.tolist()]
    codes: dict[int, Codes] = {}
    for dtype in set(types):
        chosen = np.array([index for index, each in enumerate(types) if each == dtype])
        out, row = np.empty((len(chosen), sum(block.rows for block in blocks)), dtype), 0
        for block, first in zip(blocks, firsts, strict=True):
            recode_block(block.codes[first_column:], first, new_codes, chosen, out, row)
            row += block.rows
        codes.update(zip(chosen.tolist(), out, strict=True))
    return codes
