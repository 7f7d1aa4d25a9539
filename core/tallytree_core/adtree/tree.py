"""One dataset's ADtree."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from tallytree_core.adtree.budget import Budget
from tallytree_core.table.shard import Codes
from tallytree_core.table.table import Table
from tallytree_core.table.where import matching_rows
from tallytree_schemas.adtree import ADTreeInfo, ADTreeOptions
from tallytree_schemas.counts import CountsQuery


class ADTree:
    def __init__(self, table: Table, version: int, budget: Budget, options: ADTreeOptions, threads: int) -> None:
        self._snapshot = table, version
        self._budget = budget
        self.options = options

    def count(self, where: Mapping[str, Any]) -> tuple[int, int]:
        counts, version = self.counts([where])
        return int(counts[0]), version

    def warm_count(self, where: Mapping[str, Any]) -> tuple[int, int] | None:
        return None

    def counts(self, queries: Sequence[Mapping[str, Any]]) -> tuple[NDArray[np.int64], int]:
        table, version = self._snapshot
        return np.array([matching_rows(table, where).sum() for where in queries], np.int64), version

    def counts_json(self, body: bytes) -> tuple[NDArray[np.int64], int]:
        return self.counts(CountsQuery.parse(orjson.loads(body)).queries)

    def counts_table(self, queries: pl.DataFrame) -> tuple[NDArray[np.int64], int]:
        return self.counts([{k: v for k, v in row.items() if v is not None} for row in queries.iter_rows(named=True)])

    def update(self, table: Table, version: int) -> None:
        self._snapshot = table, version

    def build(self, depth: int) -> None:
        pass

    def info(self) -> ADTreeInfo:
        zeros = dict.fromkeys(("nodes", "bytes", "hits", "misses", "evictions"), 0)
        return ADTreeInfo(
            **zeros, nodes_by_kind={}, budget=self._budget.limit, options=self.options, version=self._snapshot[1]
        )

    def close(self) -> None:
        pass

    def snapshot(self) -> tuple[Table, int]:
        return self._snapshot

    def codes(self, table: Table, name: str) -> Codes:
        return table.column(name).read_codes()

    def rows(self, table: Table, where: Mapping[str, Any]) -> NDArray[np.uint32] | None:
        return np.flatnonzero(matching_rows(table, where)).astype(np.uint32) if where else None

    def recall(self, key: Hashable) -> Any:
        return None

    def remember(self, key: Hashable, value: Any, nbytes: int) -> None:
        pass
