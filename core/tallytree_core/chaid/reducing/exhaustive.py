"""Exhaustive CHAID: of the groupings on the way down to two groups, keep the one with the smallest p."""

from tallytree_core.chaid.exact import Floats
from tallytree_core.chaid.reducing.groups import NOBODY, Groups, gather, list_groups
from tallytree_core.chaid.reducing.halt import Halt
from tallytree_core.chaid.reducing.line import Line
from tallytree_core.chaid.reducing.statistics import ANOVA, Outcome, Test, compare_groups, log_p, most_explained
from tallytree_core.chaid.ties import exceeds
from tallytree_core.kernel import subkernel


@subkernel
def best_grouping(test: Test, table: Floats, groups: Groups, line: Line, steps: int, halt: Halt) -> int:
    """Go back to the best grouping of all `steps` merges, the earliest of equals, and count its groups."""
    for category in range(len(table)):
        groups.joined[category] = groups.leader[category]
    unmerged = most_explained(test, groups.sums, groups.alive[: _go_back(test, table, groups, line, 0)], test.work)
    best, chosen = 0.0, 0
    for step in range(steps, -1, -1):
        outcome = compare_groups(test, groups.sums, groups.alive[: _go_back(test, table, groups, line, step)])
        found = -log_p(test.kind, outcome)
        if not exceeds(best, found):
            best, chosen = max(best, found), step
        elif _out_of_reach(test, best, unmerged, outcome):
            break
        if halt[0]:
            break
    return _go_back(test, table, groups, line, chosen)


@subkernel
def _out_of_reach(test: Test, best: float, unmerged: Outcome, outcome: Outcome) -> bool:
    """Whether no grouping that is finer than that of `outcome` can have the -ln p `best`.

    It has more df, and explains no more than the unmerged categories do. Case weights promise no such thing.
    """
    (statistic, most_df, least_df2), (_, df, df2) = unmerged, outcome
    if test.weighted or (test.kind == ANOVA and least_df2 == 0):
        return False
    if test.kind == ANOVA:
        statistic *= most_df / least_df2 * df2 / df
    return bool(exceeds(best, -log_p(test.kind, (statistic, df, df2))))


@subkernel
def _go_back(test: Test, table: Floats, groups: Groups, line: Line, step: int) -> int:
    """Make the groups as they were after `step`. One that joined another was last `born` at the step when it did."""
    for category in range(len(table)):
        joined = groups.joined[category]
        groups.leader[category] = joined if joined == NOBODY or line[category].born <= step else category
    list_groups(groups, len(table))
    return gather(test, table, groups)
