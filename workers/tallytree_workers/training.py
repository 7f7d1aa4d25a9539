"""The level loop: plan, then count, reduce and merge level by level, then judge the tree. It runs on any runner."""

from collections.abc import Callable, Mapping, Sequence

from tallytree_core.chaid.checks import check_settings as check
from tallytree_core.chaid.checks import refuse
from tallytree_core.chaid.offers import Offers
from tallytree_core.chaid.planning import Planner
from tallytree_core.chaid.sample import Fold
from tallytree_core.chaid.sapling import Sapling
from tallytree_core.scoring.evaluation import cross_validated, held_out
from tallytree_core.scoring.risk import risk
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

__all__ = ["Growth", "check", "merge_level", "read_level", "train"]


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
        self._sapling = Sapling.model_validate_json(checkpoint) if checkpoint else None
        self._offers: Offers | None = None
        self.job = self._stages.job

    @property
    def depth(self) -> int:
        """The level that is to be merged next."""
        return self._sapling.depth if self._sapling else 0

    def count_level(self) -> bytes | None:
        """Map and reduce the next level. Gives its contests, for `read_level`; or None if no node can split."""
        sapling = self._planted()
        if not sapling.open:
            return None
        self._offers = self._stages.level(sapling)
        return self._offers.to_bytes(sapling.depth)

    def merge(self, choose: Mapping[int, str | None] | None = None) -> None:
        if self._offers is None:
            raise Conflict(f"Level {self.depth} has not been counted yet.")
        self._planted().merge(self._offers, choose or {})
        self._offers = None

    def checkpoint(self) -> bytes:
        return self._planted().model_dump_json().encode()

    def finish(self) -> Tree:
        """Grow what is left to grow, and validate."""
        sapling = self._grow(self._planted())
        tree, sample, validation = sapling.tree(), sapling.plan.sample, self._settings.validation
        if tree.target.categories is None:
            # This alone is a sum of floats, whose last digits depend on the order of the rows.
            std_error = risk(tree, self._stages.evaluate(tree, sample, held_out=False)).std_error
            tree.risk.std_error = float(f"{std_error:.11g}")
        if validation and validation.folds:
            tree.validation = cross_validated(
                [self._fold(tree, fold, validation.folds) for fold in range(validation.folds)]
            )
        elif validation:
            tree.validation = held_out(tree, self._stages.evaluate(tree, sample, held_out=True))
        return tree

    def _planted(self) -> Sapling:
        if self._sapling is None:
            validation, rows = self._settings.validation, sum(self._shard_rows)
            if validation and rows < (validation.folds or 0):
                refuse("validation", f"there are more folds than the dataset's {rows} rows.")
            fold = (
                Fold(validation.seed, rows, 0, round(rows * validation.holdout))
                if validation and validation.holdout
                else None
            )
            self._sapling = self._plant(self._settings, fold)
        return self._sapling

    def _plant(self, settings: TreeSettings, fold: Fold | None) -> Sapling:
        planner = Planner(settings, self._specs, self._shard_rows, self._stages.survey)
        plan, specs = planner.plan(fold), {spec.name: spec for spec in self._specs}
        sapling = Sapling(
            settings=settings,
            plan=plan,
            specs={axis.name: specs[axis.name] for axis in (plan.target, *plan.predictors)},
            decisions=planner.decisions,
            left_out=planner.left_out,
        )
        sapling.plant(self._stages.root(sapling))
        return sapling

    def _grow(self, sapling: Sapling) -> Sapling:
        while sapling.open:
            sapling.merge(self._stages.level(sapling), {})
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
        sapling = self._grow(self._plant(settings.model_copy(update=same), fold))
        sapling.settings = settings
        grown = sapling.tree(target)
        return grown, self._stages.evaluate(grown, sapling.plan.sample, held_out=True)


def merge_level(checkpoint: bytes, contests: bytes, choose: Mapping[int, str | None]) -> bytes:
    """The checkpoint after merging the level that was counted at `checkpoint`. It needs no runner."""
    sapling, (depth, offers) = Sapling.model_validate_json(checkpoint), Offers.from_bytes(contests)
    if depth != sapling.depth:
        raise Conflict(f"Level {depth} is not the next to be merged.")
    sapling.merge(offers, choose)
    return sapling.model_dump_json().encode()


def read_level(checkpoint: bytes, contests: bytes) -> Level:
    """A level, from what `count_level` gave and any checkpoint taken since."""
    return Sapling.model_validate_json(checkpoint).level(*Offers.from_bytes(contests))


def train(table: Table, settings: TreeSettings, threads: int | None = None) -> Tree:
    """Grow a tree on threads in this process."""
    check(settings, table.specs)
    with ThreadRunner(table, threads) as runner:
        return Growth(settings, table.specs, [(part.shard.id, part.rows) for part in table.parts], runner).finish()
