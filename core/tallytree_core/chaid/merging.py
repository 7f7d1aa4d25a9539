"""The reduce step: from the cross-table of each key (predictor, node) to its groups of categories and their test."""

import math
from dataclasses import dataclass
from enum import IntEnum
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.bonferroni import Freedom, log_multipliers
from tallytree_core.chaid.fitting import LAYERS, Floats, Ints
from tallytree_core.chaid.pairs import (
    FIT_ALL_UP_TO,
    MEMORY,
    NOBODY,
    Allowed,
    Groups,
    gather,
    load,
    merge,
    most_similar_pair,
    renew,
)
from tallytree_core.chaid.resplit import new_divider, resplit
from tallytree_core.chaid.statistics import (
    ANOVA,
    LIKELIHOOD_RATIO,
    PEARSON,
    ROW_EFFECTS,
    Outcome,
    Test,
    compare_groups,
    log_p,
    surprise,
)
from tallytree_core.chaid.ties import exceeds
from tallytree_core.kernel import kernel, subkernel
from tallytree_schemas.base import Scale, Statistic

_ALMOST_NO_COST = 0.02


@dataclass(frozen=True)
class Rules:
    target: Scale
    classes: int = 0
    scores: tuple[float, ...] | None = None
    """Of an ordinal target's classes; by default 1, 2, 3 and so on."""
    case_weights: bool = False
    method: Literal["chaid", "exhaustive"] = "chaid"
    statistic: Statistic = "pearson"
    alpha_merge: float = 0.05
    resplit: bool = False
    min_child: float = 50.0
    bonferroni: bool = True


class Verdict(IntEnum):
    CANDIDATE = 0
    ONE_CATEGORY = 1
    TOO_SMALL = 2
    """Its categories all had to merge before every group reached `min_child`."""


class Groupings(NamedTuple):
    """`group_of` has an entry for each row of the tables, and the others one for each key."""

    group_of: Ints
    """-1 for an absent category. Groups are numbered by their first category, so missing alone comes last."""
    groups: Ints
    """A key with fewer than two is no candidate, and its p is 1."""
    statistic: Floats
    df: Floats
    df2: Floats
    log_p: Floats
    log_adj_p: Floats
    verdict: NDArray[np.int8]


class _Limits(NamedTuple):
    exhaustive: bool
    threshold: float
    """-ln alpha_merge."""
    surely_similar: float
    """A pair whose statistic is under this has p over alpha, whatever its test and df."""
    min_child: float


def group_categories(tables: Floats, starts: NDArray[np.int64], ordinal: NDArray[np.bool_], rules: Rules) -> Groupings:
    """Merge the categories of many keys, and test each key's groups.

    Key k owns the rows `starts[k]:starts[k + 1]` of `tables`: its categories in order, then missing. For a categorical
    target the columns are each class's sum of frequencies f, followed under case weights w by its sum of w f. For a
    continuous one they are sum f, sum w f, the weighted mean, and the centred weighted sum of squares.
    """
    tables, starts = np.require(tables, np.float64, ["C", "W", "A"]), np.require(starts, np.int64, ["C", "W", "A"])
    ordinal, keys, lengths = np.require(ordinal, np.bool_, ["C", "W", "A"]), len(ordinal), np.diff(starts)
    if len(lengths) != keys or starts[0] != 0 or starts[-1] != len(tables) or (lengths < 1).any():
        raise ValueError("starts must divide the rows of tables among the keys")
    longest = int(lengths.max(initial=2))
    test = _test_for(rules, longest)
    if tables.shape[1:] != (len(test.totals) - 1,) or len(test.scores) != test.classes:
        raise ValueError("the columns of tables, or the scores, do not suit the target")

    leader, alive, kept = np.empty((3, longest), np.int32)
    sums = np.empty((longest, len(test.totals)))
    groups = Groups(sums, leader, alive, np.empty(longest, MEMORY), np.empty(2, np.int32))
    divider = new_divider(longest, len(test.totals)) if rules.resplit and rules.method == "chaid" else None
    group_of, counts, outcomes = np.empty(len(tables), np.int32), np.empty((2, keys), np.int32), np.empty((4, keys))
    _group_keys(test, tables, starts, ordinal, _limits_for(rules), groups, kept, divider, group_of, counts, outcomes)

    (present, formed), (statistic, df, df2, log_ps) = counts, outcomes
    log_adj_p = log_ps
    if rules.bonferroni:
        ordered = np.where(group_of[starts[1:] - 1] == NOBODY, Freedom.MONOTONIC, Freedom.FLOATING)
        freedom = np.where(ordinal, ordered, Freedom.FREE)
        log_adj_p = np.minimum(log_ps + log_multipliers(freedom, present, formed, rules.method == "exhaustive"), 0.0)
    verdict = np.where(present < 2, Verdict.ONE_CATEGORY, np.where(formed < 2, Verdict.TOO_SMALL, Verdict.CANDIDATE))
    return Groupings(group_of, formed, statistic, df, df2, log_ps, log_adj_p, verdict.astype(np.int8))


def _test_for(rules: Rules, longest: int) -> Test:
    if rules.target == "continuous":
        return Test(ANOVA, 0, False, np.empty(0), np.empty(5), None)
    kind = ROW_EFFECTS if rules.target == "ordinal" else PEARSON if rules.statistic == "pearson" else LIKELIHOOD_RATIO
    classes, weighted = int(rules.classes), bool(rules.case_weights)
    scores = np.arange(1.0, classes + 1) if rules.scores is None else np.array(rules.scores, np.float64)
    work = np.empty((LAYERS, max(longest, 2), classes)) if weighted or kind == ROW_EFFECTS else None
    return Test(kind, classes, weighted, scores, np.empty(classes * (1 + weighted) + 1), work)


def _limits_for(rules: Rules) -> _Limits:
    # No tail of chi-square or F(1, df2) is thinner than that of a squared normal.
    critical = NormalDist().inv_cdf(max(rules.alpha_merge / 2, 1e-300)) ** 2
    return _Limits(rules.method == "exhaustive", -math.log(rules.alpha_merge), 0.999 * critical, float(rules.min_child))


@kernel
def _group_keys(
    test: Test,
    tables: Floats,
    starts: NDArray[np.int64],
    ordinal: NDArray[np.bool_],
    limits: _Limits,
    groups: Groups,
    kept: Ints,
    divider: Any,
    group_of: Ints,
    counts: Ints,
    outcomes: Floats,
) -> None:
    for key in range(len(ordinal)):
        table = tables[starts[key] : starts[key + 1]]
        present = count = _one_group_each(test, table, groups)
        missing = len(table) - 1
        floats = ordinal[key] and count > 1 and groups.leader[missing] != NOBODY
        if floats:
            groups.leader[missing] = NOBODY
            count -= 1
        count = _merge_similar(test, table, groups, count, ordinal[key], limits, kept, divider)
        if floats:
            count = _place_missing(test, table, groups, count)
        allowed = Allowed(ordinal[key], missing, limits.min_child)
        count = _merge_undersized(test, groups, count, len(table), allowed)

        outcome = compare_groups(test, groups.sums, groups.alive[:count])
        counts[0, key], counts[1, key] = present, count
        outcomes[0, key], outcomes[1, key], outcomes[2, key] = outcome
        outcomes[3, key] = log_p(test.kind, outcome)
        _number_groups(groups.leader, group_of[starts[key] : starts[key + 1]])


@subkernel
def _one_group_each(test: Test, table: Floats, groups: Groups) -> int:
    count = 0
    for category in range(len(table)):
        load(test, table[category], groups.sums[category])
        renew(groups, category, 0)
        groups.leader[category] = NOBODY
        if groups.sums[category, table.shape[1]] > 0:
            groups.leader[category] = groups.alive[count] = category
            count += 1
    return count


@subkernel
def _merge_similar(
    test: Test, table: Floats, groups: Groups, count: int, ordinal: bool, limits: _Limits, kept: Ints, divider: Any
) -> int:
    """Merge while a pair is alike; or, if exhaustive, down to two groups and then back to the best grouping."""
    step, best, allowed = 0, -1.0, Allowed(ordinal, NOBODY, math.inf)
    while True:
        first, second, outcome = most_similar_pair(test, groups, count if count > 2 else 0, allowed)
        if limits.exhaustive:
            # Row effects are dear to fit, and a grouping loses to the next if that saves a df at almost no cost.
            passing = test.kind == ROW_EFFECTS and count > FIT_ALL_UP_TO and outcome[0] < _ALMOST_NO_COST
            found = 0.0 if passing else surprise(test, groups.sums, groups.alive[:count])
            if exceeds(found, best):
                best = found
                _copy(groups.leader, kept, len(table))
        if first == NOBODY or not (limits.exhaustive or _alike(test.kind, outcome, limits)):
            break
        step += 1
        merge(test, groups, count, len(table), first, second, step)
        count -= 1
        # Numba leaves this branch out, and so never compiles it, where there is no divider.
        if divider is not None and resplit(test, table, groups, first, step, ordinal, limits.threshold, divider):
            step += 1
            count += 1
    if limits.exhaustive:
        _copy(kept, groups.leader, len(table))
        count = gather(test, table, groups)
    return count


@subkernel
def _alike(kind: int, outcome: Outcome, limits: _Limits) -> bool:
    return bool(outcome[0] < limits.surely_similar or exceeds(limits.threshold, -log_p(kind, outcome)))


@subkernel
def _place_missing(test: Test, table: Floats, groups: Groups, count: int) -> int:
    """Put floating missing values in the group most like them, if that gives a smaller p than a group of their own."""
    missing = len(table) - 1
    groups.leader[missing] = groups.alive[count] = missing
    load(test, table[missing], groups.sums[missing])
    alone = surprise(test, groups.sums, groups.alive[: count + 1])
    for group in groups.alive[:count]:
        renew(groups, group, 0)
        groups.memory[group]["partner"] = NOBODY
    renew(groups, missing, 1)
    host, _, _ = most_similar_pair(test, groups, count + 1, Allowed(False, NOBODY, math.inf))
    merge(test, groups, count + 1, len(table), host, missing, 2)
    if exceeds(surprise(test, groups.sums, groups.alive[:count]), alone):
        return count
    groups.leader[missing] = missing
    return gather(test, table, groups)


@subkernel
def _merge_undersized(test: Test, groups: Groups, count: int, categories: int, allowed: Allowed) -> int:
    undersized = False
    for group in groups.alive[:count]:
        renew(groups, group, 0)
        undersized |= exceeds(allowed.under, groups.sums[group, groups.sums.shape[1] - 1])
    for step in range(1, count if undersized else 0):
        first, second, _ = most_similar_pair(test, groups, count, allowed)
        if first == NOBODY:
            break
        merge(test, groups, count, categories, first, second, step)
        count -= 1
    return count


@subkernel
def _number_groups(leader: Ints, group_of: Ints) -> None:
    count = 0
    for category in range(len(group_of)):
        if leader[category] == category:
            group_of[category] = count
            count += 1
        else:
            group_of[category] = NOBODY if leader[category] == NOBODY else group_of[leader[category]]


@subkernel
def _copy(source: Ints, target: Ints, length: int) -> None:
    for at in range(length):
        target[at] = source[at]
