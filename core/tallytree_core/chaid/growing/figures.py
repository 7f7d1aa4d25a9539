"""The figures that a node reports. Its size, counts, mean and spread come from exact sums, rounded just once."""

import math
from itertools import repeat
from typing import Any, NamedTuple

from tallytree_core.chaid.exact import Layout, Ratio, Sums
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
    """About the mean."""


class Describer:
    def __init__(self, layout: Layout) -> None:
        self._totals = layout.totals
        self._frequency_step = layout.step("f")
        self._target_step = layout.grids["y"].step if "y" in layout.grids else None

    def figures(self, cells: Sums) -> list[Figures]:
        """Of each group in `cells`, which is groups by classes by lanes."""
        if self._target_step is None:
            return list(map(self._of_classes, self._totals(cells, "f")))
        sums = [self._totals(cells[:, 0], product) for product in ("f", "fy", "fyy")]
        return list(map(self._of_numbers, *sums, repeat(self._target_step)))

    def _of_classes(self, sizes: list[int]) -> Figures:
        size = sum(sizes)
        return Figures(self._weight(size), size in sizes, list(map(self._weight, sizes)))

    def _of_numbers(self, size: int, total: int, squares: int, step: Ratio) -> Figures:
        n, (each, per), (rise, run) = self._weight(size), self._frequency_step, step
        spread = (size * squares - total * total) * each * rise * rise
        std_dev = None if spread else 0.0
        if exceeds(n, 1):
            std_dev = math.sqrt(spread / (size * run * run * (size * each - per)))
        mean, about_mean = total * rise / (size * run), spread / (size * run * run * per)
        return Figures(n, not spread, mean=mean, std_dev=std_dev, squares=about_mean)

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
