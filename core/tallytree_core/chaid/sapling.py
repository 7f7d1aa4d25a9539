"""The tree so far, and the controller's merge: pick each node's split, apply the stopping rules, add a level."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tallytree_core.chaid.checks import refuse, size_limit
from tallytree_core.chaid.conditions import conditions
from tallytree_core.chaid.counting import Sums
from tallytree_core.chaid.mapper import Frontier
from tallytree_core.chaid.merging import Rules
from tallytree_core.chaid.offers import Ballot, Offer, Offers
from tallytree_core.chaid.packing import Record
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.stopping import StoppingRules
from tallytree_core.chaid.ties import exceeds
from tallytree_core.export.wording import label
from tallytree_core.scoring.collector import collector_paused
from tallytree_core.scoring.finish import finish
from tallytree_core.scoring.structure import whole
from tallytree_schemas import limits
from tallytree_schemas.base import Value
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import LimitExceeded
from tallytree_schemas.settings import TreeSettings
from tallytree_schemas.trainings import Competitor, Contest, Level
from tallytree_schemas.trees import Condition, Decision, LeftOut, Node, Tree, Variable


class Split(NamedTuple):
    predictor: int
    group_of: list[int]


class Sapling(Record):
    """All that a training must remember between levels."""

    settings: TreeSettings
    plan: Plan
    specs: dict[str, ColumnSpec]
    decisions: list[Decision]
    left_out: list[LeftOut]
    total: float = 0
    """The size of the root."""
    nodes: list[Node] = []
    squares: list[float] = []
    """For a continuous target, each node's sum of squares about its mean."""
    splits: dict[int, Split] = {}
    levels: list[int] = [0]
    """The id of each level's first node. The last is the level to split next."""
    contested: list[list[int]] = []
    """For each level, the nodes that were open to a split when it was added."""

    @property
    def depth(self) -> int:
        return len(self.levels) - 1

    @property
    def open(self) -> list[int]:
        return self.contested[-1] if self.contested else [0]

    @property
    def target(self) -> Variable:
        return self.plan.target.variable(self.specs[self.plan.target.name]).model_copy(update={"cuts": None})

    @cached_property
    def variables(self) -> list[Variable]:
        return [axis.variable(self.specs[axis.name]) for axis in self.plan.predictors]

    def to_bytes(self, nodes: bool = True) -> bytes:
        return self.model_dump_json(exclude=None if nodes else {"nodes"}, serialize_as_any=True).encode()

    def plant(self, cells: Sums) -> None:
        """Add the root, given its sums."""
        layout = self.plan.layout
        self.total = _weight(sum(layout.total(cell, "f") for cell in cells.tolist()), *layout.step("f"))
        self._add_node(None, None, cells.tolist())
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
        branches = list(range(len(shares)))
        splits = [field for node in branches for field in (0, node, 0)]
        places = {id: place for place, id in enumerate(self.contested[-2])} if self.depth else {}
        families, eldest = list[int](), 2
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
        picks = [self._pick(ballot, place, node, choose) for place, node in enumerate(nodes)]
        size = len(self.nodes) + sum(len(pick.cells) for pick in picks if isinstance(pick, Offer))
        LimitExceeded.check(size, limits.NODES, "nodes in the tree", "Lower max_depth or raise min_child.")
        self.levels.append(len(self.nodes))
        for node, pick in zip(nodes, picks, strict=True):
            if isinstance(pick, str):
                node.stop_reason = pick
                continue
            split = self._competitor(pick, node)
            node.split_predictor = split.predictor
            node.forced = node.id in choose or (node.id == 0 and self.settings.force_first is not None)
            for field in ("statistic", "df", "df2", "adj_p", "log10_adj_p"):
                setattr(node, field, getattr(split, field))
            self.splits[node.id] = Split(pick.predictor, pick.group_of)
            for condition, cells in zip(split.groups, pick.cells, strict=True):
                self._add_node(node, condition, cells)
        self.contested.append([node.id for node in self.nodes[self.levels[-1] :] if not node.stop_reason])

    def level(self, depth: int, offers: Offers) -> Level:
        """The contests at `depth`, and the tree as it stood before or, if they are merged, just after."""
        ballot, merged, contests = Ballot(offers, len(self.contested[depth])), depth < self.depth, []
        for place, node in enumerate(self.nodes[id] for id in self.contested[depth]):
            chosen = node.split_predictor
            if not merged and isinstance(pick := self._pick(ballot, place, node, {}), Offer):
                chosen = self.plan.predictors[pick.predictor].name
            competitors = [self._competitor(offer, node, labelled=True) for offer in ballot.ranked(place)]
            contests.append(Contest(node=node.id, competitors=competitors, chosen=chosen))
        shown = [node.model_copy() for node in self.nodes if node.depth <= depth]
        shown += [self._unsplit(node) for node in self.nodes if node.depth == depth + 1]
        tree = finish(self.settings, self.target, self.variables, shown)
        return Level(depth=depth, merged=merged, target=tree.target, nodes=contests, tree=tree.nodes)

    def tree(self, target: Variable | None = None) -> Tree:
        """The finished tree. A wider `target` adds classes that its rows lack, so that their costs still count."""
        own = self.target
        if target and target.categories and own.categories != target.categories:
            for node in self.nodes:
                counts = dict(zip(own.categories or [], node.counts or [], strict=True))
                node.counts = [counts.get(category, 0) for category in target.categories]
        tree = finish(self.settings, target or own, self.variables, self.nodes)
        tree.decisions, tree.left_out = self.decisions, self.left_out
        if self.squares:
            leaves = (squares for node, squares in enumerate(self.squares) if node not in self.splits)
            tree.risk.estimate = math.fsum(leaves) / self.total
        return tree

    def _pick(self, ballot: Ballot, place: int, node: Node, choose: Mapping[int, str | None]) -> Offer | str:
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

    def _competitor(self, offer: Offer, node: Node, labelled: bool = False) -> Competitor:
        variable = self.variables[offer.predictor]
        groups = conditions(variable, offer.group_of, self._reaching(node, variable))
        return Competitor(
            predictor=variable.name,
            groups=groups,
            labels=[label(group, variable) for group in groups if labelled],
            statistic=offer.statistic,
            df=round(offer.df),
            df2=whole(offer.df2) if self.squares else None,
            adj_p=math.exp(offer.log_adj_p),
            log10_adj_p=offer.log_adj_p / math.log(10),
        )

    def _reaching(self, node: Node, variable: Variable) -> set[Value] | None:
        while variable.type == "ordinal" and node.condition and node.parent is not None:
            if node.condition.predictor == variable.name:
                return None if node.condition.values is None else set(node.condition.values)
            node = self.nodes[node.parent]
        return None

    def _unsplit(self, node: Node) -> Node:
        kept = node.model_dump(include={"id", "parent", "depth", "n", "counts", "mean", "std_dev"})
        stop_reason = None if node.id in self.contested[node.depth] else node.stop_reason
        return Node(**kept, condition=node.condition, default_child=None, predicted=None, stop_reason=stop_reason)

    def _add_node(self, parent: Node | None, condition: Condition | None, cells: list[list[int]]) -> None:
        layout, facts = self.plan.layout, dict[str, Any]()
        steps, (each, per) = [layout.total(cell, "f") for cell in cells], layout.step("f")
        n = _weight(sum(steps), each, per)
        if "y" in layout.grids:
            size, total, (rise, run) = steps[0], layout.total(cells[0], "fy"), layout.grids["y"].step
            spread = (size * layout.total(cells[0], "fyy") - total * total) * each * rise * rise
            facts["mean"], facts["std_dev"] = total * rise / (size * run), None if spread else 0.0
            if exceeds(n, 1):
                facts["std_dev"] = math.sqrt(spread / (size * run * run * (size * each - per)))
            self.squares.append(spread / (size * run * run * per))
            pure = not spread
        else:
            facts["counts"] = [_weight(count, each, per) for count in steps]
            pure = max(steps) == sum(steps)
        depth = parent.depth + 1 if parent else 0
        facts |= {"id": len(self.nodes), "parent": parent and parent.id, "depth": depth, "n": n}
        facts |= {"where": {}, "rule": []}  # Pydantic is slow to copy its defaults.
        stop_reason = self._stopping.before_counting(n, depth, pure)
        self.nodes.append(
            Node(**facts, condition=condition, default_child=None, predicted=None, stop_reason=stop_reason)
        )


def _weight(steps: int, each: int, per: int) -> int | float:
    count, rest = divmod(steps * each, per)
    return whole(steps * each / per) if rest else count
