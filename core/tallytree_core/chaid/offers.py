"""The splits that predictors offer to a level's open nodes: what reducers tell the controller."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.counting import Sums
from tallytree_core.chaid.packing import pack, runs, starts_of, unpack
from tallytree_core.chaid.ties import first_smallest

OFFER = np.dtype(
    [("node", "<i4"), ("predictor", "<i4"), ("groups", "<i4"), ("categories", "<i4")]
    + [(field, "<f8") for field in ("statistic", "df", "df2", "log_adj_p")]
)


class Offers(NamedTuple):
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


class Offer(NamedTuple):
    predictor: int
    group_of: list[int]
    cells: list[list[list[int]]]
    """By group, class and lane."""
    statistic: float
    df: float
    df2: float
    log_adj_p: float


class Ballot:
    """Offers as `Offers.best` sorts them, by node. A node goes by its place among the open ones."""

    def __init__(self, offers: Offers, nodes: int) -> None:
        self._offers, table = offers, offers.table
        self._firsts = table["node"].searchsorted(np.arange(nodes + 1)).tolist()
        self._categories, self._groups = starts_of(table["categories"]), starts_of(table["groups"])
        self.cramped = set(offers.cramped.tolist())

    def ranked(self, place: int) -> list[Offer]:
        return [self._offer(line) for line in range(self._firsts[place], self._firsts[place + 1])]

    def best(self, place: int) -> Offer | None:
        """Of equally significant offers, that of the predictor listed first."""
        table = self._offers.table[self._firsts[place] : self._firsts[place + 1]]
        if not len(table):
            return None
        listed = table["predictor"].argsort()
        return self._offer(self._firsts[place] + int(listed[first_smallest(table["log_adj_p"][listed])]))

    def of(self, place: int, predictor: int | None) -> Offer | None:
        predictors = self._offers.table["predictor"][self._firsts[place] : self._firsts[place + 1]].tolist()
        return self._offer(self._firsts[place] + predictors.index(predictor)) if predictor in predictors else None

    def _offer(self, line: int) -> Offer:
        _, predictor, _, _, *test = self._offers.table[line].item()
        group_of = self._offers.group_of[self._categories[line] : self._categories[line + 1]]
        cells = self._offers.sums[self._groups[line] : self._groups[line + 1]]
        return Offer(predictor, group_of.tolist(), cells.tolist(), *test)
