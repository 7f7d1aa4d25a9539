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
from tallytree_core.scoring.structure import children_of, class_shares, leaves_of
from tallytree_schemas.settings import TreeSettings
from tallytree_schemas.trees import Node, Risk, Tree, Variable

_Z = 1.959963984540054  # The normal quantile that leaves 2.5% above it.


@collector_paused()
def finish(settings: TreeSettings, target: Variable, predictors: Sequence[Variable], nodes: Sequence[Node]) -> Tree:
    """Give `nodes` their default children, predictions, intervals, `where` and wording; add the risk and importance.

    The standard error of a continuous target's risk takes a pass over the rows: it is NaN until then.
    """
    tree = Tree(
        settings=settings,
        target=target,
        predictors=list(predictors),
        nodes=list(nodes),
        risk=Risk(estimate=math.nan, std_error=math.nan),
    )
    children = children_of(tree.nodes)
    for siblings in filter(None, children):
        least = min(1 / child.n for child in siblings)
        largest = next(child for child in siblings if not exceeds(1 / child.n, least))
        for child in siblings:
            child.default_child = child is largest
    fill_wheres(tree.nodes)
    name_nodes(tree.nodes, predictors)
    if target.categories is None:
        _predict_means(tree)
    else:
        _predict_classes(tree)
    tree.importance = _importance(tree, children)
    return tree


def _first_least(values: NDArray[np.float64]) -> NDArray[np.intp]:
    """The place of the least value along the last axis, the first of those that differ only by rounding."""
    return np.asarray(exceeds(values, values.min(axis=-1, keepdims=True)).argmin(axis=-1))


def _predict_classes(tree: Tree) -> None:
    classes = tree.target.categories or []
    counts = np.array([node.counts for node in tree.nodes], np.float64)
    cheapest = _first_least(counts @ cost_matrix(tree.settings, tree.target))
    lower, upper = _wilson_intervals(counts)
    for node, place, lows, highs in zip(tree.nodes, cheapest.tolist(), lower.tolist(), upper.tolist(), strict=True):
        node.predicted = classes[place]
        node.intervals = list(zip(lows, highs, strict=True))
    counts[[node.split_predictor is not None for node in tree.nodes]] = 0
    tree.risk = risk(tree, np.pad(counts, ((0, 0), (0, 1))))


def _wilson_intervals(counts: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    n = counts.sum(axis=1, keepdims=True)
    centre = (counts + _Z**2 / 2) / (n + _Z**2)
    reach = _Z * np.sqrt(counts * (1 - counts / n) + _Z**2 / 4) / (n + _Z**2)
    return np.where(counts > 0, centre - reach, 0), np.where(counts < n, centre + reach, 1)


def _predict_means(tree: Tree) -> None:
    from scipy.special import stdtrit

    for node in tree.nodes:
        node.predicted = node.mean
        if node.mean is not None and node.std_dev is not None and node.n >= 2:
            reach = float(stdtrit(node.n - 1, 0.975)) * node.std_dev / math.sqrt(node.n)
            node.intervals = [(node.mean - reach, node.mean + reach)]
    squares = sum((leaf.std_dev or 0) ** 2 * max(leaf.n - 1, 0) for leaf in leaves_of(tree))
    tree.risk.estimate = squares / tree.nodes[0].n


def _importance(tree: Tree, children: list[list[Node]]) -> dict[str, float]:
    """Each predictor's share of the sum of squares between children. For classes, that is the fall in Gini impurity."""
    centres = [class_shares(node) or [node.mean or 0] for node in tree.nodes]
    explained: dict[str, float] = {}
    for node in tree.nodes:
        if node.split_predictor is not None:
            between = sum(child.n * math.dist(centres[child.id], centres[node.id]) ** 2 for child in children[node.id])
            explained[node.split_predictor] = explained.get(node.split_predictor, 0) + between
    total = sum(explained.values()) or 1
    return {name: explained[name] / total for name in sorted(explained, key=lambda name: -explained[name])}
