"""Counts and cross-tables of a dataset that is made of sites: each site is asked, and the answers are summed.

The service keeps none of them, so that no answer outlives a site.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.crosstab import tabulator
from tallytree_core.crosstab.cells import Crosstab
from tallytree_core.crosstab.tabulator import Axis
from tallytree_core.crosstab.tally import Cells, summed
from tallytree_core.table.table import Table
from tallytree_core.table.where import check_where
from tallytree_schemas.base import Where
from tallytree_schemas.counts import CrosstabQuery, IndependenceQuery, IndependenceResult
from tallytree_schemas.plain import dumps, dumps_batch
from tallytree_service.cluster.asking import ask
from tallytree_service.datasets import Dataset
from tallytree_workers.cluster.codec import Packed
from tallytree_workers.cluster.dispatcher import Dispatcher
from tallytree_workers.sites.questions import to_arrow


class SiteCounts:
    """Answers what an ADTree and its Tabulator do for a stored dataset."""

    def __init__(self, dataset: Dataset, dispatcher: Dispatcher) -> None:
        self._table = dataset.table
        self._version = dataset.version
        self._dispatcher = dispatcher

    def count(self, where: Mapping[str, Any]) -> tuple[int, int]:
        specs = {spec.name: spec for spec in self._table.specs}
        check_where(specs, where)  # So that an error does not speak of a batch.
        counts, version = self.counts([where])
        return int(counts[0]), version

    def warm_count(self, where: Mapping[str, Any]) -> None:
        return None

    def counts(self, queries: Sequence[Mapping[str, Any]]) -> tuple[NDArray[np.int64], int]:
        return self.counts_json(dumps_batch(queries))

    def counts_json(self, body: bytes | bytearray) -> tuple[NDArray[np.int64], int]:
        return self._summed("counts", bytes(body))

    def counts_table(self, queries: pl.DataFrame) -> tuple[NDArray[np.int64], int]:
        return self._summed("counts_table", to_arrow(queries))

    def crosstab(self, query: CrosstabQuery) -> Crosstab:
        return tabulator.crosstab(self._table, self._version, query, self._cells)

    def independence(self, query: IndependenceQuery) -> IndependenceResult:
        return tabulator.independence(self._table, self._version, query, self._cells)

    def _summed(self, question: str, body: Packed) -> tuple[NDArray[np.int64], int]:
        return np.sum([np.frombuffer(answer, "<i8") for answer in self._ask(question, body)], axis=0), self._version

    def _cells(self, table: Table, axes: Sequence[Axis], where: Where) -> Cells:
        asked = [axis.spelled() for axis in axes]
        answers = pl.concat(map(pl.read_ipc, self._ask("cells", dumps({"axes": asked, "where": where}))))
        codes = [axis.find(answers[str(number)]) for number, axis in enumerate(axes)]
        return summed(codes, answers["count"].to_numpy(), [len(axis.values) for axis in axes])

    def _ask(self, question: str, body: Packed) -> list[bytes]:
        return ask(self._dispatcher, question, self._table.sites, self._table.specs, body)
