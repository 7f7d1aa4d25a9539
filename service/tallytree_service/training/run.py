"""One training's life: it is counted level by level on a thread, which it gives up while it waits."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TypeAlias

from prometheus_client import Counter, Gauge

from tallytree_core.chaid.growing.levels import show_level
from tallytree_core.chaid.growing.sapling import Sapling
from tallytree_core.chaid.offers import Offers
from tallytree_core.chaid.planning.checks import refuse
from tallytree_core.chaid.reducing.halt import Halt, check_halt, new_halt
from tallytree_core.table.table import Table
from tallytree_schemas import limits
from tallytree_schemas.base import Problem
from tallytree_schemas.errors import Conflict, DiskFull, TallytreeError, TrainingFailed
from tallytree_schemas.trainings import ENDED, Progress, Status, Training
from tallytree_schemas.trees import Tree
from tallytree_service.training.records import Records
from tallytree_service.training.status import LiveStatus
from tallytree_workers.runner import HeldUp, Runner
from tallytree_workers.training import Growth

OpenRunner: TypeAlias = Callable[[Table, HeldUp, Halt], AbstractContextManager[Runner]]

CHECKPOINT_SECONDS = 2.0
"""Levels are stored this often, so a crash costs about this much besides the level in hand."""
_FIRST_SAVE_SECONDS = 0.025
"""A training that ends this soon is stored only once, with its tree."""

_UNFINISHED = Gauge("tallytree_trainings_unfinished", "Trainings that are queued, running or waiting.")
_ENDINGS = Counter("tallytree_trainings_total", "Trainings that have ended.", ["status"])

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
        self._lock = threading.RLock()  # Orders the merges, the changes of status, and their records.
        self._stopped = new_halt()  # It has ended, or the engine is closing.
        self._thread: threading.Thread | None = None
        self._sapling: Sapling | None = None  # Only while its thread runs.
        self._unsaved: dict[int, bytes] = {}
        """The contests of the levels since the last checkpoint, by depth."""
        self._saved_at: float | None = None
        _UNFINISHED.inc()

    def start(self, checkpoint: bytes | None = None) -> None:
        self._thread = threading.Thread(target=self._run, args=[checkpoint], name="tallytree-training", daemon=True)
        self._thread.start()

    def record(self) -> None:
        """See that a new training is on disk, or else that it is gone."""
        try:
            self.status.settled(0 if self.status.training.reason else _FIRST_SAVE_SECONDS)
            with self._lock:
                if self._saved_at is None:  # Its levels so far are quicker to count again than to store.
                    self._records.save(self.status.training, self._table, {}, None, None)
                    self._saved_at = time.monotonic()
        except BaseException:
            with self._lock:
                if self._saved_at is None:  # Once its thread has stored it, it must stay where it can be canceled.
                    self._halt()
                    self._ended(self.status.training.id)
            raise

    def resume(self, checkpoint: bytes | None) -> None:
        """Go on after a restart, unless it seems to be this training that brings the service down."""
        resumes = self.status.training.resumes
        if resumes >= limits.RESUMES:
            reason = f"The service went down {resumes + 1} times running at the same point of this training."
            self._fail(TrainingFailed(f"{reason} It may need more memory than there is."))
            return
        with suppress(DiskFull):  # A service on a full disk must still start.
            self._save(resumes=resumes + 1)
        self.start(checkpoint)

    def merge(self, depth: int, choose: dict[int, str | None]) -> bool:
        """Merge the level and go on, if that is what the training waits for."""
        with self._lock:
            training = self.status.training
            if training.status != "waiting" or training.progress.depth != depth:
                return False
            stored = self._records.level(training.id, depth)
            if self._stopped[0] or stored is None:
                raise Conflict("The training has been stopped.")
            sapling, offers = Sapling.from_bytes(stored[0]), Offers.from_bytes(stored[1])
            if choose and training.request.validation and training.request.validation.folds:
                contests = show_level(sapling, depth, offers).nodes
                if any(choose.get(contest.node, contest.chosen) != contest.chosen for contest in contests):
                    refuse("choose", "folds cannot validate a steered tree. Keep the best splits, or use a holdout.")
            sapling.merge(offers, choose)
            checkpoint = sapling.to_bytes()
            self._save(checkpoint=checkpoint, status="running", progress=Progress(depth=depth + 1))
            self.start(checkpoint)
            return True

    def save_levels(self) -> None:
        with self._lock:
            if self._unsaved and not self._stopped[0]:
                self._save()

    def cancel(self) -> None:
        self._end("canceled")

    def stop(self) -> None:
        """Stop work, and leave the training to be resumed."""
        with self._lock, suppress(DiskFull):
            if self._halt() and (self._unsaved or self.status.training.resumes):
                self._save(resumes=0)
        self.status.abandon()

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self, checkpoint: bytes | None) -> None:
        try:
            self._grow(Sapling.from_bytes(checkpoint) if checkpoint else None)
        except TallytreeError as error:
            # Its frames hold the error and the table: a cycle that would keep a deleted dataset's shards on disk.
            self._fail(error.with_traceback(None))
        except BaseException as error:  # A panic in Polars is no Exception.
            log.exception("Training %s failed.", self.status.training.id)
            error.__traceback__ = None
            self._fail(TrainingFailed(f"The training failed: {error!r}. The service's log has more."))

    def _grow(self, sapling: Sapling | None) -> None:
        training = self.status.training
        with self._open_runner(self._table, self._held_up, self._stopped) as runner:
            growth = Growth(self._table, training.request, runner, report=self._report, sapling=sapling)
            sapling = self._sapling = growth.sapling
            while (offers := growth.count_level()) and not training.request.step:
                with self._going():
                    sapling.merge(offers, {})
                    # Reading a merged level needs no sums.
                    self._unsaved[sapling.depth - 1] = offers._replace(sums=offers.sums[:0]).to_bytes()
            tree = None if offers else growth.finish()
        # The runner has let go of its values by the time that anyone hears of the end.
        with self._going():
            if offers:
                self._unsaved[sapling.depth] = offers.to_bytes()
                self._save(status="waiting", progress=Progress(stage="waiting for the merge", depth=sapling.depth))
            elif tree:
                tree.id, tree.dataset, tree.version = training.id, training.request.dataset, training.version
                self._end("succeeded", tree)
            self._sapling = None

    def _report(self, progress: Progress) -> None:
        with self._going():
            self.status.change(progress=progress)
            if self._saved_at and time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                self.save_levels()

    def _held_up(self, reason: str | None) -> None:
        with self._going():
            self.status.change(status="queued" if reason else "running", reason=reason)

    @contextmanager
    def _going(self) -> Iterator[None]:
        """Hold the lock, or end the training's thread if it has been stopped."""
        with self._lock:
            check_halt(self._stopped)
            yield

    def _fail(self, error: TallytreeError) -> None:
        problem = Problem.model_validate(error.problem())
        if isinstance(error, DiskFull):  # There may still be room to say so, without the levels.
            self._unsaved = {}
        try:
            self._end("failed", error=problem)
        except Exception:
            log.exception("Training %s failed, and that could not be recorded.", self.status.training.id)
            with self._lock:
                if self._halt():
                    self.status.change(status="failed", reason=None, error=problem)

    def _end(self, status: Status, tree: Tree | None = None, error: Problem | None = None) -> None:
        with self._lock:
            if not self._stopped[0]:
                seconds = (datetime.now(UTC) - self.status.training.created).total_seconds()
                self._save(tree, status=status, seconds=seconds, reason=None, error=error)

    def _halt(self) -> bool:
        """Stop, and tell whether it was still going. The caller holds the lock."""
        going, self._stopped[0] = not self._stopped[0], True
        _UNFINISHED.dec(going)
        return going

    def _save(self, tree: Tree | None = None, checkpoint: bytes | None = None, **fields: Any) -> None:
        """Store the unsaved levels and the training with `fields` changed, and only then let anyone hear of those."""
        if self._unsaved and self._sapling:
            checkpoint, fields["resumes"] = self._sapling.to_bytes(beside_tree=tree is not None), 0
        training = self.status.training.model_copy(update=fields)
        self._records.save(training, self._table, self._unsaved, checkpoint, tree)
        self._unsaved, self._saved_at = {}, time.monotonic()
        if training.status in ENDED:
            self._halt()
            _ENDINGS.labels(training.status).inc()
            self._ended(training.id)
        self.status.change(**fields)
