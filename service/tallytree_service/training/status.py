"""A training as it is now, and the ways to wait for it to change."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tallytree_schemas.trainings import ENDED, Training

_Listener = Callable[[Training | None], object]
"""It hears None when the engine closes."""


def _is_settled(training: Training) -> bool:
    """Whether nothing more will happen to it by itself."""
    return training.status in ENDED or training.status == "waiting"


class LiveStatus:
    def __init__(self, training: Training) -> None:
        self.training = training
        self._lock = threading.Lock()
        self._listeners: dict[_Listener, Callable[[Training], bool]] = {}
        self._abandoned = False

    def change(self, **fields: Any) -> None:
        with self._lock:
            if all(getattr(self.training, name) == value for name, value in fields.items()):
                return
            self.training = self.training.model_copy(update=fields)
            for listener, wants in self._listeners.items():
                if wants(self.training):
                    listener(self.training)

    def abandon(self) -> None:
        """Let go of everyone who waits: the engine is closing."""
        with self._lock:
            self._abandoned = True
            for listener in self._listeners:
                listener(None)

    def settled(self, seconds: float) -> Training:
        """The training as soon as it ends or waits, or as it is after `seconds`."""
        woken = threading.Event()
        with self._listening(lambda _: woken.set(), _is_settled):
            woken.wait(min(seconds, threading.TIMEOUT_MAX))
        return self.training

    async def settled_async(self, seconds: float) -> Training:
        if seconds:
            with self._queued(_is_settled) as changes, suppress(TimeoutError):
                await asyncio.wait_for(changes.get(), seconds)
        return self.training

    async def changes(self) -> AsyncIterator[Training]:
        """The training now, and at each change until it has ended."""
        with self._queued(lambda _: True) as changes:
            while training := await changes.get():
                yield training
                if training.status in ENDED:
                    return

    @contextmanager
    def _queued(self, wants: Callable[[Training], bool]) -> Iterator[asyncio.Queue[Training | None]]:
        loop = asyncio.get_running_loop()
        changes: asyncio.Queue[Training | None] = asyncio.Queue()

        def listener(training: Training | None) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(changes.put_nowait, training)

        with self._listening(listener, wants):
            yield changes

    @contextmanager
    def _listening(self, listener: _Listener, wants: Callable[[Training], bool]) -> Iterator[None]:
        """Tell `listener` of the present state and of each later one, if it `wants` them."""
        with self._lock:
            self._listeners[listener] = wants
            if wants(self.training):
                listener(self.training)
            if self._abandoned:
                listener(None)
        try:
            yield
        finally:
            with self._lock:
                del self._listeners[listener]
