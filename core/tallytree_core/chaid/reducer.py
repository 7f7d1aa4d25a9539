"""The reduce step: sum each key's tables, merge its categories, and tell the controller of the splits on offer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.counting import Sums
from tallytree_core.chaid.merging import Rules, Verdict, group_categories
from tallytree_core.chaid.moments import as_floats
from tallytree_core.chaid.packing import pack, runs, starts_of, unpack
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.shuffle import Keys
from tallytree_core.kernel import kernel

OFFER = np.dtype(
    [("node", "<i4"), ("predictor", "<i4"), ("groups", "<i4"), ("categories", "<i4")]
    + [(field, "<f8") for field in ("statistic", "df", "df2", "log_adj_p")]
)


class Offers(NamedTuple):
    """The splits that predictors offer to a level's open nodes."""

    table: NDArray[np.void]
    """A line of type OFFER for each."""
    group_of: NDArray[np.int16]
    """Offer after offer, each category's group; -1 if it is absent from the node."""
    sums: Sums
    """Offer after offer, each group's cells."""
    cramped: NDArray[np.int32]
    """Nodes in which min_child left some predictor with nothing to offer."""

    @classmethod
    def joined(cls, parts: Sequence["Offers"]) -> "Offers":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def only(self, lines: NDArray[np.intp]) -> "Offers":
        def ragged(field: str) -> NDArray[np.int64]:
            return runs(starts_of(self.table[field])[lines], self.table[field][lines])

        group_of, sums = self.group_of[ragged("categories")], self.sums.take(ragged("groups"), axis=0)
        return Offers(self.table.take(lines), group_of, sums, np.unique(self.cramped))

    def best(self, most: int) -> "Offers":
        """Node by node, the `most` most significant first."""
        order = np.lexsort((self.table["predictor"], self.table["log_adj_p"], self.table["node"]))
        nodes = self.table["node"][order]
        return self.only(order[np.arange(len(order)) - nodes.searchsorted(nodes) < most])

    def to_bytes(self, depth: int) -> bytes:
        return pack(depth, [self.table.view(np.uint8), *self[1:]])

    @classmethod
    def from_bytes(cls, packed: bytes | memoryview) -> tuple[int, "Offers"]:
        depth, (table, *rest) = unpack(packed)
        return depth, cls(table.view(OFFER), *rest)


def add_up(plan: Plan, keys: Keys, values: Sequence[bytes | memoryview]) -> Sums:
    """The global tables of `keys`, from each mapper's local ones."""
    first, *rest = (np.frombuffer(value, np.int64).reshape(keys.shape(plan)) for value in values)
    total = first + rest.pop() if rest else first
    for tables in rest:
        total += tables
    return total


def reduce_keys(plan: Plan, rules: Rules, keys: Keys, tables: Sums) -> Offers:
    cells = np.require(tables.swapaxes(0, 1), requirements="CW").reshape(-1, *plan.cell_shape)
    sizes = np.tile(plan.sizes[keys.predictors], keys.nodes)
    starts, ordinal = starts_of(sizes), np.tile(plan.ordinal[keys.predictors], keys.nodes)
    found = group_categories(as_floats(cells, starts, plan.layout), starts, ordinal, rules)

    table = np.empty(len(sizes), OFFER)
    table["node"], table["predictor"] = np.divmod(np.arange(len(sizes)), len(sizes) // keys.nodes)
    table["node"] += keys.first_node
    table["predictor"] += keys.first_predictor
    table["categories"] = sizes
    for field in ("groups", "statistic", "df", "df2", "log_adj_p"):
        table[field] = getattr(found, field)
    offered = found.verdict == Verdict.CANDIDATE
    firsts = starts_of(found.groups * offered)
    sums = np.zeros((firsts[-1], *plan.cell_shape), np.int64)
    _sum_groups(cells.reshape(len(cells), -1), starts, found.group_of, firsts, sums.reshape(len(sums), cells[0].size))
    cramped = np.unique(table["node"][found.verdict == Verdict.TOO_SMALL])
    return Offers(table.compress(offered), found.group_of[offered.repeat(sizes)].astype(np.int16), sums, cramped)


@kernel
def _sum_groups(
    cells: Sums, starts: NDArray[np.int64], group_of: NDArray[np.int32], firsts: NDArray[np.int64], sums: Sums
) -> None:
    for key in range(len(starts) - 1):
        for row in range(starts[key], starts[key + 1]):
            if group_of[row] >= 0 and firsts[key + 1] > firsts[key]:
                for word in range(cells.shape[1]):
                    sums[firsts[key] + group_of[row], word] += cells[row, word]
