"""Which values of a predictor a branch takes, and which a whole path does.

Routing, each node's `where` and the exports all start from here, so they cannot disagree.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from tallytree_core.scoring.structure import children_of, last_branch
from tallytree_schemas.base import Value
from tallytree_schemas.trees import Condition, Node


class Listed(NamedTuple):
    """These values or, if `excluded`, all but these. Either way `missing` says whether missing belongs."""

    values: tuple[Value, ...]
    missing: bool
    excluded: bool = False


class Range(NamedTuple):
    """The interval (`gt`, `le`], where None is an open end."""

    gt: Any
    le: Any
    missing: bool


Region: TypeAlias = Listed | Range

_INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}


def magnitude(bound: Any) -> Any:
    """A number or date of a tree in a form that compares rightly. JSON has no infinity, so that is text in a tree."""
    return _INFINITIES.get(bound, bound)


def stated_region(condition: Condition) -> Region:
    """What training saw go down a branch."""
    if condition.values is not None:
        return Listed(tuple(condition.values), condition.missing)
    return Range(condition.gt, condition.le, condition.missing)


def stated_regions(siblings: Sequence[Node]) -> list[Region]:
    return [stated_region(child.condition) for child in siblings if child.condition]


def routed_regions(siblings: Sequence[Node]) -> list[Region]:
    """What `predict` sends down each branch of a split: the default child also takes all that no branch names."""
    regions = stated_regions(siblings)
    default = next(place for place, child in enumerate(siblings) if child.default_child)
    others = regions[:default] + regions[default + 1 :]
    missing = not any(region.missing for region in others)
    if any(isinstance(region, Range) for region in regions):
        regions[default] = regions[default]._replace(missing=missing)
    else:
        named = tuple(value for region in others if isinstance(region, Listed) for value in region.values)
        regions[default] = Listed(named, missing, excluded=True)
    return regions


def path_regions(nodes: Sequence[Node], routed: bool) -> Iterator[tuple[Node, Node, str, Region]]:
    """Each node below the root, its parent, the predictor between them, and the region that its path leaves of that."""
    found: dict[int, Region] = {}
    for parent, siblings in zip(nodes, children_of(nodes), strict=True):
        if (name := parent.split_predictor) is not None:
            above = last_branch(nodes, parent, name)
            regions = routed_regions(siblings) if routed else stated_regions(siblings)
            for child, region in zip(siblings, regions, strict=True):
                found[child.id] = _overlap(found[above.id], region) if above else region
                yield child, parent, name, found[child.id]


def fill_wheres(nodes: Sequence[Node]) -> None:
    """Give each node the filter for the rows that `predict` sends there: its parent's, with one condition new."""
    for node, parent, name, region in path_regions(nodes, routed=True):
        node.where = {**parent.where, name: _as_condition(region)}


def _as_condition(region: Region) -> Value | list[Value] | dict[str, Value | list[Value]]:
    if isinstance(region, Range):
        bounds: dict[str, Value | list[Value]] = {} if region.gt is None else {"gt": region.gt}
        if region.le is not None:
            bounds["le"] = region.le
        if bounds:
            return bounds | {"missing": True} if region.missing else bounds
        region = Listed((), region.missing, excluded=True)
    listed = [*region.values, None] if region.missing != region.excluded else [*region.values]
    return {"not": listed} if region.excluded else listed


def _overlap(above: Region, below: Region) -> Region:
    missing = above.missing and below.missing
    if isinstance(above, Range) and isinstance(below, Range):
        gt = max((bound for bound in (above.gt, below.gt) if bound is not None), key=magnitude, default=None)
        le = min((bound for bound in (above.le, below.le) if bound is not None), key=magnitude, default=None)
        return Range(gt, le, missing)
    if isinstance(above, Range) or isinstance(below, Range):
        return Listed((), missing)  # Among ranges, the only listed branch is that for missing alone.
    if above.excluded and below.excluded:
        return Listed(tuple(dict.fromkeys(above.values + below.values)), missing, excluded=True)
    listed, other = (above, below) if below.excluded else (below, above)
    named = set(other.values)
    return Listed(tuple(value for value in listed.values if (value in named) != other.excluded), missing)
