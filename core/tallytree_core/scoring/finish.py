"""From grown nodes to a finished tree: all that follows from the nodes' counts and conditions."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.ties import exceeds
from tallytree_core.export.wording import name_nodes
from tallytree_core.scoring.collector import collector_paused
from tallytree_core.scoring.regions import fill_wheres
from tallytree_core.scoring.risk import cost_matrix, risk
from tallytree_core.scoring.structure import children_of
from tallytree_schemas.settings import TreeSettings
from tallytree_schemas.trees import Node, Risk, Tree, Variable

_Z = 1.959963984540054  # The normal quantile that leaves 2.5% above it.


def predicting(settings: TreeSettings, target: Variable, predictors: Sequence[Variable], nodes: Sequence[Node]) -> Tree:
    """A tree that can score: `nodes` are given their default children and predictions."""
    for siblings in filter(None, children_of(nodes)):
        most = max([child.n for child in siblings])
        largest = next(child for child in siblings if not exceeds(most, child.n))
        for child in siblings:
            child.default_child = child is largest
    if target.categories is None:
        for node in nodes:
            node.predicted = node.mean
    else:
        costs = np.array([node.counts for node in nodes], np.float64) @ cost_matrix(settings, target)
        cheapest = exceeds(costs, costs.min(axis=1, keepdims=True)).argmin(axis=1)
        for node, place in zip(nodes, cheapest.tolist(), strict=True):
            node.predicted = target.categories[place]
    unknown = Risk(estimate=math.nan, std_error=math.nan)
    return Tree(settings=settings, target=target, predictors=list(predictors), nodes=list(nodes), risk=unknown)


@collector_paused()
def finish(tree: Tree) -> Tree:
    """Give a tree from `predicting` its nodes' `where`, wording and intervals, its risk and its importance.

    A continuous target's risk needs more than the nodes hold, and stays NaN.
    """
    nodes, sizes = tree.nodes, np.array([[node.n] for node in tree.nodes], np.float64)
    fill_wheres(nodes)
    name_nodes(nodes, tree.predictors)
    if tree.target.categories is None:
        centres = np.array([[node.mean] for node in nodes], np.float64)
        _bound_means([node for node in nodes if node.n >= 2 and node.std_dev is not None])
    else:
        tally = np.array([[*(node.counts or ()), 0] for node in nodes], np.float64)
        centres = tally[:, :-1] / sizes
        _bound_rates(nodes, tally[:, :-1])
        tally[[node.split_predictor is not None for node in nodes]] = 0
        tree.risk = risk(tree, tally)
    tree.importance = _importance(nodes, sizes, centres)
    return tree


def _bound_rates(nodes: Sequence[Node], counts: NDArray[np.float64]) -> None:
    """Wilson's intervals."""
    n = counts.sum(axis=1, keepdims=True)
    centre = (counts + _Z**2 / 2) / (n + _Z**2)
    reach = _Z * np.sqrt(counts * (1 - counts / n) + _Z**2 / 4) / (n + _Z**2)
    lower, upper = np.where(counts > 0, centre - reach, 0), np.where(counts < n, centre + reach, 1)
    for node, lows, highs in zip(nodes, lower.tolist(), upper.tolist(), strict=True):
        node.intervals = list(zip(lows, highs, strict=True))


def _bound_means(nodes: Sequence[Node]) -> None:
    from scipy.special import stdtrit

    n, mean, std_dev = np.array([(node.n, node.mean, node.std_dev) for node in nodes], np.float64).reshape(-1, 3).T
    reach = stdtrit(n - 1, 0.975) * std_dev / np.sqrt(n)
    for node, low, high in zip(nodes, (mean - reach).tolist(), (mean + reach).tolist(), strict=True):
        node.intervals = [(low, high)]


def _importance(nodes: Sequence[Node], sizes: NDArray[np.float64], centres: NDArray[np.float64]) -> dict[str, float]:
    """Each predictor's share of the sum of squares between children. For classes, that is the fall in Gini impurity."""
    between = (sizes * (centres - centres[[node.parent or 0 for node in nodes]]) ** 2).sum(axis=1)
    explained: dict[str, float] = {}
    for node, squares in zip(nodes, between.tolist(), strict=True):
        if node.condition:
            explained[node.condition.predictor] = explained.get(node.condition.predictor, 0) + squares
    total = sum(explained.values()) or 1
    return {name: explained[name] / total for name in sorted(explained, key=lambda name: -explained[name])}
