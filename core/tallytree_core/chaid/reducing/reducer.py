"""The reduce step: merge the categories of each key's summed table, and tell the controller of the splits on offer."""

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Sums
from tallytree_core.chaid.offers import OFFER, Offers, rank_of
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.reducing.halt import Halt
from tallytree_core.chaid.reducing.merging import Rules, group_categories
from tallytree_core.chaid.reducing.moments import as_floats
from tallytree_core.chaid.shuffle import Keys
from tallytree_core.kernel import kernel
from tallytree_core.packing import starts_of


def reduce_keys(plan: Plan, rules: Rules, keys: Keys, tables: Sums, competitors: int, halt: Halt) -> Offers:
    """Node by node, the `competitors` most significant offers first."""
    sizes = plan.sizes[keys.predictors]
    starts = starts_of(sizes)
    found = group_categories(as_floats(tables, starts, plan.layout), starts, plan.ordinal[keys.predictors], rules, halt)

    offered = found.groups > 1
    log_adj_p = np.where(offered, found.log_adj_p, np.inf)
    ranked = rank_of(log_adj_p, log_adj_p.min(axis=0)).T.argsort(kind="stable")[:, :competitors]
    listed = np.arange(ranked.shape[1]) < offered.sum(axis=0)[:, None]
    predictors, nodes = ranked[listed], listed.nonzero()[0]
    table, lines = np.empty(len(nodes), OFFER), predictors * keys.nodes + nodes
    table["node"], table["predictor"] = keys.first_node + nodes, keys.first_predictor + predictors
    table["categories"] = sizes[predictors]
    for field in ("groups", "statistic", "df", "df2", "log_adj_p"):
        table[field] = getattr(found, field).take(lines)

    group_of = np.empty(table["categories"].sum(), np.int16)
    sums = np.zeros((table["groups"].sum(), *plan.cell_shape), np.int64)
    cells = np.require(tables, np.int64, ["C", "W"]).reshape(len(tables), keys.nodes, -1)
    _describe(cells, found.group_of, starts, lines, group_of, sums.reshape(len(sums), cells.shape[2]))
    cramped = np.flatnonzero(((found.present > 1) & ~offered).any(axis=0))
    return Offers(table, group_of, sums, (keys.first_node + cramped).astype(np.int32))


@kernel
def _describe(
    cells: Sums,
    found: NDArray[np.int16],
    starts: NDArray[np.int64],
    lines: NDArray[np.int64],
    group_of: NDArray[np.int16],
    sums: Sums,
) -> None:
    """For the keys at `lines`, one after another: each category's group, and each group's cells."""
    categories = groups = 0
    for line in lines:
        (predictor, node), first = divmod(line, cells.shape[1]), groups
        for row in range(starts[predictor], starts[predictor + 1]):
            group_of[categories] = group = found[row, node]
            categories, groups = categories + 1, max(groups, first + group + 1)
            for word in range(cells.shape[2] if group >= 0 else 0):
                sums[first + group, word] += cells[row, node, word]
