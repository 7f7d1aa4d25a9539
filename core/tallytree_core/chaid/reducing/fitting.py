"""The two models that are fitted by iteration: independence under case weights, and Goodman's row effects.

Both read the rows `members` of `sums`: counts by class, then their weighted sums under case weights, and the size
last. Row i of the fit belongs to `members[i]`. `totals` holds the members' own sum, laid out alike.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Floats
from tallytree_core.chaid.ties import NEGLIGIBLE
from tallytree_core.kernel import inlined, subkernel

Names: TypeAlias = NDArray[np.uint16]
"""Of groups. Unsigned indices spare numba its test for negative ones."""

# SPSS's defaults. They are part of the result, since a table may have no finite fit.
_EPSILON = 0.001
_ROUNDS = 100

INDEPENDENCE, SPSS_STEPS, SAFE_STEPS = range(3)
"""What is fitted: no row effects, or row effects in one of two ways."""

# The layers of the scratch array `work`, each of (groups, classes).
EXPECTED, FITTED, _BEFORE = range(3)
LAYERS = 3


@subkernel
def fit_model(sums: Floats, members: Names, totals: Floats, scores: Floats, work: Floats, model: int) -> None:
    """Fill `work[EXPECTED]` with the counts under independence, or `work[FITTED]` with those under row effects."""
    classes, fit, before = work.shape[2], work[EXPECTED if model == INDEPENDENCE else FITTED], work[_BEFORE]
    _start(sums, members, totals, fit)
    centre = mean_score(totals[len(totals) - 1 - classes :], scores)
    for _ in range(_ROUNDS):
        _scale_to_margins(sums, members, totals, fit, before)
        moved = False
        for i in range(len(members)):
            if model != INDEPENDENCE:
                _tilt(sums[members[i]], scores, centre, fit[i], model == SAFE_STEPS)
            for j in range(classes):
                moved |= abs(fit[i, j] - before[i, j]) >= _EPSILON
        if not moved:
            break


@inlined
def mean_score(counts: Floats, scores: Floats) -> float:
    total = size = 0.0
    for j in range(len(scores)):
        total, size = total + counts[j] * scores[j], size + counts[j]
    return total / size


@subkernel
def _start(sums: Floats, members: Names, totals: Floats, fit: Floats) -> None:
    """One over each cell's mean case weight; an empty cell takes the table's. Absent classes stay at 0."""
    classes = fit.shape[1]
    weighted, weight = len(totals) - 1 - classes, 0.0
    for j in range(classes):
        weight += totals[weighted + j]
    for i in range(len(members)):
        for j in range(classes):
            count = sums[members[i], j]
            if count > 0:
                fit[i, j] = count / sums[members[i], weighted + j]
            else:
                fit[i, j] = totals[len(totals) - 1] / weight if totals[j] > 0 else 0.0


@subkernel
def _scale_to_margins(sums: Floats, members: Names, totals: Floats, fit: Floats, before: Floats) -> None:
    """Copy `fit` to `before`, then scale its rows and its columns to the observed totals."""
    classes = fit.shape[1]
    for i in range(len(members)):
        total = 0.0
        for j in range(classes):
            before[i, j] = fit[i, j]
            total += fit[i, j]
        factor = sums[members[i], len(totals) - 1] / total
        for j in range(classes):
            fit[i, j] *= factor
    for j in range(classes):
        if totals[j] > 0:
            total = 0.0
            for i in range(len(members)):
                total += fit[i, j]
            factor = totals[j] / total
            for i in range(len(members)):
                fit[i, j] *= factor


@subkernel
def _tilt(counts: Floats, scores: Floats, centre: float, fit: Floats, safely: bool) -> None:
    """Move a row's fitted mean score towards its observed one.

    The safe step is Newton's about the row's own mean, so that it does not stall, and short, so that it does not swing.
    For it the scores must span 1.
    """
    centre, residual, spread = mean_score(fit, scores) if safely else centre, 0.0, 0.0
    for j in range(len(fit)):
        z = scores[j] - centre
        residual += z * (counts[j] - fit[j])
        spread += z * z * fit[j]
    effect = math.exp(min(max(residual / spread, -2.0), 2.0)) if safely else 1 + residual / spread
    if effect > 0:
        factor = 0.0
        for j in range(len(fit)):
            # Scores mostly rise by one, which saves a power.
            steps_by_one = factor > 0 and scores[j] - scores[j - 1] == 1
            factor = factor * effect if steps_by_one else math.exp((scores[j] - centre) * math.log(effect))
            if fit[j] > 0:
                fit[j] *= factor


@inlined
def bracket(a: Floats, b: Floats, axis: Floats, span: float) -> tuple[float, float]:
    """With no fit, the least and the most for the H2 of two groups without case weights. The scores are `axis * span`.

    Where the row effects are small, H2 is near its series in them, and SPSS's steps converge at once. The doubt is the
    series' next term, what stopping at epsilon leaves, and rounding, with factors about twice the worst measured.
    """
    size_a, size_b = a[len(axis)], b[len(axis)]
    size = size_a + size_b
    centre = cross = squares = cubes = farthest = 0.0
    for j in range(len(axis)):
        centre += (a[j] + b[j]) * axis[j]
    for j in range(len(axis)):
        z, total = axis[j] - centre / size, a[j] + b[j]
        cross += (a[j] * size_b - b[j] * size_a) * z
        squares, cubes = squares + total * z * z, cubes + total * z * z * z
        farthest = max(farthest, abs(z) if total > 0 else 0.0)
    if cross * cross <= NEGLIGIBLE * squares * size_a * size_b * size:
        return 0.0, 0.0
    effect_a, effect_b = cross / (squares * size_a), cross / (squares * size_b)
    leading, tilt = effect_a * effect_b * squares, max(abs(effect_a), abs(effect_b)) * (farthest + 1 / span)
    series, floor = leading - effect_a * effect_b * (effect_a - effect_b) * cubes / 3, 4 * leading * squares / size
    doubt = tilt * (tilt * leading + min(2 * leading, 4 * _EPSILON * len(axis))) + 1e-13 * size * (1 + tilt * span)
    return (max(series - doubt, floor), series + doubt) if tilt < 0.7 else (floor, math.inf)
