"""What a column is to a tree: its scale, its categories, and whether it is worth a place among the predictors."""

from typing import Any

import numpy as np

from tallytree_core.chaid.planning.binning import Runs
from tallytree_core.chaid.planning.checks import refuse, stated_values
from tallytree_core.chaid.planning.survey import Found
from tallytree_core.table.values import MOMENTS, NUMBERS
from tallytree_schemas import limits
from tallytree_schemas.base import Scale
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import LimitExceeded
from tallytree_schemas.settings import TreeSettings

CONSTANT = "it is constant"
FEW_WHOLE_NUMBERS = 10
_NEARLY_UNIQUE = 0.9
_FEWEST_IDENTIFIERS = 20


def settled_scale(settings: TreeSettings, spec: ColumnSpec) -> tuple[Scale | None, str | None]:
    """A column's scale, or None if its values must decide; and the reason, unless the settings gave it."""
    name = spec.name
    if name in settings.order:
        return "ordinal", None
    if name in settings.cuts:
        return "continuous", None
    if name in settings.types:
        unordered = settings.types[name] == "ordinal" and spec.type == "text" and spec.order is None
        return settings.types[name], "no order was given, so its text is sorted" if unordered else None
    if spec.scale and (spec.scale != "continuous" or spec.type in NUMBERS + MOMENTS):
        return spec.scale, "the file declares it so"
    if spec.type in NUMBERS:
        return None, None
    if spec.type in MOMENTS:
        return "continuous", "it holds dates"
    if spec.order is not None:
        return "ordinal", "its categories have a declared order"
    return "nominal", "it holds text" if spec.type == "text" else "it holds true and false"


class Surveyed:
    """A column in the training rows."""

    def __init__(self, spec: ColumnSpec, found: Found) -> None:
        self.spec, self._found, self.missing = spec, found, found.missing
        values = found.listed or dict.fromkeys(value for value, _ in found.weighed)
        for runs in found.runs:
            values |= dict.fromkeys(runs.single_values().tolist())
        values.pop(None, None)
        self._values = values
        """Those that the shards named: all of them unless some are unlisted."""
        self.distinct = len(values) + found.unlisted
        """An upper bound, if it `may_count_twice`."""

    def may_count_twice(self) -> bool:
        """Whether several shards may hold the same unlisted value."""
        if not self._found.unlisted or not self._found.runs:
            return bool(self._found.unlisted)
        lows, highs, _ = self.runs()
        return bool((np.sort(lows)[1:] <= np.sort(highs)[:-1]).any())

    def recount(self, hashed: Found) -> None:
        """Count each value once. With some hashes unsent, that is an estimate from the share of repeats in the rest."""
        hashes = np.sort(np.concatenate(hashed.hashes))
        held, repeats = len(hashes) + hashed.unlisted, int(np.count_nonzero(hashes[1:] == hashes[:-1]))
        self.distinct = min(self.distinct, held - held * repeats // max(len(hashes), 1))

    def runs(self) -> Runs:
        weighed, runs = self._found.weighed, self._found.runs
        if runs and not weighed:
            return Runs.joined(runs)
        values = np.array([value for value, _ in weighed], np.float64 if self.spec.type == "number" else np.int64)
        return Runs.joined([Runs(values, values, np.array([weight for _, weight in weighed], np.int64)), *runs])

    def scale_by_values(self, is_target: bool) -> tuple[Scale, str]:
        if self.distinct > FEW_WHOLE_NUMBERS:
            return "continuous", f"it holds more than {FEW_WHOLE_NUMBERS} different numbers"
        if self.spec.type == "number" and not all(value.is_integer() for value in self._values):
            return "continuous", "it holds fractional numbers"
        return "nominal" if is_target else "ordinal", f"it holds at most {FEW_WHOLE_NUMBERS} different whole numbers"

    def useless(self, rows: int, dataset_rows: int) -> str | None:
        """Why it is no predictor, unless asked for. It has `rows` training rows."""
        if self.distinct + bool(self.missing) < 2:
            return "it is always missing" if self.missing else CONSTANT
        if self.distinct >= max(_NEARLY_UNIQUE * (rows - self.missing), _FEWEST_IDENTIFIERS):
            if self.spec.type == "text":
                return "it is an identifier: its text is nearly unique to each row"
            if self.spec.type == "integer" and self.spec.scale == "nominal":
                return "it is an identifier: its codes are nearly unique to each row"
            if self.spec.type in NUMBERS and self.distinct >= rows and self._numbers_rows(rows, dataset_rows):
                return "it is an identifier: it numbers the rows"
        return None

    def _numbers_rows(self, rows: int, dataset_rows: int) -> bool:
        if self.spec.scale not in ("nominal", "ordinal"):
            lows, highs, _ = self.runs()
        elif self.distinct > limits.CATEGORIES:  # Too many to be the categories that their file calls them.
            return self.spec.type == "integer"
        else:
            lows = highs = np.array(list(self._values))
        if not np.isfinite(highs).all() or (highs % 1).any() or (lows % 1).any():
            return False
        first = lows.min().item()
        span = highs.max().item() - first + 1
        # Measurements would not be all different and so dense: by chance, rows² / (2 span) pairs would agree.
        return bool((span == rows and first in (0, 1)) or rows <= span <= min(2 * dataset_rows, rows * rows / 100))

    def categories(self, settings: TreeSettings, most: int, field: str) -> list[Any]:
        """Its values, in order."""
        name = self.spec.name
        if self.distinct > most:
            what, advice = ("classes", "choose another target") if field == "target" else ("categories", "leave it out")
            advice = f"Group them first, or {advice}."
            LimitExceeded.check(self.distinct, most, f"{what} in column {name!r}", advice, field=field, column=name)
        values = sorted(self._values)
        if self.spec.type == "number":
            values = [value + 0.0 for value in values]  # No -0.0.
        if name not in settings.order and self.spec.order is None:
            return values
        order = stated_values("order", settings.order[name], self.spec) if name in settings.order else self.spec.order
        places = {value: place for place, value in enumerate(order or [])}
        if name in settings.order and (absent := [value for value in values if value not in places]):
            some = "" if self.spec.type in MOMENTS else f", such as {absent[0]!r}"
            refuse("order", f"{len(absent):,} of the values of {name!r} are not in its order{some}.", column=name)
        return sorted(values, key=lambda value: places.get(value, len(places)))
