"""CHAID's tests, of a pair of groups or of many. Each uses only the rows of the groups that it compares.

A group is a row of `sums`: the columns of its categories' tables, and then its size.
"""

import math
from typing import NamedTuple, TypeAlias

from tallytree_core.chaid.fitting import EXPECTED, FITTED, Floats, Ints, fit_model
from tallytree_core.chaid.tails import log_chi2_tail, log_f_tail
from tallytree_core.chaid.ties import ROUNDING, exceeds
from tallytree_core.kernel import inlined, subkernel

PEARSON, LIKELIHOOD_RATIO, ROW_EFFECTS, ANOVA = range(4)

# The columns of a continuous target.
COUNT, WEIGHT, MEAN, SQUARES = range(4)

_LAST_DIGITS = 4e-16
_NEGLIGIBLE = ROUNDING * ROUNDING
_MARGIN = 1 + 100 * ROUNDING
_UNDERFLOWS = 1e-200

Outcome: TypeAlias = tuple[float, float, float]
"""The statistic, df and df2, which is 0 but for F."""


class Test(NamedTuple):
    """A test, with its scratch space."""

    kind: int
    classes: int
    weighted: bool
    """Whether the counts by class are followed by their sums of case weights."""
    scores: Floats
    totals: Floats
    """One more row like those of `sums`."""
    work: Floats | None
    """(LAYERS, groups, classes), if there is a model to fit. If not, numba does not compile the fitting."""


@subkernel
def log_p(kind: int, outcome: Outcome) -> float:
    statistic, df, df2 = outcome
    return log_f_tail(statistic, df, df2) if kind == ANOVA else log_chi2_tail(statistic, df)


@subkernel
def surprise(test: Test, sums: Floats, members: Ints) -> float:
    """-ln p for the groups `members` together."""
    return -log_p(test.kind, compare_groups(test, sums, members))


@subkernel
def pool(kind: int, group: Floats, other: Floats) -> None:
    """Add `other` to `group`, which may be all zeros."""
    if kind != ANOVA:
        for j in range(len(group)):
            group[j] += other[j]
        return
    gap, share = _gap(group[MEAN], other[MEAN]), other[WEIGHT] / (group[WEIGHT] + other[WEIGHT])
    group[SQUARES] += other[SQUARES] + gap * gap * group[WEIGHT] * share
    group[MEAN] += gap * share
    group[WEIGHT] += other[WEIGHT]
    group[COUNT] += other[COUNT]
    group[len(group) - 1] = group[COUNT]


@subkernel
def compare_groups(test: Test, sums: Floats, members: Ints) -> Outcome:
    """Test whether the target is distributed alike in the groups `members`."""
    totals = test.totals
    if len(members) < 2:
        return 0.0, 0.0, 0.0
    for j in range(len(totals)):
        totals[j] = 0.0
    if test.kind == ANOVA:
        return _anova(sums, members, totals)
    for g in members:
        for j in range(len(totals)):
            totals[j] += sums[g, j]
    present = 0
    for j in range(test.classes):
        present += totals[j] > 0
    df = (len(members) - 1.0) * (1 if test.kind == ROW_EFFECTS else present - 1)
    if present < 2:
        return 0.0, df, 0.0
    statistic = _departure(test, sums, members, test.work)
    return (statistic if statistic > _NEGLIGIBLE * totals[len(totals) - 1] else 0.0), df, 0.0


@subkernel
def _departure(test: Test, sums: Floats, members: Ints, work: Floats | None) -> float:
    """How far the counts, or those fitted by row effects, are from the ones expected under independence."""
    if work is not None:
        if test.weighted:
            fit_model(sums, members, test.totals, test.scores, work, EXPECTED)
        if test.kind == ROW_EFFECTS:
            fit_model(sums, members, test.totals, test.scores, work, FITTED)
    size, statistic = len(test.totals) - 1, 0.0
    for i in range(len(members)):
        share = sums[members[i], size] / test.totals[size]
        for j in range(test.classes):
            count, expected = sums[members[i], j], share * test.totals[j]
            if work is not None:
                count = work[FITTED, i, j] if test.kind == ROW_EFFECTS else count
                expected = work[EXPECTED, i, j] if test.weighted else expected
            if expected > 0:
                excess = count - expected
                if test.kind == PEARSON:
                    statistic += excess * excess / expected
                    continue
                if count > _NEGLIGIBLE * expected:
                    ratio = excess / expected
                    statistic += 2 * count * (math.log1p(ratio) if ratio > -0.5 else math.log(count / expected))
                # The excesses add up to 0. Taking them off cell by cell keeps the digits of a small G2.
                if test.kind == LIKELIHOOD_RATIO or abs(excess) < ROUNDING * expected:
                    statistic -= 2 * excess
    return statistic


@subkernel
def _anova(sums: Floats, members: Ints, totals: Floats) -> Outcome:
    within = 0.0
    for g in members:
        # With the squares inside the groups kept out, the pool's are those between the groups.
        squares = sums[g, SQUARES]
        sums[g, SQUARES] = 0.0
        pool(ANOVA, totals, sums[g])
        sums[g, SQUARES] = squares
        within += squares
    return _f_ratio(totals[SQUARES], within, totals[COUNT], float(len(members)))


@subkernel
def _f_ratio(between: float, within: float, size: float, groups: float) -> Outcome:
    df2 = size - groups if exceeds(size, groups) else 0.0
    if between <= _NEGLIGIBLE * within:
        return 0.0, groups - 1, df2
    return (between * df2 / (within * (groups - 1)) if within > 0 else math.inf), groups - 1, df2


@subkernel
def _gap(mean: float, other: float) -> float:
    """The difference of two means, unless it is in their last digits: that would be an invented variance."""
    return other - mean if abs(other - mean) > _LAST_DIGITS * abs(mean) else 0.0


@inlined
def anova_of_pair(a: Floats, b: Floats) -> Outcome:
    """`compare_groups` for two groups, in closed form."""
    gap = _gap(a[MEAN], b[MEAN])
    between = gap * gap * a[WEIGHT] * (b[WEIGHT] / (a[WEIGHT] + b[WEIGHT]))
    return _f_ratio(between, a[SQUARES] + b[SQUARES], a[COUNT] + b[COUNT], 2.0)


@inlined
def pearson_of_pair(a: Floats, b: Floats) -> Outcome:
    """`compare_groups` for two groups without case weights, in closed form."""
    classes = len(a) - 1
    size_a, size_b = a[classes], b[classes]
    if classes == 2:
        cross, margins = a[0] * b[1] - a[1] * b[0], (a[0] + b[0]) * (a[1] + b[1]) * size_a * size_b
        statistic, df = (cross * cross * (size_a + size_b) / margins if margins > 0 else 0.0), 1.0
    else:
        statistic, df = 0.0, -1.0
        for j in range(classes):
            if a[j] + b[j] > 0:
                cross = a[j] * size_b - b[j] * size_a
                statistic += cross * cross / (a[j] + b[j])
                df += 1
        statistic /= size_a * size_b
    return (statistic if statistic > _NEGLIGIBLE * (size_a + size_b) else 0.0), df, 0.0


@inlined
def anova_surely_loses(a: Floats, b: Floats, rival: float) -> bool:
    """Whether the pair's p is under that of the F `rival`, on any df2. This is Wallace's bound, with no division."""
    gap, df2 = _gap(a[MEAN], b[MEAN]), a[COUNT] + b[COUNT] - 2
    above = gap * gap * a[WEIGHT] * b[WEIGHT] * df2
    below = (a[WEIGHT] + b[WEIGHT]) * (a[SQUARES] + b[SQUARES])
    bar = (rival + _NEGLIGIBLE * df2) * _MARGIN
    return bool((df2 >= 1) & (above * (df2 - 0.5) > bar * (df2 * below + above) + _UNDERFLOWS))


@inlined
def pearson_surely_loses(a: Floats, b: Floats, rival: float) -> bool:
    """Whether the chi-square of a pair with two classes is over `rival`, with no division."""
    cross, size = a[0] * b[1] - a[1] * b[0], a[2] + b[2]
    margins = (a[0] + b[0]) * (a[1] + b[1]) * a[2] * b[2]
    return bool(cross * cross * size > (rival + _NEGLIGIBLE * size) * _MARGIN * margins + _UNDERFLOWS)


@inlined
def pinsker_bound(test: Test, a: Floats, b: Floats) -> float:
    """By Pinsker's inequality, the least that a pair's G2 can be, or the H2 of a fit that has converged."""
    size_a, size_b = a[test.classes], b[test.classes]
    cross, lowest, highest = 0.0, math.inf, -math.inf
    for j in range(test.classes):
        if test.kind == LIKELIHOOD_RATIO:
            cross += abs(a[j] * size_b - b[j] * size_a)
        elif a[j] + b[j] > 0:
            score = test.scores[j]
            cross += score * (a[j] * size_b - b[j] * size_a)
            lowest, highest = (score if score < lowest else lowest), (score if score > highest else highest)
    if test.kind == ROW_EFFECTS:
        # Scores that span less than 1 make the fit's steps too short to come near it.
        cross = 2 * cross / (highest - lowest) if highest - lowest >= 1 else 0.0
    return float(cross * cross / (size_a * size_b * (size_a + size_b)))


@inlined
def floor_of_pair(test: Test, a: Floats, b: Floats) -> float:
    """A cheap number that a pair's G2 or H2, without case weights, does not go under."""
    bound = pinsker_bound(test, a, b)
    if test.kind == LIKELIHOOD_RATIO:
        return bound
    # SPSS's iteration stalls when one group is much the smaller. The margin for that was found by trial, not proved.
    size_a, size_b = a[test.classes], b[test.classes]
    smaller = size_a if size_a < size_b else size_b
    balance = 10 * smaller / (size_a + size_b) if smaller >= 1 else 0.0
    return 0.75 * bound * (balance * balance if balance < 1 else 1.0)
