"""Terms as numbers. A term is one condition on one column, and a query is its terms in the tree's order of columns.

The high bits of a term are its column's rank in that order. The low bits are the code of its value or, for any other
condition, a serial number: that of a set of codes, which an append may enlarge.
"""

import bisect
import itertools
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tallytree_core.adtree.arrays import NONE, Ints, sort
from tallytree_core.adtree.budget import Account, Shelf
from tallytree_core.adtree.keys import Keys, KeyTable, distinct
from tallytree_core.adtree.queries.chunks import Chunk, Irregular, at_position, parse_terms
from tallytree_core.adtree.queries.meanings import Edges, Meaning, edges_of, meanings
from tallytree_core.kernel import kernel
from tallytree_core.packing import runs, starts_of
from tallytree_core.table.dictionary import ABSENT
from tallytree_core.table.table import Column, Table
from tallytree_schemas.errors import InvalidRequest, TallytreeError

RANK_SHIFT = 48
IS_SET = 1 << 47

Sets: TypeAlias = Callable[[Table, Ints], list[Edges]]
"""Gives the codes that set terms stand for in a version of the table."""


class Queries(NamedTuple):
    """Query q is `terms[offsets[q] : offsets[q + 1]]`, ascending."""

    terms: Ints
    offsets: Ints

    def keys(self) -> Keys:
        bounds = self.offsets * self.terms.itemsize
        return Keys(self.terms.view(np.uint8), bounds[:-1], bounds[1:])

    def take(self, which: Ints) -> "Queries":
        starts = self.offsets[which]
        sizes = self.offsets[which + 1] - starts
        return Queries(self.terms[runs(starts, sizes)], starts_of(sizes))


class Vocabulary:
    """What each spelling of a term means."""

    def __init__(self, account: Account) -> None:
        self.names: list[str] = []
        """The columns by rank, once `order` has been called."""
        self._ranks: dict[str, int] = {}
        self._ordering = threading.Lock()
        self._account = account
        self._terms = KeyTable(account)
        self._sets = Shelf(account, holds_rows=True)
        self._serials = itertools.count(IS_SET)

    def order(self, table: Table) -> list[str]:
        """Rank the columns by falling arity, so that row sets shrink early. An append does not reorder them."""
        with self._ordering:
            if not self.names:
                shard = max(table.parts, key=lambda part: part.rows).shard  # Its arities cost no parsing.
                self.names = sorted(table.columns, key=lambda name: -len(shard.columns[name].counts))
                self._ranks = {name: rank for rank, name in enumerate(self.names)}
        return self.names

    def read(self, table: Table, chunk: Chunk) -> tuple[Queries, Sets]:
        """The chunk's queries as numbers, and the way to the codes of those terms that are sets."""
        terms = self._terms.get(chunk.terms)
        ordered = np.empty_like(terms)
        if not _order(terms, chunk.offsets, ordered):
            with self._account:
                self._learn(table, chunk, terms)
            if not _order(terms, chunk.offsets, ordered):
                raise Irregular
        return Queries(ordered, chunk.offsets), partial(self._edges, chunk.terms, terms)

    def _edges(self, spellings: Keys, numbers: Ints, table: Table, sets: Ints) -> list[Edges]:
        """Sets that are forgotten or out of date are read again from their spellings, which go with `numbers`."""
        found: dict[int, Edges] = {}
        arities = {rank: len(table.columns[self.names[rank]].dictionary) for rank in set((sets >> RANK_SHIFT).tolist())}
        for term in sets.tolist():
            kept = self._sets.get(term)
            if kept and kept[0] == arities[term >> RANK_SHIFT]:
                found[term] = kept[1]
        if lost := [term for term in sets.tolist() if term not in found]:
            terms, firsts = np.unique(numbers, return_index=True)
            names, conditions = parse_terms(spellings.take(firsts[terms.searchsorted(lost)]))
            for term, name, meaning in zip(lost, names, meanings(table, names, conditions), strict=True):
                found[term] = self._keep(term, table.columns[name], meaning)
        return [found[term] for term in sets.tolist()]

    def _learn(self, table: Table, chunk: Chunk, terms: Ints) -> None:
        """Number the terms that were never seen."""
        self.order(table)
        (unseen,) = (terms == NONE).nonzero()
        firsts, which = distinct(chunk.terms.take(unseen))
        keys = chunk.terms.take(unseen[firsts])
        names, conditions = parse_terms(keys)
        try:
            found = meanings(table, names, conditions)
        except InvalidRequest as error:
            culprit, fault = _first_fault(table, names, conditions)
            raise at_position(fault or error, chunk.position_of(unseen[firsts[culprit]])) from None
        numbers = [
            self._ranks[name] << RANK_SHIFT | meaning
            if type(meaning) is int and meaning != ABSENT
            else self._new_set(table.columns[name], meaning)
            for name, meaning in zip(names, found, strict=True)
        ]
        learnt = np.array(numbers, np.int64)
        self._terms.put(keys, learnt)
        terms[unseen] = learnt[which]

    def _new_set(self, column: Column, meaning: Meaning) -> int:
        """A value that does not occur is a set too: an empty one, until an append brings it."""
        term = self._ranks[column.name] << RANK_SHIFT | next(self._serials)
        self._keep(term, column, meaning)
        return term

    def _keep(self, term: int, column: Column, meaning: Meaning) -> Edges:
        edges = edges_of([meaning]) if isinstance(meaning, int) else meaning
        self._sets.put(term, (len(column.dictionary), edges), edges.nbytes)
        return edges


def _first_fault(table: Table, names: list[str], conditions: list[Any]) -> tuple[int, TallytreeError | None]:
    """Terms are read in bulk, so the first one at fault is found by bisection."""

    def fault(last: int) -> TallytreeError | None:
        try:
            meanings(table, names[: last + 1], conditions[: last + 1])
        except InvalidRequest as error:
            return error
        return None

    culprit = bisect.bisect(range(len(names) - 1), False, key=lambda last: fault(last) is not None)
    return culprit, fault(culprit)


@kernel
def _order(terms: Ints, offsets: Ints, ordered: Ints) -> bool:
    """Sort each query's terms into `ordered`. False if a term is unknown, or a query has two on one column."""
    for query in range(offsets.size - 1):
        start, end = offsets[query], offsets[query + 1]
        for at in range(start, end):
            if terms[at] == NONE:
                return False
            ordered[at] = terms[at]
        sort(ordered[start:end])
        for at in range(start + 1, end):
            if ordered[at] >> RANK_SHIFT == ordered[at - 1] >> RANK_SHIFT:
                return False
    return True
