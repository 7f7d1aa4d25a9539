"""The transport to an engine in this process."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallytree._progress import announce_compiling, watched, working
from tallytree._sources import Source
from tallytree_core.crosstab.cells import Crosstab
from tallytree_schemas.adtree import ADTreeInfo, ADTreeRequest
from tallytree_schemas.counts import CrosstabQuery, IndependenceQuery, IndependenceResult
from tallytree_schemas.datasets import DatasetInfo, DatasetList, ReadOptions, Retype
from tallytree_schemas.errors import Unavailable
from tallytree_schemas.plain import parse
from tallytree_schemas.trainings import Level, MergeRequest, Training, TrainingList, TrainingRequest, WorkerList
from tallytree_schemas.trees import EvaluateRequest, Evaluation, PredictRequest, Tree, TreeList
from tallytree_service.engine import Engine
from tallytree_service.settings import ServiceSettings

if TYPE_CHECKING:
    from tallytree_core.scoring.scores import Scores

_OPENED = weakref.WeakSet["Local"]()
_INHERITED: list[object] = []


def _disown_stores() -> None:
    """A fork has none of the threads of Polars, so a query could wait for ever. And closing is the parent's affair."""
    for local in _OPENED:
        vars(local).pop("_engine", None)
        _INHERITED.append(local._closing.detach())  # Were the engine collected, it would close the catalogue.


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_disown_stores)


class Local:
    def __init__(self, folder: Path | None, **options: Any) -> None:
        """With no folder, the store is a temporary one that goes when this does."""
        self._where, self._process = str(folder or "a scratch store"), os.getpid()
        if watched():
            announce_compiling()
        with ExitStack() as undo:
            data_dir = folder or tempfile.mkdtemp(prefix="tallytree-")
            if folder is None:  # A TemporaryDirectory would also be deleted by a forked child's exit.
                undo.callback(shutil.rmtree, data_dir, ignore_errors=True)
            self._engine = Engine(ServiceSettings.given(data_dir=data_dir, **options), durable=folder is not None)
            undo.callback(self._engine.close)
            self._closing = weakref.finalize(self, undo.pop_all().close)
        _OPENED.add(self)

    @cached_property
    def _engine(self) -> Engine:
        """Reached only once the attribute has been dropped, so that an open client pays for no check."""
        if self._process != os.getpid():
            raise Unavailable("A forked process cannot use this store. Run `tallytree serve`, and `connect` to it.")
        raise Unavailable("This client has been closed.")

    def __str__(self) -> str:
        return self._where

    def close(self) -> None:
        vars(self).pop("_engine", None)
        self._closing()

    def datasets(self) -> DatasetList:
        return self._engine.datasets.all()

    def dataset(self, name: str) -> DatasetInfo:
        return self._engine.datasets.get(name).info

    def upload(self, name: str, source: Source, options: ReadOptions | None, replace: bool) -> DatasetInfo:
        with working("Reading"):
            return self._engine.datasets.create(name, source, options or ReadOptions(), replace)

    def append(self, name: str, source: Source, options: ReadOptions | None, key: str | None) -> DatasetInfo:
        with working("Reading"):
            return self._engine.datasets.append(name, source, options or ReadOptions(), key)

    def retype(self, name: str, request: Retype) -> DatasetInfo:
        return self._engine.datasets.retype(name, request)

    def delete_dataset(self, name: str) -> None:
        self._engine.datasets.delete(name)

    def count(self, name: str, where: Any) -> int:
        return self._engine.counting.count(name, where)[0]

    def counts(self, name: str, queries: Sequence[Any]) -> list[int]:
        return self._engine.counting.counts(name, queries)[0].tolist()  # type: ignore[no-any-return]

    def counts_table(self, name: str, source: Source) -> list[int]:
        return self._engine.counting.counts_table(name, source)[0].tolist()  # type: ignore[no-any-return]

    def crosstab(self, name: str, query: dict[str, Any]) -> Crosstab:
        return self._engine.counting.crosstab(name, parse(CrosstabQuery, **query))

    def crosstab_file(self, name: str, query: dict[str, Any], format: str) -> bytes:
        return self.crosstab(name, query).to_file(format)

    def independence(self, name: str, query: dict[str, Any]) -> IndependenceResult:
        return self._engine.counting.independence(name, parse(IndependenceQuery, **query))

    def adtree(self, name: str) -> ADTreeInfo:
        return self._engine.counting.adtree(name)

    def configure_adtree(self, name: str, request: ADTreeRequest) -> ADTreeInfo:
        return self._engine.counting.configure(name, request)

    def start_training(self, request: TrainingRequest) -> Training:
        return self._engine.trainings.start(request)

    def trainings(self) -> TrainingList:
        return self._engine.trainings.all()

    def training(self, id: str, wait: float = 0) -> Training:
        return self._engine.trainings.get(id, wait)

    def cancel(self, id: str) -> Training:
        return self._engine.trainings.cancel(id)

    def delete_training(self, id: str) -> None:
        self._engine.trainings.delete(id)

    def level(self, id: str, depth: int) -> Level:
        return self._engine.trainings.level(id, depth)

    def merge(self, id: str, depth: int, request: MergeRequest) -> Level:
        return self._engine.trainings.merge(id, depth, request)

    def workers(self) -> WorkerList:
        return self._engine.trainings.workers()

    def trees(self) -> TreeList:
        return self._engine.trees.all()

    def tree(self, id: str) -> Tree:
        return self._engine.trees.get(id)

    def delete_tree(self, id: str) -> None:
        self._engine.trees.delete(id)

    def predict(self, tree: Tree, request: PredictRequest) -> "Scores":
        return self._engine.trees.predict(tree, request)

    def evaluate(self, tree: Tree, request: EvaluateRequest) -> Evaluation:
        return self._engine.trees.evaluate(tree, request)
