"""What a release stored keeps opening. The fixtures hold synthetic rows, and must never be made again."""

import shutil
from datetime import date
from pathlib import Path

import pytest

import tallytree
from tallytree_core.table.shard_file import StoredShard

FIXTURES = Path(__file__).parent / "format_1"
ROWS = [{"size": "small", "price": 1.5}, {"size": "large", "price": None}, {"size": "huge", "price": 9}]


def opened(format, tmp_path):
    return tallytree.open(shutil.copytree(FIXTURES.with_name(format) / "store", tmp_path / "store"))


@pytest.fixture(params=["format_1", "format_2"])
def client(request, tmp_path):
    with opened(request.param, tmp_path) as client:
        yield client


def test_a_store_of_each_format_opens_whole(client):
    shop = client.dataset("shop")
    assert (shop.rows, shop.version) == (601, 2)
    types = {"size": "text", "price": "number", "day": "date", "zip": "text", "items": "integer", "sold": "boolean"}
    assert {column.name: column.type for column in shop.columns} == types
    assert shop.crosstab(["size", "sold"]).to_dict() == {
        ("large", False): 40,
        ("large", True): 160,
        ("medium", False): 200,
        ("small", False): 200,
        ("small", True): 1,
    }
    assert shop.counts([{"price": 1.5}, {"price": None}, {"day": date(2024, 1, 31)}, {"zip": "01234"}]) == [
        301,
        300,
        600,
        601,
    ]
    [summary] = client.trees()
    assert client.tree(summary.id).predict(ROWS).predicted == [False, True, False]
    assert client.training(summary.id).level(0).nodes[0].chosen == "size"


def test_a_waiting_training_of_each_format_goes_on(client):
    [waiting] = [training for training in client.trainings() if training.status == "waiting"]
    training = client.training(waiting.id)
    for level in training.levels():
        training.merge(level.depth)
    assert training.result().nodes == client.tree(client.trees()[-1].id).nodes


def test_a_tree_of_format_1_scores():
    predictions = tallytree.load_tree(FIXTURES / "tree.json").predict(ROWS)
    assert (predictions.predicted, predictions.unseen) == ([False, True, False], [False, False, True])
    assert predictions.probabilities[1] == [0.2, 0.8]


def test_numerals_of_format_1_come_back_as_they_were_written():
    columns = StoredShard(FIXTURES / "numerals.shard", 4, "6bb23b889e6a7d20").columns
    assert columns["x"].cells().to_list() == ["-1.50", None, "0.00000000000007", "12"]


def test_numerals_of_format_2_come_back_as_they_were_written(tmp_path):
    with opened("format_2", tmp_path) as client:
        measures = client.dataset("measures")
        assert measures.counts([{"x": x} for x in (None, 1e-07, -0.5, 0.12345678901234567, {"gt": 10})]) == [
            1,
            1,
            1,
            1,
            10,
        ]
        measures.retype({"x": "text"})
        assert measures.count({"x": ["NA", "1e-07", "-0.50", "0.12345678901234567"]}) == 4
