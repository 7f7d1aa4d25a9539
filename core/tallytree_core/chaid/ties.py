"""Comparisons that rounding cannot decide: what is equal on paper is equal here."""

from typing import Any

from tallytree_core.kernel import inlined

ROUNDING = 1e-10
"""The relative difference under which two sizes, statistics or logs of p are the same number."""
NEGLIGIBLE = ROUNDING * ROUNDING
"""The same for a statistic that is a sum of squares, as a share of its rows or its variance."""


@inlined
def exceeds(a: Any, b: Any) -> Any:
    """Whether `a` is above `b` by more than rounding. Both are numbers or arrays, and not negative."""
    return a > b * (1 + ROUNDING)
