"""The counts that have been given before, so that a repeated query touches neither rows nor nodes.

Every query goes into the `Index`. One that came alone goes into `Answers` too, which is asked first.
"""

import sys
import threading

import numpy as np

from tallytree_core.adtree.arrays import NONE, Ints
from tallytree_core.adtree.budget import ENTRY_BYTES, Account, Holder
from tallytree_core.adtree.keys import Keys, KeyTable

_ROWS_SHIFT = 32
_ANSWER_BYTES = sys.getsizeof((0, 0)) + sys.getsizeof(1 << 30) + sys.getsizeof(b"")
_MOST_ANSWERS = 1 << 18
"""Growing a larger dictionary would stall every thread for too long."""


class Index:
    """Each query's count, and how many rows it was counted on.

    Appends only add rows, so such a pair stays true: it answers that version, and is a head start for later ones.
    """

    def __init__(self, account: Account) -> None:
        self._pairs = KeyTable(account)

    def get(self, queries: Keys) -> tuple[Ints, Ints]:
        """The counts and the rows. A query that is not here has NONE for its rows."""
        pairs = self._pairs.get(queries)
        return np.where(pairs == NONE, 0, pairs & ((1 << _ROWS_SHIFT) - 1)), pairs >> _ROWS_SHIFT

    def put(self, queries: Keys, counts: Ints, rows: int) -> None:
        self._pairs.put(queries, counts | rows << _ROWS_SHIFT)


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
            fits = budget.used + len(query) + ENTRY_BYTES + 2 * sys.getsizeof(self.known) <= budget.limit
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
