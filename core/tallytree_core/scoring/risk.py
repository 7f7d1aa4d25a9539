"""Costs, and risk: the mean loss of a tree's predictions."""

import math

import numpy as np
from numpy.typing import NDArray

from tallytree_core.table.wire import read_values, to_wire
from tallytree_schemas.errors import InvalidRequest, InvalidValue
from tallytree_schemas.settings import TreeSettings
from tallytree_schemas.trees import Risk, Tree, Variable


def cost_matrix(settings: TreeSettings, target: Variable) -> NDArray[np.float64]:
    """The cost of each mistake, actual class by predicted class."""
    costs = 1 - np.eye(len(target.categories or []))
    for actual, row in settings.costs.items():
        for predicted, cost in row.items():
            cell = _class_named(actual, target), _class_named(predicted, target)
            if cell[0] == cell[1] and cost:
                raise InvalidRequest(f"costs: predicting {actual!r} rightly must cost 0.", field="costs")
            costs[cell] = cost
    return costs


def _class_named(name: str, target: Variable) -> int:
    if target.categories is None:
        raise InvalidRequest(f"costs: the target {target.name!r} is continuous, so it has no classes.", field="costs")
    try:
        return target.categories.index(to_wire(read_values([name], target.column))[0])
    except (InvalidValue, ValueError):
        some = ", ".join(map(repr, target.categories[:10]))
        raise InvalidRequest(f"costs: {target.name!r} has no class {name!r}. It has {some}.", field="costs") from None


def loss_sums(tree: Tree, tally: NDArray[np.float64]) -> NDArray[np.float64]:
    """The sums of f, f L and f L² over the tallied rows, where L is a row's loss and f its frequency."""
    if tree.target.categories is None:
        return np.asarray(tally.sum(axis=0)[[0, 2, 3]])
    places = {category: place for place, category in enumerate(tree.target.categories)}
    # The tally's last column is for classes that training never saw. Those are always mistakes.
    costs = np.vstack([cost_matrix(tree.settings, tree.target), np.ones(len(places))])
    losses = costs.T[[places[node.predicted] for node in tree.nodes]]
    return np.array([tally.sum(), (tally * losses).sum(), (tally * losses**2).sum()])


def risk_from(sums: NDArray[np.float64]) -> Risk:
    n, loss, squared_loss = sums.tolist()
    if not n:
        raise InvalidRequest("There are no rows with a target to judge the tree on.")
    estimate = loss / n
    return Risk(estimate=estimate, std_error=math.sqrt(max(squared_loss / n - estimate * estimate, 0) / n))


def risk(tree: Tree, tally: NDArray[np.float64]) -> Risk:
    return risk_from(loss_sums(tree, tally))
