"""Python objects under the budget."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

from tallytree_core.adtree.budget import Account, Holder

_SHELF_ENTRY_BYTES = 512
"""An entry's place in the dictionary, its key, and the headers of its tuples and arrays."""
_ANSWER_BYTES = sys.getsizeof((0, 0)) + sys.getsizeof(1 << 30) + sys.getsizeof(b"")
_MOST_ANSWERS = 1 << 18
"""Growing a larger dictionary would stall every thread for too long."""


class Shelf(Holder):
    """Values by key. The least recently used go first."""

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
        nbytes += _SHELF_ENTRY_BYTES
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


class Answers(Holder):
    """The latest version's answers to single queries, by their JSON. One look-up here beats any call into a kernel."""

    def __init__(self, account: Account, version: int) -> None:
        super().__init__(account)
        self.known: dict[bytes, tuple[int, int]] = {}
        self._version = version
        self._entry_bytes = 0
        self._lock = threading.RLock()

    def put(self, query: bytes, answer: tuple[int, int]) -> None:
        """Keep the answer if there is room. Evicting for it could make a warm count wait for a slow one."""
        budget = self.account.budget
        with self._lock:
            if len(self.known) >= _MOST_ANSWERS:
                self.clear()
            fits = budget.used + len(query) + _SHELF_ENTRY_BYTES + 2 * sys.getsizeof(self.known) <= budget.limit
            if fits and answer[1] == self._version and query not in self.known and not self.account.closed:
                self.known[bytes(memoryview(query))] = answer  # A copy, since orjson's buffer has kilobytes to spare.
                self._entry_bytes += len(query) + _ANSWER_BYTES
                self.charge(self._entry_bytes + sys.getsizeof(self.known))

    def start_version(self, version: int) -> None:
        with self._lock:
            self._version = version
            self.clear()

    def clear(self) -> None:
        with self._lock:
            self.known.clear()
            self._entry_bytes = 0
            self.charge(0)
