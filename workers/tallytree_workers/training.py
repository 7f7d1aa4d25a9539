"""The level loop: plan, then count, reduce and merge level by level, then judge the tree. It runs on any runner."""

import math
from collections.abc import Callable

from tallytree_core.chaid.growing.sapling import Sapling
from tallytree_core.chaid.offers import Offers
from tallytree_core.chaid.planning.checks import check_settings, refuse
from tallytree_core.chaid.planning.planner import Planner
from tallytree_core.chaid.planning.sample import Fold
from tallytree_core.scoring.evaluation import cross_validated, held_out
from tallytree_core.scoring.finish import finish
from tallytree_core.scoring.tally import Tally
from tallytree_core.table.table import Table
from tallytree_core.table.where import as_held
from tallytree_schemas.settings import TreeSettings, Validation
from tallytree_schemas.trainings import Progress
from tallytree_schemas.trees import Tree
from tallytree_workers.runner import Runner
from tallytree_workers.stages import Stages
from tallytree_workers.threads import ThreadRunner


def train(table: Table, settings: TreeSettings, threads: int | None = None) -> Tree:
    """Grow a tree on threads in this process."""
    check_settings(settings, table.specs)
    with ThreadRunner(table, threads) as runner:
        return Growth(table, settings, runner).finish()


class Growth:
    """One training, newly planned or from its `sapling`. Of `table` it uses only the specs and the shards' sizes.

    `report` hears of progress, and cancels by raising.
    """

    def __init__(
        self,
        table: Table,
        settings: TreeSettings,
        runner: Runner,
        report: Callable[[Progress], None] = lambda progress: None,
        sapling: Sapling | None = None,
    ) -> None:
        self._specs, self._shard_rows = {spec.name: spec for spec in table.specs}, [part.rows for part in table.parts]
        own = {name: getattr(settings, name) for name in TreeSettings.model_fields}  # A request may carry more.
        # Spelled as the nodes' filters are, so that a reader of the tree can join the two.
        own["where"] = {name: as_held(condition, self._specs[name]) for name, condition in settings.where.items()}
        self._settings = TreeSettings.model_construct(**own)
        self._stages = Stages(table, runner, report)
        self.sapling = sapling or self._plan(self._settings, self._holdout())

    def count_level(self) -> Offers | None:
        """Map and reduce the next level, for the sapling to merge. None if no node can split."""
        return self._stages.level(self.sapling)

    def finish(self) -> Tree:
        """Grow what is left to grow, and validate."""
        sapling, validation = self._grow(self.sapling), self._settings.validation
        tree = sapling.tree()
        if validation and validation.folds:
            tree.validation = cross_validated([self._fold(tree, validation, fold) for fold in range(validation.folds)])
        elif validation:
            tree.validation = held_out(tree, self._stages.evaluate(tree, sapling.plan.sample))
        finish(tree)
        if tree.target.categories is None:
            tree.risk.estimate = sapling.variance()
            std_error = math.sqrt(self._stages.loss_spread(sapling, tree.risk.estimate)) / sapling.total
            tree.risk.std_error = float(f"{std_error:.11g}")  # Else a frequency of 3 would differ from 3 equal rows.
        return tree

    def _holdout(self) -> Fold | None:
        validation, rows = self._settings.validation, sum(self._shard_rows)
        if validation and rows < (validation.folds or 0):
            refuse("validation", f"there are more folds than the dataset's {rows} rows.")
        if validation and validation.holdout:
            return Fold(validation.seed, rows, 0, round(rows * validation.holdout))
        return None

    def _plan(self, settings: TreeSettings, fold: Fold | None) -> Sapling:
        planner = Planner(settings, self._specs, self._shard_rows, self._stages.survey)
        plan = planner.plan(fold)
        specs = {axis.name: self._specs[axis.name] for axis in (plan.target, *plan.predictors)}
        return Sapling(
            settings=settings, plan=plan, specs=specs, decisions=planner.decisions, left_out=planner.left_out
        )

    def _grow(self, sapling: Sapling) -> Sapling:
        while offers := self._stages.level(sapling):
            sapling.merge(offers, {})
        return sapling

    def _fold(self, tree: Tree, validation: Validation, number: int) -> tuple[Tree, Tally]:
        """A tree grown without one fold, on the columns and scales of `tree`, and the tally of that fold."""
        rows, target, settings, folds = sum(self._shard_rows), tree.target, self._settings, validation.folds or 1
        same = {
            "predictors": [predictor.name for predictor in tree.predictors],
            "types": {variable.name: variable.type for variable in (target, *tree.predictors)},
            "costs": {},  # They may name a class that this fold's tree never sees.
        }
        if target.type == "ordinal":
            same["order"] = {target.name: target.categories} | settings.order
        self._stages.prefix = f"fold {number + 1} of {folds}: "
        fold = Fold(validation.seed, rows, rows * number // folds, rows * (number + 1) // folds)
        sapling = self._grow(self._plan(settings.model_copy(update=same), fold))
        sapling.settings = settings
        grown = sapling.tree(target)
        tally, self._stages.prefix = self._stages.evaluate(grown, sapling.plan.sample), ""
        return grown, tally
