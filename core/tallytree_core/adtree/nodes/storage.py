"""The tree's arrays: their growth, their eviction, and the lock under which kernels work on them."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from tallytree_core.adtree.arrays import NONE, Ints
from tallytree_core.adtree.budget import Account, Holder
from tallytree_core.adtree.nodes.eviction import copy_warm, slide_blocks
from tallytree_core.adtree.nodes.growth import RULES, UNPAID
from tallytree_core.adtree.nodes.layout import AD, ALL_ROWS, KINDS, ROOT, VARY, count_kinds, no_nodes
from tallytree_core.adtree.nodes.update import VISIT, add_rows
from tallytree_core.adtree.nodes.walk import FRAME, Scratch, walk
from tallytree_core.adtree.queries.plan import WORKING_BYTES, Plan
from tallytree_core.adtree.rows.columns import Columns
from tallytree_core.table.table import Table
from tallytree_schemas.adtree import ADTreeOptions

_TURN = 1 << 25
"""The work of one turn at the lock, in the walk's units: some 30 ms."""
_CALL_COST = 1 << 16
_QUERY_COST = 1 << 7
"""What a direct count costs besides its rows."""
_ROWS_FETCHED = 8
"""The rows whose codes one unit brings from memory. A scan does that once for all its queries."""
_EAGER_CREDIT = 1 << 32
_STATIC_SHARE = 0.4
"""Of the budget. Row sets may hold half of it, and more nodes than this would be evicted for them."""
_SIEVE_ROWS = 1024
_UPDATE_ROWS = 1 << 20
_MOST_NODES = 2**30


class NodeStorage(Holder):
    """The arrays are read and written only by the thread whose turn it is."""

    def __init__(self, options: ADTreeOptions, account: Account) -> None:
        super().__init__(account)
        self.halvings = 0
        """How often the colder half of the nodes has been evicted."""
        self._options = options
        self._row_sets = _RowSets(account, self)
        self._nodes = no_nodes()
        self._state = self._nodes.state[0]
        self._queue, self._lock = threading.Lock(), threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Python's locks are not fair. With two, a batch that comes back for more lets a waiting thread in first."""
        with self._queue:
            self._lock.acquire()
        try:
            yield
        except BaseException:  # Such as Ctrl-C, which may leave the arrays half changed.
            self._drop_nodes()
            raise
        finally:
            self._row_sets.charge(self._nodes.pool.nbytes + self._nodes.tally.nbytes + self._nodes.seen.nbytes)
            self.charge(self._nodes.ad.nbytes + self._nodes.vary.nbytes)
            self._lock.release()

    def walk(self, plan: Plan, since: Ints, counts: Ints, query: int, static: bool = False) -> tuple[int, int]:
        """In a turn, count the plan's queries from `query` on. Gives the next query, and how many touched rows."""
        arities = plan.columns.arities
        if not self._state["ads"]:
            self._grow("ad", 0, 1)
            self._nodes.ad[ROOT], self._state["ads"] = (NONE, plan.table.rows, 0, NONE), 1
        # Each term puts on the stack at most its column's values and their parent.
        frames = sum(arities) + len(arities) + 2
        scratch = Scratch(np.empty(frames, FRAME), np.empty(len(arities) + 1, FRAME), np.empty(_SIEVE_ROWS, np.uint32))
        shared = _CALL_COST + plan.table.rows // _ROWS_FETCHED
        bonus = _EAGER_CREDIT if self._options.eager else _QUERY_COST + shared // counts.size
        most_bytes = max(self.account.budget.limit // 2, WORKING_BYTES)
        node_bytes = int(self.account.budget.limit * _STATIC_SHARE) if static else most_bytes
        rules, work, cleared_for = self._rules(bonus, most_bytes // 8, static), _TURN, NONE
        self._state["touched"] = 0
        while True:
            self._fit_tally(arities)
            query, work = walk(self._nodes, rules, plan.conditions, scratch, since, counts, query, work)
            if query == counts.size or work <= 0:
                return query, int(self._state["touched"])
            if 4 * self._state["needed_pool"] > most_bytes and query != cleared_for:
                self.account.evictions += 1
                self.keep_row_sets(most_bytes // 4)
                cleared_for = query
            elif not self._make_room(node_bytes, most_bytes):
                counts[query] = UNPAID
                if not static:
                    self._keep_warmer_half()
                return query + 1, int(self._state["touched"]) + 1

    def update(self, table: Table, names: Sequence[str]) -> None:
        """In a turn, add the rows that `table` has more. Row sets are dropped, and made again where they pay."""
        if self._state["ads"] and table.rows > (start := int(self._nodes.ad["count"][ROOT])):
            self._add_rows(table, names, start)

    def by_kind(self) -> dict[str, int]:
        """In a turn, the number of nodes of each kind."""
        if not self._state["ads"]:
            return dict.fromkeys(KINDS, 0)
        stack = np.empty(self._state["varies"] + 1, np.int64)
        numbers = count_kinds(self._nodes.ad, self._nodes.vary, self._options.leaf_list, stack)
        return dict(zip(KINDS, numbers, strict=True))

    def shrink(self, excess: int) -> None:
        with self.turn():
            self._keep_warmer_half()

    def clear(self) -> None:
        with self.turn():
            self._drop_nodes()

    def keep_row_sets(self, nbytes: int) -> None:
        """In a turn, drop the blocks that were used longest ago, until the rest fit in `nbytes`."""
        nodes = self._nodes
        varies = nodes.vary[: self._state["varies"]]
        kept = np.flatnonzero(varies["block"] != NONE)
        cold = _colder(varies["used"][kept], 4 * varies["held"][kept].astype(np.int64) + 1, nbytes)
        varies["block"][kept[cold]] = NONE
        kept = kept[~cold]
        in_order = kept[varies["block"][kept].argsort()]
        self._state["pool"] = slide_blocks(varies, in_order, nodes.pool) if kept.size else 0
        for array, size in (nodes.pool, self._state["pool"]), (nodes.tally, 0), (nodes.seen, 0):
            array.resize(size, refcheck=False)

    def _keep_warmer_half(self) -> None:
        self.halvings += 1
        varies = self._nodes.vary[: self._state["varies"]]
        sizes = VARY.itemsize + AD.itemsize * varies["size"].clip(0).astype(np.int64)
        cold = _colder(varies["used"], sizes, int(sizes.sum()) // 2)
        if cold.all():
            self._drop_nodes()
        else:
            self._compact(int(varies["used"][cold].max()) + 1)

    def _rules(self, bonus: int, most_rows: int, static: bool) -> NDArray[np.void]:
        options = self._options
        variants = options.arity_threshold or _MOST_NODES, options.mcv_ratio or 1, options.clump_ratio or 0
        return np.array([(*variants, options.leaf_list, bonus, most_rows, static)], RULES)

    def _add_rows(self, table: Table, names: Sequence[str], start: int) -> None:
        state = self._state
        self._nodes.vary["block"][: state["varies"]] = NONE
        ranks = np.flatnonzero(np.bincount(self._nodes.vary["column"][: state["varies"]]))
        used = {rank: table.columns[names[rank]] for rank in ranks.tolist()}
        codes = {rank: column.read_codes(start) for rank, column in used.items()}
        stack, most_bytes = np.empty(state["varies"] + 1, VISIT), max(self.account.budget.limit, WORKING_BYTES)
        for at in range(0, table.rows - start if used else 0, _UPDATE_ROWS):
            columns = Columns(len(names), used, {rank: each[at : at + _UPDATE_ROWS] for rank, each in codes.items()})
            self._fit_tally(columns.arities)
            stack[0], top = (self._nodes.ad["vary"][ROOT], ALL_ROWS, min(table.rows - start - at, _UPDATE_ROWS), 0), 1
            while top := add_rows(self._nodes, columns.records, stack, top):
                if not self._make_room(most_bytes, most_bytes):
                    self._drop_nodes()
                    return
        self._nodes.ad["count"][ROOT] = table.rows
        self.keep_row_sets(0)
        if 2 * state["abandoned"] > state["ads"]:
            self._compact(0)

    def _make_room(self, node_bytes: int, pool_bytes: int) -> bool:
        """Grow the arrays as a kernel asked, unless the nodes or the pool would pass these sizes."""
        state = self._state
        ads, varies, rows = int(state["needed_ads"]), int(state["varies"]) + 1, int(state["needed_pool"])
        if ads * AD.itemsize + varies * VARY.itemsize > node_bytes or ads > _MOST_NODES or 4 * rows > pool_bytes:
            return False
        for name, used, needed in ("ad", "ads", ads), ("vary", "varies", varies), ("pool", "pool", rows):
            self._grow(name, int(state[used]), needed)
        return True

    def _grow(self, name: str, used: int, needed: int) -> None:
        """No view of the array may outlive a turn."""
        array = getattr(self._nodes, name)
        most_spare = max(self.account.budget.limit // 32, 1 << 20) // array.itemsize
        if needed > max(array.size, most_spare):  # In place, which for a large array moves no bytes.
            array.resize(needed + min(needed // 2, most_spare), refcheck=False)
        elif needed > array.size:  # A new array gets huge pages, and its spare part is not zeroed.
            grown = np.empty(needed + needed // 2 + 16, array.dtype)
            grown[:used].view(np.uint8)[:] = array[:used].view(np.uint8)  # numpy copies records field by field.
            self._nodes = self._nodes._replace(**{name: grown})

    def _fit_tally(self, arities: Sequence[int]) -> None:
        if (size := max(arities, default=0) + 1) > self._nodes.tally.size:
            self._nodes.tally.resize(size, refcheck=False)
            self._nodes.seen.resize(size, refcheck=False)

    def _compact(self, since: int) -> None:
        nodes, state = self._nodes, self._state
        ads, varies = np.empty(state["ads"], AD), np.empty(state["varies"], VARY)
        state["ads"], state["varies"] = copy_warm(nodes.ad, nodes.vary, since, ads, varies)
        state["abandoned"] = 0
        ads.resize(state["ads"], refcheck=False)
        varies.resize(state["varies"], refcheck=False)
        self._nodes = nodes._replace(ad=ads, vary=varies)

    def _drop_nodes(self) -> None:
        self._state["ads"] = self._state["varies"] = self._state["abandoned"] = 0
        self._nodes = self._nodes._replace(ad=np.zeros(0, AD), vary=np.zeros(0, VARY))
        self.keep_row_sets(0)


class _RowSets(Holder):
    """The pool, which the budget evicts apart from the nodes."""

    def __init__(self, account: Account, storage: NodeStorage) -> None:
        super().__init__(account, holds_rows=True)
        self._storage = storage

    def shrink(self, excess: int) -> None:
        with self._storage.turn():
            self._storage.keep_row_sets(self.nbytes // 2)

    def clear(self) -> None:
        with self._storage.turn():
            self._storage.keep_row_sets(0)


def _colder(used: Ints, sizes: Ints, room: int) -> NDArray[np.bool_]:
    """Which items do not fit in `room` when the latest used go in first."""
    order = np.argsort(-used, kind="stable")
    cold = np.empty(used.size, np.bool_)
    cold[order] = sizes[order].cumsum() > room
    return cold
