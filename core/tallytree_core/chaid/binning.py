"""SPSS's bins for a continuous predictor, exactly, from shards that never send all their values.

A shard sums its values in runs. The runs bound every value's rank, which puts each cut within a bracket. Shards are
then asked again, in finer runs inside the brackets, until every run there is a single value.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Ratio
from tallytree_core.chaid.packing import runs, starts_of

Bracket = tuple[Any, Any]
"""The values in (lower, upper]; a lower end of None is open."""


class Runs(NamedTuple):
    """Run i holds values from `lows[i]` to `highs[i]`, both of which occur, and their weight in whole steps."""

    lows: NDArray[Any]
    highs: NDArray[Any]
    weights: NDArray[np.int64]

    @classmethod
    def joined(cls, parts: Sequence["Runs"]) -> "Runs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def single_values(self) -> NDArray[Any]:
        return np.asarray(self.highs[self.lows == self.highs])


def summarize(values: NDArray[Any], weights: NDArray[np.int64], brackets: Sequence[Bracket] | None, most: int) -> Runs:
    """Ascending `values` as about `most` runs inside the brackets, and one run for each gap between them."""
    firsts, ends = np.array([0]), np.array([len(values)])
    if brackets is not None:
        firsts = np.array([0 if lower is None else values.searchsorted(lower, "right") for lower, _ in brackets])
        ends = values.searchsorted([upper for _, upper in brackets], "right")
    stride = max(-(-int((ends - firsts).sum()) // most), 1)
    counts = -((firsts - ends) // stride)
    inside = np.repeat(firsts, counts) + runs(np.zeros_like(counts), counts) * stride
    edges = np.sort(np.concatenate([[0, len(values)], inside, ends]))
    edges = edges[np.diff(edges, prepend=-1) > 0]
    return Runs(values[edges[:-1]], values[edges[1:] - 1], np.add.reduceat(weights, edges[:-1]))


def find_cuts(found: Runs, bins: int, step: Ratio) -> tuple[list[Any] | None, list[Bracket]]:
    """The upper end of each bin but the last; or None, and the brackets in which the runs are still too coarse."""
    if not len(found.weights):
        return [], []
    order = found.highs.argsort(kind="stable")
    highs, reached = found.highs[order], np.cumsum(found.weights[order])
    last = np.append(highs[1:] != highs[:-1], True)
    highs, reached = highs[last], reached[last]
    thresholds = _thresholds(int(reached[-1]), bins, step)
    if (coarse := found.lows != found.highs).any():
        brackets = _brackets(found, highs, reached, thresholds)
        starts, ends = found.lows[coarse], found.highs[coarse]
        for lower, upper in brackets:
            if ((starts <= upper) & (True if lower is None else ends > lower)).any():
                return None, brackets
    bin_of = thresholds.searchsorted(2 * reached - np.diff(reached, prepend=0), "right")
    cuts = highs[:-1][bin_of[1:] != bin_of[:-1]]
    return cuts[np.isfinite(cuts)].tolist(), []


def _thresholds(total: int, bins: int, step: Ratio) -> NDArray[np.int64]:
    """The least 2 W - w of each bin after the first, in steps: a value's bin is (2 W - w + 1) bins div 2 (N + 1)."""
    parts, one = step
    least = (-((one * bins - 2 * number * (total * parts + one)) // (bins * parts)) for number in range(1, bins))
    return np.array([min(max(each, 0), 2 * total) for each in least], np.int64)


def _brackets(
    found: Runs, highs: NDArray[Any], reached: NDArray[np.int64], thresholds: NDArray[np.int64]
) -> list[Bracket]:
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
