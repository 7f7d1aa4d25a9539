"""Ways around a tree's list of nodes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from tallytree_schemas.trees import Node, Tree, Variable


def children_of(nodes: Sequence[Node]) -> list[list[Node]]:
    """Each node's children, by the node's id."""
    children: list[list[Node]] = [[] for _ in nodes]
    for node in nodes:
        if node.parent is not None:
            children[node.parent].append(node)
    return children


def last_branch(nodes: Sequence[Node], node: Node, predictor: str) -> Node | None:
    """Of `node` and those above it, the lowest whose condition is on `predictor`."""
    while node.condition and node.condition.predictor != predictor:
        node = nodes[node.parent or 0]
    return node if node.condition else None


def leaves_of(tree: Tree) -> list[Node]:
    return [node for node in tree.nodes if node.split_predictor is None]


def depth_first(tree: Tree) -> Iterator[Node]:
    """Each node, followed by all that lies below it."""
    children, waiting = children_of(tree.nodes), [tree.nodes[0]]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(children[node.id])


def splitting_predictors(tree: Tree) -> list[Variable]:
    """The predictors that scoring needs."""
    used = {node.split_predictor for node in tree.nodes}
    return [predictor for predictor in tree.predictors if predictor.name in used]


def class_shares(node: Node) -> list[float]:
    """Each class's share of the node; empty for a continuous target."""
    return [size / node.n for size in node.counts or []]


def whole(weight: float) -> int | float:
    """A sum of frequencies as it is reported: an int whenever it is whole."""
    return int(weight) if float(weight).is_integer() else float(weight)


def free_names(wanted: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Names for the columns that scoring adds. One that a table has already, in any letter case, gains a number."""
    theirs, names = {name.casefold() for name in taken}, list(wanted)
    for place, name in enumerate(names):
        if name.casefold() in theirs:
            numbered = (f"{name}_{number}" for number in count(2))
            names[place] = next(each for each in numbered if each.casefold() not in theirs and each not in names)
    return names
