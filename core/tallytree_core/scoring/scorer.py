"""Scoring and judging with nothing but a tree."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.scoring.evaluation import evaluation
from tallytree_core.scoring.inputs import conformed, find_column, read_needed
from tallytree_core.scoring.routing import Router
from tallytree_core.scoring.scored_csv import scored_csv
from tallytree_core.scoring.scores import Scores
from tallytree_core.scoring.tally import tally
from tallytree_core.table.load import load
from tallytree_core.table.table import Table
from tallytree_core.table.where import matching_rows
from tallytree_schemas.datasets import ColumnSpec, ReadOptions
from tallytree_schemas.trees import Evaluation, Tree

_ROWS_PER_THREAD = 1 << 17
"""About a millisecond of work, which starting a thread may cost."""


class Scorer:
    """A `source` is a Table, a file's path, a data frame or a list of dicts.

    It needs the predictors that split, in any order and letter case. Other columns are ignored.
    """

    def __init__(self, tree: Tree, threads: int | None = None) -> None:
        self.tree = tree
        self._threads = threads or pl.thread_pool_size()
        self._router = Router(tree)
        self.specs = [predictor.column for predictor in self._router.predictors]

    def score(self, source: Any, options: ReadOptions | None = None, where: Mapping[str, Any] | None = None) -> Scores:
        """Score the rows of `source`. `where` picks among those of a Table."""
        table = source if isinstance(source, Table) else read_needed(source, options, self.specs)
        outcomes = self._router.route(conformed(table, self.specs), self._threads_for(table))
        return Scores(self.tree, outcomes[matching_rows(table, where)] if where else outcomes)

    def scored_file(self, source: Path | Any, options: ReadOptions | None = None) -> pl.DataFrame:
        """The source's own columns, then ours."""
        loaded = load(source, options, like=self.specs, keep_extra=True)
        return self.score(loaded.table).after(loaded.as_written())

    def scored_csv(self, source: Path | Any, options: ReadOptions | None = None) -> Iterator[bytes]:
        """`scored_file` as CSV, in chunks."""
        loaded = load(source, options, like=self.specs, keep_extra=True)
        return scored_csv(self.score(loaded.table), loaded)

    def evaluate(
        self, source: Any, options: ReadOptions | None = None, where: Mapping[str, Any] | None = None, start: int = 0
    ) -> Evaluation:
        """Judge the tree on the rows from `start` on that match `where`."""
        tree, specs = self.tree, [*self.specs, self.tree.target.column]
        weights = [ColumnSpec(name=tree.settings.frequency, type="number")] if tree.settings.frequency else []
        table, notes = source, list[str]()
        if not isinstance(source, Table):
            filtered = [
                each.column for each in tree.predictors if each.name in (where or {}) and each.column not in specs
            ]
            like, typed = specs + weights + filtered, [*(each.name for each in tree.predictors), *(where or ())]
            loaded = load(source, options, like=like, keep_extra=True, typed=typed, partial=True)
            table, notes = loaded.table, [note for note in loaded.notes if note.startswith(("Check:", "Left out"))]
        chosen = matching_rows(table, where or {})
        chosen[:start] = False
        notes += _drop_blank_rows(tree, table, chosen)
        if weights and find_column(weights[0].name, table.columns):
            specs += weights
        elif weights:
            notes.append(f"There is no column {weights[0].name!r}, which weighted the training. Each row counts once.")
            tree = tree.model_copy(update={"settings": tree.settings.model_copy(update={"frequency": None})})
        if tree.settings.where and not where:
            notes.append("The tree was grown on a filter, which is not applied here unless given as `where`.")
        table = conformed(table, specs)
        if blank := np.count_nonzero(_missing(table, tree.target.name) & chosen):
            notes.append(f"Rows left out for having no target: {blank:,}.")
        found = evaluation(tree, tally(tree, table, chosen, self._router, self._threads_for(table)))
        found.notes += notes
        return found

    def _threads_for(self, table: Table) -> int:
        return min(self._threads, table.rows // _ROWS_PER_THREAD + 1)


def _missing(table: Table, name: str) -> NDArray[np.bool_]:
    if not any(piece.missing for piece in table.column(name).pieces):
        return np.zeros(table.rows, np.bool_)
    return matching_rows(table, {name: None})


def _drop_blank_rows(tree: Tree, table: Table, chosen: NDArray[np.bool_]) -> list[str]:
    """Training leaves out the rows whose predictors are all missing, so judging does too. Gives a note if it did."""
    if not tree.predictors:
        return []
    blank = chosen.copy()
    for predictor in tree.predictors:
        if (name := find_column(predictor.name, table.columns)) is None:
            return []
        blank &= _missing(table, name)
        if not blank.any():
            return []
    chosen &= ~blank
    return [f"Rows left out for having no value in any predictor: {np.count_nonzero(blank):,}."]
