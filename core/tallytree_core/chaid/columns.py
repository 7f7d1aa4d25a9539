"""What a column is to a tree: its scale, its categories, and whether it is worth a place among the predictors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tallytree_core.chaid.binning import Runs
from tallytree_core.chaid.checks import DATES, NUMBERS, refuse, stated_values
from tallytree_core.chaid.survey import Found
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
    if spec.scale and (spec.scale != "continuous" or spec.type in NUMBERS + DATES):
        return spec.scale, "the file declares it so"
    if spec.type in NUMBERS:
        return None, None
    if spec.type in DATES:
        return "continuous", "it holds dates"
    if spec.order is not None:
        return "ordinal", "its categories have a declared order"
    return "nominal", "it holds text" if spec.type == "text" else "it holds true and false"


@dataclass
class Surveyed:
    """A column in the training rows."""

    spec: ColumnSpec
    found: Found

    @property
    def missing(self) -> int:
        return self.found.counts.get(None, 0)

    @cached_property
    def values(self) -> list[Any]:
        """Those that the shards named, ascending: all of them unless some are `unlisted`."""
        values = self.found.counts.keys() - {None}
        for runs in self.found.runs:
            values.update(runs.single_values().tolist())
        ascending = sorted(values)
        return [value + 0.0 for value in ascending] if self.spec.type == "number" else ascending  # No -0.0.

    @property
    def distinct(self) -> int:
        """An upper bound, if some are unlisted."""
        return len(self.values) + self.found.unlisted

    def runs(self) -> Runs:
        counts = {value: count for value, count in self.found.counts.items() if value is not None}
        if self.found.runs and not counts:
            return Runs.joined(self.found.runs)
        values = np.array(list(counts), np.float64 if self.spec.type == "number" else np.int64)
        return Runs.joined([Runs(values, values, np.array(list(counts.values()), np.int64)), *self.found.runs])

    def scale_by_values(self, is_target: bool) -> tuple[Scale, str]:
        if self.distinct > FEW_WHOLE_NUMBERS:
            return "continuous", f"it holds more than {FEW_WHOLE_NUMBERS} different numbers"
        if self.spec.type == "number" and not all(value.is_integer() for value in self.values):
            return "continuous", "it holds fractional numbers"
        return "nominal" if is_target else "ordinal", f"it holds at most {FEW_WHOLE_NUMBERS} different whole numbers"

    def useless(self, rows: int, dataset_rows: int) -> str | None:
        """Why it is no predictor, unless asked for. It has `rows` training rows."""
        if self.distinct + bool(self.missing) < 2:
            return "it is always missing" if self.missing else CONSTANT
        if self.distinct >= max(_NEARLY_UNIQUE * (rows - self.missing), _FEWEST_IDENTIFIERS):
            if self.spec.type == "text":
                return "it is an identifier: its text is nearly unique to each row"
            if self.spec.type in NUMBERS and self.distinct >= rows and self._numbers_rows(rows, dataset_rows):
                return "it is an identifier: it numbers the rows"
        return None

    def _numbers_rows(self, rows: int, dataset_rows: int) -> bool:
        lows, highs, _ = self.runs()
        if not np.isfinite(highs).all() or (highs % 1).any() or (lows % 1).any():
            return False
        first = lows.min().item()
        span = highs.max().item() - first + 1
        # Measurements would not be all different and so dense: by chance, rows² / (2 span) pairs would agree.
        return bool((span == rows and first in (0, 1)) or rows <= span <= min(2 * dataset_rows, rows * rows / 100))

    def categories(self, settings: TreeSettings, most: int, field: str) -> list[Any]:
        """Its values, in order."""
        name, what = self.spec.name, "classes" if field == "target" else "categories"
        advice = "Group them first, or " + ("choose another target." if field == "target" else "leave it out.")
        LimitExceeded.check(self.distinct, most, f"{what} in column {name!r}", advice, field=field, column=name)
        if name not in settings.order and self.spec.order is None:
            return self.values
        order = stated_values("order", settings.order[name], self.spec) if name in settings.order else self.spec.order
        places = {value: place for place, value in enumerate(order or [])}
        if name in settings.order and (absent := [value for value in self.values if value not in places]):
            some = "" if self.spec.type in DATES else f", such as {absent[0]!r}"
            refuse("order", f"{len(absent):,} of the values of {name!r} are not in its order{some}.", column=name)
        return sorted(self.values, key=lambda value: places.get(value, len(places)))
