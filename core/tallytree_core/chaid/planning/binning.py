"""SPSS's bins for a continuous predictor, exactly, from shards that never send all their values.

A shard sums its values in runs. The runs bound every value's rank, which puts each cut within a bracket. Shards are
then asked again, in finer runs inside the brackets, until every run there is a single value. A shard also sends singly
the values at its own cuts, so a lone shard is asked just once.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Ratio
from tallytree_core.kernel import kernel, subkernel
from tallytree_core.packing import starts_of
from tallytree_core.table.table import Piece

Ints = NDArray[np.int64]
Bracket = tuple[Any, Any]
"""The values in (lower, upper]; a lower end of None is open."""


class Bins(NamedTuple):
    number: int
    step: Ratio = (1, 1)
    """What a weight of 1 stands for."""

    def thresholds(self, total: int) -> Ints:
        """The least 2 W - w of each bin after the first: a value's bin is (2 W - w + 1) bins div 2 (N + 1)."""
        bins, (parts, one) = self
        least = (-((one * bins - 2 * number * (total * parts + one)) // (bins * parts)) for number in range(1, bins))
        return np.array([min(max(each, 0), 2 * total) for each in least], np.int64)


class Runs(NamedTuple):
    """Run i holds values from `lows[i]` to `highs[i]`, both of which occur, and their weight in whole steps."""

    lows: NDArray[Any]
    highs: NDArray[Any]
    weights: Ints

    @classmethod
    def joined(cls, parts: Sequence["Runs"]) -> "Runs":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def single_values(self) -> NDArray[Any]:
        return np.asarray(self.highs[self.lows == self.highs])


def ranking(piece: Piece) -> tuple[NDArray[Any], slice | NDArray[np.intp]]:
    """A shard's numbers or dates, ascending; and their codes, as a slice if the dictionary is in order already."""
    values = piece.physical
    if codes := piece.ascending:
        return values.slice(codes.start, codes.stop - codes.start).to_numpy(), codes
    numbers = values.drop_nulls().to_numpy()
    order = numbers.argsort()
    return numbers[order], np.delete(np.arange(len(values)), piece.nulls)[order]


def summarize(values: NDArray[Any], weights: Ints, brackets: Sequence[Bracket] | None, most: int, bins: Bins) -> Runs:
    """Ascending `values` as about `most` runs inside the brackets, and one run for each gap between them."""
    if brackets is None:
        firsts, ends, thresholds = np.array([0]), np.array([len(values)]), bins.thresholds(int(weights.sum()))
    else:
        firsts = np.array([0 if lower is None else values.searchsorted(lower, "right") for lower, _ in brackets])
        ends, thresholds = values.searchsorted([upper for _, upper in brackets], "right"), np.empty(0, np.int64)
    edges, sums = np.zeros((2, most + 2 * (len(ends) + len(thresholds)) + 2), np.int64)
    stride = max(-(-sum((ends - firsts).tolist()) // most), 1)
    runs = _sum_runs(weights, firsts, ends, stride, thresholds, edges, sums)
    return Runs(values[edges[:runs]], values[edges[1 : runs + 1] - 1], sums[:runs])


def find_cuts(found: Runs, bins: Bins) -> tuple[list[Any] | None, list[Bracket]]:
    """The upper end of each bin but the last; or None, and the brackets in which the runs are still too coarse."""
    if not len(found.weights):
        return [], []
    order = found.highs.argsort(kind="stable")
    highs, reached = found.highs[order], np.cumsum(found.weights[order])
    last = np.append(highs[1:] != highs[:-1], True)
    highs, reached = highs[last], reached[last]
    thresholds = bins.thresholds(int(reached[-1]))
    if (coarse := found.lows != found.highs).any():
        brackets = _brackets(found, highs, reached, thresholds)
        starts, ends = found.lows[coarse], found.highs[coarse]
        for lower, upper in brackets:
            if ((starts <= upper) & (True if lower is None else ends > lower)).any():
                return None, brackets
    bin_of = thresholds.searchsorted(reached + np.append(0, reached[:-1]), "right")
    return highs[:-1][bin_of[1:] != bin_of[:-1]].tolist(), []


def _brackets(found: Runs, highs: NDArray[Any], reached: Ints, thresholds: Ints) -> list[Bracket]:
    """Each cut is in a bracket or at its lower end. At least `reached` lies at or under each of `highs`."""
    order = found.lows.argsort(kind="stable")
    begun = starts_of(found.weights[order])
    # A value under the run that takes the weight begun past half the threshold is surely in the lower bin.
    passing = found.lows[order[(2 * begun[1:]).searchsorted(thresholds)]]
    lowers, uppers = highs.searchsorted(passing) - 1, (2 * reached).searchsorted(thresholds)
    places: list[list[int]] = []
    for lower, upper in zip(lowers.tolist(), uppers.tolist(), strict=True):
        if places and lower <= places[-1][1]:
            places[-1][1] = upper
        else:
            places.append([lower, upper])
    return [(None if lower < 0 else highs[lower].item(), highs[upper].item()) for lower, upper in places]


@kernel
def _sum_runs(weights: Ints, firsts: Ints, ends: Ints, stride: int, thresholds: Ints, edges: Ints, sums: Ints) -> int:
    """Write where each run begins, and its weight. A value that takes 2 W up to a threshold is a run by itself."""
    runs, at, reached, bracket, passed = 0, 0, 0, 0, 0
    while at < len(weights):
        while bracket < len(ends) and ends[bracket] <= at:
            bracket += 1
        end = len(weights) if bracket == len(ends) else firsts[bracket]
        if end <= at:
            end = min(at + stride, ends[bracket])
        weight = _total(weights[at:end])
        if passed < len(thresholds) and 2 * (reached + weight) >= thresholds[passed]:
            end, weight = at + 1, weights[at]
            while end < len(weights) and 2 * (reached + weight + weights[end]) < thresholds[passed]:
                end, weight = end + 1, weight + weights[end]
        edges[runs + 1], sums[runs] = end, weight
        runs, at, reached = runs + 1, end, reached + weight
        while passed < len(thresholds) and 2 * reached >= thresholds[passed]:
            passed += 1
    return runs


@subkernel
def _total(weights: Ints) -> int:
    total = 0
    for i in range(len(weights)):
        total += weights[i]
    return total
