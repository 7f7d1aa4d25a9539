"""Exports take a survey's rows as `predict` does: with codes or labels, and with its missing codes still in them."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from tallytree_core.export import export
from tallytree_core.scoring.scorer import Scorer
from tallytree_schemas.datasets import ReadOptions
from tests.support.databases import nodes_in, nodes_in_sqlite
from tests.trees.planted import counted, grow

LABELS = {1: "Yes", 2: "No", 3: "Other", 4: "Other", 77: "Refusal", 999: "Not asked"}
CODES = [1, 2, 3, 4, 5, 77, 78, 999]
RATES = [0.9, 0.1, 0.7, 0.1, 0.9, 0.4, 0.4, 0.4]
COLUMNS = {"labelled": ("nominal", LABELS, 99), "measured": ("scale", {77: "Refusal"}, float("inf"))}


@pytest.fixture(scope="module", params=COLUMNS)
def survey(request, tmp_path_factory):
    """A tree in which missing has a branch that is not the default, and the node of each of CODES."""
    (scale, labels, last), path = COLUMNS[request.param], tmp_path_factory.mktemp("survey") / "survey.sav"
    place = np.repeat(np.arange(8), [2000, 500, 500, 500, 500, 200, 200, 200])
    answers = np.random.default_rng(0).random(len(place)) < np.take(RATES, place)
    pyreadstat.write_sav(
        pd.DataFrame({"x": np.take(CODES, place), "z": 1, "y": answers.astype(int)}),
        path,
        variable_value_labels={"x": labels},
        variable_measure={"x": scale},
        missing_ranges={"x": [{"lo": 77, "hi": last}, 999]},
    )
    tree = grow(path, predictors=["x", "z"])
    nodes = Scorer(tree).score([{"x": code} for code in CODES]).node.tolist()
    assert nodes[-3:] == [node.id for node in tree.nodes[1:] if node.condition.missing and not node.default_child] * 3
    assert len(set(nodes)) > 3
    return tree, nodes


def forms(tree):
    """The column's type in SQL, and CODES as it holds them."""
    yield "BIGINT", CODES
    yield "FLOAT8", list(map(float, CODES))
    if (column := tree.predictors[0].column).type == "text":
        yield "TEXT", [column.labels.get(str(code), str(code)) for code in CODES]


def test_codes_in_sql(survey, database):
    tree, nodes = survey
    for kind, values in [*forms(tree), ("DECIMAL(8, 2)", CODES)]:
        assert nodes_in(database, tree, {"x": kind}, zip(values)) == nodes


def test_codes_in_sqlite_and_python(survey):
    (tree, nodes), module = survey, {}
    exec(export(tree, "python"), module)
    for kind, values in forms(tree):
        assert nodes_in_sqlite(tree, kind, values) == nodes
        assert [module["find_node"]({"x": value}) for value in values] == nodes


def test_codes_in_pmml(survey, pypmml):
    tree, nodes = survey
    model = pypmml.Model.fromString(export(tree, "pmml"))
    for _, values in forms(tree):
        assert [int(model.predict({"x": value})["node"]) for value in values] == nodes


def test_a_missing_marker_keeps_its_case_whatever_the_collation():
    frame = counted(na=(50, 0), NA=(0, 80), b=(70, 70)).with_columns(z=1)
    tree = grow(frame, ReadOptions(missing=["na"]), predictors=["x", "z"])
    nodes = Scorer(tree).score(pl.DataFrame({"x": ["na", "NA", "b"]})).node.tolist()
    assert nodes_in_sqlite(tree, "TEXT COLLATE NOCASE", ["na", "NA", "b"]) == nodes


@pytest.fixture(scope="module")
def rating(tmp_path_factory):
    """A tree on the codes 1 to 4, labelled "0" to "3", where 0 is missing; and its rows by type, with their nodes."""
    path, codes = tmp_path_factory.mktemp("rating") / "rating.sav", np.repeat(np.arange(5), [200, 200, 200, 200, 400])
    frame = pd.DataFrame({"x": codes, "z": 1, "y": [f"k{code}" for code in codes]})
    labels = {"x": {code: str(code - 1) for code in range(1, 5)}}
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"x": [0]})
    tree = grow(path, predictors=["x", "z"])
    nodes = [next(node.id for node in tree.nodes[1:] if node.predicted == f"k{code}") for code in [*range(5), 0]]
    texts = ["", "0", "1", "2", "3", None]
    return tree, nodes, {"BIGINT": [*range(5), None], "FLOAT8": [*map(float, range(5)), None], "TEXT": texts}


def test_sql_tells_a_code_from_a_label_by_type(rating, database):
    tree, nodes, rows = rating
    for kind, values in rows.items():
        assert nodes_in(database, tree, {"x": kind}, zip(values)) == nodes


def test_sqlite_and_python_tell_a_code_from_a_label_by_type(rating):
    (tree, nodes, rows), module = rating, {}
    exec(export(tree, "python"), module)
    for kind, values in rows.items():
        assert Scorer(tree).score({"x": values}).node.tolist() == nodes
        assert nodes_in_sqlite(tree, kind, values) == nodes
        assert [module["find_node"]({"x": value}) for value in values] == nodes
