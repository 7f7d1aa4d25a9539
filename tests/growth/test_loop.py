"""The level loop: its tasks, steering, checkpoints, lost values, cancelling and validation."""

from collections import Counter
from itertools import chain

import numpy as np
import polars as pl
import pytest

from tallytree_core.chaid.growing.levels import show_level
from tallytree_core.chaid.growing.sapling import Sapling
from tallytree_core.chaid.mapping.mapper import _descend, _loss_spread
from tallytree_core.chaid.planning.sample import Fold
from tallytree_core.scoring.scorer import Scorer
from tallytree_core.table.load import load
from tallytree_schemas import limits
from tallytree_schemas.errors import InvalidRequest, LimitExceeded, TrainingCanceled
from tallytree_schemas.settings import TreeSettings
from tallytree_workers.cache import Cache
from tallytree_workers.cluster.codec import decode, encode
from tallytree_workers.runner import ValuesLost
from tallytree_workers.tasks import execute
from tallytree_workers.threads import ThreadRunner
from tallytree_workers.training import Growth, train
from tests.growth.tables import PREDICTORS, grow, mixed, reduced_keys

pytestmark = pytest.mark.kernels

SETTINGS = TreeSettings(target="amount", predictors=PREDICTORS)


@pytest.fixture(scope="module")
def table():
    return load(mixed(), shard_rows=400).table


@pytest.fixture
def runner(table):
    with ThreadRunner(table, 3) as runner:
        yield runner


class Sites(ThreadRunner):
    """Each shard lies apart, and every fifth stage loses its values. Tasks run again as a new worker runs them."""

    def __init__(self, table):
        super().__init__(table, 3)
        self.stages, self._tries = [], 0

    def neighbours(self, shards):
        return [[shard] for shard in shards]

    def run(self, tasks, tick):
        self._tries += 1
        if self._tries % 5 == 0:
            self._values.clear()
            raise ValuesLost
        super().run(tasks, tick)
        self.stages.append(tasks)
        for task in tasks:
            for key, value in execute(task, self._through_redis, self._open_shard, Cache(0), self._halt).items():
                assert encode(key, value) == encode(key, self._values[key])
                self._values[key] = decode(key, encode(key, value))

    def _through_redis(self, keys):
        return [decode(key, encode(key, self._values[key])) for key in keys]


def stored(sapling):
    return Sapling.from_bytes(sapling.to_bytes())


def test_tasks_are_pure_and_a_lost_stage_is_done_again(table):
    with Sites(table) as sites:
        assert Growth(table, SETTINGS, sites).finish().nodes == train(table, SETTINGS).nodes
    # Workers must find the kernels that a training on threads has compiled.
    assert "readonly" not in str([*map(str, chain(*_descend.signatures, *_loss_spread.signatures))])


def test_sites_tell_which_of_their_many_values_they_share():
    x = np.r_[0:4000:2, 1002:5002:2]
    table = load(pl.DataFrame({"x": x, "y": x > 2500}), shard_rows=2000).table
    with Sites(table) as sites:
        assert Growth(table, TreeSettings(target="y"), sites).finish().nodes[0].split_predictor == "x"


def test_each_key_meets_one_reducer_which_has_one_value_from_each_mapper(table):
    with Sites(table) as sites:
        loop = Growth(table, SETTINGS, sites)
        loop.sapling.merge(loop.count_level(), {})
        offers = loop.count_level()
    level, (maps, reduces) = show_level(loop.sapling, 1, offers), sites.stages[-2:]
    keys = Counter(key for task in reduces for key in reduced_keys(task))
    assert keys == {(predictor, node): 1 for predictor in range(len(PREDICTORS)) for node in range(len(level.nodes))}
    assert (len(maps), len(reduces) > 1) == (4, True)
    assert [task.inputs[1:] for task in reduces] == list(zip(*(task.outputs for task in maps), strict=True))


@pytest.mark.parametrize("settings", [SETTINGS, TreeSettings(target="times", types={"times": "continuous"})])
def test_a_training_resumes_from_any_checkpoint(table, runner, settings):
    sapling = None
    while offers := (loop := Growth(table, settings, runner, sapling=sapling)).count_level():
        sapling = stored(loop.sapling)
        sapling.merge(offers, {})
        sapling = stored(sapling)
    assert loop.finish() == train(table, settings)


def test_an_infinite_statistic_survives_a_checkpoint():
    table = load(pl.DataFrame({"x": ["a", "b"] * 60, "y": [0.5, 1.5] * 60})).table
    with ThreadRunner(table) as runner:
        loop = Growth(table, TreeSettings(target="y"), runner)
        tree = loop.finish()
        assert Growth(table, tree.settings, runner, sapling=stored(loop.sapling)).finish() == tree
    assert (tree.nodes[0].statistic, tree.nodes[0].log10_adj_p) == (np.inf, -np.inf)


def test_a_lone_shard_is_surveyed_once():
    table, heard = load(mixed(5000)).table, []
    with ThreadRunner(table) as runner:
        Growth(table, TreeSettings(target="kind", predictors=PREDICTORS), runner, report=heard.append)
    assert [(progress.stage, progress.done) for progress in heard] == [("surveying the columns", n) for n in (0, 1)]


@pytest.mark.parametrize("frequency", [None, "share"])
def test_the_risk_of_a_continuous_target_is_that_of_scoring_its_rows(frequency):
    frame = mixed()
    tree = grow(frame, "amount", 400, predictors=PREDICTORS, frequency=frequency, where={"age": {"gt": 30}})
    rows = frame.filter(pl.col("age") > 30)
    loss = (Scorer(tree).score(rows).predicted - rows["amount"]).to_numpy() ** 2
    f = rows["share"].to_numpy() if frequency else np.ones(len(loss))
    risk = np.average(loss, weights=f)
    std_error = np.sqrt((np.average(loss**2, weights=f) - risk**2) / f.sum())
    assert (tree.risk.estimate, tree.risk.std_error) == pytest.approx((risk, std_error), rel=1e-10)


def test_the_caller_steers(table, runner):
    loop = Growth(table, SETTINGS, runner)
    first = loop.count_level()
    before = show_level(stored(loop.sapling), 0, first)
    (contest,) = before.nodes
    ranks = [competitor.log10_adj_p for competitor in contest.competitors]
    assert (before.merged, len(before.tree), contest.chosen, ranks) == (False, 1, "height", sorted(ranks))

    for bad in ({0: "kind"}, {1: None}):
        with pytest.raises(InvalidRequest, match="choose"):
            loop.sapling.merge(first, bad)
    loop.sapling.merge(first, {0: "grade"})
    loop.sapling.merge(loop.count_level(), {1: None})
    nodes = loop.finish().nodes
    assert (nodes[0].split_predictor, nodes[0].forced, nodes[2].forced) == ("grade", True, False)
    assert "caller" in nodes[1].stop_reason

    after = show_level(stored(loop.sapling), 0, first)
    assert (after.merged, after.nodes[0].chosen, after.nodes[0].competitors) == (True, "grade", contest.competitors)
    assert [node.n for node in after.tree] == [node.n for node in nodes if node.depth <= 1]
    assert not any(node.split_predictor or node.stop_reason for node in after.tree[1:])


def test_a_forced_predictor_splits_unless_it_cannot():
    data = {"noise": ["a", "b"] * 100, "rare": ["a"] * 199 + ["b"], "y": [0] * 100 + [1] * 100}
    root = grow(data, force_first="noise").nodes[0]
    assert (root.split_predictor, root.forced, root.adj_p) == ("noise", True, 1)
    assert "force_first" in grow(data, force_first="rare").nodes[0].stop_reason


def test_only_the_best_competitors_are_kept_and_the_tree_is_the_same(monkeypatch):
    chance = np.random.default_rng(0)
    data = {f"x{number}": chance.integers(0, 2, 900) for number in range(30)}
    data["y"] = data["x29"] * 2 + data["x20"] + chance.normal(size=900)
    tree = grow(data)
    monkeypatch.setattr(limits, "COMPETITORS", 1)
    assert grow(data) == tree
    monkeypatch.setattr(limits, "NODES", 5)
    with pytest.raises(LimitExceeded, match="nodes"):
        grow(data)


@pytest.mark.parametrize("values", [3, 40], ids=["classes", "numbers"])
def test_the_first_of_tied_predictors_wins_when_more_tie_than_are_kept(monkeypatch, values):
    chance = np.random.default_rng(0)
    data = {f"x{number}": chance.integers(0, 2, 400) for number in range(150)} | {"y": chance.integers(0, values, 400)}
    settings = {"max_depth": 20, "min_parent": 2, "min_child": 1, "alpha_split": 0.5}
    tree = grow(data, **settings)
    monkeypatch.setattr(limits, "COMPETITORS", 1)
    assert grow(data, **settings) == tree


def test_raising_from_the_report_cancels(table, runner):
    heard = []

    def report(progress):
        heard.append(progress)
        if progress.depth == 1:
            raise TrainingCanceled("Canceled.")

    with pytest.raises(TrainingCanceled):
        Growth(table, SETTINGS, runner, report=report).finish()
    assert [progress.depth for progress in heard].count(1) == 1
    assert {"counting", "merging categories"} <= {progress.stage for progress in heard if progress.done}


@pytest.mark.parametrize("rows", [1, 2, 3, 64, 1000, 1025])
def test_folds_divide_the_rows_exactly(rows):
    folds = np.array([Fold(7, rows, rows * fold // 3, rows * (fold + 1) // 3).holds(0, rows) for fold in range(3)])
    assert (folds.sum(axis=0) == 1).all()
    assert np.ptp(folds.sum(axis=1)) <= 1


@pytest.mark.parametrize("seed", range(5))
def test_a_holdout_follows_no_pattern_in_the_rows(seed):
    held = Fold(seed, 2**16, 0, 2**15).holds(0, 2**16)
    patterns = [np.arange(2**16) >> bit & 1 for bit in range(16)] + [np.roll(held, lag) for lag in (1, 2, 256)]
    patterns.append(Fold(seed + 1, 2**16, 0, 2**15).holds(0, 2**16))
    assert max(abs(np.corrcoef(held, pattern)[0, 1]) for pattern in patterns) < 0.02


def losses(frame, held, target, **settings):
    """By hand: grow without the held rows, and give their losses."""
    predicted = Scorer(grow(frame.filter(~held), target, predictors=PREDICTORS, **settings)).score(frame.filter(held))
    errors = predicted.predicted.to_numpy() - frame.filter(held)[target].to_numpy()
    return errors**2 if target == "amount" else errors != 0


@pytest.mark.parametrize("target", ["kind", "amount"])
def test_validation_is_training_on_some_rows_and_scoring_the_others(target):
    frame = mixed(900)
    tree = grow(frame, target, predictors=PREDICTORS, validation={"holdout": 0.25, "seed": 3})
    assert (tree.nodes[0].n, tree.validation.evaluation.n) == (675, 225)
    assert tree.validation.risk.estimate == pytest.approx(
        losses(frame, Fold(3, 900, 0, 225).holds(0, 900), target).mean()
    )

    tree = grow(frame, target, predictors=PREDICTORS, validation={"folds": 3})
    by_hand = [losses(frame, Fold(0, 900, first, first + 300).holds(0, 900), target).mean() for first in (0, 300, 600)]
    assert tree.validation.fold_risks == pytest.approx(by_hand)
    assert tree.nodes == grow(frame, target, predictors=PREDICTORS).nodes


def test_a_class_that_a_fold_never_sees_keeps_its_cost():
    data = {"x": ["a", "b"] * 100, "y": ["common"] * 199 + ["rare"]}
    tree = grow(data, validation={"folds": 2}, costs={"rare": {"common": 8}})
    assert tree.validation.risk.estimate == pytest.approx(8 / 200)
