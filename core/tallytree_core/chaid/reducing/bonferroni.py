"""Bonferroni multipliers, in logs: the number of ways in which c categories could have become r groups."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]

FREE, MONOTONIC, FLOATING = range(3)
"""Which of a predictor's categories may merge, in Kass's words."""


def log_multipliers(freedom: Counts, categories: Counts, groups: Counts, exhaustive: bool) -> NDArray[np.float64]:
    """`log_multiplier` for many keys, few of which differ."""
    cases = freedom << 32 | categories << 16 | groups
    distinct = np.unique(cases)
    logs = [log_multiplier(case >> 32, case >> 16 & 0xFFFF, case & 0xFFFF, exhaustive) for case in distinct.tolist()]
    return np.array(logs)[distinct.searchsorted(cases)]


@lru_cache(maxsize=1 << 14)
def log_multiplier(freedom: int, c: int, r: int, exhaustive: bool) -> float:
    if r < 2:
        return 0.0
    if exhaustive:
        # For a free predictor this is IBM's formula; Biggs, de Ville and Suen count a third as many.
        return math.log(c * (c * c - 1 if freedom == FREE else c - 1) // 2)
    if freedom == MONOTONIC:
        return math.log(math.comb(c - 1, r - 1))
    if freedom == FLOATING:
        return math.log(math.comb(c - 2, r - 2) + r * math.comb(c - 2, r - 1))
    return _log_stirling(c, r)


def _log_stirling(c: int, r: int) -> float:
    """ln S(c, r), the Stirling number of the second kind, in time that grows as the root of c.

    Its alternating sum cancels in floats, and takes seconds in integers when c is in the thousands. But for any rate,
    S(c, r) = c! (e^rate - 1)^r / (r! rate^c) times the chance that r Poisson counts, none of them 0, add up to c.
    At a rate that makes c their expected sum, that chance is large, and a short Fourier sum gives all its digits.
    """
    if r == c:
        return 0.0
    rate = c / r
    for _ in range(30):  # Newton's method on rate / (1 - e^-rate) = c / r.
        rate -= (rate + c / r * math.expm1(-rate)) / (1 - c / r * math.exp(-rate))
    nonzero = -math.expm1(-rate)
    # Sums that differ from c by the number of angles are counted too, so put them 16 standard deviations away.
    angles = 1j * np.linspace(0, 2 * math.pi, 16 * math.isqrt(c) + 32, endpoint=False)
    characteristic = 1 + np.expm1(rate * np.expm1(angles)) / nonzero
    chance = np.mean(characteristic**r * np.exp(-c * angles)).real
    log_scale = math.lgamma(c + 1) - math.lgamma(r + 1) + r * (rate + math.log(nonzero)) - c * math.log(rate)
    return log_scale + math.log(chance)
