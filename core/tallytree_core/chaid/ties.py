"""Comparisons that rounding cannot decide: what is equal on paper is equal here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallytree_core.kernel import subkernel

ROUNDING = 1e-10
"""The relative difference under which two sizes, statistics or logs of p are the same number."""


@subkernel
def exceeds(a: Any, b: Any) -> Any:
    """Whether `a` is above `b` by more than rounding. Both are numbers or arrays, and not negative."""
    return a > b * (1 + ROUNDING)


def first_smallest(log_p: NDArray[np.float64]) -> NDArray[np.intp]:
    """Along the last axis, the first of those that tie for the smallest p. Infinity marks one that cannot win."""
    # An adjusted ln p is a sum that may cancel, so its error does not shrink as it nears 0.
    surprise = 1 - log_p
    return np.asarray(np.argmin(exceeds(surprise.max(axis=-1, keepdims=True), surprise), axis=-1))
