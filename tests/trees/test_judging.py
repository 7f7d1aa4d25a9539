"""Predictions, intervals, risk, gains and drift, beside figures worked out by hand or row by row."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tallytree_core.scoring.evaluation import cross_validated, held_out
from tallytree_core.scoring.gains import training_fit
from tallytree_core.scoring.scorer import Scorer
from tallytree_core.scoring.tally import tally
from tallytree_core.table.load import load
from tallytree_schemas import limits
from tallytree_schemas.errors import InvalidRequest, InvalidValue
from tallytree_schemas.settings import TreeSettings
from tests.trees.planted import CLASSES, counted, frame_of, grow, plant, walk, wire_rows

pytestmark = pytest.mark.kernels

THREE = counted(a=(90, 10), b=(50, 50), c=(20, 180))
COSTS = {CLASSES[2]: {CLASSES[0]: 7.0}, CLASSES[0]: {CLASSES[1]: 0.5}}


def losses_by_row(tree, frame):
    """Each row's frequency and loss."""
    for row in wire_rows(frame):
        actual, predicted = row[tree.target.name], tree.nodes[walk(tree, row)[0][-1]].predicted
        if tree.target.categories is None:
            yield row["weight"], (actual - predicted) ** 2
        else:
            yield row["weight"], COSTS.get(actual, {}).get(predicted, float(actual != predicted))


def naive_risk(pairs):
    f, loss = np.array(list(pairs)).T
    estimate = f @ loss / f.sum()
    return pytest.approx(
        {"estimate": estimate, "std_error": math.sqrt((f @ loss**2 / f.sum() - estimate**2) / f.sum())}
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("settings", [{"costs": COSTS}, {"target": "amount"}])
def test_risk_is_the_mean_loss_of_the_rows(seed, settings):
    grown_on, other = frame_of(300, seed), frame_of(200, seed + 10, unseen=True)
    tree = plant(grown_on, seed, frequency="weight", **settings)
    assert tree.risk.model_dump() == naive_risk(losses_by_row(tree, grown_on))
    assert Scorer(tree).evaluate(other).risk.model_dump() == naive_risk(losses_by_row(tree, other))

    shards = [shard for _, shard in load(other, shard_rows=64).table.shards()]
    tallies = [tally(tree, shard) for shard in shards]
    assert held_out(tree, sum(tallies)).risk.model_dump() == naive_risk(losses_by_row(tree, other))
    pooled = cross_validated([(tree, each) for each in tallies])
    assert pooled.risk.model_dump() == naive_risk(losses_by_row(tree, other))
    assert len(pooled.fold_risks) == len(shards) > 1


def test_costs_change_predictions_and_ties_go_to_the_first_class():
    assert [node.predicted for node in grow(THREE).nodes[1:]] == ["no", "no", "yes"]
    assert [node.predicted for node in grow(THREE, costs={"yes": {"no": 10}}).nodes[1:]] == ["yes", "yes", "yes"]


@pytest.mark.parametrize("costs", [{"maybe": {"no": 2}}, {"yes": {"yes": 2}}])
def test_impossible_costs_are_refused(costs):
    with pytest.raises(InvalidRequest, match="costs"):
        grow(THREE, costs=costs)


def test_intervals_are_wilsons_and_students():
    assert grow(THREE).nodes[1].intervals[1] == pytest.approx(stats.binomtest(10, 100).proportion_ci(method="wilson"))
    frame = frame_of(40, 0)
    expected = stats.ttest_1samp(frame["amount"], 0).confidence_interval()
    assert plant(frame, 0, "amount", depth=0).nodes[0].intervals[0] == pytest.approx(expected)


def test_importance_is_the_share_of_the_explained_squares():
    frame = pl.DataFrame({"big": list("aabb") * 100, "small": list("abab") * 100, "y": [0.5, 1.5, 3.5, 4.5] * 100})
    assert list(grow(frame).importance.items()) == [("big", pytest.approx(0.9)), ("small", pytest.approx(0.1))]


def test_gains_and_confusion_of_the_training_rows():
    tree = grow(THREE)
    fit = training_fit(tree)
    assert fit.confusion == [[140, 20], [60, 180]]
    yes = fit.gains[1]
    assert [(leaf.node, leaf.share, leaf.response) for leaf in yes.leaves] == [
        (3, 0.5, 0.9),
        (2, 0.25, 0.5),
        (1, 0.25, 0.1),
    ]
    assert [leaf.lift for leaf in yes.leaves] == pytest.approx([1.5, 5 / 6, 1 / 6])
    assert [leaf.cumulative_gain for leaf in yes.leaves] == pytest.approx([180 / 240, 230 / 240, 1])
    best_60 = yes.percentiles[5]
    assert (best_60.percent, best_60.n, best_60.gain) == (60, 240, pytest.approx((180 + 20) / 240))
    again = Scorer(tree).evaluate(THREE)
    assert (again.gains, again.confusion, again.risk) == (fit.gains, fit.confusion, fit.risk)


def test_new_rows_are_ranked_as_training_ranked_them():
    found = Scorer(grow(THREE)).evaluate(counted(a=(0, 10), c=(10, 0)))
    assert [(leaf.node, leaf.response) for leaf in found.gains[1].leaves] == [(3, 0), (1, 1)]
    assert (found.segments[1].n, found.segments[1].adj_p, found.segments[1].drifted) == (0, None, False)


def test_past_the_limit_the_commonest_classes_keep_their_gains(monkeypatch):
    monkeypatch.setattr(limits, "GAINS_LINES", 1)
    assert [gains.category for gains in training_fit(plant(frame_of(300, 0), 0)).gains] == CLASSES[:2]


def test_only_the_segment_that_changed_has_drifted():
    segments = Scorer(grow(THREE)).evaluate(counted(a=(88, 12), b=(20, 80), c=(22, 178))).segments
    assert [segment.drifted for segment in segments] == [False, True, False]
    assert segments[1].adj_p == pytest.approx(3 * stats.chi2_contingency([[50, 50], [20, 80]], correction=False).pvalue)


def test_one_row_of_a_rare_class_is_no_drift():
    segments = Scorer(grow(counted(a=(190, 10), b=(10, 190)))).evaluate(counted(a=(0, 1))).segments
    assert not segments[0].drifted


def test_drift_of_a_mean_is_students_test():
    old, new = frame_of(80, 1), frame_of(50, 2).with_columns(pl.col("amount") + 15)
    (segment,) = Scorer(plant(old, 0, "amount", depth=0)).evaluate(new).segments
    assert segment.drifted
    assert segment.mean == pytest.approx(new["amount"].mean())
    assert segment.adj_p == pytest.approx(stats.ttest_ind(old["amount"], new["amount"]).pvalue)


def test_unknown_classes_are_mistakes_and_rows_that_training_would_drop_are_dropped():
    rows = pl.DataFrame({"x": ["a", "a", "a", "a", None], "y": ["no", "no", "maybe", None, "no"]})
    found = Scorer(grow(THREE)).evaluate(rows)
    assert (found.n, found.unseen_classes, found.risk.estimate) == (3, 1, pytest.approx(1 / 3))
    assert found.confusion == [[2, 0], [0, 0]]
    assert [note.rsplit(": ", 1)[1][:2] for note in found.notes] == ["1."] * 3


def test_an_evaluation_tells_what_was_guessed_about_its_file(tmp_path):
    (path := tmp_path / "rows.csv").write_text("Report of May\n\nx,y\na,no\n,\nb,yes\n")
    found = Scorer(grow(THREE)).evaluate(path)
    assert found.n == 2
    assert ["line 3" in found.notes[0], "1 empty row" in found.notes[1]] == [True, True]


def test_the_largest_cost_has_a_risk_and_a_larger_is_refused():
    costs = {"no": {"yes": limits.TARGET}, "yes": {"no": limits.TARGET}}
    plain, costly = grow(THREE).risk, grow(THREE, costs=costs).risk
    assert costly.std_error == pytest.approx(plain.std_error * limits.TARGET)
    with pytest.raises(InvalidRequest, match="costs"):
        TreeSettings.parse({"target": "y", "costs": {"no": {"yes": 1e308}}})


def test_frequencies_count_as_they_did_in_training():
    scorer = Scorer(grow(THREE.with_columns(f=1.2), frequency="f", round_frequency=True))
    rows = pl.DataFrame({"x": "a", "y": ["no", "yes", "yes", "yes"], "F": [2.5, 0.4, None, 1.0]})
    assert scorer.evaluate(rows).confusion == [[3, 0], [1, 0]]
    unweighted = scorer.evaluate(rows.drop("F"))
    assert unweighted.n == 4
    assert "counts once" in unweighted.notes[0]
    with pytest.raises(InvalidValue, match="negative"):
        scorer.evaluate(rows.with_columns(F=-1))
    with pytest.raises(InvalidRequest, match="no rows"):
        scorer.evaluate(rows, where={"x": "b"})


@pytest.mark.parametrize("column", ["f", "y"])
def test_an_infinite_weight_or_target_is_refused_unless_filtered_out(column):
    rows = pl.DataFrame({"x": ["a", "b"] * 100, "y": [1.5, 4.5] * 100, "f": 1.0})
    scorer = Scorer(grow(rows, frequency="f"))
    spoilt = rows.with_columns(pl.Series(column, [1.5, math.inf] * 100))
    with pytest.raises(InvalidValue, match=f"'{column}'.*limit"):
        scorer.evaluate(spoilt)
    assert scorer.evaluate(spoilt, where={"x": "a"}).risk.estimate == 0


def test_a_files_weights_and_filtered_columns_are_read_as_numbers(tmp_path):
    tree = grow(THREE.with_columns(f=1.0, age=pl.int_range(400) % 2), frequency="f")
    (tmp_path / "rows.csv").write_text("x;y;f;age\na;no;1,5;9\na;yes;0,5;10\na;yes;4,25;100\n")
    assert Scorer(tree).evaluate(tmp_path / "rows.csv", where={"age": {"lt": 20}}).confusion == [[1.5, 0], [0.5, 0]]
