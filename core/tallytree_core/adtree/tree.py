"""One dataset's ADtree, and the way that a query takes to its count.

1. `queries`: its JSON is cut into terms, and each term is numbered.
2. `answers`: a query that was asked before is looked up.
3. `nodes`: any other walks the tree, and grows it where that pays.
4. `rows`: where it does not pay yet, the query is counted on row lists or bitmaps.

Only the walk takes turns. All else runs beside any other work.
"""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from tallytree_core.adtree.answers import Answers, Index
from tallytree_core.adtree.arrays import Ints
from tallytree_core.adtree.budget import Account, Budget, Shelf
from tallytree_core.adtree.keys import distinct
from tallytree_core.adtree.nodes.growth import UNPAID
from tallytree_core.adtree.nodes.storage import NodeStorage
from tallytree_core.adtree.queries import chunks
from tallytree_core.adtree.queries.chunks import Chunk, Irregular
from tallytree_core.adtree.queries.plan import Plan
from tallytree_core.adtree.queries.terms import IS_SET, RANK_SHIFT, Queries, Vocabulary
from tallytree_core.adtree.rows.bitmaps import Bitmaps
from tallytree_core.adtree.rows.columns import CodeCopies
from tallytree_core.table.shard import Codes
from tallytree_core.table.table import Table
from tallytree_core.table.where import matching_rows
from tallytree_schemas.adtree import ADTreeInfo, ADTreeOptions
from tallytree_schemas.counts import CountQuery
from tallytree_schemas.errors import DamagedShard, InvalidRequest
from tallytree_schemas.plain import dumps

_STATIC_QUERIES = 4096


class ADTree:
    """Safe for any number of threads. Each answer comes with the version that it is true of."""

    def __init__(self, table: Table, version: int, budget: Budget, options: ADTreeOptions, threads: int) -> None:
        self.options = options
        self._snapshot = table, version
        self._account = account = Account(budget)
        self._answers = Answers(account, version)
        self._vocabulary = Vocabulary(account)
        self._index = Index(account)
        self._nodes = NodeStorage(options, account)
        self._copies = CodeCopies(account)
        self._bitmaps = Bitmaps(account, threads)
        self._remembered = Shelf(account)
        self._asked = self._misses = 0

    def count(self, where: Mapping[str, Any]) -> tuple[int, int]:
        spelled = dumps(where)
        if answer := self._answers.known.get(spelled):
            self._asked += 1
            return answer
        try:
            counts, version = self._count_all([chunks.of_query(spelled)])
        except InvalidRequest:
            CountQuery.parse({"where": orjson.loads(spelled)})  # A misshapen filter gets the words that HTTP gives it.
            raise
        self._answers.put(spelled, answer := (int(counts[0]), version))
        return answer

    def warm_count(self, where: Mapping[str, Any]) -> tuple[int, int] | None:
        """The answer if `count` has given it for this version. It never waits, compiles or touches rows."""
        answer = self._answers.known.get(dumps(where))
        self._asked += answer is not None
        return answer

    def counts(self, queries: Sequence[Mapping[str, Any]]) -> tuple[Ints, int]:
        try:
            return self._count_all(chunks.of_list(queries))
        except Irregular as error:  # Callers get the class that HTTP would give them.
            raise InvalidRequest(error.detail, **error.extra) from None

    def counts_json(self, body: bytes | bytearray) -> tuple[Ints, int]:
        """Count a CountsQuery that has not been parsed."""
        with suppress(Irregular):
            return self._count_all(chunks.of_body(body))
        return self.counts(chunks.parse_body(body))

    def counts_table(self, queries: pl.DataFrame) -> tuple[Ints, int]:
        """Each row is a query, and a null cell is no condition on its column."""
        for name in queries.columns:
            self._snapshot[0].column(name)
        return self._count_all(chunks.of_frame(queries))

    def _count_all(self, batch: Iterable[Chunk]) -> tuple[Ints, int]:
        table, version = self._snapshot
        self._account.touch()
        counts = [self._count_chunk(table, chunk) for chunk in batch]
        return np.concatenate([np.zeros(0, np.int64), *counts]), version

    def _count_chunk(self, table: Table, chunk: Chunk) -> Ints:
        """The index answers what it has counted on just these rows. Each other query is counted once, as a miss."""
        queries, sets = self._vocabulary.read(table, chunk)
        keys = queries.keys()
        counts, counted_rows = self._index.get(keys)
        self._asked += counts.size
        (unknown,) = (counted_rows != table.rows).nonzero()
        if unknown.size:
            firsts, which = distinct(keys.take(unknown))
            misses = unknown[firsts]
            plan = Plan(self._snapshot[0], self._vocabulary.names, queries.take(misses), sets, self._copies)
            since = np.maximum(counted_rows[misses], 0)
            counts[unknown] = self._count_misses(table, plan, counts[misses], since)[which]
        return counts

    def _count_misses(self, table: Table, plan: Plan, earlier: Ints, since: Ints) -> Ints:
        """Walk the tree a turn at a time, and count on bitmaps what it leaves UNPAID.

        `earlier` has each query's count on the rows before `since`, which bitmaps need not count again.
        """
        counts, keys, start = np.empty_like(earlier), plan.queries.keys(), 0
        while start < counts.size:
            with self._account:
                with self._nodes.turn():
                    plan = plan.on(self._snapshot[0])
                    end, touched = self._nodes.walk(plan, since, counts, start)
                    self._misses += touched
                if (unpaid := (counts[start:end] == UNPAID).nonzero()[0] + start).size:
                    counts[unpaid] = earlier[unpaid] + self._bitmaps.count(plan, unpaid, since[unpaid])
                self._index.put(keys.take(slice(start, end)), counts[start:end], plan.table.rows)
                if plan.table.rows > table.rows:  # The tree has only the latest version, so take its new rows off.
                    answered = np.arange(start, end)
                    counts[answered] -= self._bitmaps.count(plan, answered, np.full(answered.size, table.rows))
            start = end
        return counts

    def update(self, table: Table, version: int) -> None:
        """Move on to a table with more rows and the same codes. Batches under way keep to their own version."""
        # A damaged shard costs the grown nodes here, and is reported to the first query that needs it.
        with suppress(DamagedShard), self._nodes.turn():
            self._answers.start_version(version)
            self._snapshot = table, version
            self._nodes.update(table, self._vocabulary.names)
        self._account.settle()

    def build(self, depth: int) -> None:
        """Grow the static tree, level by level, to `depth` or until it would have to evict."""
        width = len(self._vocabulary.order(self._snapshot[0]))
        level: list[tuple[int, ...]] = [()]
        halvings = self._nodes.halvings
        for _ in range(min(depth, width)):
            deeper = ((*ranks, rank) for ranks in level for rank in range(ranks[-1] + 1 if ranks else 0, width))
            level = []
            while paths := list(itertools.islice(deeper, _STATIC_QUERIES)):
                reached = self._grow_along(np.array(paths), halvings)
                if reached is None:
                    return
                level += itertools.compress(paths, reached)

    def _grow_along(self, paths: Ints, halvings: int) -> NDArray[np.bool_] | None:
        """Grow all nodes along these sequences of columns. Gives which of them reach a node, or None if out of room."""
        queries = Queries((paths << RANK_SHIFT | IS_SET).ravel(), np.arange(0, paths.size + 1, paths.shape[1]))
        counts, since, start = np.empty(len(paths), np.int64), np.zeros(len(paths), np.int64), 0
        while start < counts.size:
            with self._account, self._nodes.turn():
                table, names = self._snapshot[0], self._vocabulary.names
                plan = Plan(table, names, queries, partial(_every_value, names), self._copies)
                start, _ = self._nodes.walk(plan, since, counts, start, static=True)
            if counts[start - 1] == UNPAID or self._nodes.halvings != halvings or self._account.closed:
                return None
        return counts > 0

    def info(self) -> ADTreeInfo:
        self._account.settle()
        with self._nodes.turn():
            kinds = self._nodes.by_kind()
        return ADTreeInfo(
            nodes=sum(kinds.values()),
            nodes_by_kind=kinds,
            bytes=self._account.nbytes,
            budget=self._account.budget.limit,
            hits=self._asked - self._misses,
            misses=self._misses,
            evictions=self._account.evictions,
            options=self.options,
            version=self._snapshot[1],
        )

    def close(self) -> None:
        """Give the memory back. Queries under way still finish."""
        self._account.closed = True
        self._account.settle()

    # Cross-tables take their rows and codes from here, and keep their cells under the tree's budget.

    def snapshot(self) -> tuple[Table, int]:
        return self._snapshot

    def codes(self, table: Table, name: str) -> Codes:
        """The codes of all of a snapshot's rows. They are shared: do not write to them."""
        with self._account:
            return self._copies.of(table, name)

    def rows(self, table: Table, where: Mapping[str, Any]) -> NDArray[np.uint32] | None:
        """A snapshot's rows that match, ascending. None stands for all."""
        if not where:
            return None
        with self._account:
            queries, sets = self._vocabulary.read(table, chunks.of_query(dumps(where)))
            plan = Plan(self._snapshot[0], self._vocabulary.names, queries, sets, self._copies, scanned=True)
            if plan.has_codes:
                rows = self._bitmaps.rows(plan)
                return rows[: rows.searchsorted(np.uint32(table.rows))]
        return np.flatnonzero(matching_rows(table, where)).astype(np.uint32)

    def recall(self, key: Hashable) -> Any:
        """What `remember` was given, or None if it has been evicted. It outlasts `update`."""
        self._account.touch()
        return self._remembered.get(key)

    def remember(self, key: Hashable, value: Any, nbytes: int) -> None:
        with self._account:
            self._remembered.put(key, value, nbytes)


def _every_value(names: Sequence[str], table: Table, terms: Ints) -> list[NDArray[np.uint32]]:
    return [np.array([0, len(table.columns[names[rank]].dictionary)], np.uint32) for rank in terms >> RANK_SHIFT]
