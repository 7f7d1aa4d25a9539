"""What a process keeps between tasks. It only saves work: any of it can be made again."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any


class Cache:
    """The most recently used values, by job and key, within a budget of bytes."""

    def __init__(self, budget_bytes: int = 256 << 20) -> None:
        self._room = budget_bytes
        self._entries: OrderedDict[tuple[str, Hashable], tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, job: str, key: Hashable) -> Any:
        with self._lock:
            if (job, key) not in self._entries:
                return None
            self._entries.move_to_end((job, key))
            return self._entries[job, key][0]

    def take(self, job: str, key: Hashable) -> Any:
        """A value that the caller may change, since it is no longer here."""
        with self._lock:
            value, size = self._entries.pop((job, key), (None, 0))
            self._room += size
            return value

    def put(self, job: str, key: Hashable, value: Any, size: int) -> None:
        with self._lock:
            self._room += self._entries.pop((job, key), (None, 0))[1] - size
            self._entries[job, key] = value, size
            while self._room < 0:
                self._room += self._entries.popitem(last=False)[1][1]

    def forget(self, job: str) -> None:
        with self._lock:
            for entry in [entry for entry in self._entries if entry[0] == job]:
                self._room += self._entries.pop(entry)[1]
