"""A hash table from byte strings to numbers, which takes all the keys of a batch in one call."""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.adtree.arrays import NONE, Bytes, Ints, Records, record
from tallytree_core.adtree.budget import Account, Holder
from tallytree_core.hashing import hash_bytes
from tallytree_core.intrinsics import word_at
from tallytree_core.kernel import kernel, step

_ENTRY = record(end=np.int64, value=np.int64, used=np.int64)
"""Entry e's key is `text[entries[e - 1].end : entries[e].end]`. Entry 0 is a blank, and an empty slot holds 0."""
_SLOTS_PER_ENTRY = 2
_BYTES_PER_ENTRY = _ENTRY.itemsize + 4 * _SLOTS_PER_ENTRY
_HALF = np.uint64(32)


class Keys(NamedTuple):
    """Key k is `text[starts[k] : ends[k]]`."""

    text: Bytes
    starts: Ints
    ends: Ints

    def take(self, which: Ints | slice) -> "Keys":
        return Keys(self.text, self.starts[which], self.ends[which])

    def total_bytes(self) -> int:
        return int((self.ends - self.starts).sum())


class _Table:
    def __init__(self, keys: int, key_bytes: int) -> None:
        self.slots = np.zeros(_SLOTS_PER_ENTRY * keys + 1, np.int32)
        self.entries = np.zeros(keys + 1, _ENTRY)
        self.text = np.empty(key_bytes, np.uint8)
        self.size = 0

    @property
    def key_bytes(self) -> int:
        return int(self.entries["end"][self.size])

    def insert(self, keys: Keys) -> Ints:
        """The entry of each key, numbered from 1 as they first occur. The caller has seen to the room."""
        found = np.empty(keys.starts.size, np.int64)
        self.size = _insert(self.slots, self.entries, self.text, self.size, *keys, found)
        return found


_EMPTY = _Table(0, 0)


def distinct(keys: Keys) -> tuple[Ints, Ints]:
    """Where each different key first occurs, and for each key which of those it equals."""
    table = _Table(keys.starts.size, keys.total_bytes())
    which = table.insert(keys) - 1
    firsts = np.empty(table.size, np.int64)
    firsts[which[::-1]] = np.arange(which.size - 1, -1, -1)
    return firsts, which


class KeyTable(Holder):
    """It takes at most a third of the budget, and forgets the keys that were asked for longest ago."""

    def __init__(self, account: Account) -> None:
        super().__init__(account)
        self._table = _EMPTY
        self._clock = 0
        # A rebuild holds only `_writing`, so that readers wait for one batch of insertions at most.
        self._reading = threading.Lock()
        self._writing = threading.RLock()

    def get(self, keys: Keys) -> Ints:
        """Each key's value, or NONE."""
        values = np.empty(keys.starts.size, np.int64)
        with self._reading:
            self._clock += 1
            table = self._table
            _get(table.slots, table.entries, table.text, self._clock, *keys, values)
        return values

    def put(self, keys: Keys, values: Ints) -> None:
        with self._writing:
            self._make_room(values.size, keys.total_bytes())
            with self._reading:
                table, self._table = self._table, _EMPTY  # So that Ctrl-C leaves no key without its value.
                found = table.insert(keys)
                table.entries["value"][found] = values
                table.entries["used"][found] = self._clock
                self._table = table

    def shrink(self, excess: int) -> None:
        with self._writing:
            self._rebuild(self._table.size // 2, 0, 0, self.nbytes // 2)

    def clear(self) -> None:
        with self._writing:
            self._table = _EMPTY
            self.charge(0)

    def _make_room(self, keys: int, key_bytes: int) -> None:
        table = self._table
        if table.size + keys >= table.entries.size or table.key_bytes + key_bytes > table.text.size:
            needed = _BYTES_PER_ENTRY * (table.size + keys) + table.key_bytes + key_bytes
            most = self.account.budget.limit // 3
            kept = table.size if 5 * needed <= 4 * most else table.size // 2
            self._rebuild(kept, keys, key_bytes, min(2 * needed, most))

    def _rebuild(self, kept: int, more_keys: int, more_key_bytes: int, nbytes: int) -> None:
        """Keep the `kept` warmest keys, with room for these more, and for as many further as fill `nbytes`."""
        if not kept + more_keys:
            self.clear()
            return
        old = self._table
        which = np.arange(1, old.size + 1)
        if kept < old.size:
            which = np.sort(np.argsort(old.entries["used"][which], kind="stable")[old.size - kept :]) + 1
        keys = Keys(old.text, old.entries["end"][which - 1], old.entries["end"][which])
        count, key_bytes = kept + more_keys, keys.total_bytes() + more_key_bytes
        scale = max(nbytes / (_BYTES_PER_ENTRY * count + key_bytes), 1)
        new = _Table(int(count * scale), int(key_bytes * scale))
        new.insert(keys)
        for field in ("value", "used"):
            new.entries[field][1 : kept + 1] = old.entries[field][which]
        self.account.evictions += kept < old.size and more_keys > 0
        self._table = new
        self.charge(new.slots.nbytes + new.entries.nbytes + new.text.nbytes)


@step
def _same(one: Bytes, start: int, other: Bytes, other_start: int, size: int) -> bool:
    differences = np.uint64(0)
    if size < 8:
        for at in range(size):
            differences |= np.uint64(one[start + at] ^ other[other_start + at])
    else:
        for at in range(0, size, 8):
            within = min(at, size - 8)
            differences |= word_at(one, start + within) ^ word_at(other, other_start + within)
    return not differences


@step
def _slot(slots: NDArray[np.int32], entries: Records, held: Bytes, text: Bytes, start: int, end: int) -> int:
    """The slot that holds the key `text[start:end]`, or the empty one where it belongs."""
    slot = np.int64(((hash_bytes(text, start, end) >> _HALF) * np.uint64(slots.size)) >> _HALF)
    while slots[slot]:
        entry = slots[slot]
        at = entries[entry - 1].end
        if entries[entry].end - at == end - start and _same(held, at, text, start, end - start):
            break
        slot = slot + 1 if slot + 1 < slots.size else np.int64(0)
    return int(slot)


@kernel
def _get(
    slots: NDArray[np.int32],
    entries: Records,
    held: Bytes,
    clock: int,
    text: Bytes,
    starts: Ints,
    ends: Ints,
    out: Ints,
) -> None:
    for key in range(starts.size):
        entry = slots[_slot(slots, entries, held, text, starts[key], ends[key])]
        out[key] = entries[entry].value if entry else NONE
        entries[entry].used = clock


@kernel
def _insert(
    slots: NDArray[np.int32], entries: Records, held: Bytes, size: int, text: Bytes, starts: Ints, ends: Ints, out: Ints
) -> int:
    for key in range(starts.size):
        slot = _slot(slots, entries, held, text, starts[key], ends[key])
        if not slots[slot]:
            at = entries[size].end
            for offset in range(ends[key] - starts[key]):
                held[at + offset] = text[starts[key] + offset]
            size += 1
            entries[size].end = at + ends[key] - starts[key]
            slots[slot] = size
        out[key] = slots[slot]
    return size
