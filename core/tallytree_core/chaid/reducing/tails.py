"""Upper tail areas as natural logs, computed directly, so that they keep their digits where p itself underflows.

scipy has no such logs: its areas are 0 from a chi-square of about 1,500 on, which most roots of large tables pass.
"""

import math

from tallytree_core.kernel import subkernel

_PRECISION = 1e-15
_MOST_TERMS = 1_000_000
_ERFC_UNDERFLOWS = 600.0
_STIRLING_FROM = 100.0


@subkernel
def log_chi2_tail(statistic: float, df: float) -> float:
    """ln P(chi-square > statistic). With no degrees of freedom p is 1."""
    a, x = df / 2, statistic / 2
    if x <= 0 or a <= 0:
        return 0.0
    if df == 2 or x == math.inf:
        return -x
    if df == 1 and x < _ERFC_UNDERFLOWS:
        return math.log1p(-math.erf(math.sqrt(x))) if x < 0.25 else math.log(math.erfc(math.sqrt(x)))
    front = a * math.log(x) - x - math.lgamma(a)
    if x < a + 1:
        return math.log1p(-math.exp(front) * _gamma_series(a, x))
    return front - math.log(_gamma_fraction(a, x))


@subkernel
def log_f_tail(statistic: float, df: float, df2: float) -> float:
    """ln P(F > statistic). An infinite statistic has p = 0, even where `df2` is 0."""
    if statistic == math.inf:
        return -math.inf
    if statistic <= 0 or df <= 0 or df2 <= 0:
        return 0.0
    a, b, odds = df2 / 2, df / 2, statistic * (df / df2)
    x, y = 1 / (1 + odds), odds / (1 + odds)
    front = -a * math.log1p(odds) - b * math.log1p(1 / odds) - _log_beta(a, b)
    if y * (a + 1) > x * (b + 1):
        return front - math.log(_beta_fraction(a, b, x, y))
    return math.log1p(-math.exp(front) / _beta_fraction(b, a, y, x))


@subkernel
def _gamma_series(a: float, x: float) -> float:
    """The lower incomplete gamma function over x^a e^-x."""
    term = total = 1 / a
    while term > total * _PRECISION:
        a += 1
        term *= x / a
        total += term
    return total


@subkernel
def _gamma_fraction(a: float, x: float) -> float:
    """x^a e^-x over the upper incomplete gamma function: Legendre's continued fraction, by Lentz's method."""
    value = c = x + 1 - a
    d = 0.0
    for m in range(1, _MOST_TERMS):
        above, below = m * (a - m), x + 2 * m + 1 - a
        c, d = below + above / c, 1 / (below + above * d)
        value *= c * d
        if not abs(c * d - 1) > _PRECISION:
            break
    return value


@subkernel
def _beta_fraction(a: float, b: float, x: float, y: float) -> float:
    """x^a y^b over the incomplete beta function, y being 1 - x.

    This is DiDonato and Morris's form of the continued fraction, which does not cancel when `a` is in the billions.
    """
    shift = a * y - b * x + 1
    value = c = a * shift / (a + 1)
    d = 0.0
    for m in range(1, _MOST_TERMS):
        odd = a + 2 * m - 1
        share = m * (b - m) * x / odd
        above = (a + m - 1) * (a + b + m - 1) * share * x / odd
        below = m + share + (a + m) * (shift + m * (1 + y)) / (odd + 2)
        c, d = below + above / c, 1 / (below + above * d)
        value *= c * d
        if not abs(c * d - 1) > _PRECISION:
            break
    return value


@subkernel
def _log_beta(a: float, b: float) -> float:
    small, large = (a, b) if a < b else (b, a)
    both = a + b
    if large < _STIRLING_FROM:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(both)
    # The logs of two huge gammas would cancel, so their difference comes from Stirling's series.
    series = (1 / large - 1 / both) / 12 - (1 / (large * large * large) - 1 / (both * both * both)) / 360
    return math.lgamma(small) + small * (1 - math.log(both)) - (large - 0.5) * math.log1p(small / large) + series
