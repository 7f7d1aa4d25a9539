"""The figures that a node reports. Its size, counts, mean and spread come from exact sums, rounded just once."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tallytree_core.chaid.exact import Layout
from tallytree_core.chaid.offers import Offer
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.ties import exceeds
from tallytree_core.scoring.structure import whole
from tallytree_schemas.trees import Weight


class Figures(NamedTuple):
    n: Weight
    pure: bool
    """Whether the target is constant."""
    counts: list[Weight] | None = None
    mean: float | None = None
    std_dev: float | None = None
    squares: float | None = None
    """Their sum, about the mean."""


class Describer:
    def __init__(self, layout: Layout) -> None:
        self._total = layout.total
        self._frequency_step = layout.step("f")
        self._target_step = layout.grids["y"].step if "y" in layout.grids else None

    def figures(self, cells: Sequence[Sequence[int]]) -> Figures:
        """`cells` has one for each class, or just one if the target is continuous."""
        sizes = [self._total(cell, "f") for cell in cells]
        size = sum(sizes)
        n = self._weight(size)
        if self._target_step is None:
            return Figures(n, size in sizes, list(map(self._weight, sizes)))
        (each, per), (rise, run), total = self._frequency_step, self._target_step, self._total(cells[0], "fy")
        spread = (size * self._total(cells[0], "fyy") - total * total) * each * rise * rise
        std_dev = None if spread else 0.0
        if exceeds(n, 1):
            std_dev = math.sqrt(spread / (size * run * run * (size * each - per)))
        return Figures(n, not spread, None, total * rise / (size * run), std_dev, spread / (size * run * run * per))

    def _weight(self, steps: int) -> Weight:
        each, per = self._frequency_step
        return whole(steps * each / per) if steps * each % per else steps * each // per


def reported_test(offer: Offer, plan: Plan) -> dict[str, Any]:
    """An offer's test, in the fields that a node and a competitor share."""
    return {
        "statistic": offer.statistic,
        "df": round(offer.df),
        "df2": whole(offer.df2) if plan.target.scale == "continuous" else None,
        "adj_p": math.exp(offer.log_adj_p),
        "log10_adj_p": offer.log_adj_p / math.log(10),
    }
