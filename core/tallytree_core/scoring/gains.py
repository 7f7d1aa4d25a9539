"""Gains tables and the confusion matrix, from what each leaf holds."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from tallytree_core.scoring.structure import leaves_of, whole
from tallytree_schemas import limits
from tallytree_schemas.base import Value
from tallytree_schemas.trees import Evaluation, Gain, Gains, Node, Percentile, Segment, Tree, Weight

_PERCENTILES = range(10, 101, 10)


class _Leaf(NamedTuple):
    node: int
    n: float
    amount: float
    """The rows of the class, or the sum of a continuous target."""
    rank: float
    """The response in training. Sorting other rows by their own response would flatter the tree."""


def training_fit(tree: Tree) -> Evaluation:
    """The tree on its own training rows, from the nodes alone."""
    n = tree.nodes[0].n
    segments = [
        Segment(node=leaf.id, n=leaf.n, share=leaf.n / n, trained_share=leaf.n / n, counts=leaf.counts, mean=leaf.mean)
        for leaf in leaves_of(tree)
    ]
    return Evaluation(
        n=n, risk=tree.risk, confusion=confusion(tree, segments), gains=gains(tree, segments), segments=segments
    )


def confusion(tree: Tree, segments: Sequence[Segment]) -> list[list[Weight]] | None:
    """Actual class by predicted class; None for a continuous target."""
    classes = tree.target.categories
    if classes is None:
        return None
    cells = [[0.0] * len(classes) for _ in classes]
    for segment in segments:
        predicted = classes.index(tree.nodes[segment.node].predicted)
        for row, count in zip(cells, segment.counts or [], strict=True):
            row[predicted] += count
    return [[whole(cell) for cell in row] for row in cells]


def gains(tree: Tree, segments: Sequence[Segment]) -> list[Gains]:
    """A table for each class, or one for a continuous target. Leaves that no row reached are left out.

    Past the limit on lines, only the commonest classes have a table.
    """
    reached = [(segment, tree.nodes[segment.node]) for segment in segments if segment.n]
    if tree.target.categories is None:
        return [_table(None, [_Leaf(s.node, s.n, s.n * (s.mean or 0), leaf.mean or 0) for s, leaf in reached])]
    commonest = sorted(range(len(tree.target.categories)), key=lambda place: -_count(tree.nodes[0], place))
    tabled = set(commonest[: max(limits.GAINS_LINES // len(segments), 2)])
    return [
        _table(category, [_Leaf(s.node, s.n, _count(s, place), _count(leaf, place) / leaf.n) for s, leaf in reached])
        for place, category in enumerate(tree.target.categories)
        if place in tabled
    ]


def _count(holder: Node | Segment, place: int) -> float:
    return holder.counts[place] if holder.counts else 0


def _table(category: Value, leaves: list[_Leaf]) -> Gains:
    leaves = sorted(leaves, key=lambda leaf: -leaf.rank)
    sizes, amounts = list(accumulate(leaf.n for leaf in leaves)), list(accumulate(leaf.amount for leaf in leaves))

    def figures(n: float, amount: float, prefix: str = "") -> dict[str, float]:
        found = {"share": n / sizes[-1], "response": amount / n}
        if category is not None and amounts[-1]:
            found |= {"gain": amount / amounts[-1], "lift": amount / n / (amounts[-1] / sizes[-1])}
        return {prefix + name: figure for name, figure in found.items()}

    def percentile(percent: int) -> Percentile:
        n = sizes[-1] * (percent / 100)
        last = bisect_left(sizes, n)
        # The leaf that straddles the cut counts in proportion.
        amount = amounts[last] - leaves[last].amount * (sizes[last] - n) / leaves[last].n
        return Percentile(percent=percent, n=whole(n), **figures(n, amount))

    lines = [
        Gain(node=leaf.node, n=leaf.n, **figures(leaf.n, leaf.amount), **figures(n, amount, "cumulative_"))
        for leaf, n, amount in zip(leaves, sizes, amounts, strict=True)
    ]
    return Gains(category=category, leaves=lines, percentiles=[percentile(percent) for percent in _PERCENTILES])
