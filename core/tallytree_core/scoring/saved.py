"""Loading a saved tree. It may be damaged or edited by hand, so all that scoring and export rely on is checked."""

import math
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from itertools import pairwise
from typing import Any

import orjson
from pydantic import ValidationError

from tallytree_core.scoring.regions import Listed, Range, magnitude, stated_regions
from tallytree_core.scoring.structure import children_of
from tallytree_schemas import limits
from tallytree_schemas.base import Value, invalid_request
from tallytree_schemas.errors import InvalidRequest, UnreadableTree
from tallytree_schemas.trees import TREE_FORMAT, Node, Tree, Variable


def load_tree(saved: bytes | str) -> Tree:
    """The tree that `saved` is the JSON of."""
    try:
        fields = orjson.loads(saved.decode("utf-8-sig") if isinstance(saved, bytes) else saved)
    except ValueError as error:
        raise UnreadableTree(f"This is not a tree saved as JSON: {error}.") from None
    if not isinstance(fields, dict) or "nodes" not in fields:
        raise UnreadableTree("This JSON is not a saved tree: it has no nodes.")
    if isinstance(found := fields.get("format"), int) and found > TREE_FORMAT:
        raise UnreadableTree(
            f"This tree has format {found}, and this tallytree reads up to {TREE_FORMAT}. Upgrade tallytree."
        )
    try:
        tree = Tree.model_validate(fields)
    except (ValidationError, InvalidRequest) as error:
        reason = invalid_request(error.errors()) if isinstance(error, ValidationError) else error
        raise UnreadableTree(f"The saved tree is damaged: {reason}") from None
    _check_tree(tree)
    return tree


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise UnreadableTree(f"The saved tree is damaged: {otherwise}.")


def _check_tree(tree: Tree) -> None:
    _require(tree.nodes, "it has no root")
    _require(_distinct([each.name for each in (tree.target, *tree.predictors)]), "two of its columns share a name")
    for variable in (tree.target, *tree.predictors):
        _require(variable.column.name == variable.name, f"{variable.name!r} is described under another name")
        _check_values(variable.categories or [], variable)
    for place, node in enumerate(tree.nodes):
        _check_place(node, place, tree.nodes)
        _check_prediction(node, tree.target)
    predictors = {predictor.name: predictor for predictor in tree.predictors}
    ranged: dict[str, bool] = {}
    for node, siblings in zip(tree.nodes, children_of(tree.nodes), strict=True):
        if node.split_predictor is None:
            _require(not siblings, f"node {node.id} has children but no split")
            continue
        _require(node.split_predictor in predictors, f"node {node.id} splits on an unknown predictor")
        by_range = _check_split(node, siblings, predictors[node.split_predictor])
        same = ranged.setdefault(node.split_predictor, by_range) == by_range
        _require(same, f"{node.split_predictor!r} is split both by ranges and by values")


def _check_place(node: Node, place: int, nodes: Sequence[Node]) -> None:
    _require(node.id == place, f"node {node.id} is at position {place}")
    if place == 0:
        _require(node.parent is None and node.condition is None and node.depth == 0, "node 0 is not a root")
        return
    _require(node.parent in range(place), f"node {place} does not come after its parent")
    parent = nodes[node.parent or 0]
    _require(node.depth == parent.depth + 1 <= limits.DEPTH, f"node {place} has the wrong depth")
    on_split = node.condition and node.condition.predictor == parent.split_predictor
    _require(on_split, f"the condition of node {place} is not on its parent's split")


def _check_prediction(node: Node, target: Variable) -> None:
    counts = node.counts or []
    figures = [node.n, *counts, node.std_dev or 0, node.df or 0, node.df2 or 0]
    _require(node.n and all(0 <= figure < 1e300 for figure in figures), f"node {node.id} has an impossible figure")
    _require(not math.isnan(node.log10_adj_p or 0), f"node {node.id} has an impossible p")
    _require(node.intervals is None or len(node.intervals) == (len(counts) or 1), f"node {node.id} has stray intervals")
    if target.categories is None:
        has_mean = node.counts is None and node.mean is not None and math.isfinite(node.mean)
        _require(target.column.type in ("integer", "number", "boolean"), "its continuous target is not a number")
        _require(has_mean and node.predicted == node.mean, f"node {node.id} does not predict its mean")
        return
    adds_up = len(counts) == len(target.categories) and math.isclose(sum(counts), node.n, rel_tol=1e-6)
    _require(adds_up and node.mean is None, f"the counts of node {node.id} do not match its size and classes")
    _require(node.predicted in target.categories, f"node {node.id} predicts an unknown class")
    _check_values([node.predicted], target)


def _check_split(node: Node, siblings: list[Node], predictor: Variable) -> bool:
    """Check that no value has two branches and no number has none. Gives whether the branches are ranges."""
    split = f"the split of node {node.id}"
    regions = stated_regions(siblings)
    _require(len(siblings) > 1, f"{split} has fewer than two branches")
    _require(sum(bool(child.default_child) for child in siblings) == 1, f"{split} needs one default child")
    _require(sum(region.missing for region in regions) <= 1, f"{split} has two branches for missing")
    listed = [region for region in regions if isinstance(region, Listed)]
    _require(all(region.values or region.missing for region in listed), f"{split} has a branch for nothing")
    values = [value for region in listed for value in region.values]
    _check_values(values, predictor)
    ranges = [region for region in regions if isinstance(region, Range)]
    if ranges:
        _require(not values and predictor.column.type not in ("text", "boolean"), f"{split} cannot have ranges")
        cuts = [each.le for each in ranges[:-1]]
        _check_values(cuts, predictor)
        joined = [each.gt for each in ranges] == [None, *cuts] and ranges[-1].le is None
        _require(
            joined and all(a < b for a, b in pairwise(map(magnitude, cuts))),
            f"the ranges in {split} overlap or leave a gap",
        )
    return bool(ranges)


def _check_values(values: Sequence[Value], variable: Variable) -> None:
    kind = variable.column.type
    _require(all(_is_of(value, kind) for value in values), f"{variable.name!r} is given a value that is not {kind}")
    _require(_distinct(values), f"a value of {variable.name!r} is listed twice")


def _distinct(values: Iterable[Any]) -> bool:
    listed = list(values)
    return len(set(listed)) == len(listed)


def _is_of(value: Value, kind: str) -> bool:
    if kind in ("integer", "number"):
        return type(magnitude(value)) is float or (type(value) is int and -(2**63) <= value < 2**63)
    if not isinstance(value, str):
        return kind == "boolean" and isinstance(value, bool)
    try:
        return kind == "text" or {"date": date, "datetime": datetime}[kind].fromisoformat(value).isoformat() == value
    except (KeyError, ValueError):
        return False
