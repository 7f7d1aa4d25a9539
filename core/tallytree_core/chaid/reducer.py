"""The reduce step: sum each key's tables, merge its categories, and tell the controller of the splits on offer."""

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.counting import Sums
from tallytree_core.chaid.merging import Rules, Verdict, group_categories
from tallytree_core.chaid.moments import as_floats
from tallytree_core.chaid.offers import OFFER, Offers
from tallytree_core.chaid.packing import starts_of
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.shuffle import Keys
from tallytree_core.kernel import kernel


def reduce_keys(plan: Plan, rules: Rules, keys: Keys, tables: Sums) -> Offers:
    cells = np.require(tables.swapaxes(0, 1), requirements=["C", "W"]).reshape(-1, *plan.cell_shape)
    sizes = np.tile(plan.sizes[keys.predictors], keys.nodes)
    starts, ordinal = starts_of(sizes), np.tile(plan.ordinal[keys.predictors], keys.nodes)
    found = group_categories(as_floats(cells, starts, plan.layout), starts, ordinal, rules)

    table = np.empty(len(sizes), OFFER)
    table["node"], table["predictor"] = np.divmod(np.arange(len(sizes)), len(sizes) // keys.nodes)
    table["node"] += keys.first_node
    table["predictor"] += keys.first_predictor
    table["categories"] = sizes
    for field in ("groups", "statistic", "df", "df2", "log_adj_p"):
        table[field] = getattr(found, field)
    offered = found.verdict == Verdict.CANDIDATE
    firsts = starts_of(found.groups * offered)
    sums = np.zeros((firsts[-1], *plan.cell_shape), np.int64)
    _sum_groups(cells.reshape(len(cells), -1), starts, found.group_of, firsts, sums.reshape(len(sums), cells[0].size))
    cramped = np.unique(table["node"][found.verdict == Verdict.TOO_SMALL])
    return Offers(table.compress(offered), found.group_of[offered.repeat(sizes)].astype(np.int16), sums, cramped)


@kernel
def _sum_groups(
    cells: Sums, starts: NDArray[np.int64], group_of: NDArray[np.int32], firsts: NDArray[np.int64], sums: Sums
) -> None:
    for key in range(len(starts) - 1):
        for row in range(starts[key], starts[key + 1]):
            if group_of[row] >= 0 and firsts[key + 1] > firsts[key]:
                for word in range(cells.shape[1]):
                    sums[firsts[key] + group_of[row], word] += cells[row, word]
