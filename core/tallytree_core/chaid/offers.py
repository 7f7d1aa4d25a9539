"""The splits that predictors offer to a level's open nodes: what reducers tell the controller."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Floats, Sums
from tallytree_core.chaid.ties import exceeds
from tallytree_core.packing import pack, runs, starts_of, unpack

OFFER = np.dtype(
    [("node", "<i4"), ("predictor", "<i4"), ("groups", "<i4"), ("categories", "<i4")]
    + [(field, "<f8") for field in ("statistic", "df", "df2", "log_adj_p")]
)


def rank_of(log_adj_p: Floats, least: Floats) -> Floats:
    """What a node's offers are sorted by. Those that tie with its `least` ln p rank alike."""
    # The 1 makes the tolerance absolute near p = 1: an adjusted ln p is a sum that may cancel, keeping its error.
    return np.where(exceeds(1 - least, 1 - log_adj_p), log_adj_p, least)


class Offers(NamedTuple):
    """An offer is the paper's output for one key: the merged categories and their p."""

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

    def best(self, most: int) -> "Offers":
        """Node by node, the `most` most significant first. Equal ones keep their order, which is the predictors'."""
        nodes, log_adj_p = self.table["node"], self.table["log_adj_p"]
        least = np.zeros(nodes.max(initial=0) + 1)
        np.minimum.at(least, nodes, log_adj_p)
        # Complex numbers sort by both parts in one pass, which only merges the runs that reducers have sorted.
        order = np.column_stack((nodes, rank_of(log_adj_p, least[nodes]))).view(complex)[:, 0].argsort(stable=True)
        nodes = nodes[order]
        lines = order[np.arange(len(order)) - nodes.searchsorted(nodes) < most]
        categories, groups = (
            runs(starts_of(lengths)[lines], lengths[lines])
            for lengths in (self.table["categories"], self.table["groups"])
        )
        return Offers(
            self.table.take(lines), self.group_of[categories], self.sums.take(groups, 0), np.unique(self.cramped)
        )

    def to_bytes(self) -> bytes:
        return pack(None, [self.table.view(np.uint8), *self[1:]])

    @classmethod
    def from_bytes(cls, packed: bytes | memoryview) -> "Offers":
        _, (table, *rest) = unpack(packed)
        return cls(table.view(OFFER), *rest)


class Offer(NamedTuple):
    """One line of `Offers`."""

    predictor: int
    group_of: list[int]
    cells: Sums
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
        first, end = self._firsts[place : place + 2]
        return self._offer(first) if first < end else None

    def of(self, place: int, predictor: int | None) -> Offer | None:
        lines = range(self._firsts[place], self._firsts[place + 1])
        return next((self._offer(line) for line in lines if self._offers.table["predictor"][line] == predictor), None)

    def _offer(self, line: int) -> Offer:
        _, predictor, _, _, *test = self._offers.table[line].item()
        group_of = self._offers.group_of[self._categories[line] : self._categories[line + 1]]
        cells = self._offers.sums[self._groups[line] : self._groups[line + 1]]
        return Offer(predictor, group_of.tolist(), cells, *test)
