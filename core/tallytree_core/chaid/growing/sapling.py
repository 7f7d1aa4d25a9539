"""The tree so far, and the controller's merge: pick each node's split, apply the stopping rules, add a level."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tallytree_core.chaid.exact import Sums
from tallytree_core.chaid.frontier import Frontier
from tallytree_core.chaid.growing.conditions import conditions
from tallytree_core.chaid.growing.figures import Describer, Figures, reported_test
from tallytree_core.chaid.growing.stopping import StoppingRules
from tallytree_core.chaid.offers import Ballot, Offer, Offers
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.planning.checks import refuse, size_limit
from tallytree_core.chaid.reducing.merging import Rules
from tallytree_core.packing import Record
from tallytree_core.scoring.collector import collector_paused
from tallytree_core.scoring.finish import predicting
from tallytree_schemas import limits
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import LimitExceeded
from tallytree_schemas.settings import TreeSettings
from tallytree_schemas.trees import Condition, Decision, LeftOut, Node, Tree, Variable


class Split(NamedTuple):
    predictor: int
    group_of: list[int]


class Sapling(Record):
    """All that a training must remember between levels."""

    settings: TreeSettings
    plan: Plan
    specs: dict[str, ColumnSpec] = {}
    decisions: list[Decision] = []
    left_out: list[LeftOut] = []
    total: float = 0
    """The size of the root."""
    nodes: list[Node] = []
    squares: list[float] = []
    """For a continuous target, each node's sum of squares about its mean."""
    splits: dict[int, Split] = {}
    contested: list[list[int]] = []
    """For each level, the nodes that were open to a split when it was added."""

    @property
    def depth(self) -> int:
        """Of the level to split next."""
        return max(len(self.contested) - 1, 0)

    @property
    def open(self) -> list[int]:
        return self.contested[-1] if self.contested else [0]

    @property
    def target(self) -> Variable:
        return self.plan.target.variable(self.specs[self.plan.target.name]).model_copy(update={"cuts": None})

    @cached_property
    def variables(self) -> list[Variable]:
        return [axis.variable(self.specs[axis.name]) for axis in self.plan.predictors]

    def to_bytes(self, beside_tree: bool = False) -> bytes:
        """A checkpoint. One that is kept `beside_tree` leaves out what the finished tree holds."""
        held = {"nodes", "specs", "decisions", "left_out"} if beside_tree else None
        return self.model_dump_json(exclude=held, serialize_as_any=True).encode()

    @classmethod
    def from_bytes(cls, checkpoint: bytes, tree: Tree | None = None) -> Self:
        sapling = cls.model_validate_json(checkpoint)
        if tree and not sapling.nodes:
            sapling.nodes = tree.nodes
            sapling.specs = {variable.name: variable.column for variable in (tree.target, *tree.predictors)}
        return sapling

    def plant(self, cells: Sums) -> None:
        """Add the root, given its sums."""
        groups = self._describer.figures(cells[None])
        self.total = float(groups[0].n)
        self._add_nodes(None, [None], groups)
        self.contested.append([node.id for node in self.nodes if not node.stop_reason])

    def rules(self) -> Rules:
        settings, plan = self.settings, self.plan
        return Rules(
            target=plan.target.scale,
            classes=len(plan.target.values),
            scores=plan.scores,
            case_weights=settings.influence is not None,
            method=settings.method,
            statistic=settings.statistic or "pearson",
            alpha_merge=settings.alpha_merge,
            resplit=settings.resplit,
            min_child=size_limit(settings.min_child, self.total),
            bonferroni=settings.bonferroni,
        )

    def frontier(self) -> Frontier:
        """The way down to the open nodes; before planting, to the root."""
        shares = [0.0, *(node.n / self.total for node in self.nodes)] if self.nodes else [0.0, 1.0]
        branches = list(range(len(shares)))  # Every node starts as a leaf, whose branch leads to itself.
        splits = [field for node in branches for field in (0, node, 0)]
        places = {id: place for place, id in enumerate(self.contested[-2])} if self.depth else {}
        families, eldest = list[int](), 2  # Nodes were split in the order of their children's ids.
        for id, (predictor, group_of) in self.splits.items():
            splits[3 * id + 3 : 3 * id + 6] = predictor, len(branches), 1
            branches += [eldest + group if group >= 0 else 0 for group in group_of]
            first, eldest = eldest, eldest + max(group_of) + 1
            families += (places[id], first, eldest) if id in places else ()
        return Frontier(
            depth=self.depth,
            splits=np.array(splits, np.uint32).reshape(-1, 3),
            branches=np.array(branches, np.uint32),
            shares=np.array(shares),
            open=np.array([id + 1 for id in self.open], np.uint32),
            families=np.array(families, np.uint32).reshape(-1, 3),
        )

    @collector_paused()
    def merge(self, offers: Offers, choose: Mapping[int, str | None]) -> None:
        """Split the open nodes, as the caller chooses or else by their best offers. A bad choice changes nothing."""
        if strangers := choose.keys() - set(self.open):
            refuse("choose", f"node {min(strangers)} is not one of those that can split at depth {self.depth}.")
        ballot, nodes = Ballot(offers, len(self.open)), [self.nodes[id] for id in self.open]
        picks = [self.pick(ballot, place, node, choose) for place, node in enumerate(nodes)]
        size = len(self.nodes) + sum(len(pick.cells) for pick in picks if isinstance(pick, Offer))
        LimitExceeded.check(size, limits.NODES, "nodes in the tree", "Lower max_depth or raise min_child.")
        first_child = len(self.nodes)
        for node, pick in zip(nodes, picks, strict=True):
            if isinstance(pick, str):
                node.stop_reason = pick
            else:
                self._split(node, pick)
                node.forced = node.id in choose or (node.id == 0 and self.settings.force_first is not None)
        self.contested.append([node.id for node in self.nodes[first_child:] if not node.stop_reason])

    def tree(self, target: Variable | None = None) -> Tree:
        """The tree, able to score. A wider `target` adds classes that its rows lack, so that their costs count."""
        own = self.target
        if target and target.categories and own.categories != target.categories:
            for node in self.nodes:
                counts = dict(zip(own.categories or [], node.counts or [], strict=True))
                node.counts = [counts.get(category, 0) for category in target.categories]
        tree = predicting(self.settings, target or own, self.variables, self.nodes)
        tree.decisions, tree.left_out = self.decisions, self.left_out
        return tree

    def variance(self) -> float:
        """Of a continuous target within the leaves, which is its risk."""
        return math.fsum(squares for node, squares in enumerate(self.squares) if node not in self.splits) / self.total

    def pick(self, ballot: Ballot, place: int, node: Node, choose: Mapping[int, str | None]) -> Offer | str:
        """The offer that splits a node, or why none does."""
        if node.id in choose:
            if (name := choose[node.id]) is None:
                return self._stopping.declined(node.n)
            if offer := ballot.of(place, self._numbers.get(name)):
                return offer
            refuse("choose", f"{name!r} is not among the competitors for node {node.id}.", column=name)
        if node.id == 0 and self.settings.force_first is not None:
            return ballot.of(place, self._numbers[self.settings.force_first]) or self._stopping.cannot_force(node.n)
        if offer := ballot.best(place):
            name = self.plan.predictors[offer.predictor].name
            return self._stopping.insignificant(node.n, name, offer.log_adj_p) or offer
        return self._stopping.no_offer(node.n, place in ballot.cramped)

    @cached_property
    def _stopping(self) -> StoppingRules:
        return StoppingRules(self.settings, self.total)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {axis.name: number for number, axis in enumerate(self.plan.predictors)}

    @cached_property
    def _describer(self) -> Describer:
        return Describer(self.plan.layout)

    def _split(self, node: Node, offer: Offer) -> None:
        variable = self.variables[offer.predictor]
        node.split_predictor = variable.name
        for field, value in reported_test(offer, self.plan).items():
            setattr(node, field, value)
        self.splits[node.id] = Split(offer.predictor, offer.group_of)
        branches = conditions(variable, offer.group_of, node, self.nodes)
        self._add_nodes(node, branches, self._describer.figures(offer.cells))

    def _add_nodes(self, parent: Node | None, branches: Sequence[Condition | None], groups: list[Figures]) -> None:
        nodes, why_stop = self.nodes, self._stopping.before_counting
        above, depth = (parent.id, parent.depth + 1) if parent else (None, 0)
        for condition, group in zip(branches, groups, strict=True):
            node = Node(len(nodes), above, depth, condition, default_child=None, n=group.n, predicted=None)
            node.counts, node.mean, node.std_dev = group.counts, group.mean, group.std_dev
            node.stop_reason = why_stop(group.n, depth, group.pure)
            nodes.append(node)
            if group.squares is not None:
                self.squares.append(group.squares)
