"""Stored trees, and what is done with them."""

import sqlite3
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from tallytree_core.scoring.collector import collector_paused
from tallytree_schemas.errors import UnknownTree
from tallytree_schemas.trees import EvaluateRequest, Evaluation, PredictRequest, Tree, TreeList, TreeSummary
from tallytree_service.datasets import Datasets
from tallytree_service.store.store import Store

if TYPE_CHECKING:
    from tallytree_core.scoring.scorer import Scorer
    from tallytree_core.scoring.scores import Scores

_READY_TREES = 32


class Trees:
    def __init__(self, store: Store, datasets: Datasets, threads: int) -> None:
        self._catalogue = store.catalogue
        self._datasets = datasets
        self._threads = threads
        self._latest_scorer: Scorer | None = None
        self._just_grown: dict[str | None, Tree] = {}
        # A tree never changes, so what is cached is right for as long as the catalogue has its id.
        self._ready_tree = lru_cache(_READY_TREES)(self.get)
        self._ready_scorer = lru_cache(_READY_TREES)(lambda id: self._new_scorer(self._ready_tree(id)))

    def save(self, db: sqlite3.Connection, tree: Tree, created: datetime) -> None:
        """Insert a tree in the caller's transaction, so that its training ends and it appears at once."""
        summary = TreeSummary(
            id=tree.id or "",
            dataset=tree.dataset or "",
            target=tree.target.name,
            nodes=len(tree.nodes),
            risk=tree.risk.estimate,
            created=created,
        )
        saved = tree.model_dump_json(serialize_as_any=True)  # Thrice as quick as trying each member of each union.
        db.execute("INSERT INTO trees VALUES (?, ?, ?)", (tree.id, summary.model_dump_json(), saved))
        self._just_grown = {tree.id: tree}

    def json(self, id: str) -> str:
        return self._stored("tree", id)

    def get(self, id: str) -> Tree:
        """A tree that is the caller's own. The first to ask for a new one gets the very one that was grown."""
        if tree := self._just_grown.pop(self._stored("id", id), None):
            return tree
        saved = self.json(id)
        with collector_paused():
            return Tree.model_validate_json(saved)

    def shared(self, id: str) -> Tree:
        """A tree that is only to be read."""
        return self._ready_tree(self._stored("id", id))

    def all(self) -> TreeList:
        """The trees, newest first."""
        found = self._catalogue.query("SELECT summary FROM trees ORDER BY rowid DESC")
        return TreeList(trees=[TreeSummary.model_validate_json(summary) for (summary,) in found])

    def delete(self, id: str) -> None:
        """Delete a tree, and the record of its training."""
        with self._catalogue.transaction() as db:
            self._stored("id", id)
            db.execute("DELETE FROM trees WHERE id = ?", (id,))
            db.execute("DELETE FROM trainings WHERE id = ?", (id,))

    def scorer(self, tree: str | Tree) -> "Scorer":
        """For a stored tree's id, or for any tree."""
        if isinstance(tree, str):
            return self._ready_scorer(self._stored("id", tree))
        if (scorer := self._latest_scorer) is None or scorer.tree is not tree:
            scorer = self._latest_scorer = self._new_scorer(tree)
        return scorer

    def predict(self, tree: str | Tree, request: PredictRequest) -> "Scores":
        scorer = self.scorer(tree)
        if request.dataset is None:
            return scorer.score(request.rows)
        return scorer.score(self._datasets.get(request.dataset).table, where=request.where)

    def evaluate(self, tree: str | Tree, request: EvaluateRequest) -> Evaluation:
        scorer = self.scorer(tree)
        dataset = self._datasets.get((scorer.tree.dataset or "") if request.dataset is None else request.dataset)
        start = 0 if request.since_version is None else self._datasets.rows_at(dataset.name, request.since_version)
        return scorer.evaluate(dataset.table, where=request.where, start=start)

    def _new_scorer(self, tree: Tree) -> "Scorer":
        from tallytree_core.scoring.scorer import Scorer  # Judging brings in scipy.

        return Scorer(tree, self._threads)

    def _stored(self, column: str, id: str) -> str:
        found = self._catalogue.query(f"SELECT {column} FROM trees WHERE id = ?", id)
        if not found:
            raise UnknownTree(f"There is no tree {id!r}. A training has its tree once it has succeeded.", tree=id)
        return str(found[0][0])
