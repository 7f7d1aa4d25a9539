"""A mapper's cross-tables. Given those of the last level, a largest child's is its parent's less its siblings'."""

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Sums
from tallytree_core.chaid.frontier import Frontier
from tallytree_core.chaid.mapping.counting import Places
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.shuffle import Keys
from tallytree_core.kernel import kernel


class LocalTables:
    def __init__(self, plan: Plan, frontier: Frontier, keys: Keys, parents: Sums | None) -> None:
        self.keys = keys
        self.tables: Sums = np.zeros(keys.shape(plan), np.int64)
        self.places: Places = np.full(len(frontier.splits), -1, np.int32)
        """For each node, the place in `tables` to which its rows are added, or -1."""
        self.places[frontier.open[keys.first_node : keys.end_node]] = np.arange(keys.nodes)
        self._parents = parents
        self._derived = [] if parents is None else self._spare_largest(frontier)
        self.share = float(frontier.shares[self.places >= 0].sum())
        """About what share of the rows must be counted."""

    def finish(self) -> Sums:
        if self._parents is not None and self._derived:
            tables, parents = (each.reshape(*each.shape[:2], -1) for each in (self.tables, self._parents))
            _derive(tables, parents, np.array(self._derived))
        return self.tables

    def _spare_largest(self, frontier: Frontier) -> list[tuple[int, int, int, int]]:
        """Count, in a largest child's place, its siblings that have none, if they are fewer rows.

        Gives for each such child its parent's place, its own, and the first and the end of its family's.
        """
        places, shares, derived = self.places.tolist(), frontier.shares.tolist(), []
        for parent, first, end in frontier.families.tolist():
            wanted = [node for node in range(first, end) if places[node] >= 0]
            others = [node for node in range(first, end) if places[node] < 0]
            largest = max(wanted, key=shares.__getitem__, default=0)
            if largest and shares[largest] > sum(shares[node] for node in others):
                derived.append((parent, places[largest], places[wanted[0]], places[wanted[-1]] + 1))
                for node in others:
                    places[node] = places[largest]
                places[largest] = -1
        self.places[:] = places
        return derived


@kernel
def _derive(tables: Sums, parents: Sums, derived: NDArray[np.int64]) -> None:
    for category in range(len(tables)):
        for family in range(len(derived)):
            parent, largest, first, end = derived[family, 0], derived[family, 1], derived[family, 2], derived[family, 3]
            for word in range(tables.shape[2]):
                rest = parents[category, parent, word]
                for place in range(first, end):
                    rest -= tables[category, place, word]
                tables[category, largest, word] = rest
