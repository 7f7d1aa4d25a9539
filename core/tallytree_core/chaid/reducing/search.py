"""The search for a key's most similar pair, merge after merge.

Each group finds its best pair with a group that is no younger, and those pairs meet in a tournament. So a merge calls
for one new search, by the merged group. A group whose partner has since changed is at best as close to another, so it
searches again only if its old pair wins. Likewise a pair that needs a fit is first only bracketed, and its group
searches again, fitting, only if the bracket wins and leaves a doubt.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Floats
from tallytree_core.chaid.reducing.fitting import Names
from tallytree_core.chaid.reducing.groups import NOBODY, Groups
from tallytree_core.chaid.reducing.halt import Halt
from tallytree_core.chaid.reducing.line import EXTREMES, PLACE, Line, find_extremes, gap_variance, leave, line_up, move
from tallytree_core.chaid.reducing.pairs import PAIR, Pair, bounds, comes_first, note, rate
from tallytree_core.chaid.reducing.statistics import ANOVA, COUNT, ROW_EFFECTS, SQUARES, Test, compare_pair, surely_over
from tallytree_core.chaid.reducing.tournament import Tournament, clear, enter, holder, ticket
from tallytree_core.chaid.ties import ROUNDING, exceeds
from tallytree_core.kernel import inlined

_COUNTS = [(field, "i8") for field in ("matches", "waiting", "measured")]
_STATE = np.dtype((np.record, [*EXTREMES.descr, *_COUNTS, ("fit_under", "f8")]))
"""The line's extremes; how much of the tournament and of `waiting` is in use; the groups when those were found; and
which pairs the next search must fit."""


class Search(NamedTuple):
    """Scratch space for any key."""

    line: Line
    pairs: NDArray[Any]
    """Each group's best, and at the line's end one that is on trial."""
    tournament: Tournament
    positions: Floats
    waiting: Names
    """The groups that must search."""
    state: NDArray[Any]
    halt: Halt


class Scope(NamedTuple):
    """Which of a key's pairs are tried."""

    end: int
    """The key's categories."""
    ordinal: bool
    neighbours: bool
    """Only neighbours in the line..."""
    floating: int
    """...and this group with any, unless it is the end."""
    under: float
    """Only pairs with a group of less than this size."""
    mixed: bool
    """Whether chi-squares may differ in df."""


def new_search(categories: int, halt: Halt) -> Search:
    line, pairs, waiting = (np.empty(categories + 2, kind) for kind in (PLACE, PAIR, np.uint16))
    return Search(line, pairs, np.empty(4 * categories), np.empty(categories), waiting, np.empty(1, _STATE), halt)


@inlined
def start_search(
    test: Test, groups: Groups, search: Search, count: int, end: int, ordinal: bool, under: float
) -> Scope:
    two_classes = test.classes == 2 and test.kind != ROW_EFFECTS and not test.weighted
    floating = end - 1 if ordinal and groups.leader[end - 1] == end - 1 else end
    mixed = fractions = False
    for group in groups.alive[:count]:
        fractions |= test.kind == ANOVA and groups.sums[group, COUNT] < 2 and groups.sums[group, SQUARES] > 0
        for j in range(test.classes if test.classes > 2 and test.kind != ROW_EFFECTS else 0):
            mixed |= (groups.sums[group, j] > 0) != (groups.sums[groups.alive[0], j] > 0)
    for group in groups.alive[:count]:
        # Fractions of rows have p = 1 with groups all along the line, and all would choose the first of those, again
        # and again. So there the later group counts as the older; elsewhere the one on the right does.
        search.line[group].born = -1 - np.int32(group) if fractions else 0
    scope = Scope(end, ordinal, ordinal or (two_classes and under == math.inf), floating, under, mixed)
    search.state[0].matches, search.state[0].fit_under = clear(search.tournament, end), 0.0
    _line_up(test, groups, search, scope, count)
    return scope


@inlined
def _line_up(test: Test, groups: Groups, search: Search, scope: Scope, count: int) -> None:
    """Make the line anew, with every group waiting."""
    positions = search.positions[:count]
    line_up(test, groups, search.line, scope.end, scope.ordinal, scope.neighbours, positions, search.waiting)
    search.state[0].waiting, search.state[0].measured = count, 2 * count


@inlined
def most_similar_pair(test: Test, groups: Groups, search: Search, scope: Scope, count: int, step: int) -> int:
    """The group that holds the pair with the largest p, the first of equals. NOBODY if there is none, or on a halt."""
    line, state, tournament = search.line, search.state[0], search.tournament[: search.state[0].matches]
    if not scope.neighbours and 8 * count < 7 * state.measured:
        find_extremes(test, groups.sums, line, scope.end, state)
        state.measured = count
    while True:
        for group in search.waiting[: state.waiting]:
            if search.halt[0]:
                return NOBODY
            pair = search.pairs[group]
            _find_pair(test, groups, search, scope, group)
            rate(test.kind, pair, scope.mixed)
            pair.step = step
            enter(tournament, group, ticket(pair.low, group) if pair.low < math.inf else math.inf)
        if tournament[1] == math.inf:
            return NOBODY
        search.waiting[0] = winner = _take_winner(test.kind, search, tournament)
        pair, state.waiting, state.fit_under = search.pairs[winner], 1, 0.0
        if max(line[pair.first].born, line[pair.second].born) <= pair.step:
            return winner


@inlined
def in_doubt(search: Search, pair: Pair, limit: float) -> bool:
    """Whether the winning `pair` may yet lose, or pass `limit`. If so, its group's next search looks closer."""
    if pair.most > 0 and pair.most >= min(limit, search.tournament[1]):
        search.state[0].fit_under = 2 * pair.high
    return bool(search.state[0].fit_under > 0)


@inlined
def merged(test: Test, groups: Groups, search: Search, scope: Scope, first: int, second: int, step: int) -> None:
    """Go on after `second` has joined `first`, the two being the winning pair."""
    line, state = search.line, search.state[0]
    line[first].born, line[second].born, search.waiting[0] = step, step, first
    leave(line, second)
    enter(search.tournament[: state.matches], second, math.inf)
    if not scope.neighbours:
        move(test, groups.sums, line, scope.end, state, first)
        return
    for other in (np.int64(line[first].left), scope.floating):
        if other != scope.end and groups.leader[other] == other:
            search.waiting[state.waiting] = other
            state.waiting += 1


@inlined
def divided(
    test: Test, groups: Groups, search: Search, scope: Scope, count: int, group: int, offshoot: int, step: int
) -> None:
    """Go on after `offshoot` has left `group`."""
    search.line[group].born = search.line[offshoot].born = step
    _line_up(test, groups, search, scope, count)
    if not scope.neighbours:
        search.waiting[0], search.waiting[1], search.state[0].waiting = group, offshoot, 2


@inlined
def _take_winner(kind: int, search: Search, tournament: Tournament) -> int:
    """Take out the group whose pair comes first. It has the least ticket, or one within that pair's bounds."""
    winner, pairs, losers = holder(tournament[1]), search.pairs, 0
    enter(tournament, winner, math.inf)
    while tournament[1] <= pairs[winner].high:
        rival = holder(tournament[1])
        enter(tournament, rival, math.inf)
        if comes_first(kind, pairs[rival], pairs[winner]):
            winner, rival = rival, winner
        search.waiting[losers] = rival
        losers += 1
    for group in search.waiting[:losers]:
        enter(tournament, group, ticket(pairs[group].low, group))
    return winner


@inlined
def _find_pair(test: Test, groups: Groups, search: Search, scope: Scope, group: int) -> None:
    """Find the best pair of `group`, going outwards along the line while a better one may lie ahead."""
    line, own, place = search.line, groups.sums[group], search.line[group]
    search.pairs[group].low = search.pairs[group].high = bar = math.inf
    if scope.neighbours and group != scope.floating:
        if place.right != scope.end:
            _try_pair(test, groups, search, scope, group, place.right, bar)
        return
    variance, per_df = (math.inf, 0.0) if scope.ordinal else gap_variance(test, own, search.state[0])
    blur = ROUNDING * (1 + abs(place.position))
    for leftwards in range(2 if place.born != 0 or scope.ordinal else 1):
        other = place.left if leftwards else place.right
        while other != scope.end:
            # The chi-square with the p of an F is at least F (df2 - 1/2) / (df2 + F) (Wallace, 1959).
            gap = max(abs(line[other].position - place.position) - blur, 0.0)
            if gap * gap * (1 - (0.5 + bar) * per_df) > bar * variance:
                break
            if (scope.ordinal or line[other].born <= place.born) and not surely_over(
                test, own, groups.sums[other], gap, bar
            ):
                bar = _try_pair(test, groups, search, scope, group, other, bar)
            other = line[other].left if leftwards else line[other].right


@inlined
def _try_pair(test: Test, groups: Groups, search: Search, scope: Scope, group: int, other: int, bar: float) -> float:
    """Keep the pair if it is the best so far. A chi-square over `bar` loses; gives the bar that holds from now on."""
    best, trial, size = search.pairs[group], search.pairs[scope.end], groups.sums.shape[1] - 1
    first, second = min(group, other), max(group, other)
    if not exceeds(scope.under, min(groups.sums[group, size], groups.sums[other, size])):
        return bar
    if best.high == 0 and (first, second) > (best.first, best.second):
        return bar
    outcome = compare_pair(test, groups.sums, first, second, groups.both, min(bar, search.state[0].fit_under))
    statistic, df, most = outcome
    low, high = bounds(test, statistic, df, scope.mixed)
    runner_up = max(low, best.low)
    if high < best.low:
        note(best, low, high, outcome, first, second)
    elif low <= best.high:
        note(trial, low, high, outcome, first, second)
        if comes_first(test.kind, trial, best):
            note(best, low, high, outcome, first, second)
            best.surprise = trial.surprise
    if runner_up < best.most:
        best.most = math.inf
    high = most if high < most < math.inf else high
    return min(bar, high * (1 + 1e-6) + 1e-9)  # The margin is for rounding in the bounds that meet the bar.
