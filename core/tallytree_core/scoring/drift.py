"""Whether the target is distributed in a leaf's new rows as it was in its training rows."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, fdtrc, gammaln

from tallytree_schemas.trees import Node


def drift_p(leaf: Node, line: NDArray[np.float64]) -> float:
    """The unadjusted p of a two-sample test. `line` is the leaf's line of a tally, and not empty."""
    if leaf.counts is None:
        return _same_mean(leaf, line)
    return _same_rates(np.array([[*leaf.counts, 0], line]))


def _same_rates(table: NDArray[np.float64]) -> float:
    table = table[:, table.any(axis=0)]
    if table.shape[1] < 2:
        return 1.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    p = float(chdtrc(table.shape[1] - 1, ((table - expected) ** 2 / expected).sum()))
    # With few new rows, one of a rare class sends Pearson's p far too low. An exact test's p is never below the
    # chance of the observed table itself, so that chance is a floor.
    margins = gammaln(table.sum(axis=0) + 1).sum() + gammaln(table.sum(axis=1) + 1).sum()
    return max(p, float(np.exp(margins - gammaln(table.sum() + 1) - gammaln(table + 1).sum())))


def _same_mean(leaf: Node, line: NDArray[np.float64]) -> float:
    n, total, squares, _ = line.tolist()
    shift, df = total / n, leaf.n + n - 2
    if df <= 0 or not shift:
        return 1.0
    within = (leaf.std_dev or 0) ** 2 * max(leaf.n - 1, 0) + max(squares - total * shift, 0)
    between = shift * shift * leaf.n * n / (leaf.n + n)
    return float(fdtrc(1, df, between * df / within)) if within else 0.0
