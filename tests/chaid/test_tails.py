"""Tail areas and Bonferroni multipliers, against scipy, closed forms and exact integers."""

import math

import numpy as np
import pytest
from scipy import special

from tallytree_core.chaid.reducing.bonferroni import FLOATING, FREE, log_multiplier
from tallytree_core.chaid.reducing.tails import log_chi2_tail, log_f_tail
from tests.chaid.twin_statistics import log_of, stirling

QUANTILES = [1e-250, 1e-30, 1e-6, 0.05, 0.3, 0.5, 0.7, 0.99, 1 - 1e-9]


@pytest.mark.parametrize("df", [1, 2, 3, 8, 57, 1000, 100_000])
def test_chi_square_agrees_with_scipy(df):
    for statistic in special.chdtri(df, QUANTILES).tolist():
        expected = log_of(special.chdtrc(df, statistic), special.chdtr(df, statistic))
        assert log_chi2_tail(statistic, df) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("df2", [0.3, 1, 2, 7.5, 199, 201, 100_000])
@pytest.mark.parametrize("df", [1, 2, 5, 40])
def test_f_agrees_with_scipy(df, df2):
    for statistic in [1e-6, 0.2, 0.99, 1, 1.3, 2.9, 3.1, 9, 25]:
        expected = log_of(special.fdtrc(df, df2, statistic), special.fdtr(df, df2, statistic))
        assert log_f_tail(statistic, df, df2) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("statistic", [1199, 1201, 1e4, 1e9, 1e200])
def test_tails_hold_far_past_underflow(statistic):
    assert log_chi2_tail(statistic, 1) == pytest.approx(math.log(2) + special.log_ndtr(-(statistic**0.5)), rel=1e-13)
    assert log_chi2_tail(statistic, 4) == pytest.approx(math.log1p(statistic / 2) - statistic / 2, rel=1e-13)
    for df2 in (3, 1e4, 2e9):
        assert log_f_tail(statistic, 2, df2) == pytest.approx(-df2 / 2 * math.log1p(2 * statistic / df2), rel=1e-12)


def test_f_becomes_chi_square_as_df2_grows():
    for statistic in np.geomspace(0.01, 100, 9).tolist():
        assert log_f_tail(statistic, 3, 1e15) == pytest.approx(log_chi2_tail(3 * statistic, 3), rel=1e-11)


def test_the_ends():
    assert log_chi2_tail(0, 3) == log_chi2_tail(0, 0) == log_f_tail(0, 1, 5) == log_f_tail(2, 1, 0) == 0
    assert log_chi2_tail(math.inf, 3) == log_f_tail(math.inf, 1, 0) == -math.inf


def test_stirling_numbers_agree_with_exact_integers():
    cases = [(c, r) for c in range(2, 40) for r in range(2, c + 1)] + [(700, 350), (4043, 2), (4043, 155), (9999, 30)]
    for c, r in cases:
        assert log_multiplier(FREE, c, r, False) == pytest.approx(math.log(stirling(c, r)), rel=1e-12, abs=0)
    assert log_multiplier(FREE, 10_000, 9_999, False) == pytest.approx(math.log(math.comb(10_000, 2)), rel=1e-10)


def test_ten_bins_and_missing_have_the_multipliers_that_spss_modeler_shows():
    assert [math.exp(log_multiplier(FLOATING, 11, r, False)) for r in (2, 3)] == pytest.approx([19, 117])
