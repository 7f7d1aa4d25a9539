"""The controller: it admits trainings, runs each level by level, and resumes them after a restart."""

import threading
import uuid
import weakref
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from tallytree_core.chaid.growing.levels import show_level
from tallytree_core.chaid.growing.sapling import Sapling
from tallytree_core.chaid.offers import Offers
from tallytree_core.chaid.planning.checks import check_settings
from tallytree_core.chaid.reducing.halt import Halt
from tallytree_core.table.table import Table
from tallytree_schemas import limits
from tallytree_schemas.errors import Conflict, NotFound, TooManyTrainings
from tallytree_schemas.trainings import ENDED, Level, MergeRequest, Training, TrainingList, TrainingRequest, WorkerList
from tallytree_service.datasets import Datasets, no_redis_for_sites
from tallytree_service.store.store import Store
from tallytree_service.training.records import Records
from tallytree_service.training.run import Run
from tallytree_service.training.status import LiveStatus
from tallytree_service.trees import Trees
from tallytree_workers.runner import HeldUp, Runner
from tallytree_workers.threads import ThreadRunner

if TYPE_CHECKING:
    from tallytree_service.cluster.cluster import Cluster


class Controller:
    """Every admitted training runs at once, and they take turns at the threads or workers."""

    def __init__(self, store: Store, datasets: Datasets, trees: Trees, cluster: "Cluster | None", threads: int) -> None:
        self._datasets = datasets
        self._trees = trees
        self._cluster = cluster
        self._threads = threads
        self._records = Records(store.catalogue, trees)
        self._runs: dict[str, Run] = {}
        """The unfinished trainings."""
        self._alive: weakref.WeakSet[Run] = weakref.WeakSet()
        """Those too that have ended while their thread is still in a task."""
        self._admitting = threading.Lock()
        self._resume(store)

    def start(self, request: TrainingRequest) -> Training:
        return self.launch(request).training

    def launch(self, request: TrainingRequest) -> LiveStatus:
        """Start a training. It is on disk when this returns."""
        dataset = self._datasets.get(request.dataset)
        check_settings(request, dataset.table.specs)
        training = Training(
            id=uuid.uuid4().hex,
            status="queued",
            request=request,
            version=dataset.version,
            created=datetime.now(UTC),
            reason=self._hindrance(dataset.table),
        )
        with self._admitting:
            self._check_room(request)
            run = self._enrol(training, dataset.table)
            run.start()
        run.record()
        return run.status

    def status(self, id: str) -> LiveStatus:
        run = self._runs.get(id)
        return run.status if run else LiveStatus(self._records.get(id))

    def get(self, id: str, wait: float = 0) -> Training:
        """The training as soon as it ends or waits, or as it is after `wait` seconds."""
        return self.status(id).settled(wait)

    def all(self) -> TrainingList:
        live = {id: run.status.training for id, run in self._runs.copy().items()}
        stored = self._records.newest()
        return TrainingList(trainings=[each if each.status in ENDED else live.get(each.id, each) for each in stored])

    def cancel(self, id: str) -> Training:
        if run := self._runs.get(id):
            run.cancel()
        return self.get(id)

    def delete(self, id: str) -> None:
        """Delete a training that has ended, with its levels and its tree."""
        if (status := self.get(id).status) not in ENDED:
            raise Conflict(f"The training is {status}. Cancel it first.")
        (self._trees if status == "succeeded" else self._records).delete(id)
        self._forget(id)  # One whose end could not be recorded is still enrolled.

    def level(self, id: str, depth: int) -> Level:
        if run := self._runs.get(id):
            run.save_levels()
        stored, training = self._records.level(id, depth), self._records.get(id)
        if stored:
            tree = self._trees.shared(id) if training.status == "succeeded" else None
            return show_level(Sapling.from_bytes(stored[0], tree), depth, Offers.from_bytes(stored[1]))
        lack = "has no" if training.status in ENDED else "has not yet counted"
        raise NotFound(f"Training {id} {lack} level {depth}.")

    def merge(self, id: str, depth: int, request: MergeRequest) -> Level:
        """The paper's controller step. For a level that is merged already, it only checks that the choices agree."""
        if (run := self._runs.get(id)) and run.merge(depth, request.choose):
            return self.level(id, depth)
        level = self.level(id, depth)
        if not level.merged:
            raise Conflict(f"The training is {self.get(id).status}, and does not wait for level {depth}.")
        chosen = {contest.node: contest.chosen for contest in level.nodes}
        if others := [node for node, choice in request.choose.items() if node not in chosen or chosen[node] != choice]:
            raise Conflict(f"Level {depth} has been merged, and not with that choice for node {others[0]}.")
        return level

    def workers(self) -> WorkerList:
        return self._cluster.workers() if self._cluster else WorkerList(workers=[])

    def close(self) -> None:
        """Unfinished trainings stay in the catalogue, and resume when the store is next opened."""
        with self._admitting:
            # They stay enrolled: letting go of a table now would delete the shards of a deleted dataset.
            runs = list(self._alive)
            for run in runs:
                run.stop()
            for run in runs:
                run.join()

    def _resume(self, store: Store) -> None:
        tables = (self._datasets.get(info.name).table for info in self._datasets.all().datasets)
        in_datasets = {part.shard.id for table in tables for part in table.parts}
        for training, manifest, checkpoint in self._records.unfinished():
            table = store.open_table(manifest)
            store.retire(part.shard for part in table.parts if part.shard.id not in in_datasets)
            run = self._enrol(training, table)
            if training.status != "waiting":
                run.resume(checkpoint)

    def _check_room(self, request: TrainingRequest) -> None:
        unfinished = [run.status.training for run in self._runs.copy().values()]
        advice = "Wait for some to end, or cancel them."
        queued = sum(training.status in ("queued", "running") for training in unfinished)
        TooManyTrainings.check(queued + 1, limits.QUEUED_TRAININGS, "trainings in the queue", advice)
        if request.step:
            stepped = sum(training.request.step for training in unfinished)
            advice = "Merge some to their end, or cancel them."
            TooManyTrainings.check(stepped + 1, limits.STEPPED_TRAININGS, "unfinished trainings with step", advice)

    def _hindrance(self, table: Table) -> str | None:
        """Why a training on `table` must stay queued."""
        if self._cluster:
            return self._cluster.hindrance(table)
        if table.parts[0].site:
            raise no_redis_for_sites()
        return None

    def _open_runner(self, table: Table, held_up: HeldUp, halt: Halt) -> AbstractContextManager[Runner]:
        if self._cluster:
            return self._cluster.runner(table, held_up)
        held_up(self._hindrance(table))
        return ThreadRunner(table, self._threads, halt)

    def _enrol(self, training: Training, table: Table) -> Run:
        run = self._runs[training.id] = Run(training, table, self._records, self._open_runner, self._forget)
        self._alive.add(run)
        return run

    def _forget(self, id: str) -> None:
        self._runs.pop(id, None)
