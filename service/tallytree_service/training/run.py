"""One training's life: it is counted level by level on a thread, which it gives up while it waits."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any, TypeAlias

from tallytree_core.table.table import Table
from tallytree_schemas.base import Problem
from tallytree_schemas.errors import Conflict, TallytreeError, TrainingCanceled, TrainingFailed
from tallytree_schemas.trainings import ENDED, Progress, Status, Training
from tallytree_schemas.trees import Tree
from tallytree_service.training import metrics
from tallytree_service.training.records import Records
from tallytree_service.training.status import LiveStatus
from tallytree_workers.runner import Runner
from tallytree_workers.training import Growth, merge_level

OpenRunner: TypeAlias = Callable[[Table, Callable[[str | None], None]], AbstractContextManager[Runner]]
"""Gives a runner for a table. The runner tells the callback why its tasks cannot run, and None when they can."""

log = logging.getLogger(__name__)


class Run:
    def __init__(
        self, training: Training, table: Table, records: Records, open_runner: OpenRunner, ended: Callable[[str], None]
    ) -> None:
        self.status = LiveStatus(training)
        self._table = table  # Holding it keeps its shard files through a replace or a delete.
        self._records = records
        self._open_runner = open_runner
        self._ended = ended
        self._lock = threading.RLock()  # Orders the changes of status, and their records.
        self._stopped = False
        self._thread: threading.Thread | None = None

    def start(self, checkpoint: bytes | None) -> None:
        self._thread = threading.Thread(target=self._run, args=[checkpoint], name="tallytree-training", daemon=True)
        self._thread.start()

    def merge(self, depth: int, choose: dict[int, str | None]) -> bool:
        """Merge the level and go on, if that is what the training waits for."""
        with self._lock:
            training = self.status.training
            if training.status != "waiting" or training.progress.depth != depth:
                return False
            stored = self._records.level(training.id, depth)
            if self._stopped or stored is None:
                raise Conflict("The training has been stopped.")
            checkpoint = merge_level(*stored, choose)
            fields = {"status": "running", "progress": Progress(depth=depth + 1)}
            self._records.save_level(training.model_copy(update=fields), depth, stored[1], checkpoint).result()
            self.status.change(**fields)
            self.start(checkpoint)
            return True

    def cancel(self) -> None:
        self._end("canceled")

    def stop(self) -> None:
        """Stop work, and leave the training to be resumed."""
        with self._lock:
            self._stopped = True
        self.status.abandon()

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self, checkpoint: bytes | None) -> None:
        try:
            self._grow(checkpoint)
        except TallytreeError as error:
            self._fail(error)
        except BaseException as error:  # A panic in Polars is no Exception.
            log.exception("Training %s failed.", self.status.training.id)
            self._fail(TrainingFailed(f"The training failed: {error!r}. The service's log has more."))

    def _grow(self, checkpoint: bytes | None) -> None:
        training = self.status.training
        shards = [(part.shard.id, part.rows) for part in self._table.parts]
        with self._open_runner(self._table, self._held_up) as runner:
            settings, specs = training.request, self._table.specs
            growth = Growth(settings, specs, shards, metrics.MeteredRunner(runner), self._report, checkpoint)
            while (contests := _count_level(growth)) is not None:
                if training.request.step:
                    break
                depth = growth.depth
                growth.merge({})
                self._save_level(depth, contests, growth.checkpoint())
            else:
                names = {"id": training.id, "dataset": training.request.dataset, "version": training.version}
                tree = growth.finish().model_copy(update=names)
        # The runner has let go of its values by the time that anyone hears of the end.
        if contests is None:
            self._end("succeeded", tree)
        else:
            self._wait(growth.depth, contests, growth.checkpoint())

    def _report(self, progress: Progress) -> None:
        self._change(progress=progress)

    def _held_up(self, reason: str | None) -> None:
        self._change(status="queued" if reason else "running", reason=reason)

    def _change(self, **fields: Any) -> None:
        with self._lock:
            self._check_going()
            self.status.change(**fields)

    def _save_level(self, depth: int, contests: bytes, checkpoint: bytes) -> None:
        """Nothing waits for this write: if it is lost, a resumed training only counts the level again."""
        with self._lock:
            self._check_going()
            self._records.save_level(self.status.training, depth, contests, checkpoint)

    def _wait(self, depth: int, contests: bytes, checkpoint: bytes) -> None:
        fields = {"status": "waiting", "progress": Progress(stage="waiting for the merge", depth=depth)}
        with self._lock:
            self._check_going()
            waiting = self.status.training.model_copy(update=fields)
            self._records.save_level(waiting, depth, contests, checkpoint).result()
            self.status.change(**fields)

    def _check_going(self) -> None:
        if self._stopped:
            raise TrainingCanceled("The training was canceled.")

    def _fail(self, error: TallytreeError) -> None:
        problem = Problem.model_validate(error.problem())
        try:
            self._end("failed", error=problem)
        except Exception:
            log.exception("Training %s failed, and that could not be recorded.", self.status.training.id)
            self.status.change(status="failed", reason=None, error=problem)

    def _end(self, status: Status, tree: Tree | None = None, error: Problem | None = None) -> None:
        with self._lock:
            training = self.status.training
            if self._stopped or training.status in ENDED:
                return
            seconds = (datetime.now(UTC) - training.created).total_seconds()
            fields = {"status": status, "seconds": seconds, "reason": None, "error": error}
            self._records.end(training.model_copy(update=fields), tree).result()
            self._stopped = True
            metrics.ENDINGS.labels(status).inc()
            self._ended(training.id)
            self.status.change(**fields)


def _count_level(growth: Growth) -> bytes | None:
    start = time.perf_counter()
    contests = growth.count_level()
    if contests is not None:
        metrics.LEVELS.observe(time.perf_counter() - start)
    return contests
