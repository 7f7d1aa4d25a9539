"""The shuffle: how a level's keys (predictor, node) are divided into batches, and each batch among the reducers."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.plan import Plan

_REDUCER_STEPS = 1_000_000, 200_000_000  # Less is not worth a task of its own; more would delay cancelling.
_NODES_EACH = 16  # So many nodes cost a reducer about as much as any others.


class Keys(NamedTuple):
    """Each of a range of predictors with each of a range of the level's open nodes."""

    first_predictor: int
    end_predictor: int
    first_node: int
    end_node: int

    @property
    def predictors(self) -> slice:
        return slice(self.first_predictor, self.end_predictor)

    @property
    def nodes(self) -> int:
        return self.end_node - self.first_node

    def by_nodes(self, parts: int) -> list["Keys"]:
        edges = [self.first_node + self.nodes * part // parts for part in range(parts + 1)]
        return [Keys(self.first_predictor, self.end_predictor, *nodes) for nodes in pairwise(edges)]

    def shape(self, plan: Plan) -> tuple[int, ...]:
        """Of their tables: all the predictors' categories, by nodes, by classes, by lanes."""
        return int(plan.sizes[self.predictors].sum()), self.nodes, *plan.cell_shape

    def within(self, outer: "Keys", plan: Plan) -> tuple[slice, slice]:
        """Where their tables are among those of `outer`."""
        base, node = plan.starts[outer.first_predictor], outer.first_node
        categories = slice(plan.starts[self.first_predictor] - base, plan.starts[self.end_predictor] - base)
        return categories, slice(self.first_node - node, self.end_node - node)


def add_up(local: Sequence[NDArray[np.integer]]) -> NDArray[np.int64]:
    """The global tables, from each mapper's local ones."""
    total = local[0].astype(np.int64, order="C")
    for tables in local[1:]:
        total += tables
    return total


def batches(plan: Plan, nodes: int, most_bytes: int) -> list[Keys]:
    """A level's keys, in batches whose tables take about `most_bytes` at most."""
    costs = 8.0 * plan.sizes * math.prod(plan.cell_shape)
    return _divide(Keys(0, len(costs), 0, nodes), costs, math.ceil(costs.sum() * nodes / most_bytes))


def reducers(plan: Plan, batch: Keys, slots: int) -> list[Keys]:
    """Each reducer's keys. One that has all of a node's predictors sends only the best, so nodes are divided first."""
    costs, (least, most) = _steps(plan)[batch.predictors], _REDUCER_STEPS
    steps = costs.sum() * batch.nodes
    parts = min(math.ceil(steps / least), slots * math.ceil(steps / (most * slots)))
    return batch.by_nodes(parts) if batch.nodes >= _NODES_EACH * parts else _divide(batch, costs, parts)


def _steps(plan: Plan) -> NDArray[np.float64]:
    """Roughly what each predictor's key costs to merge, in steps of about a nanosecond."""
    fitted = plan.classes > 1 and "w" in plan.layout.grids
    pair = plan.classes * (200 if fitted else 40 if plan.target.scale == "ordinal" else 15) if plan.classes > 1 else 80
    # A nominal category is compared with a share of the others, which is least where neighbours alone will do.
    share = 0.003 if plan.classes == 2 and not fitted else 0.03
    return np.asarray(plan.sizes * pair * np.where(plan.ordinal, 3, 3 + share * plan.sizes))


def _divide(keys: Keys, costs: NDArray[np.float64], parts: int) -> list[Keys]:
    """About `parts` parts of like cost, given that of each predictor's keys. A dear predictor is divided by nodes."""
    if parts == 1:
        return [keys]
    shares = costs * (parts / costs.sum())
    dear = shares > 1.01
    part_of = np.floor(np.cumsum(shares) - shares / 2)
    breaks = np.flatnonzero((np.diff(part_of) > 0) | dear[1:] | dear[:-1]) + 1
    divided = []
    for first, end in pairwise([0, *breaks.tolist(), len(costs)]):
        part = keys._replace(first_predictor=keys.first_predictor + first, end_predictor=keys.first_predictor + end)
        divided += part.by_nodes(min(math.ceil(shares[first]), keys.nodes) if dear[first] else 1)
    return divided
