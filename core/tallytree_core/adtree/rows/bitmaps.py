"""Counting with no tree: a bitmap for each term, then one AND and popcount for each query."""

from functools import reduce
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.adtree.arrays import NONE, Ints, Records, address, record
from tallytree_core.adtree.budget import Account, Shelf
from tallytree_core.adtree.queries.meanings import Edges
from tallytree_core.adtree.queries.plan import ALL_BITS, DENSE, FEW_EDGES, FILL_PER_AND, Conditions, Plan, holds
from tallytree_core.adtree.queries.terms import Queries
from tallytree_core.adtree.rows.columns import code_at
from tallytree_core.intrinsics import array_at, between, lowest_bit, popcount
from tallytree_core.kernel import kernel, step
from tallytree_core.table.parallel import on_threads

Words: TypeAlias = NDArray[np.uint64]

_BLOCK = 256
"""All queries are counted on this many words of rows before the next, so the bitmaps are read from memory once."""
_SCRATCH_WORDS = 1 << 21
"""Blocks are shorter where a thread would hold more words than this."""
_SOURCE = record(term=np.int64, address=np.int64, filled=np.int64)
"""Where a term's bitmap is kept and how many of its words are there already. With no address it is not kept."""
_NEW_BYTES = 64 << 20
"""The most that one scan adds to the bitmaps that are kept."""
_WORTH_KEEPING = 1 << 12
"""A bitmap's words times its term's edges. Below this, filling it anew is quicker than looking it up."""
_WORDS_PER_THREAD = 1 << 24
"""Some milliseconds of work, since starting a thread takes up to one."""
_ONE = np.uint64(1)


class Bitmaps(Shelf):
    """The row sets of dense terms. A bitmap never changes once it is here; after an append a longer one replaces it."""

    def __init__(self, account: Account, threads: int) -> None:
        super().__init__(account, holds_rows=True)
        self._threads = threads

    def count(self, plan: Plan, which: Ints, since: Ints) -> Ints:
        """Count the plan's queries `which`, each from its row in `since` on."""
        return self._scan(plan, which, since, np.empty(0, np.uint64))

    def rows(self, plan: Plan) -> NDArray[np.uint32]:
        """The rows that match the plan's one query."""
        first = np.zeros(1, np.int64)
        matches = np.empty(_words(plan.table.rows), np.uint64)
        rows = np.empty(self._scan(plan, first, first, matches)[0], np.uint32)
        _list_rows(matches, rows)
        return rows

    def _scan(self, plan: Plan, which: Ints, since: Ints, matches: Words) -> Ints:
        queries = Queries(plan.conditions.members, plan.conditions.offsets).take(which)
        factors = plan.factors.take(queries.terms, axis=0).ravel()
        (given,) = (factors != NONE).nonzero()
        uses = np.bincount(factors[given])
        members, sources = ((uses > 0).cumsum() - 1)[factors[given]], np.zeros(np.count_nonzero(uses), _SOURCE)
        (sources["term"],) = uses.nonzero()
        conditions = plan.conditions._replace(members=members, offsets=given.searchsorted(2 * queries.offsets))
        if not plan.has_codes:
            counts = np.zeros(which.size, np.int64)
            for start, rows, columns in plan.pieces(int(since.min())):
                piece = conditions._replace(columns=columns.records)
                counts += self._spread(piece, sources, (since - start).clip(0, rows), rows, matches)
            return counts
        bitmaps = {} if since.min() else self._attach(plan, sources, uses[uses > 0])
        counts = self._spread(conditions, sources, since, plan.table.rows, matches)
        for term, bitmap in bitmaps.items():
            self.put(term, (bitmap, plan.table.rows), bitmap.nbytes)
        return counts

    def _attach(self, plan: Plan, sources: Records, uses: Ints) -> dict[int, Words]:
        """Point the dense terms at bitmaps: those that are kept, and new ones for the most used."""
        rows, bitmaps = plan.table.rows, {}
        room = min(_NEW_BYTES, self.account.budget.limit // 4)
        terms = plan.conditions.terms[sources["term"]]
        slow_to_fill = _words(rows) * (terms["last"] - terms["first"]) >= _WORTH_KEEPING
        (dense,) = ((terms["rows"] * DENSE >= rows) & slow_to_fill).nonzero()
        for place in dense[np.argsort(-uses[dense])].tolist():
            index = sources["term"][place]
            term = int(plan.numbers[index])
            if (kept := self.get(term)) is None:  # Fresh memory costs more than a fill, so wait for a second scan.
                self.put(term, (np.empty(0, np.uint64), 0), 0)
                continue
            (bitmap, covered), filled = kept, kept[0].size
            if covered != rows:
                room -= 8 * _words(rows)
                if covered > rows or room < 0:
                    continue
                old, bitmap, filled = bitmap, _aligned(_words(rows)), covered // 64
                bitmap[:filled] = old[:filled]
            sources[place] = index, address(bitmap), filled
            bitmaps[term] = bitmap
        return bitmaps

    def _spread(self, conditions: Conditions, sources: Records, since: Ints, rows: int, matches: Words) -> Ints:
        """Count, with the rows divided among threads if that pays."""
        first, last = int(since.min()) // 64, _words(rows)
        ands = conditions.members.size + FILL_PER_AND * int(np.count_nonzero(sources["filled"] < last))
        threads = min(self._threads, (last - first) * ands // _WORDS_PER_THREAD + 1)

        def count(start: int, end: int) -> Ints:
            counts, blocks = np.zeros(since.size, np.int64), np.empty(sources.size, np.int64)
            most = min(_BLOCK, last - first, _SCRATCH_WORDS // (sources.size + 2))
            block = max(most - most % 8, 8)  # Whole cache lines.
            scratch = _aligned((sources.size + 2) * block).reshape(sources.size + 2, block)
            _count(conditions, sources, since, rows, start, end, scratch, blocks, matches, counts)
            return counts

        bounds = (first + (last - first) * thread // threads for thread in range(threads + 1))
        return reduce(np.add, on_threads(threads, count, list(pairwise(bounds))))


def _words(rows: int) -> int:
    return -(-rows // 64)


def _aligned(words: int) -> Words:
    """Words that start on a cache line, as wide loads prefer."""
    spare = np.empty(words + 7, np.uint64)
    start = -address(spare) % 64 // 8
    return spare[start : start + words]


@step
def _fill_runs(codes: NDArray[np.unsignedinteger], term: Records, edges: Edges, first: int, out: Words) -> None:
    for word in range(out.size):
        out[word] = 0
    for at in range(term.first, term.last, 2):
        # A shard's codes may be narrower than the set's.
        low, high = edges[at] & term.mask, min((edges[at + 1] - 1) & term.mask, (1 << 8 * codes.itemsize) - 1)
        for word in range(out.size if low <= high else 0):
            out[word] |= between(codes, 64 * (first + word), low, high, term.mask)


@step
def _fill(column: Records, term: Records, edges: Edges, first: int, out: Words) -> None:
    """Write the term's bitmap from its word `first` on."""
    wide = min(out.size, column.rows // 64 - first) if term.last - term.first <= FEW_EDGES else 0
    if column.width == 1:
        _fill_runs(array_at(column.codes, column.rows, np.uint8), term, edges, first, out[:wide])
    elif column.width == 2:
        _fill_runs(array_at(column.codes, column.rows, np.uint16), term, edges, first, out[:wide])
    else:
        _fill_runs(array_at(column.codes, column.rows, np.uint32), term, edges, first, out[:wide])
    for word in range(wide, out.size):
        bits, start = np.uint64(0), 64 * (first + word)
        for bit in range(min(64, column.rows - start)):
            code = code_at(column, np.uint32(start + bit))
            met = holds(term, edges, code) if term.mask == ALL_BITS else (code ^ edges[term.first]) & term.mask == 0
            bits |= np.uint64(met) << np.uint64(bit)
        out[word] = bits


@step
def _intersect(one: Words, other: Words, out: Words) -> None:
    for word in range(out.size):
        out[word] = one[word] & other[word]


@step
def _count_both(one: Words, other: Words, skipped: int) -> int:
    """The bits that are set in both, less the first `skipped`."""
    one, other, count = one[skipped >> 6 :], other[skipped >> 6 :], 0
    for word in range(one.size):
        count += popcount(one[word] & other[word])
    return int(count - popcount(one[0] & other[0] & ((_ONE << np.uint64(skipped & 63)) - _ONE)))


@kernel
def _count(
    conditions: Conditions,
    sources: Records,
    since: Ints,
    rows: int,
    first: int,
    last: int,
    scratch: Words,
    blocks: Ints,
    matches: Words,
    counts: Ints,
) -> None:
    """Count on the words from `first` up to `last`. Unless it is empty, `matches` gets the last query's bitmap."""
    for word in range(first, last, scratch.shape[1]):
        size = min(scratch.shape[1], last - word)
        for index, source in enumerate(sources):
            blocks[index] = source.address + 8 * word if source.address else np.int64(scratch[index + 2].ctypes.data)
            term, filled = conditions.terms[source.term], max(source.filled - word, 0)
            if filled < size:
                out = array_at(blocks[index], size, np.uint64)[filled:]
                _fill(conditions.columns[term.column], term, conditions.edges, word + filled, out)
        in_block = min(64 * size, rows - 64 * word)
        _count_block(conditions.members, conditions.offsets, since, word, in_block, scratch, blocks, matches, counts)


@step
def _count_block(
    members: Ints,
    offsets: Ints,
    since: Ints,
    word: int,
    rows: int,
    scratch: Words,
    blocks: Ints,
    matches: Words,
    counts: Ints,
) -> None:
    """Count each query on the `rows` from `word` on. `blocks` has the address of those words in each term's bitmap."""
    size = (rows + 63) // 64
    for query in range(since.size):
        start, end, skipped = offsets[query], offsets[query + 1], max(since[query] - 64 * word, 0)
        if start == end:
            counts[query] += max(rows - skipped, 0)
        elif skipped < rows:
            so_far = array_at(blocks[members[start]], size, np.uint64)
            final = array_at(blocks[members[end - 1]], size, np.uint64)
            for at in range(start + 1, end - 1):
                _intersect(so_far, array_at(blocks[members[at]], size, np.uint64), scratch[at & 1, :size])
                so_far = scratch[at & 1, :size]
            counts[query] += _count_both(so_far, final, skipped)
            if matches.size:
                _intersect(so_far, final, matches[word : word + size])


@kernel
def _list_rows(bitmap: Words, rows: NDArray[np.uint32]) -> None:
    at = 0
    for word in range(bitmap.size):
        bits = bitmap[word]
        while bits:
            rows[at] = 64 * word + lowest_bit(np.int64(bits))
            bits &= bits - _ONE
            at += 1
