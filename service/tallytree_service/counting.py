"""Counts, cross-tables and tests of independence of a dataset: from its ADtree, or from its sites."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tallytree_core.adtree.budget import Budget
from tallytree_core.adtree.tree import ADTree
from tallytree_core.crosstab.cells import Crosstab
from tallytree_core.crosstab.tabulator import Tabulator
from tallytree_schemas.adtree import ADTreeInfo, ADTreeOptions, ADTreeRequest
from tallytree_schemas.base import Where
from tallytree_schemas.counts import CrosstabQuery, IndependenceQuery, IndependenceResult, ValuesQuery
from tallytree_schemas.errors import Conflict, UnknownDataset
from tallytree_service.datasets import Dataset, Datasets, no_redis_for_sites
from tallytree_service.query_tables import read_queries

if TYPE_CHECKING:
    from tallytree_service.cluster.cluster import Cluster
    from tallytree_service.cluster.site_counts import SiteCounts

log = logging.getLogger(__name__)


class Counting:
    """Every answer comes with the version of the dataset that it is true of."""

    def __init__(self, datasets: Datasets, cluster: "Cluster | None", memory_budget: int, threads: int) -> None:
        self._datasets = datasets
        self._cluster = cluster
        self._budget = Budget(memory_budget)
        self._threads = threads
        self._adtrees: dict[str, ADTree] = {}
        self._lineages: dict[str, object] = {}
        for info in datasets.all().datasets:
            self._follow(info.name, datasets.get(info.name))
        datasets.watch(self._follow)

    def count(self, name: str, where: Where) -> tuple[int, int]:
        return self._counter(name).count(where)

    def warm_count(self, name: str, where: Where) -> tuple[int, int] | None:
        """The count if it can be had at once, with no waiting and no rows touched."""
        return self._counter(name).warm_count(where)

    def counts(self, name: str, queries: Sequence[Where]) -> tuple[NDArray[np.int64], int]:
        return self._counter(name).counts(queries)

    def counts_json(self, name: str, body: bytes | bytearray) -> tuple[NDArray[np.int64], int]:
        """`body` is a CountsQuery that has not been parsed: parsing would cost more than counting."""
        return self._counter(name).counts_json(body)

    def counts_table(self, name: str, source: Path | Any) -> tuple[NDArray[np.int64], int]:
        """Each row of a file or data frame is a query, and an empty cell is no condition."""
        counter = self._counter(name)
        return counter.counts_table(read_queries(source, self._datasets.get(name).table))

    def crosstab(self, name: str, query: CrosstabQuery) -> Crosstab:
        return self._tabulator(name).crosstab(query)

    def values(self, name: str, query: ValuesQuery) -> Crosstab:
        return self.crosstab(name, CrosstabQuery(by=[query.column])).containing(query.search, query.top)

    def independence(self, name: str, query: IndependenceQuery) -> IndependenceResult:
        return self._tabulator(name).independence(query)

    def adtree(self, name: str) -> ADTreeInfo:
        return self._adtree(name).info()

    def configure(self, name: str, request: ADTreeRequest) -> ADTreeInfo:
        """Start the dataset's ADtree afresh with these options, and build it ahead if asked."""
        with self._datasets.writer(name):
            self._adtree(name)  # It raises if there can be none.
            adtree = self._plant(self._datasets.get(name), ADTreeOptions(**request.model_dump(exclude={"depth"})))
        adtree.build(request.depth)
        return adtree.info()

    def close(self) -> None:
        for adtree in list(self._adtrees.values()):
            adtree.close()

    def _adtree(self, name: str) -> ADTree:
        if isinstance(counter := self._counter(name), ADTree):
            return counter
        raise Conflict(f"The rows of {name!r} stay at their sites, and so do its ADtrees.", dataset=name)

    def _tabulator(self, name: str) -> "Tabulator | SiteCounts":
        return Tabulator(counter) if isinstance(counter := self._counter(name), ADTree) else counter

    def _counter(self, name: str) -> "ADTree | SiteCounts":
        if adtree := self._adtrees.get(name):
            return adtree
        dataset = self._datasets.get(name)
        if not dataset.info.sites:  # Its upload has yet to be acknowledged.
            raise UnknownDataset.among(name, [])
        if self._cluster is None:
            raise no_redis_for_sites()
        return self._cluster.site_counts(dataset)

    def _follow(self, name: str, dataset: Dataset | None) -> None:
        """Keep the ADtree in step: it takes in appended rows, and starts afresh after any other change."""
        adtree = self._adtrees.get(name)
        if dataset is None or dataset.info.sites:
            if adtree:
                del self._lineages[name]
                self._adtrees.pop(name).close()
        elif adtree and self._lineages[name] is dataset.lineage:
            try:
                adtree.update(dataset.table, dataset.version)
            except BaseException as error:
                # The rows are stored: no count may miss them, and no caller be led to send them again.
                self._plant(dataset, adtree.options)
                if not isinstance(error, Exception):
                    raise
                log.exception("The ADtree of %r could not take in the new rows, and starts afresh.", name)
        else:
            self._plant(dataset, adtree.options if adtree else ADTreeOptions())

    def _plant(self, dataset: Dataset, options: ADTreeOptions) -> ADTree:
        old = self._adtrees.get(dataset.name)
        new = self._adtrees[dataset.name] = ADTree(dataset.table, dataset.version, self._budget, options, self._threads)
        self._lineages[dataset.name] = dataset.lineage
        if old:
            old.close()
        return new
