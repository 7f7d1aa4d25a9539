"""From a grouping of a predictor's categories to the conditions of the children."""

from collections.abc import Sequence
from itertools import pairwise

from tallytree_core.scoring.structure import last_branch
from tallytree_core.table.values import MOMENTS, NUMBERS
from tallytree_schemas.base import Value
from tallytree_schemas.trees import Condition, Node, Variable


def conditions(predictor: Variable, group_of: Sequence[int], node: Node, nodes: Sequence[Node]) -> list[Condition]:
    """A condition for each group into which `predictor` would split `node`."""
    name, values, of_missing = predictor.name, predictor.categories or predictor.cuts or [], group_of[-1]
    groups = range(max(group_of) + 1)
    if predictor.type == "nominal":
        members: list[list[Value]] = [[] for _ in groups]
        for value, group in zip(values, group_of, strict=False):
            if group >= 0:
                members[group].append(value)
        return [Condition(predictor=name, missing=group == of_missing, values=members[group]) for group in groups]

    # Categories that the node lacks belong to the child above them, and both ends are open.
    ends = list({group: place for place, group in enumerate(group_of[:-1]) if group >= 0}.values())[:-1]
    if predictor.type == "continuous" or _ascends(predictor):
        ranges = enumerate(pairwise([None, *(values[end] for end in ends), None]))
        found = [Condition(predictor=name, missing=group == of_missing, gt=gt, le=le) for group, (gt, le) in ranges]
    else:
        above = last_branch(nodes, node, name)
        reaching = set(above.condition.values or () if above and above.condition else values)
        stretches = pairwise([0, *(end + 1 for end in ends), None])
        members = [[value for value in values[first:end] if value in reaching] for first, end in stretches]
        found = [Condition(predictor=name, missing=g == of_missing, values=each) for g, each in enumerate(members)]
    return found + [Condition(predictor=name, missing=True, values=[]) for _ in groups[len(found) :]]


def _ascends(predictor: Variable) -> bool:
    values = predictor.categories or []
    if predictor.column.type not in NUMBERS + MOMENTS or "Infinity" in values or "-Infinity" in values:
        return False
    return all(lower < upper for lower, upper in pairwise(values))  # type: ignore[operator]
