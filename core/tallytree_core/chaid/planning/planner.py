"""Planning: from the settings and a survey of the shards to the plan, with the reason for each decision."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from tallytree_core.chaid.exact import Grid, Layout
from tallytree_core.chaid.plan import Axis, Plan
from tallytree_core.chaid.planning.binning import Bins, Bracket, find_cuts
from tallytree_core.chaid.planning.checks import check_target_options, refuse, stated_values
from tallytree_core.chaid.planning.columns import CONSTANT, FEW_WHOLE_NUMBERS, Surveyed, settled_scale
from tallytree_core.chaid.planning.sample import FACTOR_FIELDS, Fold, Sample
from tallytree_core.chaid.planning.survey import Census, Questions
from tallytree_core.scoring.risk import cost_matrix
from tallytree_core.table.values import MOMENTS, NUMBERS
from tallytree_schemas import limits
from tallytree_schemas.base import Scale
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import LimitExceeded
from tallytree_schemas.settings import TreeSettings
from tallytree_schemas.trees import Decision, LeftOut

_SAMPLE_FIELDS = ("target", "where", "frequency", "round_frequency", "influence")
_RUNS_AT_ONCE = 1 << 22  # In one survey, of all columns and shards.
_RUNS = 512  # Of one column of one shard.
_HASHES = 1 << 22  # Of one column, from all shards.
_WEIGHT_BITS = 96
_PRODUCT_BITS = 400  # Of w f y. Its square must fit a float, with room for the sums.
_LARGEST = {"f": limits.WEIGHT, "w": limits.WEIGHT, "y": limits.TARGET}


class Planner:
    """Plans one tree. `ask` puts questions to every shard; `shard_rows` has their sizes."""

    def __init__(
        self,
        settings: TreeSettings,
        specs: Mapping[str, ColumnSpec],
        shard_rows: Sequence[int],
        ask: Callable[[Questions], Census],
    ) -> None:
        self._settings, self._specs, self._ask = settings, specs, ask
        self._shards, self._rows = len(shard_rows), sum(shard_rows)
        self._scales: dict[str, Scale | None] = {}
        self._reasons: dict[str, str | None] = {}
        self.decisions: list[Decision] = []
        self.left_out: list[LeftOut] = []

    def plan(self, held_out: Fold | None) -> Plan:
        settings = self._settings
        sample = Sample(**{field: getattr(settings, field) for field in _SAMPLE_FIELDS}, held_out=held_out)
        names = self._candidates(sample)
        for name in (settings.target, *names):
            self._scales[name], self._reasons[name] = settled_scale(settings, self._specs[name])
        census, columns = self._survey(sample, names)
        if self._shards > 1:
            self._recount(sample, columns, census.rows)
        self._decide_scale(columns[settings.target])
        names = self._serving([columns[name] for name in names], census.rows)
        if all(columns[name].missing for name in names):  # Some rows may lack them all, and must then be left out.
            sample = sample.model_copy(update={"predictors": names})
            census, of_target = self._survey(sample, [])  # Those rows add nothing to any predictor.
            columns |= of_target
        self.left_out = [LeftOut(rows=rows, reason=reason) for reason, rows in sorted(census.left_out.items())]

        target, layout = self._target(columns[settings.target]), self._layout(census)
        cuts = self._cuts(sample, census, {name: columns[name] for name in names if self._scales[name] == "continuous"})
        predictors = [self._predictor(columns[name], cuts) for name in names]
        plan = Plan(sample=sample, target=target, predictors=predictors, layout=layout, scores=self._scores(target))
        widest = max(predictors, key=lambda axis: axis.size)
        what = f"sums in the cross-table of {widest.name!r} by {target.name!r}"
        cells = widest.size * plan.classes * layout.lanes
        LimitExceeded.check(cells, limits.CROSSTAB_CELLS, what, field="predictors", column=widest.name)
        return plan

    def _candidates(self, sample: Sample) -> list[str]:
        if self._settings.predictors:
            return self._settings.predictors
        skipped = dict.fromkeys(sample.weights.values(), "it holds the weights")
        skipped |= dict.fromkeys(self._settings.exclude, "the settings exclude it")
        self.decisions += [Decision(column=name, decision="left out", reason=why) for name, why in skipped.items()]
        return [name for name in self._specs if name != sample.target and name not in skipped]

    def _survey(self, sample: Sample, names: list[str]) -> tuple[Census, dict[str, Surveyed]]:
        target, numeric = sample.target, (None, "continuous")
        listed = {name: limits.CATEGORIES for name in names if self._scales[name] not in numeric}
        ranked: dict[str, list[Bracket] | None] = {name: None for name in names if name not in listed}
        listed[target] = FEW_WHOLE_NUMBERS if self._scales[target] in numeric else limits.CLASSES
        may_have_mean = self._scales[target] in numeric and self._specs[target].type in NUMBERS
        measured = "".join(sample.weights) + ("y" if may_have_mean else "")
        runs = min(max(_RUNS_AT_ONCE // max(len(ranked) * self._shards, 1), 16), _RUNS)
        bins = Bins(self._settings.bins)
        census = self._ask(
            Questions(sample=sample, listed=listed, ranked=ranked, runs=runs, bins=bins, measured=measured)
        )
        if not census.rows:
            self._refuse_no_rows(census)
        return census, {name: Surveyed(self._specs[name], found) for name, found in census.columns.items()}

    def _recount(self, sample: Sample, columns: Mapping[str, Surveyed], rows: int) -> None:
        """Where the number of a column's values may condemn it, ask how many of those the shards share."""
        for name, column in columns.items():
            categorical = self._scales[name] in ("nominal", "ordinal")
            at_stake = categorical or (name != sample.target and column.useless(rows, self._rows))
            if at_stake and column.may_count_twice():
                questions = Questions(sample=sample, hashed={name: math.ceil(column.distinct / _HASHES)})
                column.recount(self._ask(questions).columns[name])

    def _refuse_no_rows(self, census: Census) -> None:
        reasons = "; ".join(f"{reason}: {rows:,}" for reason, rows in sorted(census.left_out.items()))
        fields = {"held out": "validation", "predictor": "predictors", "influence": "influence"}
        fields |= {"frequency": "frequency", "target": "target", "filter": "where"}
        field = next((field for word, field in fields.items() if word in reasons), "dataset")
        refuse(field, f"no row is left to train on ({reasons or 'the dataset is empty'}).")

    def _decide_scale(self, column: Surveyed) -> None:
        name = column.spec.name
        scale, reason = self._scales[name], self._reasons[name]
        if scale is None:
            scale, reason = column.scale_by_values(is_target=name == self._settings.target)
        self._scales[name] = scale
        if reason:
            self.decisions.append(Decision(column=name, decision=scale, reason=reason))

    def _serving(self, columns: Sequence[Surveyed], rows: int) -> list[str]:
        settings = self._settings
        asked_for = {
            *(settings.predictors or ()),
            *settings.types,
            *settings.cuts,
            *settings.order,
            settings.force_first,
        }
        reasons = [None if each.spec.name in asked_for else each.useless(rows, self._rows) for each in columns]
        if all(reasons):  # Constants then serve, and give a root that says why it is a leaf.
            reasons = [None if reason == CONSTANT else reason for reason in reasons]
        if all(reasons):
            refuse("predictors", "every other column is always missing or an identifier. Name the predictors to use.")
        for column, reason in zip(columns, reasons, strict=True):
            if reason:
                self.decisions.append(Decision(column=column.spec.name, decision="left out", reason=reason))
            else:
                self._decide_scale(column)
        return [column.spec.name for column, reason in zip(columns, reasons, strict=True) if not reason]

    def _target(self, column: Surveyed) -> Axis:
        settings, name = self._settings, column.spec.name
        scale = self._scales[name] or "continuous"
        check_target_options(settings, scale)
        if scale == "continuous":
            if column.spec.type in MOMENTS:
                refuse("target", f"{name!r} holds dates, which have no mean. Make it nominal or ordinal.", column=name)
            return Axis(name=name, scale=scale, values=[])
        target = Axis(name=name, scale=scale, values=column.categories(settings, limits.CLASSES, "target"))
        if settings.costs:
            cost_matrix(settings, target.variable(column.spec))  # It refuses unknown classes before any counting.
        return target

    def _scores(self, target: Axis) -> tuple[float, ...] | None:
        """Those of the classes in the training rows. They go by the target's `order`, if it has one."""
        scores, order = self._settings.scores, self._settings.order.get(target.name)
        if scores is None:
            return None
        classes = target.values if order is None else stated_values("order", order, self._specs[target.name])
        if len(scores) != len(classes):
            refuse("scores", f"there are {len(scores)} scores for the {len(classes)} classes of {target.name!r}.")
        if len(set(scores)) < min(len(scores), 2):
            refuse("scores", "they are all equal, so no split could be told from another.")
        return tuple(scores[classes.index(value)] for value in target.values)

    def _predictor(self, column: Surveyed, cuts: Mapping[str, list[Any]]) -> Axis:
        name = column.spec.name
        values = cuts[name] if name in cuts else column.categories(self._settings, limits.CATEGORIES, "predictors")
        return Axis(name=name, scale=self._scales[name] or "continuous", values=values)

    def _layout(self, census: Census) -> Layout:
        grids: dict[str, Grid] = {}
        for factor, extent in census.extents.items():
            if factor == "y" and self._scales[self._settings.target] != "continuous":
                continue
            if extent.largest > _LARGEST[factor]:
                name = getattr(self._settings, FACTOR_FIELDS[factor])
                reason = f"holds a number of size {extent.largest:g}; the limit is {_LARGEST[factor]:g}."
                refuse(FACTOR_FIELDS[factor], f"column {name!r} {reason}", column=name)
            most = _PRODUCT_BITS - sum(grid.bits for grid in grids.values()) if factor == "y" else _WEIGHT_BITS
            grids[factor] = Grid.holding(extent, most)
        return Layout(grids=grids, rows=census.rows)

    def _cuts(self, sample: Sample, census: Census, columns: Mapping[str, Surveyed]) -> dict[str, list[Any]]:
        """The cuts of each continuous predictor."""
        cuts = {name: stated_values("cuts", given, self._specs[name]) for name, given in self._settings.cuts.items()}
        grid = Grid.holding(census.extents["f"], 60 - census.rows.bit_length()) if sample.frequency else None
        bins = Bins(self._settings.bins, grid.step if grid else (1, 1))

        def settle(found: Mapping[str, Surveyed]) -> dict[str, list[Bracket] | None]:
            unsettled: dict[str, list[Bracket] | None] = {}
            for name, column in found.items():
                points, brackets = find_cuts(column.runs(), bins)
                if points is None:
                    unsettled[name] = brackets
                else:
                    cuts[name] = points
            return unsettled

        unknown = {name: column for name, column in columns.items() if name not in cuts}
        # The first survey counted rows, since the frequencies' grid was not yet known.
        waiting = iter((dict.fromkeys(unknown) if grid else settle(unknown)).items())
        while ranked := dict(islice(waiting, max(_RUNS_AT_ONCE // (4 * _RUNS * self._shards), 1))):
            runs = _RUNS
            while ranked:
                runs *= 2
                found = self._ask(Questions(sample=sample, ranked=ranked, runs=runs, bins=bins, frequency=grid)).columns
                ranked = settle({name: Surveyed(self._specs[name], found[name]) for name in ranked})
        return cuts
