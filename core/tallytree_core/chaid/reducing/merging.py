"""Merging: from the cross-table of each key (predictor, node) to its groups of categories and their test."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Floats
from tallytree_core.chaid.reducing.bonferroni import FLOATING, FREE, MONOTONIC, log_multipliers
from tallytree_core.chaid.reducing.exhaustive import best_grouping
from tallytree_core.chaid.reducing.groups import NOBODY, Groups, gather, list_groups, load, new_groups
from tallytree_core.chaid.reducing.halt import Halt, check_halt, new_halt
from tallytree_core.chaid.reducing.pairs import Pair, surprise_of
from tallytree_core.chaid.reducing.resplit import new_divider, resplit
from tallytree_core.chaid.reducing.search import (
    Search,
    divided,
    in_doubt,
    merged,
    most_similar_pair,
    new_search,
    start_search,
)
from tallytree_core.chaid.reducing.statistics import KINDS, Test, compare_groups, log_p, new_test, pool, surprise
from tallytree_core.chaid.ties import exceeds
from tallytree_core.kernel import inlined, kernel, subkernel
from tallytree_schemas.base import Scale, Statistic


@dataclass(frozen=True)
class Rules:
    """The settings that merging needs."""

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


class Groupings(NamedTuple):
    """`group_of` is categories by nodes, and the others are predictors by nodes."""

    group_of: NDArray[np.int16]
    """-1 for an absent category. Groups are numbered by their first category, so missing alone comes last."""
    present: NDArray[np.int64]
    groups: NDArray[np.int64]
    """A key with fewer than two is no candidate, and its p is 1."""
    statistic: Floats
    df: Floats
    df2: Floats
    log_p: Floats
    log_adj_p: Floats


class _Limits(NamedTuple):
    exhaustive: bool
    threshold: float
    """-ln alpha_merge."""
    surely_similar: float
    """A pair whose statistic is under this has p over alpha, whatever its test and df."""
    min_child: float


def group_categories(
    tables: Floats, starts: NDArray[np.int64], ordinal: NDArray[np.bool_], rules: Rules, halt: Halt | None = None
) -> Groupings:
    """Merge the categories of many keys, and test each key's groups.

    `tables` is categories by nodes by columns. Predictor k owns the categories `starts[k]:starts[k + 1]`: its own in
    order, then missing. For a categorical target the columns are each class's sum of frequencies f, followed under case
    weights w by its sum of w f. For a continuous one they are sum f, sum w f, the weighted mean, and the centred
    weighted sum of squares.
    """
    tables, starts = np.require(tables, np.float64, ["C", "W", "A"]), np.require(starts, np.int64, ["C", "W", "A"])
    ordinal, lengths = np.require(ordinal, np.bool_, ["C", "W", "A"]), starts[1:] - starts[:-1]
    longest = int(lengths.max(initial=2))
    if len(lengths) != len(ordinal) or starts[0] != 0 or starts[-1] != len(tables) or lengths.min(initial=1) < 1:
        raise ValueError("starts must divide the categories of tables among the predictors")
    test = _test_for(rules, longest)
    if tables.shape[2:] != (len(test.totals) - 1,):
        raise ValueError("the columns of tables, or the scores, do not suit the target")
    if longest >= 1 << 15:
        raise ValueError("a predictor has more categories than 16 bits can name")

    groups, keys = new_groups(longest, len(test.totals)), (len(ordinal), tables.shape[1])
    search = new_search(longest, new_halt() if halt is None else halt)
    divider = new_divider(longest, len(test.totals), search.halt) if rules.resplit and rules.method == "chaid" else None
    found = Groupings(np.empty(tables.shape[:2], np.int16), *np.empty((2, *keys), np.int64), *np.empty((5, *keys)))
    _group_keys(test, tables, starts, ordinal, _limits_for(rules), groups, search, divider, found)
    check_halt(halt)

    found.log_adj_p[:] = found.log_p
    if rules.bonferroni:
        freedom = np.where(ordinal[:, None], np.where(found.group_of[starts[1:] - 1] < 0, MONOTONIC, FLOATING), FREE)
        multipliers = log_multipliers(freedom, found.present, found.groups, rules.method == "exhaustive")
        np.minimum(found.log_p + multipliers, 0.0, out=found.log_adj_p)
    return found


def _test_for(rules: Rules, longest: int) -> Test:
    scores = np.arange(1.0, rules.classes + 1) if rules.scores is None else np.array(rules.scores, np.float64)
    kind = KINDS[rules.statistic if rules.target == "nominal" else rules.target]
    return new_test(kind, scores, bool(rules.case_weights), longest)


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
    search: Search,
    divider: Any,
    found: Groupings,
) -> None:
    for predictor in range(len(ordinal)):
        first, end, ordered = starts[predictor], starts[predictor + 1], ordinal[predictor]
        for node in range(tables.shape[1]):
            table, key = tables[first:end, node], (predictor, node)
            found.present[key] = count = _one_group_each(test, table, groups)
            floats = ordered and count > 1 and groups.leader[len(table) - 1] != NOBODY
            if floats:
                groups.leader[len(table) - 1] = NOBODY
                count -= 1
            if count > 2:
                count = _merge(test, table, groups, search, count, ordered, math.inf, limits, divider)
            if search.halt[0]:
                return
            if floats:
                count = _place_missing(test, table, groups, count)
            if count > 1 and exceeds(limits.min_child, _least_size(groups, count)):
                count = _merge(test, table, groups, search, count, ordered, limits.min_child, limits, divider)

            outcome = compare_groups(test, groups.sums, groups.alive[:count])
            found.statistic[key], found.df[key], found.df2[key] = outcome
            found.groups[key], found.log_p[key] = count, log_p(test.kind, outcome)
            _number_groups(groups, count, found.group_of[first:end, node])


@inlined
def _one_group_each(test: Test, table: Floats, groups: Groups) -> int:
    count = 0
    for category in range(len(table)):
        present = load(test, table[category], groups.sums[category]) > 0
        groups.leader[category], groups.alive[count] = category if present else NOBODY, category
        count += present
    return count


@subkernel
def _merge(
    test: Test,
    table: Floats,
    groups: Groups,
    search: Search,
    count: int,
    ordinal: bool,
    under: float,
    limits: _Limits,
    divider: Any,
) -> int:
    """Merge the most similar pair again and again, and count the groups that are left.

    With a finite `under`, until no group is smaller than that. Otherwise while the pair is alike; or, if exhaustive,
    down to two groups and then back to the best grouping.
    """
    by_size, step = under < math.inf, 0
    exhaustive = limits.exhaustive and not by_size
    scope = start_search(test, groups, search, count, len(table), ordinal, under)
    while count > (1 if by_size else 2):
        winner = most_similar_pair(test, groups, search, scope, count, step)
        if winner == NOBODY or not (by_size or exhaustive or _alike(test.kind, search.pairs[winner], limits)):
            break
        if in_doubt(search, search.pairs[winner], math.inf if by_size or exhaustive else limits.surely_similar):
            continue
        group, other, step, count = search.pairs[winner].first, search.pairs[winner].second, step + 1, count - 1
        pool(test.kind, groups.sums[group], groups.sums[other])
        groups.leader[other] = group
        merged(test, groups, search, scope, group, other, step)
        # Numba leaves this branch out, and so never compiles it, where there is no divider.
        if divider is not None and not by_size:
            offshoot = resplit(test, table, groups, group, step, ordinal, limits.threshold, divider)
            if offshoot != NOBODY:
                step, count = step + 1, count + 1
                divided(test, groups, search, scope, count, group, offshoot, step)
    if exhaustive and not search.halt[0]:
        return best_grouping(test, table, groups, search.line, step, search.halt)
    return list_groups(groups, len(table))


@inlined
def _alike(kind: int, pair: Pair, limits: _Limits) -> bool:
    return bool(pair.statistic < limits.surely_similar or exceeds(limits.threshold, surprise_of(kind, pair)))


@subkernel
def _place_missing(test: Test, table: Floats, groups: Groups, count: int) -> int:
    """Put floating missing values in the group most like them, if that gives a smaller p than a group of their own."""
    missing = len(table) - 1
    groups.leader[missing] = groups.alive[count] = groups.both[1] = missing
    alone, host, least = surprise(test, groups.sums, groups.alive[: count + 1]), groups.alive[0], math.inf
    for group in groups.alive[:count]:
        groups.both[0] = group
        found = surprise(test, groups.sums, groups.both)
        if exceeds(least, found):
            host, least = group, found
    pool(test.kind, groups.sums[host], groups.sums[missing])
    if exceeds(surprise(test, groups.sums, groups.alive[:count]), alone):
        groups.leader[missing] = host
        return count
    return gather(test, table, groups)


@inlined
def _least_size(groups: Groups, count: int) -> float:
    least = math.inf
    for group in groups.alive[:count]:
        least = min(least, groups.sums[group, groups.sums.shape[1] - 1])
    return least


@inlined
def _number_groups(groups: Groups, count: int, group_of: NDArray[np.int16]) -> None:
    for number in range(count):
        group_of[groups.alive[number]] = number
    for category in range(len(group_of)):
        leader = groups.leader[category]
        group_of[category] = NOBODY if leader == NOBODY else group_of[leader]
