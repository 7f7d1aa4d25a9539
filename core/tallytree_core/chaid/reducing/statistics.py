"""CHAID's tests, of a pair of groups or of many. Each uses only the rows of the groups that it compares.

A group is a row of `sums`: the columns of its categories' tables, and then its size.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from tallytree_core.chaid.exact import Floats
from tallytree_core.chaid.reducing import fitting
from tallytree_core.chaid.reducing.fitting import EXPECTED, FITTED, Names, bracket, fit_model, mean_score
from tallytree_core.chaid.reducing.tails import log_chi2_tail, log_f_tail
from tallytree_core.chaid.ties import NEGLIGIBLE, exceeds
from tallytree_core.kernel import inlined, subkernel

PEARSON, LIKELIHOOD_RATIO, ROW_EFFECTS, ANOVA = range(4)
KINDS = {"pearson": PEARSON, "likelihood_ratio": LIKELIHOOD_RATIO, "ordinal": ROW_EFFECTS, "continuous": ANOVA}
"""By the target's scale or, if that is nominal, by the statistic."""

# The columns of a continuous target.
COUNT, WEIGHT, MEAN, SQUARES = range(4)

_LAST_DIGITS = 4e-16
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
    axis: Floats
    """The scores on a scale from 0 to 1. Nominal classes take those two by turns, only to give groups an order."""
    span: float
    """The range of the scores."""
    totals: Floats
    """One more row like those of `sums`."""
    work: Floats | None
    """(LAYERS, groups, classes), if there is a model to fit. If not, numba does not compile the fitting."""


def new_test(kind: int, scores: Floats, weighted: bool, groups: int) -> Test:
    """`scores` has one for each class, if there are classes."""
    if kind == ANOVA:
        return Test(ANOVA, 0, False, scores, scores, 1.0, np.empty(5), None)
    classes = len(scores)
    axis = scores / 2 - scores.min() / 2 if kind == ROW_EFFECTS else np.arange(classes) % 2.0  # Halves cannot overflow.
    half, totals = float(axis.max()) or 1.0, np.empty(classes * (1 + weighted) + 1)
    work = np.empty((fitting.LAYERS, groups, classes)) if weighted or kind == ROW_EFFECTS else None
    return Test(kind, classes, weighted, scores, axis / half, 2 * half, totals, work)


@subkernel
def log_p(kind: int, outcome: Outcome) -> float:
    statistic, df, df2 = outcome
    return log_f_tail(statistic, df, df2) if kind == ANOVA else log_chi2_tail(statistic, df)


@subkernel
def surprise(test: Test, sums: Floats, members: Names) -> float:
    """-ln p for the groups `members` together."""
    return -log_p(test.kind, compare_groups(test, sums, members))


@inlined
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
def compare_groups(test: Test, sums: Floats, members: Names) -> Outcome:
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
    return (statistic if statistic > NEGLIGIBLE * totals[len(totals) - 1] else 0.0), df, 0.0


@inlined
def _departure(test: Test, sums: Floats, members: Names, work: Floats | None) -> float:
    if work is not None and test.weighted:
        fit_model(sums, members, test.totals, test.scores, work, fitting.INDEPENDENCE)
    observed = _distance(test, sums, members, work, False)
    if work is None or test.kind != ROW_EFFECTS:
        return observed
    # The true H2 is from the floor to G2. SPSS's figure stands unless that shows its iteration to have failed.
    floor = _floor(test, sums, members)
    for scores, model in ((test.scores, fitting.SPSS_STEPS), (test.axis, fitting.SAFE_STEPS)):
        fit_model(sums, members, test.totals, scores, work, model)
        fitted = _distance(test, sums, members, work, True)
        if 0.99 * floor <= fitted <= 1.01 * observed:
            break
    return max(fitted, floor) if fitted <= observed else observed


@inlined
def most_explained(test: Test, sums: Floats, members: Names, work: Floats | None) -> Outcome:
    """`compare_groups`, with a statistic that no merging of the groups raises, unless there are case weights."""
    statistic, df, df2 = compare_groups(test, sums, members)
    if work is not None and not test.weighted and statistic > 0:
        # That holds of the true H2, which SPSS's steps may miss by far. The margin is for those that overshoot it.
        fit_model(sums, members, test.totals, test.axis, work, fitting.SAFE_STEPS)
        statistic = 1.25 * max(statistic, _distance(test, sums, members, work, True))
    return statistic, df, df2


@inlined
def _floor(test: Test, sums: Floats, members: Names) -> float:
    """By Hoeffding's lemma, the least H2 of any fit that has the groups' mean scores. None under case weights."""
    overall, between = mean_score(test.totals, test.axis), 0.0
    for g in members:
        between += sums[g, sums.shape[1] - 1] * (mean_score(sums[g], test.axis) - overall) ** 2
    return 0.0 if test.weighted else 4 * between


@inlined
def _distance(test: Test, sums: Floats, members: Names, work: Floats | None, fitted: bool) -> float:
    """How far the counts, or those `fitted` by row effects, are from the ones expected under independence."""
    size, statistic, surplus = len(test.totals) - 1, 0.0, 0.0
    for i in range(len(members)):
        share = sums[members[i], size] / test.totals[size]
        for j in range(test.classes):
            count, expected = sums[members[i], j], share * test.totals[j]
            if work is not None:
                count = work[FITTED, i, j] if fitted else count
                expected = work[EXPECTED, i, j] if test.weighted else expected
            if expected > 0:
                excess = count - expected
                if test.kind == PEARSON:
                    statistic += excess * excess / expected
                    continue
                if not count <= NEGLIGIBLE * expected:  # A fit that overflowed must show.
                    ratio = excess / expected
                    statistic += 2 * count * (math.log1p(ratio) if ratio > -0.5 else math.log(count / expected))
                # Taking the excesses off cell by cell keeps the digits of a small G2.
                statistic, surplus = statistic - 2 * excess, surplus + excess
    # They add up to 0 unless an iteration stopped short.
    return statistic + 2 * surplus if fitted and statistic > NEGLIGIBLE * test.totals[size] else statistic


@subkernel
def _anova(sums: Floats, members: Names, totals: Floats) -> Outcome:
    within = 0.0
    for g in members:
        # With the squares inside the groups kept out, the pool's are those between the groups.
        squares = sums[g, SQUARES]
        sums[g, SQUARES] = 0.0
        pool(ANOVA, totals, sums[g])
        sums[g, SQUARES] = squares
        within += squares
    return _f_ratio(totals[SQUARES], within, totals[COUNT], float(len(members)))


@inlined
def _f_ratio(between: float, within: float, size: float, groups: float) -> Outcome:
    df2 = size - groups if exceeds(size, groups) else 0.0
    if between <= NEGLIGIBLE * within:
        return 0.0, groups - 1, df2
    return (between * df2 / (within * (groups - 1)) if within > 0 else math.inf), groups - 1, df2


@inlined
def _gap(mean: float, other: float) -> float:
    """The difference of two means, unless it is in their last digits: that would be an invented variance."""
    return other - mean if abs(other - mean) > _LAST_DIGITS * abs(mean) else 0.0


@inlined
def compare_pair(
    test: Test, sums: Floats, first: int, second: int, both: Names, fit_under: float
) -> tuple[float, float, float]:
    """`compare_groups` for two, in closed form if there is one: the statistic, the df that varies among pairs, and 0.

    But an H2 that cannot be under `fit_under` is only bracketed: the least that it can be, its df, and the most.
    """
    a, b, least, most = sums[first], sums[second], 0.0, math.inf
    if test.kind == ANOVA:
        gap = _gap(a[MEAN], b[MEAN])
        between = gap * gap * a[WEIGHT] * (b[WEIGHT] / (a[WEIGHT] + b[WEIGHT]))
        statistic, _, df = _f_ratio(between, a[SQUARES] + b[SQUARES], a[COUNT] + b[COUNT], 2.0)
        return statistic, df, 0.0
    if test.kind == PEARSON and not test.weighted:
        return _pearson_of_pair(a, b, test.totals)
    if test.kind == ROW_EFFECTS and not test.weighted:
        least, most = bracket(a, b, test.axis, test.span)
        if most == 0 or least >= fit_under:
            return least, 1.0, most
    both[0], both[1] = first, second
    statistic, df, _ = compare_groups(test, sums, both)
    return min(max(statistic, least), most), df, 0.0


@inlined
def _pearson_of_pair(a: Floats, b: Floats, terms: Floats) -> tuple[float, float, float]:
    classes = len(a) - 1
    size_a, size_b, statistic, df = a[classes], b[classes], 0.0, 1 if classes == 2 else -1
    if classes == 2:
        cross, margins = a[0] * b[1] - a[1] * b[0], (a[0] + b[0]) * (a[1] + b[1]) * size_a * size_b
        statistic = cross * cross * (size_a + size_b) / margins if margins > 0 else 0.0
    else:
        for j in range(classes):  # With no branch and no sum of floats, this runs on vectors.
            terms[j] = (a[j] * size_b - b[j] * size_a) ** 2 / max(a[j] + b[j], _UNDERFLOWS)
            df += a[j] + b[j] > 0
        for j in range(classes):
            statistic += terms[j]
        statistic /= size_a * size_b
    return (statistic if statistic > NEGLIGIBLE * (size_a + size_b) else 0.0), float(df), 0.0


@inlined
def surely_over(test: Test, a: Floats, b: Floats, gap: float, bar: float) -> bool:
    """Whether a cheap bound shows the chi-square of a pair, whose means are `gap` or more apart, to be over `bar`."""
    if test.kind == ANOVA:
        df2 = a[COUNT] + b[COUNT] - 2
        above = gap * gap * a[WEIGHT] * b[WEIGHT] * df2
        below = (a[WEIGHT] + b[WEIGHT]) * (a[SQUARES] + b[SQUARES])
        return bool((df2 >= 1) & (above * (df2 - 0.5) > bar * (df2 * below + above) + _UNDERFLOWS))
    if test.weighted or (test.kind == PEARSON and test.classes > 10):  # Among more, the bound seldom pays.
        return False
    # For row effects the floor, and otherwise Pinsker's inequality.
    size_a, size_b = a[test.classes], b[test.classes]
    cross = 2 * gap * size_a * size_b if test.kind == ROW_EFFECTS else 0.0
    for j in range(0 if test.kind == ROW_EFFECTS else test.classes):
        cross += abs(a[j] * size_b - b[j] * size_a)
    return bool(cross * cross > bar * size_a * size_b * (size_a + size_b))
