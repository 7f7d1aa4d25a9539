"""Whether x and y are independent within each stratum of the given columns."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.reducing.tails import log_chi2_tail
from tallytree_core.crosstab.tally import Cells, sort_keys
from tallytree_core.kernel import kernel
from tallytree_schemas.base import Statistic
from tallytree_schemas.counts import IndependenceResult


def independence_test(cells: Cells, sizes: Sequence[int], statistic: Statistic, version: int) -> IndependenceResult:
    """Test cells whose columns are x, y and then the given ones.

    Each stratum adds (values of x - 1)(values of y - 1) to df, counting only the values that occur in it.
    """
    x, y, *given = cells.codes
    strata = sort_keys(given, sizes[2:]) if given else np.zeros(x.size, np.uint16)
    order = np.argsort(strata, kind="stable")
    value, df = _sum_strata(
        strata[order].astype(np.uint64),
        x[order].astype(np.uint32),
        y[order].astype(np.uint32),
        cells.counts[order],
        np.zeros(sizes[0], np.int64),  # tally keeps each column's codes below its size.
        np.zeros(sizes[1], np.int64),
        statistic == "pearson",
    )
    log_p = log_chi2_tail(value, df) if df else 0.0
    return IndependenceResult(statistic=value, df=df, p=math.exp(log_p), log10_p=log_p / math.log(10), version=version)


@kernel
def _sum_strata(
    strata: NDArray[np.uint64],
    x: NDArray[np.uint32],
    y: NDArray[np.uint32],
    counts: NDArray[np.int64],
    x_totals: NDArray[np.int64],
    y_totals: NDArray[np.int64],
    pearson: bool,
) -> tuple[float, int]:
    statistic, df, start = 0.0, 0, 0
    while start < counts.size:
        end, n, xs, ys = start, 0, 0, 0
        while end < counts.size and strata[end] == strata[start]:
            xs += x_totals[x[end]] == 0
            ys += y_totals[y[end]] == 0
            x_totals[x[end]] += counts[end]
            y_totals[y[end]] += counts[end]
            n += counts[end]
            end += 1
        df += (xs - 1) * (ys - 1)
        # Expected counts are kept times n, in whole numbers, so that exact independence gives exactly 0.
        in_empty_cells = n * n
        for cell in range(start, end):
            expected = x_totals[x[cell]] * y_totals[y[cell]]
            excess = float(counts[cell] * n - expected)
            in_empty_cells -= expected
            statistic += excess**2 / expected / n if pearson else 2 * counts[cell] * math.log1p(excess / expected)
        if pearson:
            statistic += in_empty_cells / n
        for cell in range(start, end):
            x_totals[x[cell]] = y_totals[y[cell]] = 0
        start = end
    return max(statistic, 0.0), df
