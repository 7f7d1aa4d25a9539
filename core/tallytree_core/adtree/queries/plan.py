"""Queries that the index could not answer, laid out for the kernels against one version of the table."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tallytree_core.adtree.arrays import NONE, Ints, Records, record
from tallytree_core.adtree.queries.meanings import Edges
from tallytree_core.adtree.queries.terms import IS_SET, RANK_SHIFT, Queries, Sets
from tallytree_core.adtree.rows.columns import CodeCopies, Columns, rows_between
from tallytree_core.kernel import kernel, step
from tallytree_core.packing import starts_of
from tallytree_core.table.shard import code_type
from tallytree_core.table.table import Table

WORKING_BYTES = 256 << 20
"""What a request may hold of codes, and of each part of the tree, while it runs, however small the budget."""
DENSE = 64
"""A term is dense, and worth a bitmap, if at least one row in this many meets it."""
FEW_EDGES = 64
"""Up to this many, a term's bitmap is filled run by run, and beyond them row by row."""
FILL_PER_AND = 8
"""Filling a word of a bitmap costs as much as this many ANDs."""
ALL_BITS = -1

_TERM = record(**dict.fromkeys(["column", "first", "last", "bits", "mask", "rows", "uses"], np.int64))
"""Its edges are `edges[first:last]`. If they are many, a bit for each code follows from `edges[bits]` on.

`rows` of the table meet it, and `uses` queries share the cost of its bitmap. Only a digit has a `mask`.
"""
_CODES_PER_EDGE = 1 << 13
_WORTH_FACTORING = 64


class Conditions(NamedTuple):
    """Query q asks for the terms `terms[members[offsets[q] : offsets[q + 1]]]`."""

    columns: Records
    terms: Records
    edges: Edges
    members: Ints
    offsets: Ints


class Plan:
    def __init__(
        self,
        table: Table,
        names: Sequence[str],
        queries: Queries,
        sets: Sets,
        copies: CodeCopies,
        scanned: bool = False,
    ) -> None:
        """`names` are the table's columns by rank. `scanned` asks for their codes even if no count would need them."""
        self.table, self.queries = table, queries
        self._given = names, queries, sets, copies, scanned
        self.numbers, members = np.unique(queries.terms, return_inverse=True)
        self._used = {rank: table.columns[names[rank]] for rank in set((self.numbers >> RANK_SHIFT).tolist())}
        code_bytes = table.rows * sum(code_type(len(column.dictionary)).itemsize for column in self._used.values())
        fit = code_bytes <= max(copies.account.budget.limit // 2, WORKING_BYTES)
        # The root's Vary nodes come from the columns' own counts, so queries of one term need no codes unless scanned.
        read = self._used if fit and (scanned or (queries.offsets[1:] - queries.offsets[:-1]).max() > 1) else {}
        below = {rank: copies.below(table, names[rank]) for rank in self._used}
        self.columns = Columns(len(names), self._used, {rank: copies.of(table, names[rank]) for rank in read}, below)
        self.has_codes = bool(read)
        """If not, whatever needs rows takes them a shard at a time, from `pieces`."""
        terms, edges = _lay_out(self.numbers, partial(sets, table), self.columns.records)
        terms["uses"] = np.bincount(members)
        terms, self.factors = _factored(terms, self.numbers, self.columns.records["arity"], table.rows)
        """For each term, the one or two whose bitmaps give its rows. NONE fills the gap."""
        self.conditions = Conditions(self.columns.records, terms, edges, members, queries.offsets)

    def on(self, table: Table) -> "Plan":
        """The same queries, against this version."""
        return self if table is self.table else Plan(table, *self._given)

    def pieces(self, since: int) -> Iterator[tuple[int, int, Columns]]:
        """The first row, the number of rows and the codes of each shard that reaches past row `since`."""
        start = 0
        for index, part in enumerate(self.table.parts):
            if start + part.rows > since:
                codes = {rank: each.recodes[index].take(each.pieces[index].codes) for rank, each in self._used.items()}
                yield start, part.rows, Columns(self.columns.records.size, self._used, codes)
            start += part.rows


def _lay_out(numbers: Ints, sets: Callable[[Ints], list[Edges]], columns: Records) -> tuple[Records, Edges]:
    terms = np.empty(numbers.size, _TERM)
    terms["column"] = numbers >> RANK_SHIFT
    terms["first"] = np.arange(0, 2 * numbers.size, 2)
    terms["last"] = terms["first"] + 2
    terms["bits"], terms["mask"] = NONE, ALL_BITS
    pieces = [(numbers[:, None] + (0, 1)).astype(np.uint32).ravel()]
    at = pieces[0].size
    if (places := np.flatnonzero(numbers & IS_SET)).size:
        spans = []
        for arity, edges in zip(columns["arity"][terms["column"][places]].tolist(), sets(numbers[places]), strict=True):
            worth_bits = edges.size > FEW_EDGES and edges.size * _CODES_PER_EDGE >= arity
            spans.append((at, at + edges.size, at + edges.size if worth_bits else NONE))
            pieces.append(np.append(edges, _bits(edges, arity)) if worth_bits else edges)
            at += pieces[-1].size
        terms["first"][places], terms["last"][places], terms["bits"][places] = zip(*spans, strict=True)
    all_edges = np.concatenate(pieces)
    _weigh(columns, terms, all_edges)
    return terms, all_edges


def _factored(terms: Records, numbers: Ints, arities: Ints, rows: int) -> tuple[Records, Ints]:
    """Where a column is asked for many rare values, each becomes the AND of the two digits of its code.

    The base is near the root of the arity, so that a thousand values need some sixty bitmaps. A digit is added as a
    copy of a term that has it: so it passes for rare, and its bitmap is never kept.
    """
    factors = np.full((terms.size, 2), NONE)
    factors[:, 0] = np.arange(terms.size)
    if terms.size < _WORTH_FACTORING:
        return terms, factors
    ranks, bases = numbers >> RANK_SHIFT, np.int64(1) << np.frexp(arities)[1] // 2
    rare = (numbers & IS_SET == 0) & (terms["rows"] * DENSE < rows) & (terms["uses"] < FILL_PER_AND)
    pays = np.bincount(ranks, rare, arities.size) > 3 * bases  # Up to `base` low digits, and twice as many high ones.
    (split,) = (rare & pays[ranks]).nonzero()
    firsts, base = terms.size + starts_of(3 * bases * pays), bases[ranks[split]]
    high, low = np.divmod(numbers[split] & (IS_SET - 1), base)
    factors[split] = places = firsts[ranks[split], None] + np.column_stack([low, base + high])
    owners = np.arange(firsts[-1]) % terms.size
    owners[places] = split[:, None]
    terms = terms.take(owners)
    terms["mask"][places], terms["uses"][split] = np.column_stack([base - 1, -base]), FILL_PER_AND
    return terms, factors


def _bits(edges: Edges, arity: int) -> Edges:
    lengths = np.diff(edges, prepend=0, append=arity + -arity % 32)
    return np.packbits((np.arange(lengths.size) % 2 == 1).repeat(lengths), bitorder="little").view("<u4")


@kernel
def _weigh(columns: Records, terms: Records, edges: Edges) -> None:
    for term in terms:
        term.rows = 0
        for at in range(term.first, term.last, 2):
            term.rows += rows_between(columns[term.column], edges[at], edges[at + 1])


@step
def holds(term: Records, edges: Edges, code: np.uint32) -> bool:
    """Whether the term lets this code through."""
    if term.last - term.first == 2:
        return bool((code >= edges[term.first]) & (code < edges[term.first + 1]))
    if term.bits != NONE:
        return bool(edges[term.bits + (np.int64(code) >> 5)] >> (code & 31) & 1)
    at, size = term.first, term.last - term.first
    while size:
        half = (size + 1) >> 1
        at += half if edges[at + half - 1] <= code else 0
        size -= half
    return bool((at - term.first) & 1)


@step
def is_value(term: Records, edges: Edges) -> bool:
    return bool(term.last - term.first == 2 and edges[term.first] + 1 == edges[term.first + 1])
