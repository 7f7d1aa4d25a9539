import copy
import json
import logging
import os
import signal
import sqlite3
import threading
from collections import Counter
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import tallytree
from tests.support.processes import Redis, wait_until


def test_both_transports_grow_the_same_tree(dataset, customers_tree):
    assert dataset.train("churned").nodes == customers_tree.nodes


def test_the_demo_table_holds_the_segments_that_it_promises():
    with tallytree.open() as client:
        tree = client.upload("customers", tallytree.demo_table()).train("churned")
    splits = [node.split_predictor for node in tree.nodes if node.split_predictor]
    assert splits == ["contract", "satisfaction", "support_calls", "payment", "channel", "plan"]
    assert tallytree.demo_table(50, seed=1).equals(tallytree.demo_table(50, seed=1))
    assert not tallytree.demo_table(50, seed=1).equals(tallytree.demo_table(50, seed=2))


def test_one_column_needs_no_list(dataset):
    assert dataset.train("churned", predictors="contract").settings.predictors == ["contract"]
    assert "contract" not in dataset.train("churned", exclude="contract").importance


def test_settings_reach_the_training(dataset, customers):
    tree = dataset.train(
        "churned",
        predictors=("plan", "contract"),
        order={"plan": ("basic", "plus", "premium")},
        where={"region": {"north", "south"}},
        force_first="plan",
        costs={"yes": {"no": 10}},
        max_depth=1,
        min_child="5%",
        influence=None,
        validation={"folds": 3},
    )
    assert tree.nodes[0].n == customers["region"].is_in(["north", "south"]).sum()
    assert (tree.nodes[0].split_predictor, tree.nodes[0].predicted, tree.nodes[-1].depth) == ("plan", "yes", 1)
    assert len(tree.validation.fold_risks) == 3


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"depth": 2}, tallytree.InvalidRequest, "depth: there is no such field"),
        ({"weight": "weight"}, tallytree.InvalidRequest, "frequency"),
        ({"alpha_split": 2}, tallytree.InvalidRequest, "alpha_split"),
        ({"predictors": ["regoin"]}, tallytree.UnknownColumn, "Did you mean 'region'"),
        ({"where": {"age": 0}}, tallytree.InvalidRequest, "row"),
    ],
)
def test_impossible_settings_raise(dataset, settings, error, words):
    with pytest.raises(error, match=words):
        dataset.train("churned", **settings)


def test_steering(client, dataset):
    training = dataset.start_training("churned", step=True, max_depth=2)
    assert training.wait().status == client.training(training.id).status == "waiting"
    depths = []
    for level in training.levels():
        depths.append(level.depth)
        if level.depth == 0:
            assert level.nodes[0].competitors[0].predictor == level.nodes[0].chosen == "contract"
            assert training.merge(0, {0: "channel"}).merged
    tree = training.result()
    assert depths == [0, 1]
    assert [(node.split_predictor, node.forced) for node in tree.nodes[:2]] == [("channel", True), ("contract", False)]


def test_a_training_whose_block_fails_is_canceled(dataset):
    with pytest.raises(ZeroDivisionError), dataset.start_training("churned", step=True) as training:
        raise ZeroDivisionError
    with pytest.raises(tallytree.TrainingCanceled):
        training.result()


def test_a_queued_training_says_why_and_ctrl_c_cancels_it(customers, caplog):
    def interrupt():
        wait_until(lambda: any(record.name == "tallytree" for record in caplog.records), "the reason")
        os.kill(os.getpid(), signal.SIGINT)

    with Redis() as redis, tallytree.open(redis_url=redis.url) as client:
        dataset = client.upload("customers", customers)
        threading.Thread(target=interrupt, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            dataset.train("churned")
        assert client.training(client.trainings()[0].id).wait().status == "canceled"
    [(_, level, message)] = [record for record in caplog.record_tuples if record[0] == "tallytree"]
    assert level == logging.WARNING
    assert "worker" in message


def test_trees_are_listed_and_deleted_and_outlive_their_dataset(client, dataset, customers):
    tree = dataset.train("churned", max_depth=1)
    dataset.delete()
    assert tree.id in [each.id for each in client.trees()]
    assert client.tree(tree.id).nodes == tree.nodes
    tree.delete()
    with pytest.raises(tallytree.UnknownTree):
        client.tree(tree.id)
    assert len(tree.predict(customers)) == customers.height


@pytest.mark.parametrize("target", ["churned", "monthly_spend"])
def test_every_way_of_scoring_agrees(dataset, customers, customers_csv, target):
    tree = dataset.train(target)
    stored = tree.predict(dataset)
    assert Counter(stored.node) == {leaf.id: leaf.n for leaf in tree.leaves}
    assert stored.predicted == [tree.nodes[node].predicted for node in stored.node]
    assert dataset.counts([leaf.where for leaf in tree.leaves]) == [leaf.n for leaf in tree.leaves]
    for data in (customers, customers.to_pandas(), customers_csv, customers.to_dicts()):
        assert tree.predict(data).to_polars().equals(stored.to_polars())
    north = (customers["region"] == "north").to_numpy()
    assert tree.predict(dataset, {"region": "north"}).to_polars().equals(stored.to_polars().filter(north))
    assert tree.score(customers).columns == customers.columns + stored.to_polars().columns


def test_predictions(customers_tree, customers):
    rows = customers.head(3).with_columns(contract=pl.Series(["annual", "weekly", "monthly"])).to_pandas()
    rows.index = ["x", "y", "z"]
    found = customers_tree.predict(rows)
    assert (found.unseen, found.classes) == ([False, True, False], ["no", "yes"])
    leaf = customers_tree.nodes[found.node[0]]
    assert found.probabilities[0] == pytest.approx([count / leaf.n for count in leaf.counts])
    assert found.to_pandas()["node"].to_dict() == dict(zip("xyz", found.node, strict=True))
    assert json.loads(found.to_json())["predicted"] == found.predicted
    assert rows.assign(guess=found)["guess"].to_list() == np.asarray(found).tolist() == found.predicted
    assert (found[-1], found["node"]) == (found.predicted[2], found.node)


def test_evaluation_finds_drift_in_appended_rows(dataset, customers):
    tree = dataset.train("churned", max_depth=1)
    calm = tree.evaluate()
    assert (calm.risk.estimate, calm.confusion) == (pytest.approx(tree.risk.estimate), tree.fit.confusion)
    assert calm == tree.evaluate(customers)
    changed = customers.filter(contract="two_year").with_columns(churned=pl.lit("yes"))
    dataset.append(changed)
    recent = tree.evaluate(dataset, since_version=1)
    assert recent.n == changed.height
    assert [tree.nodes[each.node].condition.values for each in recent.segments if each.drifted] == [["two_year"]]
    young = {"age": {"lt": 30}}
    assert tree.evaluate(dataset, young, since_version=1) == tree.evaluate(changed, young)


def test_a_saved_tree_needs_no_service(customers_tree, customers, tmp_path):
    customers_tree.save(tmp_path / "tree.json")
    saved = tallytree.load_tree(tmp_path / "tree.json")
    assert saved.model == copy.deepcopy(customers_tree).model == customers_tree.model
    assert tallytree.load_tree(saved.export("json")).model == saved.model
    nodes = saved.predict(customers).node
    assert saved.segments().height == len(saved.fit.gains[0].leaves) == len(set(nodes))
    with closing(sqlite3.connect(":memory:")) as db:
        customers.to_pandas().to_sql("people", db)
        sql = saved.export("sql", dialect="sqlite", table="people").rstrip("; \n")
        assert [node for (node,) in db.execute(f"SELECT node FROM ({sql})")] == nodes
    with pytest.raises(tallytree.UnknownTree, match="came from a file"):
        saved.evaluate()


def test_saving_takes_the_format_from_the_suffix(customers_tree, tmp_path):
    customers_tree.save(tmp_path / "tree.SVG")
    assert (tmp_path / "tree.SVG").read_text() == customers_tree.export("svg")
    with pytest.raises(tallytree.InvalidRequest, match=r"\.json"):
        customers_tree.save(tmp_path / "tree.png")
    with pytest.raises(tallytree.InvalidRequest):
        tallytree.load_tree(tmp_path / "tree.SVG")
    assert [path.name for path in tmp_path.iterdir()] == ["tree.SVG"]


def test_a_training_that_has_ended_can_be_deleted(client, dataset):
    training = dataset.start_training("churned", step=True)
    training.wait()
    with pytest.raises(tallytree.Conflict):
        training.delete()
    training.cancel()
    training.wait()
    training.delete()
    assert training.id not in [each.id for each in client.trainings()]


def test_editing_a_tree_leaves_its_dataset_alone(client, dataset, customers):
    model = dataset.train("churned").model
    for variable in (model.target, *model.predictors):
        variable.column.description = "Edited"
        variable.column.missing_values.append("monthly")
    dataset.append(customers)
    assert not any(each.description or each.missing_values for each in client.dataset(dataset.name).columns)
