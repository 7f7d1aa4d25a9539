"""Whether the target is distributed in each leaf's new rows as it was in its training rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, fdtrc, gammaln

from tallytree_schemas.trees import Node


def drift_p(leaves: Sequence[Node], lines: NDArray[np.float64]) -> NDArray[np.float64]:
    """The unadjusted p of a two-sample test for each leaf, from its line of a tally. With nothing to test, p is 1."""
    with np.errstate(divide="ignore", invalid="ignore"):
        p = _same_mean(leaves, lines) if leaves[0].counts is None else _same_rates(leaves, lines)
    return np.nan_to_num(p, nan=1.0)


def _same_rates(leaves: Sequence[Node], lines: NDArray[np.float64]) -> NDArray[np.float64]:
    tables = np.stack([np.array([[*(leaf.counts or []), 0] for leaf in leaves]), lines], axis=1)
    samples, classes, n = tables.sum(axis=2), tables.sum(axis=1), tables.sum(axis=(1, 2))
    expected = samples[:, :, None] * classes[:, None, :] / n[:, None, None]
    pearson = np.nansum((tables - expected) ** 2 / expected, axis=(1, 2))
    p = chdtrc(np.maximum(np.count_nonzero(classes, axis=1) - 1, 1), pearson)
    # With few new rows, one of a rare class sends Pearson's p far too low. An exact test's p is never below the
    # chance of the observed table itself, so that chance is a floor.
    margins = gammaln(samples + 1).sum(axis=1) + gammaln(classes + 1).sum(axis=1)
    return np.asarray(np.maximum(p, np.exp(margins - gammaln(n + 1) - gammaln(tables + 1).sum(axis=(1, 2)))))


def _same_mean(leaves: Sequence[Node], lines: NDArray[np.float64]) -> NDArray[np.float64]:
    trained, std_dev = np.array([(leaf.n, leaf.std_dev or 0) for leaf in leaves], np.float64).T
    n, total, squares, _ = lines.T
    shift, df = total / n, trained + n - 2
    within = std_dev**2 * np.maximum(trained - 1, 0) + np.maximum(squares - total * shift, 0)
    between = shift**2 * trained * n / (trained + n)
    return np.asarray(fdtrc(1, df, between * df / within))
