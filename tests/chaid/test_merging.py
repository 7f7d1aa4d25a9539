"""The merging kernel, held to the naive twin and to tables worked by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special

from tallytree_core.chaid.offers import OFFER, Ballot, Offers
from tallytree_core.chaid.reducing.fitting import bracket
from tallytree_core.chaid.reducing.halt import new_halt
from tallytree_core.chaid.reducing.merging import Groupings, Rules, _test_for, group_categories
from tallytree_core.chaid.reducing.pairs import bounds
from tallytree_core.chaid.reducing.resplit import EVERY_SUBSET_UP_TO, _best_division, new_divider
from tallytree_core.chaid.reducing.tails import log_chi2_tail, log_f_tail
from tests.chaid.twin_statistics import Grouper, g_squared, mean_of, size

pytestmark = pytest.mark.kernels

TARGETS = {
    "binary": {"target": "nominal", "classes": 2},
    "pearson": {"target": "nominal", "classes": 4},
    "likelihood_ratio": {"target": "nominal", "classes": 3, "statistic": "likelihood_ratio"},
    "ordinal": {"target": "ordinal", "classes": 3},
    "scored": {"target": "ordinal", "classes": 4, "scores": (0.0, 1.0, 2.5, 5.0)},
    "continuous": {"target": "continuous"},
}
METHODS = {"chaid": {}, "exhaustive": {"method": "exhaustive"}, "resplit": {"resplit": True}}


def random_key(rng, rules, categories, most_rows):
    """Each category's rows. Few rows and few distinct weights make for many ties."""
    frequencies = [1.0] if rng.random() < 0.5 else [0.1, 0.7, 1.0, 2.3]
    weights = [0.5, 1.0, 3.0] if rules.case_weights else [1.0]
    values = np.arange(rules.classes) if rules.classes else np.array([0.1, 0.2, 0.3, 0.7, 1.1])
    shares = rng.dirichlet(np.full(len(values), 2.0), 3)
    key = []
    for _ in range(categories + 1):
        n = rng.integers(most_rows + 1) * (rng.random() < 0.85)
        drawn = rng.choice(values, n, p=shares[rng.integers(3)]), rng.choice(frequencies, n), rng.choice(weights, n)
        key.append(list(zip(*(column.tolist() for column in drawn), strict=True)))
    return key


def table_row(rows, rules):
    if rules.target == "continuous":
        mean = mean_of(rows) if rows else 0.0
        return [size(rows), sum(f * w for _, f, w in rows), mean, sum(f * w * (y - mean) ** 2 for y, f, w in rows)]
    powers = (0, 1) if rules.case_weights else (0,)
    return [sum(f * w**power for y, f, w in rows if y == j) for power in powers for j in range(rules.classes)]


def in_one_node(tables, starts, ordinal, rules):
    found = group_categories(tables[:, None], np.array(starts), np.array(ordinal, bool), rules)
    return Groupings(*(array[:, 0] for array in found))


def assert_like_twin(keys, ordinal, rules):
    starts = np.cumsum([0] + [len(key) for key in keys])
    tables = np.array([table_row(rows, rules) for key in keys for rows in key], float)
    found = in_one_node(tables, starts, ordinal, rules)
    twins = [Grouper(key, each, rules) for key, each in zip(keys, ordinal, strict=True)]
    for k, twin in enumerate(twins):
        group_of = found.group_of[starts[k] : starts[k + 1]]
        assert [tuple(np.flatnonzero(group_of == g)) for g in range(found.groups[k])] == twin.groups, k
        assert (group_of >= 0).tolist() == [bool(rows) for rows in keys[k]]
        ours = found.statistic[k], found.df[k], found.df2[k], found.log_p[k], found.log_adj_p[k]
        assert ours == pytest.approx((*vars(twin.result).values(), twin.log_adj_p), rel=1e-7, abs=1e-9), k
    return twins


@pytest.mark.parametrize("case_weights", [False, True])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("target", TARGETS)
def test_random_keys_group_as_the_twin_does(target, method, case_weights, seed=0):
    rng = np.random.default_rng(seed)
    for alpha, min_child, most_rows in [(0.05, 1, 4), (0.05, 20, 40), (0.4, 3, 12), (1.0, 6, 8)]:
        options = {"alpha_merge": alpha, "min_child": min_child, "bonferroni": alpha < 1, "case_weights": case_weights}
        rules = Rules(**TARGETS[target], **METHODS[method], **options)
        count = 4 if rules.target == "ordinal" else 12
        keys = [random_key(rng, rules, rng.integers(8), most_rows) for _ in range(count)]
        assert_like_twin(keys, rng.random(count) < 0.5, rules)


@pytest.mark.parametrize("most_rows", [2, 25])
@pytest.mark.parametrize("target", ["binary", "pearson", "likelihood_ratio", "continuous", "ordinal"])
def test_remembered_partners_give_the_plain_result_among_many_categories(target, most_rows, seed=0):
    rules = Rules(**TARGETS[target], alpha_merge=0.3, min_child=10)
    key = random_key(np.random.default_rng(seed), rules, 100, most_rows)
    assert_like_twin([key, key], [False, True], rules)


@pytest.mark.parametrize("frequencies", [[1.0], [0.3, 0.9, 2.2]])
@pytest.mark.parametrize("case_weights", [False, True])
def test_a_far_category_of_great_variance_is_not_overlooked(frequencies, case_weights):
    rng, rules = np.random.default_rng(3), Rules("continuous", case_weights=case_weights, min_child=4)

    def category():
        n = rng.choice([1, 1, 2, 3, 30])
        y = rng.normal(rng.normal(0, 3), np.exp(rng.normal(0, 1.5)), n)
        return list(zip(y, rng.choice(frequencies, n), rng.choice([0.1, 20] if case_weights else [1], n), strict=True))

    assert_like_twin([[category() for _ in range(30)] for _ in range(4)], [False] * 4, rules)


@pytest.mark.parametrize("df2", [0.05, 0.6, 1, 2, 7.5, 300, 1e6])
def test_the_bounds_of_an_f_hold_the_chi_square_with_its_p(df2):
    for f in np.geomspace(1e-6, 500, 30).tolist():
        low, high = bounds(_test_for(Rules("continuous"), 2), f, df2, False)
        assert log_chi2_tail(low * (1 - 1e-9), 1) >= log_f_tail(f, 1, df2) >= log_chi2_tail(high, 1)


@pytest.mark.parametrize("ordinal", [False, True])
def test_resplitting_changes_groups_as_in_the_twin(ordinal):
    rng, rules = np.random.default_rng(1), Rules("nominal", 3, resplit=True, min_child=1)
    counts = rng.integers(5, 30, (4000, 10, 3)).astype(float)
    arguments = counts.reshape(-1, 3), np.arange(4001) * 10, np.full(4000, ordinal)
    with_it, without = (in_one_node(*arguments, each).group_of for each in (rules, replace(rules, resplit=False)))
    changed = counts[(with_it != without).reshape(-1, 10).any(axis=1)][:8]
    keys = [[[(j, n, 1.0) for j, n in enumerate(category)] for category in key] for key in changed.tolist()]
    assert [twin.resplits > 0 for twin in assert_like_twin(keys, [ordinal] * len(keys), rules)] == [True] * 8


@pytest.mark.parametrize("target", ["binary", "continuous"])
def test_cuts_of_a_large_group_find_the_best_subset(target):
    rng, rules, count = np.random.default_rng(2), Rules(**TARGETS[target]), EVERY_SUBSET_UP_TO + 1
    key = [[(y, rng.uniform(2, 9), 1.0) for y in (0, 1)] for _ in range(count)]
    test = _test_for(rules, count)
    divider = new_divider(count, len(test.totals), new_halt())
    divider.parts[:] = [[*table_row(rows, rules), size(rows)] for rows in key]
    found = _best_division(test, divider, count, False)
    twin = Grouper([*key, []], False, rules)
    best = twin.most_distinct(twin.divisions(tuple(range(count))))
    assert tuple(np.flatnonzero(divider.moves)) in best
    assert found == pytest.approx(-twin.test(*best).log_p)


def group(rows, ordinal=False, missing=None, **rules):
    table = np.array([*rows, missing or [0] * len(rows[0])], float)
    rules = Rules(**{"target": "nominal", "classes": len(rows[0]), "min_child": 1} | rules)
    return in_one_node(table, [0, len(table)], [ordinal], rules)


@pytest.mark.parametrize("scale", [1, 0.1, 0.7, 1 / 3, 1e-3, 1234.567])
@pytest.mark.parametrize("statistic", ["pearson", "likelihood_ratio"])
def test_of_equal_pairs_the_first_merges(scale, statistic):
    rows = np.array([[3, 7], [5, 5], [7, 3]]) * scale
    found = group(rows, ordinal=True, statistic=statistic, alpha_merge=1e-300, min_child=scale)
    assert found.group_of.tolist() == [0, 0, 1, -1]


def test_of_pairs_with_no_variance_the_first_merges_however_far_apart():
    rows = [[1, 1, 0.0, 0], [5, 5, 9.0, 0], [5, 5, 1.0, 0]]
    assert group(rows, target="continuous", min_child=2).group_of.tolist() == [0, 0, 1, -1]


@pytest.mark.parametrize(
    ("log_adj_p", "winner"),
    [
        ([0.0, -7.0, -7.000000000000003], 1),
        ([-1.0, -math.inf, -math.inf], 1),
        ([0.0, -1e-16], 0),
        ([-7.0, -7.000001], 1),
        ([-1.0, -7.0, *[-7.000000000000003] * 10], 1),
    ],
)
def test_of_equal_predictors_the_first_wins(log_adj_p, winner):
    table = np.zeros(len(log_adj_p), OFFER)
    table["predictor"], table["log_adj_p"] = range(len(table)), log_adj_p
    offers = Offers(table, *np.empty((3, 0), int))
    assert Ballot(offers.best(10), 1).best(0).predictor == winner


def test_fractions_that_add_up_to_min_child_are_enough():
    almost_one = sum([0.1] * 10)
    assert almost_one < 1
    assert group([[almost_one, 0], [0, 5]]).groups == 2
    assert group([[0.999999, 0], [0, 5]]).groups == 1


def test_rounding_invents_no_variance():
    constant = [[3, 3, 0.1, 0], [3, 3, 0.1 * 3 / 3, 0], [7, 7, 0.1, 0]]
    found = group(constant, target="continuous")
    assert (found.statistic, found.log_p) == (0, 0)
    found = group([*constant, [1, 1, 0.3, 0]], target="continuous")
    assert found.group_of.tolist() == [0, 0, 0, 1, -1]
    assert (found.statistic, found.log_adj_p) == (math.inf, -math.inf)


def test_floating_missing_joins_its_like_or_stays_alone():
    rows = [[90, 10], [50, 50], [10, 90]]
    assert group(rows, ordinal=True, missing=[45, 5]).group_of.tolist() == [0, 1, 2, 0]
    assert group(rows, ordinal=True, missing=[300, 700]).group_of.tolist() == [0, 1, 2, 3]
    assert group(rows, ordinal=True, missing=[40, 0], min_child=50).group_of.tolist() == [0, 1, 2, 0]


def test_the_counts_say_why_a_key_is_no_candidate():
    def counts(found):
        return found.present.item(), found.groups.item()

    assert counts(group([[5, 5], [0, 0]])) == (1, 1)
    assert counts(group([[0, 0]], ordinal=True, missing=[5, 5])) == (1, 1)
    assert counts(group([[50, 5], [1, 4]], min_child=6)) == (2, 1)
    assert counts(group([[50, 5], [1, 4]], min_child=5)) == (2, 2)


@pytest.mark.parametrize(
    "rows",
    [[[5, 3, 12, 10, 1], [589, 3332, 10319, 20954, 14806]], [[8, 7, 0, 8, 5], [510, 859, 22580, 25478, 573]]],
    ids=["swing", "stall"],
)
def test_where_spss_steps_fail_the_row_effects_are_the_true_ones(rows):
    counts, scores = np.array(rows, float), np.arange(len(rows[0]))
    totals, expected = counts.sum(axis=0), np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()

    def first_row(line):  # For two groups the model is a logistic regression on the score.
        return totals * special.expit(line[0] + line[1] * scores)

    line = optimize.fsolve(lambda line: np.vander(scores, 2).T @ (first_row(line) - counts[0]), [-8, 0])
    true = g_squared([first_row(line), totals - first_row(line)], expected)
    assert group(rows, target="ordinal").statistic == pytest.approx(true, rel=1e-3)
    assert_like_twin(
        [[[(j, n, 1.0) for j, n in enumerate(row) if n] for row in rows]], [False], Rules("ordinal", 5, min_child=1)
    )


@pytest.mark.parametrize(
    "scores", [(1, 2), (1, 2, 3, 4, 5), (0, 0.01, 0.02), (-3, 0, 0.1, 40), (0, 1e5, 2e5), tuple(range(20))], ids=str
)
def test_spss_steps_stay_well_inside_the_bracket_of_a_pair(scores, pairs=1500):
    rng, rules = np.random.default_rng(0), Rules("ordinal", len(scores), scores, min_child=0)
    shares = rng.dirichlet(np.ones(len(scores)), (pairs, 1))
    shares = shares * np.exp(rng.normal(size=(pairs, 2, len(scores))) * 10 ** rng.uniform(-3, 0, (pairs, 1, 1)))
    counts = rng.multinomial((10 ** rng.uniform(0, 7, (pairs, 2))).astype(int), shares / shares.sum(2, keepdims=True))
    counts = counts * rng.choice([1, 1, 0.37, 1e-3], (pairs, 1, 1))
    fitted = group_categories(counts.swapaxes(0, 1), np.array([0, 2]), np.array([False]), rules).statistic[0]
    test, sums = _test_for(rules, 2), np.dstack([counts, counts.sum(2)])
    least, most = np.transpose([bracket(a, b, test.axis, test.span) for a, b in sums])
    assert np.count_nonzero((most > 0) & (most < math.inf)) > 100
    assert (least * (1 - 1e-9) <= fitted).all() and (fitted <= most - np.nan_to_num(most - least, posinf=0) / 10).all()


def test_a_small_h2_keeps_its_digits_beside_a_huge_group():
    rows, gap, variance = [[1, 2, 1], [4e6, 8e6, 4.004e6]], 0.004 / 16.004, 0.5
    assert group(rows, target="ordinal").statistic == pytest.approx(4 * gap**2 / variance, rel=0.03)


def test_exhaustive_merging_of_sparse_categories_skips_no_better_grouping():
    rules = Rules(**TARGETS["ordinal"], method="exhaustive", min_child=1)
    key = random_key(np.random.default_rng(4), rules, 40, 4)
    assert_like_twin([key, key], [False, True], rules)


def test_a_row_effects_fit_that_overflows_is_done_again():
    # With two classes present, the model fits the counts exactly, and H2 is G2.
    rows = np.zeros((2, 4000))
    rows[:, 0], rows[:, -1] = (1e6, 30), (50, 60)
    assert group(rows, target="ordinal").statistic == pytest.approx(group(rows, statistic="likelihood_ratio").statistic)


def test_thousands_of_tied_categories_fall_into_their_classes():
    classes = np.arange(3000) % 3
    found = group(np.eye(3)[classes] * 5, min_child=50)
    assert found.group_of[:-1].tolist() == classes.tolist()
    assert found.log_adj_p == pytest.approx(found.log_p + 3000 * math.log(3) - math.log(6))


def test_tables_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="columns"):
        group([[1, 2], [3, 4]], classes=3)
    with pytest.raises(ValueError, match="starts"):
        in_one_node(np.ones((3, 2)), [0, 4], [True], Rules("nominal", 2))


def test_no_keys_give_no_groupings():
    found = in_one_node(np.empty((0, 2)), [0], [], Rules("nominal", 2))
    assert [len(array) for array in found] == [0] * len(found)
