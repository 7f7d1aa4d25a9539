import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tallytree_schemas.counts import IndependenceQuery
from tests.counting.test_crosstab import random_frame, tabulator

pytestmark = pytest.mark.kernels


def independence(frame, **query):
    return tabulator(frame).independence(IndependenceQuery(**query))


def expanded(**counts):
    return pl.DataFrame([tuple(cell) for cell, n in counts.items() for _ in range(n)], ["x", "y"], orient="row")


def naive(frame, x, y, strata, statistic):
    total = df = 0
    for stratum in frame.fill_null(0).partition_by(strata) if strata else [frame.fill_null(0)]:
        observed = stats.contingency.crosstab(stratum[x], stratum[y]).count
        test = stats.chi2_contingency(observed, correction=False, lambda_=int(statistic == "pearson"))
        total, df = total + test.statistic, df + test.dof
    return total, df, stats.chi2.sf(total, df) if df else 1


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(1, 300),
    arities=st.lists(st.integers(1, 4), min_size=2, max_size=4),
    statistic=st.sampled_from(["pearson", "likelihood_ratio"]),
)
def test_it_agrees_with_scipy_stratum_by_stratum(seed, rows, arities, statistic):
    rng = np.random.default_rng(seed)
    frame = random_frame(rng, rows, arities)
    x, y, *strata = map(str, rng.permutation(frame.columns))
    found = independence(frame, x=x, y=y, given=strata, statistic=statistic)
    assert (found.statistic, found.df, found.p) == pytest.approx(naive(frame, x, y, strata, statistic), 1e-9, 1e-7)


def test_there_is_no_continuity_correction():
    found = independence(expanded(an=30, ay=10, bn=10, by=30), x="x", y="y")
    assert (found.statistic, found.df) == (20.0, 1)
    assert found.p == pytest.approx(7.744e-06, 1e-4)


@pytest.mark.parametrize("statistic", ["pearson", "likelihood_ratio"])
@pytest.mark.parametrize("query", [{"given": ["z"]}, {"where": {"x": "never"}}])
def test_strata_with_nothing_to_compare_give_p_one(statistic, query):
    frame = expanded(an=30, ay=10, bn=10, by=30).with_columns(z="x")
    found = independence(frame, x="x", y="y", statistic=statistic, **query)
    assert (found.statistic, found.df, found.p, found.log10_p) == (0, 0, 1, 0)


def test_log10_p_goes_on_where_p_underflows():
    found = independence(expanded(an=5000, by=5000), x="x", y="y")
    assert found.p == 0
    assert found.log10_p == pytest.approx((math.log(2) + stats.norm.logsf(100)) / math.log(10))
