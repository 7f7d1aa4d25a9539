"""The level loop: plan, then count, reduce and merge level by level, then judge the tree. It runs on any runner."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from tallytree_core.chaid.checks import check_settings, refuse
from tallytree_core.chaid.offers import Offers
from tallytree_core.chaid.planning import Planner
from tallytree_core.chaid.sample import Fold
from tallytree_core.chaid.sapling import Sapling
from tallytree_core.scoring.evaluation import cross_validated, held_out
from tallytree_core.scoring.finish import finish
from tallytree_core.scoring.tally import Tally
from tallytree_core.table.table import Table
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import Conflict
from tallytree_schemas.settings import TreeSettings
from tallytree_schemas.trainings import Level, Progress
from tallytree_schemas.trees import Tree
from tallytree_workers.runner import Runner
from tallytree_workers.stages import Stages
from tallytree_workers.threads import ThreadRunner


class Growth:
    """One training, from its start or from a checkpoint. Of the dataset it knows only the specs and the shards' sizes.

    `report` hears of progress, and cancels by raising.
    """

    def __init__(
        self,
        settings: TreeSettings,
        specs: Sequence[ColumnSpec],
        shards: Sequence[tuple[str, int]],
        runner: Runner,
        report: Callable[[Progress], None] = lambda progress: None,
        checkpoint: bytes | None = None,
    ) -> None:
        # A request may carry more than the tree's own settings.
        self._settings = TreeSettings.model_construct(
            **{name: getattr(settings, name) for name in TreeSettings.model_fields}
        )
        self._specs, self._shard_rows = specs, [rows for _, rows in shards]
        self._stages = Stages(shards, runner, report)
        self._sapling = Sapling.model_validate_json(checkpoint) if checkpoint else self._first_plan()
        self._offers: Offers | None = None

    @classmethod
    def of(cls, table: Table, settings: TreeSettings, runner: Runner, **options: Any) -> Self:
        return cls(settings, table.specs, [(part.shard.id, part.rows) for part in table.parts], runner, **options)

    @property
    def depth(self) -> int:
        """The level that is to be merged next."""
        return self._sapling.depth

    def count_level(self) -> bytes | None:
        """Map and reduce the next level. Gives its contests, for `read_level`; or None if no node can split."""
        self._offers = self._stages.level(self._sapling) if self._sapling.open else None
        return self._offers and self._offers.to_bytes(self.depth)

    def merge(self, choose: Mapping[int, str | None] | None = None) -> None:
        if self._offers is None:
            raise Conflict(f"Level {self.depth} has not been counted yet.")
        self._sapling.merge(self._offers, choose or {})
        self._offers = None

    def checkpoint(self, nodes: bool = True) -> bytes:
        """Once there is a finished tree, a checkpoint can do without its `nodes`."""
        return self._sapling.to_bytes(nodes)

    def finish(self) -> Tree:
        """Grow what is left to grow, and validate."""
        sapling, validation = self._grow(self._sapling), self._settings.validation
        tree = sapling.tree()
        if validation and validation.folds:
            tree.validation = cross_validated(
                [self._fold(tree, fold, validation.folds) for fold in range(validation.folds)]
            )
        elif validation:
            tree.validation = held_out(tree, self._stages.evaluate(tree, sapling.plan.sample))
        finish(tree)
        if tree.target.categories is None:
            tree.risk.estimate = sapling.variance()
            std_error = math.sqrt(self._stages.loss_spread(sapling, tree.risk.estimate)) / sapling.total
            tree.risk.std_error = float(f"{std_error:.11g}")  # Else a frequency of 3 would differ from 3 equal rows.
        return tree

    def _first_plan(self) -> Sapling:
        validation, rows = self._settings.validation, sum(self._shard_rows)
        if validation and rows < (validation.folds or 0):
            refuse("validation", f"there are more folds than the dataset's {rows} rows.")
        if validation and validation.holdout:
            return self._plan(self._settings, Fold(validation.seed, rows, 0, round(rows * validation.holdout)))
        return self._plan(self._settings, None)

    def _plan(self, settings: TreeSettings, fold: Fold | None) -> Sapling:
        planner = Planner(settings, self._specs, self._shard_rows, self._stages.survey)
        plan, specs = planner.plan(fold), {spec.name: spec for spec in self._specs}
        return Sapling(
            settings=settings,
            plan=plan,
            specs={axis.name: specs[axis.name] for axis in (plan.target, *plan.predictors)},
            decisions=planner.decisions,
            left_out=planner.left_out,
        )

    def _grow(self, sapling: Sapling) -> Sapling:
        while sapling.open and (offers := self._stages.level(sapling)):
            sapling.merge(offers, {})
        return sapling

    def _fold(self, tree: Tree, number: int, folds: int) -> tuple[Tree, Tally]:
        """A tree grown without one fold, on the columns and scales of `tree`, and the tally of that fold."""
        rows, target, settings = sum(self._shard_rows), tree.target, self._settings
        seed = settings.validation.seed if settings.validation else 0
        same = {
            "predictors": [predictor.name for predictor in tree.predictors],
            "types": {variable.name: variable.type for variable in (target, *tree.predictors)},
            "costs": {},  # They may name a class that this fold's tree never sees.
        }
        if target.type == "ordinal":
            same["order"] = {target.name: target.categories} | settings.order
        self._stages.prefix = f"fold {number + 1} of {folds}: "
        fold = Fold(seed, rows, rows * number // folds, rows * (number + 1) // folds)
        sapling = self._grow(self._plan(settings.model_copy(update=same), fold))
        sapling.settings = settings
        grown = sapling.tree(target)
        tally, self._stages.prefix = self._stages.evaluate(grown, sapling.plan.sample), ""
        return grown, tally


def merge_level(checkpoint: bytes, contests: bytes, choose: Mapping[int, str | None]) -> bytes:
    """The checkpoint after merging the level that was counted at `checkpoint`. It needs no runner."""
    sapling, (depth, offers) = Sapling.model_validate_json(checkpoint), Offers.from_bytes(contests)
    if depth != sapling.depth:
        raise Conflict(f"Level {depth} is not the next to be merged.")
    sapling.merge(offers, choose)
    return sapling.to_bytes()


def read_level(checkpoint: bytes, contests: bytes, tree: Tree | None = None) -> Level:
    """A level, from what `count_level` gave and any checkpoint taken since. One without nodes needs the `tree`."""
    sapling = Sapling.model_validate_json(checkpoint)
    if tree and not sapling.nodes:
        sapling.nodes = tree.nodes
    return sapling.level(*Offers.from_bytes(contests))


def train(table: Table, settings: TreeSettings, threads: int | None = None) -> Tree:
    """Grow a tree on threads in this process."""
    check_settings(settings, table.specs)
    with ThreadRunner(table, threads) as runner:
        return Growth.of(table, settings, runner).finish()
