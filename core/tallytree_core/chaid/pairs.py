"""A key's groups while they merge, and the search for their most similar pair.

A group is named by its first category. It remembers its most similar partner among the groups that are older than
itself, so every pair is covered once, memory is linear, and a merge calls for one new search, by the merged group.
A group whose partner has since changed is at best as close to another, so it searches again only if that could win.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.fitting import Floats, Ints
from tallytree_core.chaid.statistics import (
    ANOVA,
    PEARSON,
    ROW_EFFECTS,
    Outcome,
    Test,
    anova_of_pair,
    anova_surely_loses,
    compare_groups,
    floor_of_pair,
    log_p,
    pearson_of_pair,
    pearson_surely_loses,
    pinsker_bound,
    pool,
)
from tallytree_core.chaid.ties import exceeds
from tallytree_core.kernel import inlined, subkernel

MEMORY = np.dtype([("statistic", "f8"), ("df", "f8"), ("partner", "i4"), ("born", "i4")], align=True)
"""A group's best pair, with the one df that varies among pairs, and the step at which the group last changed."""

FIT_ALL_UP_TO = 50
"""Among more groups, row effects are not fitted to a pair, or a grouping, that is far from winning."""

NOBODY = -1
_UNKNOWN = -2


class Groups(NamedTuple):
    """Arrays by category, long enough for any key."""

    sums: Floats
    leader: Ints
    """Each category's group; NOBODY if it is absent from the node or set aside."""
    alive: Ints
    """The groups in order; callers keep their number."""
    memory: NDArray[Any]
    pair: Ints
    """Scratch space for two groups."""


class Allowed(NamedTuple):
    """Which pairs may merge."""

    ordinal: bool
    """Only neighbours..."""
    floating: int
    """...and this group with any."""
    under: float
    """Only pairs with a group of less than this size."""


@subkernel
def load(test: Test, category: Floats, group: Floats) -> None:
    """Make a group of one category."""
    size = 0.0
    for j in range(len(category)):
        group[j] = category[j]
        if j < test.classes:
            size += category[j]
    group[len(category)] = category[0] if test.kind == ANOVA else size


@subkernel
def gather(test: Test, table: Floats, groups: Groups) -> int:
    """Build the groups that `leader` describes, and return their number."""
    count = 0
    for category in range(len(table)):
        leader = groups.leader[category]
        if leader != NOBODY:
            load(test, table[category], groups.sums[category])
            if leader == category:
                groups.alive[count] = category
                count += 1
            else:
                pool(test.kind, groups.sums[leader], groups.sums[category])
    return count


@subkernel
def renew(groups: Groups, group: int, step: int) -> None:
    """Note that `group` changed at `step`. All groups start at step 0."""
    groups.memory[group]["born"] = step
    groups.memory[group]["partner"] = _UNKNOWN


@subkernel
def merge(test: Test, groups: Groups, count: int, categories: int, first: int, second: int, step: int) -> None:
    """Put the group `second` into the earlier group `first`."""
    pool(test.kind, groups.sums[first], groups.sums[second])
    # Indices that start at 0 and follow no data let both loops run on vectors.
    later, alive = groups.leader[second:categories], groups.alive
    for at in range(len(later)):
        later[at] = first if later[at] == second else later[at]
    for at in range(count - 1):
        here, following = alive[at], alive[at + 1]
        alive[at] = here if here < second else following
    renew(groups, first, step)
    renew(groups, second, step)


@subkernel
def most_similar_pair(test: Test, groups: Groups, count: int, allowed: Allowed) -> tuple[int, int, Outcome]:
    """The allowed pair with the largest p, the first of equals, and its test. NOBODY if no pair is allowed."""
    memory, best, cutoff = groups.memory, NOBODY, math.inf
    for at in range(count):
        group = groups.alive[at]
        while _could_win(test.kind, memory, group, best, cutoff):
            partner = memory[group]["partner"]
            if partner != _UNKNOWN and memory[partner]["born"] <= memory[group]["born"]:
                best = group
                cutoff = memory[group]["statistic"] if memory[group]["df"] >= _widest_df(test) else cutoff
                break
            _find_partner(test, groups, count, allowed, at)
    if best == NOBODY:
        return NOBODY, NOBODY, (math.inf, 0.0, 0.0)
    first, second = _pair_of(memory, best)
    return first, second, _outcome(test.kind, memory[best]["statistic"], memory[best]["df"])


@inlined
def _could_win(kind: int, memory: NDArray[Any], group: int, best: int, cutoff: float) -> bool:
    """Whether the pair that `group` remembers, if it is still there, comes before that of `best`."""
    own = memory[group]
    if own["partner"] in (NOBODY, _UNKNOWN) or best == NOBODY:
        return bool(own["partner"] != NOBODY)
    if exceeds(own["statistic"], cutoff):
        return False
    order = _order(kind, own["statistic"], own["df"], memory[best]["statistic"], memory[best]["df"])
    return order < 0 or (order == 0 and _pair_of(memory, group) <= _pair_of(memory, best))


@inlined
def _pair_of(memory: NDArray[Any], group: int) -> tuple[int, int]:
    partner = memory[group]["partner"]
    return (group, partner) if group < partner else (partner, group)


@inlined
def _find_partner(test: Test, groups: Groups, count: int, allowed: Allowed, at: int) -> None:
    sums, memory, group = groups.sums, groups.memory, groups.alive[at]
    widest = _widest_df(test)
    screens = not test.weighted and (test.kind != ROW_EFFECTS or count > FIT_ALL_UP_TO)
    # Of two groups from step 0, the later counts as the older.
    start = at + 1 if memory[group]["born"] == 0 else at - 1 if allowed.ordinal and at > 0 else 0
    partner, best_statistic, best_df, cutoff = NOBODY, math.inf, 0.0, math.inf
    if screens and test.kind == ROW_EFFECTS:
        cutoff = _first_cutoff(test, groups, allowed, at, start, count, test.work)
    other_at = start - 1
    while True:
        other_at = _next_hopeful(test, groups, group, other_at + 1, count, best_statistic)
        if other_at >= count:
            break
        other = groups.alive[other_at]
        if not _may_partner(groups, allowed, at, other_at):
            continue
        if test.kind == PEARSON and not test.weighted:
            statistic, df, _ = pearson_of_pair(sums[group], sums[other])
        elif test.kind == ANOVA:
            statistic, _, df = anova_of_pair(sums[group], sums[other])
        elif screens and floor_of_pair(test, sums[group], sums[other]) > cutoff:
            continue
        else:
            groups.pair[0], groups.pair[1] = group, other
            statistic, df, _ = compare_groups(test, sums, groups.pair)
        if exceeds(statistic, cutoff):
            continue
        if df >= widest:
            cutoff = statistic
        if partner == NOBODY or _order(test.kind, statistic, df, best_statistic, best_df) < 0:
            partner, best_statistic, best_df = other, statistic, df
            if statistic == 0:
                break
    memory[group]["partner"], memory[group]["statistic"], memory[group]["df"] = partner, best_statistic, best_df


@inlined
def _next_hopeful(test: Test, groups: Groups, group: int, start: int, count: int, rival: float) -> int:
    """The next place of a partner that might beat the statistic `rival`. These tight loops dismiss most pairs."""
    sums, own = groups.sums, groups.sums[group]
    if test.kind == ANOVA:
        for at in range(np.uint64(start), np.uint64(count)):
            if not anova_surely_loses(own, sums[np.uint32(groups.alive[at])], rival):
                return np.int64(at)  # type: ignore[return-value]
        return count
    if test.kind == PEARSON and test.classes == 2 and not test.weighted:
        for at in range(np.uint64(start), np.uint64(count)):
            if not pearson_surely_loses(own, sums[np.uint32(groups.alive[at])], rival):
                return np.int64(at)  # type: ignore[return-value]
        return count
    return start


@inlined
def _may_partner(groups: Groups, allowed: Allowed, at: int, other_at: int) -> bool:
    group, other, size = groups.alive[at], groups.alive[other_at], groups.sums.shape[1] - 1
    if other == group or groups.memory[other]["born"] > groups.memory[group]["born"]:
        return False
    if allowed.ordinal and other_at > at + 1 and other != allowed.floating:
        return False
    return bool(exceeds(allowed.under, groups.sums[group, size]) or exceeds(allowed.under, groups.sums[other, size]))


@subkernel
def _first_cutoff(test: Test, groups: Groups, allowed: Allowed, at: int, start: int, count: int, work: Any) -> float:
    """The H2 with the partner of the nearest mean score. Knowing it from the start spares most of the other fits."""
    if work is None:  # Then numba compiles none of the rest.
        return math.inf
    group, least = groups.alive[at], math.inf
    for other_at in range(start, count):
        if _may_partner(groups, allowed, at, other_at):
            distance = pinsker_bound(test, groups.sums[group], groups.sums[groups.alive[other_at]])
            if distance < least:
                least, groups.pair[0], groups.pair[1] = distance, group, groups.alive[other_at]
    if least == math.inf:
        return least
    # The bound is the higher where the fit stalls, and this partner must not be screened out by its own cutoff.
    statistic = compare_groups(test, groups.sums, groups.pair)[0]
    return statistic if statistic > least else least


@subkernel
def _widest_df(test: Test) -> float:
    """The most df that a pair's chi-square can have. A pair that has them beats all with a larger statistic."""
    return math.inf if test.kind == ANOVA else 1.0 if test.kind == ROW_EFFECTS else test.classes - 1.0


@subkernel
def _outcome(kind: int, statistic: float, df: float) -> Outcome:
    return (statistic, 1.0, df) if kind == ANOVA else (statistic, df, 0.0)


@inlined
def _order(kind: int, statistic: float, df: float, other: float, other_df: float) -> int:
    """-1 if the first pair has the larger p, 1 if the other has, 0 if they tie. Tail areas are the last resort."""
    if df != other_df and 0 < statistic < math.inf and 0 < other < math.inf:
        if kind == ANOVA:
            # The chi-square on 1 df that has the same p lies between F (df2 - 1/2) / (df2 + F) and F (Wallace, 1959).
            if statistic * (df - 0.5) > other * (df + statistic):
                return 1
            if other * (other_df - 0.5) > statistic * (other_df + other):
                return -1
        elif (statistic >= other) == (df < other_df):
            return 1 if df < other_df else -1
        statistic = -log_p(kind, _outcome(kind, statistic, df))
        other = -log_p(kind, _outcome(kind, other, other_df))
    return int(exceeds(statistic, other)) - int(exceeds(other, statistic))
