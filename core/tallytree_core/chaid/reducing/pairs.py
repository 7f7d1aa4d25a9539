"""A pair of groups, and which of two pairs is the more similar.

Tail areas are dear. So a pair carries bounds on the chi-square that would have its p, and they settle most questions.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from tallytree_core.chaid.reducing.statistics import ANOVA, Test, log_p
from tallytree_core.chaid.ties import ROUNDING, exceeds
from tallytree_core.kernel import inlined, subkernel

_NUMBERS = [(field, "f8") for field in ("low", "high", "statistic", "df", "most", "surprise")]
PAIR = np.dtype((np.record, [*_NUMBERS, ("first", "u2"), ("second", "u2"), ("step", "i4")]))
"""The bounds, infinite for no pair; the test, as `compare_pair` gives it; -ln p, or -1 until it is needed; the groups;
and the step at which they were compared. A pair that is only bracketed competes with the least that it can be."""

Pair: TypeAlias = Any

_TIES = 1 + 100 * ROUNDING
_MOST = 1e300
_LEAST = 1e-280


@inlined
def bounds(test: Test, statistic: float, df: float, mixed: bool) -> tuple[float, float]:
    """On the chi-square with the pair's p: on 1 df for an F, and on all the classes' df if pairs' are `mixed`."""
    low = high = min(statistic, _MOST)
    if test.kind == ANOVA and 0 < statistic < math.inf:
        # With k the square of Student's density at 0 over the normal's, it is from k df ln(1 + F / df) to k F: the
        # ratio of the densities crosses 1 only once. And 1 / k - 1 is from 1 / 2 df to (1 + 1 / (4 df + 2)) / 2 df.
        odd = 2 * df + 1
        high *= 2 * df / odd
        low = high * (4 * df * odd * odd / ((2 * odd * odd + 1) * (2 * df + low)))
    elif mixed and statistic > 0 and df < test.classes - 1:
        high = _MOST
    return low, high * _TIES


@inlined
def note(pair: Pair, low: float, high: float, outcome: tuple[float, float, float], first: int, second: int) -> None:
    pair.statistic, pair.df, pair.most = outcome
    pair.low, pair.high, pair.surprise, pair.first, pair.second = low, high, -1.0, first, second


@inlined
def rate(kind: int, pair: Pair, mixed: bool) -> None:
    """Narrow the bounds for a tournament, where each overlap costs a closer look."""
    if pair.high == 0:  # Thousands may have p = 1, so they go before all others, in category order.
        pair.low = pair.high = (pair.first * 65536.0 + pair.second) * (_LEAST * 1e-15)
    elif pair.low < math.inf:
        if mixed:  # Any scale will do that all the pairs share.
            pair.low = surprise_of(kind, pair)
            pair.high = pair.low * _TIES
        pair.low, pair.high = pair.low + _LEAST, pair.high + 2 * _LEAST


@subkernel
def comes_first(kind: int, pair: Pair, other: Pair) -> bool:
    """Whether `pair` has the larger p or, if they tie, is the first in category order."""
    own, others = pair.statistic, other.statistic
    if pair.df != other.df and min(own, others) > 0 and max(own, others) < math.inf:
        if kind != ANOVA and (own >= others) == (pair.df < other.df):
            return bool(pair.df > other.df)
        own, others = surprise_of(kind, pair), surprise_of(kind, other)
    if exceeds(own, others) or exceeds(others, own):
        return bool(own < others)
    return bool((pair.first, pair.second) < (other.first, other.second))


@subkernel
def surprise_of(kind: int, pair: Pair) -> float:
    if pair.surprise < 0:
        df, df2 = (1.0, pair.df) if kind == ANOVA else (pair.df, 0.0)
        pair.surprise = -log_p(kind, (pair.statistic, df, df2))
    return float(pair.surprise)
