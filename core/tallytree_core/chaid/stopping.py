"""Why a node is a leaf, in sentences that name the limit, its value and the node's size."""

import math
from dataclasses import dataclass

from tallytree_core.chaid.checks import size_limit
from tallytree_core.chaid.ties import exceeds
from tallytree_core.export.wording import size
from tallytree_schemas.settings import TreeSettings


@dataclass(frozen=True)
class StoppingRules:
    settings: TreeSettings
    total: float
    """The size of the root."""

    def before_counting(self, n: float, depth: int, pure: bool) -> str | None:
        least = size_limit(self.settings.min_parent, self.total)
        if exceeds(least, n):
            shown = size(n) if n < 0.99 * least - 0.1 else _exactly(n)
            return f"Its size, {shown}, is below {self._limit('min_parent')}."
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
            return f"No predictor's groups divide its size, {size(n)}, into {self._children()}."
        return f"Every predictor is constant in it (size {size(n)})."

    def cannot_force(self, n: float) -> str:
        return (
            f"`force_first` ({self.settings.force_first}) does not divide its size, {size(n)}, into {self._children()}."
        )

    def declined(self, n: float) -> str:
        return f"The caller chose not to split it (size {size(n)})."

    def _children(self) -> str:
        return f"children of at least {self._limit('min_child')}"

    def _limit(self, field: str) -> str:
        given = getattr(self.settings, field)
        limit = _exactly(size_limit(given, self.total))
        return f"`{field}` ({given} of the rows, or {limit})" if isinstance(given, str) else f"`{field}` ({limit})"


def _exactly(n: float) -> str:
    return f"{n:,.12g}"
