"""One memory budget for all trees, and the order in which they give memory back."""

import threading
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

ENTRY_BYTES = 512
"""A Python entry's place in its dictionary, its key, and the headers of its tuples and arrays."""
_HEADROOM = 64
"""Eviction frees one part in this many more than it must, for what is kept only if there is room."""


class Budget:
    """Holders take what a piece of work needs, and `settle` then evicts until the limit holds again."""

    def __init__(self, limit_bytes: int) -> None:
        self.limit = limit_bytes
        self.used = 0
        self._holders: set[Holder] = set()
        self._lock = threading.Lock()

    def charge(self, holder: "Holder", nbytes: int) -> None:
        """Record that `holder` now holds `nbytes`."""
        with self._lock:
            self.used += nbytes - holder.nbytes
            holder.nbytes = nbytes
            if nbytes:
                self._holders.add(holder)
            else:
                self._holders.discard(holder)

    def settle(self) -> None:
        """Evict until the limit holds. It waits for holders' locks, so the caller must hold none."""
        while self.used > self.limit and (victim := self._victim()):
            victim.account.evictions += 1
            victim.shrink(self.used - self.limit + self.limit // _HEADROOM)

    def _victim(self) -> "Holder | None":
        """Cold row sets go first, then cold subtrees.

        The busiest tree's row sets are not cold while they fit in half of the budget: it could not grow without them.
        """
        with self._lock:
            holders = list(self._holders)
        latest = max((holder.account for holder in holders), key=lambda account: account.used_at, default=None)
        rows = [holder for holder in holders if holder.holds_rows]
        hot = [holder for holder in rows if holder.account is latest]
        if 2 * sum(holder.nbytes for holder in hot) > self.limit:
            hot = []
        candidates = [each for each in rows if each not in hot] or [each for each in holders if each not in hot] or hot
        return min(candidates, key=lambda holder: (holder.account.used_at, -holder.nbytes), default=None)


class Account:
    """One tree's share of a budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.holders: list[Holder] = []
        self.used_at = 0.0
        self.evictions = 0
        self.closed = False

    @property
    def nbytes(self) -> int:
        return sum(holder.nbytes for holder in self.holders)

    def touch(self) -> None:
        self.used_at = time.monotonic()

    def __enter__(self) -> None:
        """Start a piece of work that may take memory."""
        self.touch()

    def __exit__(self, *_: object) -> None:
        self.settle()

    def settle(self) -> None:
        """Queries may outlast their tree's closing, and then keep nothing."""
        if self.closed:
            for holder in self.holders:
                holder.clear()
        self.budget.settle()


class Holder(ABC):
    """Memory that can be given back without changing any answer."""

    def __init__(self, account: Account, holds_rows: bool = False) -> None:
        self.account = account
        self.holds_rows = holds_rows
        self.nbytes = 0
        account.holders.append(self)

    def charge(self, nbytes: int) -> None:
        self.account.budget.charge(self, nbytes)

    @abstractmethod
    def clear(self) -> None:
        """Give everything back."""

    def shrink(self, excess: int) -> None:
        """Give something back, the coldest first. `excess` is how many bytes the budget lacks."""
        self.clear()


class Shelf(Holder):
    """Python objects by key. The least recently used go first."""

    def __init__(self, account: Account, holds_rows: bool = False) -> None:
        super().__init__(account, holds_rows)
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: Any, nbytes: int) -> None:
        """Keep `value`, unless it would fill the whole budget."""
        nbytes += ENTRY_BYTES
        with self._lock:
            held = self.nbytes - self._entries.pop(key, (None, 0))[1]
            if nbytes <= self.account.budget.limit:
                self._entries[key] = value, nbytes
                held += nbytes
            self.charge(held)

    def shrink(self, excess: int) -> None:
        with self._lock:
            held, target = self.nbytes, max(self.nbytes - excess, self.nbytes // 2)
            while held > target:
                held -= self._entries.popitem(last=False)[1][1]
            self.charge(held)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.charge(0)
