"""The tree so far, and the controller's merge: pick each node's split, apply the stopping rules, add a level."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tallytree_core.chaid.checks import refuse, size_limit, stated_values
from tallytree_core.chaid.conditions import conditions
from tallytree_core.chaid.counting import Sums
from tallytree_core.chaid.mapper import Frontier
from tallytree_core.chaid.merging import Rules
from tallytree_core.chaid.packing import Record, starts_of
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.reducer import Offers
from tallytree_core.chaid.ties import exceeds, first_smallest
from tallytree_core.export.wording import label
from tallytree_core.scoring.finish import finish
from tallytree_core.scoring.structure import whole
from tallytree_schemas.base import Value
from tallytree_schemas.datasets import ColumnSpec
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
    scores: list[float] | None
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
        return self.contested[-1]

    @property
    def target(self) -> Variable:
        return self.plan.target.variable(self.specs[self.plan.target.name]).model_copy(update={"cuts": None})

    @cached_property
    def variables(self) -> list[Variable]:
        return [axis.variable(self.specs[axis.name]) for axis in self.plan.predictors]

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
            scores=None if self.scores is None else tuple(self.scores),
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
        first = self.levels[-1]
        (predictors, starts), branches = np.zeros((2, first), np.int32), [-1] * self.plan.predictors[0].size
        eldest = {node.parent: node.id - self.levels[node.depth] for node in reversed(self.nodes)}
        for node, split in self.splits.items():
            predictors[node], starts[node] = split.predictor, len(branches)
            branches += [-1 if group < 0 else eldest[node] + group for group in split.group_of]
        level = self.nodes[first:]
        parents = np.searchsorted(self.contested[-2], [node.parent or 0 for node in level]) if first else [0]
        return Frontier(
            levels=np.array(self.levels, np.int32),
            predictors=predictors,
            branch_starts=starts,
            branches=np.array(branches, np.int32),
            open=np.array(self.open if first else [0], np.int32) - np.int32(first),
            parents=np.array(parents, np.int32),
            sizes=np.array([node.n / self.total for node in level] or [1.0]),
        )

    def merge(self, offers: Offers, choose: Mapping[int, str | None]) -> None:
        """Split the open nodes, as the caller chooses or else by their best offers. A bad choice changes nothing."""
        if strangers := choose.keys() - set(self.open):
            refuse("choose", f"node {min(strangers)} is not one of those that can split at depth {self.depth}.")
        market = _Market(self, offers)
        picks = [market.pick(place, node, choose) for place, node in enumerate(self.open)]
        self.levels.append(len(self.nodes))
        for node, pick in zip((self.nodes[id] for id in self.open), picks, strict=True):
            if isinstance(pick, str):
                node.stop_reason = pick
                continue
            offer = market.competitor(pick, node)
            node.split_predictor, node.forced = offer.predictor, node.id in choose or self.is_forced(node.id)
            for field in ("statistic", "df", "df2", "adj_p", "log10_adj_p"):
                setattr(node, field, getattr(offer, field))
            self.splits[node.id] = market.split(pick)
            for condition, cells in zip(offer.groups, market.cells(pick), strict=True):
                self._add_node(node, condition, cells)
        self.contested.append([node.id for node in self.nodes[self.levels[-1] :] if not node.stop_reason])

    def level(self, depth: int, offers: Offers) -> Level:
        """The contests at `depth`, and the tree as it stood before or, if they are merged, just after."""
        market, merged, contests = _Market(self, offers), depth < self.depth, []
        for place, node in enumerate(self.nodes[id] for id in self.contested[depth]):
            chosen = node.split_predictor
            if not merged and not isinstance(pick := market.pick(place, node.id, {}), str):
                chosen = self.plan.predictors[market.split(pick).predictor].name
            competitors = [market.competitor(line, node) for line in market.lines(place)]
            for line, competitor in zip(market.lines(place), competitors, strict=True):
                variable = self.variables[offers.table["predictor"][line]]
                competitor.labels = [label(group, variable) for group in competitor.groups]
            contests.append(Contest(node=node.id, competitors=competitors, chosen=chosen))
        shown = [node if node.depth <= depth else self._unsplit(node) for node in self.nodes if node.depth <= depth + 1]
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

    def is_forced(self, node: int) -> bool:
        return node == 0 and self.settings.force_first is not None

    def limit(self, field: str) -> str:
        """A limit on sizes, in words."""
        size = getattr(self.settings, field)
        share = f" of the rows, or {_figure(size_limit(size, self.total))}" if isinstance(size, str) else ""
        return f"{field} ({size if share else _figure(size)}{share})"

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
        stop_reason = self._stop_reason(n, depth, pure)
        self.nodes.append(
            Node(**facts, condition=condition, default_child=None, predicted=None, stop_reason=stop_reason)
        )

    def _stop_reason(self, n: float, depth: int, pure: bool) -> str | None:
        if exceeds(size_limit(self.settings.min_parent, self.total), n):
            return f"Its size, {_figure(n)}, is below {self.limit('min_parent')}."
        if pure:
            return f"The target is constant in it (size {_figure(n)})."
        if depth >= self.settings.max_depth:
            return f"It is at max_depth ({self.settings.max_depth}), with size {_figure(n)}."
        return None


class _Market:
    """A level's offers, sorted by node and then by significance."""

    def __init__(self, sapling: Sapling, offers: Offers) -> None:
        self._sapling, self._offers, self._table = sapling, offers, offers.table
        nodes = np.ascontiguousarray(self._table["node"])
        self._firsts = nodes.searchsorted(np.arange(max(map(len, sapling.contested)) + 1))
        self._categories, self._groups = starts_of(self._table["categories"]), starts_of(self._table["groups"])

    def lines(self, place: int) -> range:
        return range(self._firsts[place], self._firsts[place + 1])

    def pick(self, place: int, node: int, choose: Mapping[int, str | None]) -> int | str:
        """The offer that splits a node, or why none does."""
        sapling, lines = self._sapling, self.lines(place)
        offers, size = self._table[lines.start : lines.stop], _figure(sapling.nodes[node].n)
        names, children = sapling.plan.predictors, f"children of at least {sapling.limit('min_child')}"
        if node in choose or sapling.is_forced(node):
            name = choose.get(node, sapling.settings.force_first)
            if name is None:
                return f"The caller chose not to split it (size {size})."
            for line, predictor in zip(lines, offers["predictor"].tolist(), strict=True):
                if names[predictor].name == name:
                    return line
            if node in choose:
                refuse("choose", f"{name!r} is not among the competitors for node {node}.", column=name)
            return f"force_first ({name}) cannot divide its size, {size}, into {children}."
        if not lines and place in self._offers.cramped:
            return f"No predictor divides its size, {size}, into {children}."
        if not lines:
            return f"Every predictor is constant in it (size {size})."
        listed = offers["predictor"].argsort()
        best = int(listed[first_smallest(offers["log_adj_p"][listed])])
        log_p, alpha = offers["log_adj_p"][best], sapling.settings.alpha_split
        if exceeds(math.exp(log_p), alpha):
            name = names[offers["predictor"][best]].name
            p = next(text for digits in range(3, 18) if float(text := f"{math.exp(log_p):.{digits}g}") > alpha)
            return f"Its best split ({name}) has adjusted p {p}, above alpha_split ({alpha:g}), with size {size}."
        return lines[best]

    def split(self, line: int) -> Split:
        group_of = self._offers.group_of[self._categories[line] : self._categories[line + 1]]
        return Split(int(self._table["predictor"][line]), group_of.tolist())

    def cells(self, line: int) -> list[list[list[int]]]:
        cells: list[list[list[int]]] = self._offers.sums[self._groups[line] : self._groups[line + 1]].tolist()
        return cells

    def competitor(self, line: int, node: Node) -> Competitor:
        predictor, group_of = self.split(line)
        variable = self._sapling.variables[predictor]
        *_, statistic, df, df2, log_p = self._table[line].item()
        return Competitor(
            predictor=variable.name,
            groups=conditions(variable, group_of, self._reaching(node, variable)),
            statistic=statistic,
            df=round(df),
            df2=whole(df2) if self._sapling.squares else None,
            adj_p=math.exp(log_p),
            log10_adj_p=log_p / math.log(10),
        )

    def _reaching(self, node: Node, variable: Variable) -> set[Value] | None:
        while variable.type == "ordinal" and node.condition and node.parent is not None:
            if node.condition.predictor == variable.name:
                return None if node.condition.values is None else set(node.condition.values)
            node = self._sapling.nodes[node.parent]
        return None


def class_scores(settings: TreeSettings, plan: Plan, spec: ColumnSpec) -> list[float] | None:
    """The scores of the classes in the training rows. They go by the target's `order`, if it has one."""
    classes, scores = plan.target.values, settings.scores
    stated = stated_values("order", settings.order[spec.name], spec) if spec.name in settings.order else classes
    if scores is None:
        return None
    if len(scores) != len(stated):
        refuse("scores", f"there are {len(scores)} scores for the {len(stated)} classes of {spec.name!r}.")
    if len(set(scores)) < min(len(scores), 2):
        refuse("scores", "they are all equal, so no split could be told from another.")
    return [scores[stated.index(value)] for value in classes]


def _weight(steps: int, each: int, per: int) -> int | float:
    count, rest = divmod(steps * each, per)
    return whole(steps * each / per) if rest else count


def _figure(size: float) -> str:
    return f"{size:,}" if isinstance(size, int) else f"{size:,.12g}"
