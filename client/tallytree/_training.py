"""A training under way: waiting for it, steering it and canceling it."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Self

from tallytree._progress import watched, working
from tallytree._transport import Transport
from tallytree._tree import Tree
from tallytree_core.export.printable import printable
from tallytree_schemas import trainings
from tallytree_schemas.errors import TallytreeError, TrainingCanceled, Unavailable, from_problem
from tallytree_schemas.plain import parse
from tallytree_schemas.trainings import Level, MergeRequest, Status

_BAR_SECONDS = 0.2
_POLL_SECONDS = 2.0
_log = logging.getLogger("tallytree")


class Training:
    """A training on a client. It goes on whether or not anyone holds this.

    As a context manager, it is canceled if the block fails or is interrupted.
    """

    def __init__(self, transport: Transport, info: trainings.Training) -> None:
        self._transport = transport
        self.id = info.id
        self._ended = info if info.status in trainings.ENDED else None  # A small one may end before it is acknowledged.
        self._reason: str | None = None  # The last reason for waiting that was logged.

    def info(self) -> trainings.Training:
        """Its status, progress and error, as they are now."""
        return self._transport.training(self.id)

    @property
    def status(self) -> Status:
        return self.info().status

    def wait(self, timeout: float | None = None, *, progress: bool | None = None) -> trainings.Training:
        """Give its state once it has ended or waits for a merge, or after `timeout` seconds."""
        if self._ended:
            return self._ended
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        show = watched() if progress is None else progress
        with working("Training", show) as report:
            while True:
                left = max(deadline - time.monotonic(), 0)
                info = self._transport.training(self.id, min(left, _BAR_SECONDS if show else _POLL_SECONDS))
                if info.status not in ("queued", "running") or time.monotonic() >= deadline:
                    return info
                report(printable(_stage(info)), info.progress.done, info.progress.total)
                if not show and info.reason not in (None, self._reason):
                    _log.warning("Training %s is queued. %s", self.id, printable(str(info.reason)))
                    self._reason = info.reason

    def levels(self, *, progress: bool | None = None) -> Iterator[Level]:
        """Each level that a training with `step` waits at. One that the caller does not merge takes its best splits."""
        while (info := self.wait(progress=progress)).status == "waiting":
            depth = info.progress.depth
            yield self.level(depth)
            if (info := self.info()).status == "waiting" and info.progress.depth == depth:
                self.merge(depth)
        _check_succeeded(info)

    def level(self, depth: int) -> Level:
        """Each node's competing predictors at this depth, with their groups and p."""
        return self._transport.level(self.id, depth)

    def merge(self, depth: int, choose: Mapping[int, str | None] | None = None) -> Level:
        """Split the level's nodes. `choose` maps a node to its predictor, or to None for no split."""
        return self._transport.merge(self.id, depth, parse(MergeRequest, choose=choose or {}))

    def result(self, *, progress: bool | None = None) -> Tree:
        """Wait for the tree, or raise the training's error. Levels that are still to be merged take their best."""
        for _ in self.levels(progress=progress):
            pass
        return Tree(self._transport.tree(self.id), self._transport)

    def cancel(self) -> trainings.Training:
        """Stop it, unless it has ended."""
        return self._transport.cancel(self.id)

    def delete(self) -> None:
        """Delete the record of a training that has ended, and its tree."""
        self._transport.delete_training(self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # A service that is only restarting will resume the training, which is better than canceling it.
        if error and not isinstance(error, Unavailable):
            with suppress(TallytreeError):
                self.cancel()

    def __repr__(self) -> str:
        return f"<Training {self.id} of {self._transport}>"


def _stage(info: trainings.Training) -> str:
    if info.status == "queued":
        return f"Queued. {info.reason or ''}".strip()
    return f"Level {info.progress.depth + 1}: {info.progress.stage}" if info.progress.stage else "Training"


def _check_succeeded(info: trainings.Training) -> None:
    if info.error:
        raise from_problem(info.error.model_dump())
    if info.status == "canceled":
        raise TrainingCanceled(f"Training {info.id} was canceled.")
