"""Rounding never invents a category, a variance or a winner."""

import statistics
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallytree_core.chaid.exact import Extent, Grid, Layout
from tallytree_core.chaid.reducing.moments import as_floats
from tests.growth.tables import grow

pytestmark = pytest.mark.kernels

ANY_SIZE = {"min_parent": 2, "min_child": 1}
numbers = st.floats(1e-9, 1e15) | st.floats(-1e15, -1e-9) | st.integers(-999, 999).map(lambda n: n / 100)
weights = st.floats(1e-3, 1e3) | st.integers(1, 50).map(float)


@given(st.lists(st.tuples(weights, weights, numbers), min_size=1, max_size=20), st.sampled_from([20, 2**31 - 1]))
def test_sums_and_moments_are_those_of_exact_arithmetic(rows, most_rows):
    columns = dict(zip("fwy", map(np.array, zip(*rows, strict=True)), strict=True))
    grids = {factor: Grid.holding(Extent.of(values), 200) for factor, values in columns.items()}
    layout, steps = Layout(grids=grids, rows=most_rows), {k: grids[k].steps(columns[k]) for k in columns}
    for factor, values in columns.items():
        assert [float(int(step) * Fraction(*grids[factor].step)) for step in steps[factor]] == values.tolist()
    terms = layout.terms(np.array(list(steps.values())))
    assert int(np.abs(terms).max()) * most_rows < 2**63

    whole = [(int(f) * int(w), int(y)) for f, w, y in zip(*steps.values(), strict=True)]
    size, total, squares = (sum(weight * y**power for weight, y in whole) for power in range(3))
    cell = terms.sum(axis=0)
    assert [layout.totals(cell[None], product)[0] for product in ("fw", "fwy", "fwyy")] == [size, total, squares]
    centred = (squares - Fraction(total * total, size)) * Fraction(*layout.step("fw"))
    assert as_floats(cell[None, None, None], np.array([0, 1]), layout)[0, 0, 3] == pytest.approx(
        float(centred), rel=1e-14, abs=0
    )


@pytest.mark.parametrize(("weight", "rows"), [(0.1, 1000), (1 / 3, 300), (100 / 700, 700)])
def test_fractions_that_sum_to_the_limit_reach_it(weight, rows):
    half = ["a", "b"] * (rows // 2)
    tree = grow({"x": half, "y": half, "f": [weight] * rows}, frequency="f")
    assert [node.n for node in tree.nodes] == pytest.approx([100, 50, 50], rel=1e-15)


def test_a_size_just_under_the_limit_is_shown_as_under_it():
    (root,) = grow({"x": ["a", "b"], "y": ["a", "b"], "f": [50.0, 49.999]}, frequency="f").nodes
    assert root.stop_reason == "Its size, 99.999, is below `min_parent` (100)."


@pytest.mark.parametrize("value", [0.1, 1 / 3, 1e9 + 1 / 3, -2.5e-13 / 7])
def test_equal_values_have_no_variance_and_their_categories_merge(value):
    x = ["a"] * 3 + ["b"] * 7 + ["c"] * 11 + ["d"] * 5
    f = np.random.default_rng(0).uniform(1, 2, 26)
    tree = grow({"x": x, "y": [value] * 21 + [value * 1.5] * 5, "f": f}, frequency="f", **ANY_SIZE)
    root, equal, _ = tree.nodes
    assert (equal.condition.values, equal.mean, equal.std_dev) == (["a", "b", "c"], value, 0)
    assert (root.statistic, tree.risk.estimate) == (np.inf, 0)


def test_a_huge_offset_changes_no_test():
    chance = np.random.default_rng(0)
    x = chance.integers(0, 6, 2000)
    y = np.rint((x // 2 + chance.normal(size=2000)) * 8) / 2**20
    plain, shifted = grow({"x": x, "y": y}), grow({"x": x, "y": 1e9 + y})
    assert len(plain.nodes) == 4
    for ours, theirs in zip(shifted.nodes, plain.nodes, strict=True):
        assert (ours.condition, ours.std_dev) == (theirs.condition, theirs.std_dev)
    assert shifted.nodes[0].statistic == pytest.approx(plain.nodes[0].statistic, rel=1e-12)


def test_an_outlier_does_not_blur_the_other_nodes():
    chance = np.random.default_rng(0)
    x = chance.integers(0, 2, 400)
    y = x * 1e-3 + chance.normal(size=400) * 1e-3
    data = {"odd": [False] * 400 + [True] * 2, "x": [*x, 0, 1], "y": [*y, 1e30, 1e30]}
    nodes, alone = grow(data, **ANY_SIZE).nodes, grow({"x": x, "y": y}).nodes
    assert (nodes[1].mean, nodes[1].statistic) == pytest.approx((alone[0].mean, alone[0].statistic), rel=1e-13)
    assert nodes[1].std_dev == pytest.approx(statistics.stdev(y), rel=1e-14)


@pytest.mark.parametrize("predictors", [["x", "mirror"], ["mirror", "x"]])
def test_of_tied_predictors_the_first_listed_wins(predictors):
    chance = np.random.default_rng(0)
    x = chance.integers(0, 7, 3000)
    data = {"x": x, "mirror": -x, "y": x + chance.normal(size=3000), "f": chance.uniform(0.1, 1, 3000)}
    assert grow(data, predictors=predictors, frequency="f").nodes[0].split_predictor == predictors[0]
