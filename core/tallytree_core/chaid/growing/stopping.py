"""Why a node is a leaf, in sentences that name the limit, its value and the node's size."""

import math

from tallytree_core.chaid.planning.checks import size_limit
from tallytree_core.chaid.ties import exceeds
from tallytree_core.prose import size
from tallytree_schemas.settings import Size, TreeSettings


class StoppingRules:
    def __init__(self, settings: TreeSettings, total: float) -> None:
        """`total` is the size of the root."""
        self.settings = settings
        self._least = size_limit(settings.min_parent, total)
        self._min_parent = _limit("min_parent", settings.min_parent, total)
        self._children = f"children of at least {_limit('min_child', settings.min_child, total)}"

    def before_counting(self, n: float, depth: int, pure: bool) -> str | None:
        if exceeds(self._least, n):
            shown = size(n) if n < 0.99 * self._least - 0.1 else _exactly(n)
            return f"Its size, {shown}, is below {self._min_parent}."
        if pure:
            return f"The target is constant in it (size {size(n)})."
        if depth >= self.settings.max_depth:
            return f"It is at `max_depth` ({self.settings.max_depth}), with size {size(n)}."
        return None

    def insignificant(self, n: float, predictor: str, log_p: float) -> str | None:
        p, alpha = math.exp(log_p), self.settings.alpha_split
        if not exceeds(p, alpha):
            return None
        shown = next(text for digits in range(3, 18) if float(text := f"{p:.{digits}g}") > alpha)
        return (
            f"Its best split ({predictor}) has adjusted p {shown}, above `alpha_split` ({alpha}), with size {size(n)}."
        )

    def no_offer(self, n: float, cramped: bool) -> str:
        if cramped:
            return f"No predictor's groups divide its size, {size(n)}, into {self._children}."
        return f"Every predictor is constant in it (size {size(n)})."

    def cannot_force(self, n: float) -> str:
        return (
            f"`force_first` ({self.settings.force_first}) does not divide its size, {size(n)}, into {self._children}."
        )

    def declined(self, n: float) -> str:
        return f"The caller chose not to split it (size {size(n)})."


def _limit(field: str, given: Size, total: float) -> str:
    limit = _exactly(size_limit(given, total))
    return f"`{field}` ({given} of the rows, or {limit})" if isinstance(given, str) else f"`{field}` ({limit})"


def _exactly(n: float) -> str:
    return f"{n:,.12g}"
