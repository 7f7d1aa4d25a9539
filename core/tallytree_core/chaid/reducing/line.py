"""A key's groups in a line, so that the search for a group's most similar partner can stay near the group.

Ordinal categories stand in their own order. Nominal ones stand by their mean, or mean score, and then two facts serve:

- With two classes, the most similar pair are neighbours. Let b's rate lie between a's and the pooled rate of a and c.
  The statistic of (a, c) is a's misfit to that pooled rate, plus c's. That of (a, b) is at most a's misfit to b's rate,
  which is less: for G2 since a pooled rate fits best, and for Pearson's since p (1 - p) is concave.
- Any pair's statistic is at least the square of its gap over the gap's variance. The line's extremes bound that
  variance, and so tell how far away a better partner can be.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Floats
from tallytree_core.chaid.reducing.fitting import Names, mean_score
from tallytree_core.chaid.reducing.groups import Groups
from tallytree_core.chaid.reducing.statistics import ANOVA, COUNT, MEAN, SQUARES, WEIGHT, Test
from tallytree_core.chaid.reducing.tournament import holder, ticket
from tallytree_core.kernel import inlined

Line: TypeAlias = NDArray[Any]
"""A PLACE for each group. The one after the key's last category is the end, which closes the line into a ring."""

PLACE = np.dtype((np.record, [("position", "f8"), ("left", "u2"), ("right", "u2"), ("born", "i4")]))
"""The position is a ticket, so no two are equal. `born` is the step at which the group last changed, or at most 0."""

EXTREMES = np.dtype(
    (np.record, [(field, "f8") for field in ("lightest", "smallest", "varied", "per_df", "per_weight")])
)
"""Among the groups: the least weight, size, and size of one with variance; the most squares per df, and per weight."""


@inlined
def line_up(
    test: Test, groups: Groups, line: Line, end: int, ordinal: bool, by_odds: bool, positions: Floats, order: Names
) -> None:
    """Put as many living groups in line as there are `positions`, and list them in `order`."""
    for at in range(len(positions)):
        own = groups.sums[groups.alive[at]]
        # Odds keep their digits at both ends, where a rate loses them near 1.
        position = 0.0 if ordinal else min(own[1] / own[0], 1e300) if by_odds else _mean(test, own)
        positions[at] = ticket(position, groups.alive[at])
    for position in positions:
        # Counting runs on vectors and takes no branch, which beats sorting at these lengths.
        rank = 0
        for at in range(len(positions)):
            rank += positions[at] < position
        order[rank], line[holder(position)].position = holder(position), position
    last = end
    for group in order[: len(positions)]:
        _link(line, last, group)
        last = group
    _link(line, last, end)


@inlined
def leave(line: Line, group: int) -> None:
    _link(line, line[group].left, line[group].right)


@inlined
def move(test: Test, sums: Floats, line: Line, end: int, extremes: Any, group: int) -> None:
    """Take `group`, which has grown, to its new place."""
    position = ticket(_mean(test, sums[group]), group)
    _widen(test, extremes, sums[group])
    leave(line, group)
    line[group].position, left = position, line[group].left
    while left != end and position < line[left].position:
        left = line[left].left
    while line[left].right != end and line[line[left].right].position < position:
        left = line[left].right
    _link(line, group, line[left].right)
    _link(line, left, group)


@inlined
def _link(line: Line, left: int, right: int) -> None:
    line[left].right, line[right].left = right, left


@inlined
def _mean(test: Test, group: Floats) -> float:
    return float(group[MEAN] if test.kind == ANOVA else mean_score(group, test.axis))


@inlined
def find_extremes(test: Test, sums: Floats, line: Line, end: int, extremes: Any) -> None:
    extremes.lightest = extremes.smallest = math.inf
    extremes.varied = 1e15  # With infinite df2, one infinite F would seem to beat another.
    extremes.per_df = extremes.per_weight = 0.0
    group = line[end].right
    while group != end:
        _widen(test, extremes, sums[group])
        group = line[group].right


@inlined
def _widen(test: Test, extremes: Any, group: Floats) -> None:
    extremes.smallest = min(extremes.smallest, group[len(group) - 1])
    if test.kind == ANOVA:
        extremes.lightest = min(extremes.lightest, group[WEIGHT])
        extremes.varied = min(extremes.varied, group[COUNT] if group[SQUARES] > 0 else math.inf)
        extremes.per_df = max(extremes.per_df, group[SQUARES] / max(group[COUNT] - 1, 1.0))
        extremes.per_weight = max(extremes.per_weight, group[SQUARES] / group[WEIGHT])


@inlined
def gap_variance(test: Test, own: Floats, extremes: Any) -> tuple[float, float]:
    """Among the pairs of `own` with a finite statistic: the most variance of the gap, and 1 over the least df2."""
    if test.kind != ANOVA:
        # Scores that span 1 have a variance of 1/4 at most. Nothing is known under case weights.
        return math.inf if test.weighted else (1 / own[len(own) - 1] + 1 / extremes.smallest) / 4, 0.0
    df2 = own[COUNT] + (extremes.smallest if own[SQUARES] > 0 else extremes.varied) - 2
    if df2 < 1:
        return math.inf, 0.0
    # The variance is (1 / w + 1 / other w) (squares + other squares) / df2. Each product in it is bounded by itself.
    pooled = (1 / own[WEIGHT] + 1 / extremes.lightest) * own[SQUARES] + extremes.per_weight
    return pooled * (1 / df2) + extremes.per_df * max(2 - own[COUNT], 1.0) * (1 / own[WEIGHT]), 1 / df2
