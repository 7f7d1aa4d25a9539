"""What the level loop asks of a runner: to run tasks, and to hold the values that pass between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

Value: TypeAlias = Any
"""What passes between tasks, and nobody changes. `cluster/codec.py` lists the kinds."""
HeldUp: TypeAlias = Callable[[str | None], None]
"""Hears from a runner why its tasks cannot run, and None when they can. It may raise to end the wait."""


@dataclass(frozen=True)
class Task:
    """A pure function of its arguments, inputs and shards, so it may run twice and on any worker."""

    job: str
    """Names one run of the level loop. Every key starts with it, and no key is ever given a second meaning."""
    name: str
    """A name in `tasks.TASKS`."""
    arguments: str
    """A little JSON."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """The keys of the values that it gives; never empty."""
    shards: tuple[str, ...] = ()
    """The shards that it reads, one after another."""
    place: int = 0
    """A reducer's number, or a mapper's. A mapper is faster on the worker that ran its place at the last level."""


class ValuesLost(Exception):
    """A value is gone from the runner. The level loop then does the stage again."""


class Runner(Protocol):
    """Serves one training. Whoever made it frees what it still holds when the training ends."""

    @property
    def slots(self) -> int:
        """How many tasks can run at once; at least 1."""

    def neighbours(self, shards: Sequence[str]) -> list[list[str]]:
        """Divide `shards` into lists that one worker may read together, and so sum before the shuffle."""

    def put(self, key: str, value: Value) -> None:
        """Hold `value` for tasks to read."""

    def run(self, tasks: Sequence[Task], tick: Callable[[int], None]) -> None:
        """Run `tasks.execute` on every task, and hold the outputs.

        `tick` hears how many are done, as they end and while it waits for workers; what it raises ends the run.
        A task's TallytreeError is raised as it is, and ValuesLost if an input is gone.
        """

    def get(self, keys: Sequence[str]) -> list[Value]:
        """The values under `keys`, or ValuesLost."""

    def drop(self, keys: Sequence[str]) -> None:
        """Forget these values, if they are held."""
