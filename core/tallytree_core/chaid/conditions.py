"""From a grouping of a predictor's categories to the conditions of the children."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from tallytree_core.chaid.checks import DATES, NUMBERS
from tallytree_schemas.base import Value
from tallytree_schemas.trees import Condition, Variable


def conditions(predictor: Variable, group_of: Sequence[int], reaching: Collection[Value] | None) -> list[Condition]:
    """A condition for each group. `reaching` has the categories that the splits above let through, if they list any."""
    *placed, of_missing = group_of
    members: list[list[int]] = [[] for _ in range(max(group_of) + 1)]
    for place, group in enumerate(placed):
        if group >= 0:
            members[group].append(place)
    found = [
        Condition(predictor=predictor.name, missing=group == of_missing, values=[]) for group in range(len(members))
    ]
    values = predictor.categories or predictor.cuts or []
    if predictor.type == "nominal":
        for condition, places in zip(found, members, strict=True):
            condition.values = [values[place] for place in places]
        return found

    # Categories that the node lacks belong to the child above them, and both ends are open.
    ends = [places[-1] for places in members if places][:-1]
    in_ranges = predictor.type == "continuous" or _ascends(predictor)
    for condition, (lower, upper) in zip(found, pairwise([None, *ends, None]), strict=False):
        if in_ranges:
            condition.values = None
            condition.gt, condition.le = (None if end is None else values[end] for end in (lower, upper))
        else:
            covered = values[0 if lower is None else lower + 1 : None if upper is None else upper + 1]
            condition.values = [value for value in covered if reaching is None or value in reaching]
    return found


def _ascends(predictor: Variable) -> bool:
    values = predictor.categories or []
    if predictor.column.type not in NUMBERS + DATES or "Infinity" in values or "-Infinity" in values:
        return False
    return all(lower < upper for lower, upper in pairwise(values))  # type: ignore[operator]
