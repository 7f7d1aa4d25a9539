"""Trees over HTTP."""

import io
import json
from typing import get_args

import polars as pl
import pytest

from tallytree_core.export import export
from tallytree_core.scoring.saved import load_tree
from tallytree_core.scoring.scorer import Scorer
from tallytree_schemas.trees import ExportFormat, Predictions
from tests.trees.planted import counted

ROWS = b"id,X\n=1+1,a\n007,new\n"


@pytest.fixture
def tree(http, name):
    """The address of a tree with the leaves a (90 no, 10 yes) and b (20 no, 180 yes)."""
    http.put(f"/v1/datasets/{name}", content=counted(a=(90, 10), b=(20, 180)).write_csv()).raise_for_status()
    training = http.post("/v1/trainings?wait=120", json={"dataset": name, "target": "y"}).json()
    assert training["status"] == "succeeded", training
    return f"/v1/trees/{training['id']}"


def test_a_tree_is_listed_outlives_its_dataset_and_is_deleted(http, name, tree):
    (summary,) = [each for each in http.get("/v1/trees").json()["trees"] if each["dataset"] == name]
    assert (summary["target"], summary["nodes"], summary["risk"]) == ("y", 3, 0.1)
    http.delete(f"/v1/datasets/{name}")
    assert http.get(f"{tree}/fit").json()["confusion"] == [[90, 20], [10, 180]]
    assert http.post(f"{tree}/predict", json={"rows": [{"x": "a"}]}).json()["node"] == [1]
    assert http.post(f"{tree}/evaluate").json()["code"] == "unknown_dataset"
    assert http.delete(tree).status_code == 204
    for answer in (http.get(tree), http.delete(tree), http.post(f"{tree}/predict", json={"rows": []})):
        assert (answer.status_code, answer.json()["code"]) == (404, "unknown_tree")


def test_rows_are_scored_whatever_their_content_type(http, tree):
    body = json.dumps({"rows": [{"x": "a", "extra": {"nested": 1}}, {"x": "new"}]})
    for content_type in (None, "application/json; charset=utf-8", "application/x-www-form-urlencoded", "text/plain"):
        answer = http.post(
            f"{tree}/predict", content=body, headers={"Content-Type": content_type} if content_type else {}
        )
        assert Predictions(**answer.json()) == Predictions(
            node=[1, 2],
            predicted=["no", "yes"],
            classes=["no", "yes"],
            probabilities=[[0.9, 0.1], [0.1, 0.9]],
            unseen=[False, True],
        )


def test_a_file_in_gives_a_file_out(http, tree):
    assert http.post(f"{tree}/predict", content=ROWS).text.splitlines() == [
        "id,X,node,predicted,probability_no,probability_yes,unseen",
        "'=1+1,a,1,no,0.9,0.1,false",
        "007,new,2,yes,0.1,0.9,true",
    ]
    parquet = http.post(f"{tree}/predict", content=ROWS, headers={"Accept": "application/vnd.apache.parquet"})
    assert pl.read_parquet(io.BytesIO(parquet.content))["id"].to_list() == ["=1+1", "007"]
    stream = http.post(f"{tree}/predict", content=ROWS, headers={"Accept": "application/vnd.apache.arrow.stream"})
    assert pl.read_ipc_stream(stream.content).equals(pl.read_parquet(io.BytesIO(parquet.content)))
    assert http.post(f"{tree}/predict?format=json", content=ROWS).json()["node"] == [1, 2]
    assert http.post(f"{tree}/predict?only=node", content=b'{"x": "a"}\n{"x": "b"}\n').text == "node\n1\n2\n"


def test_a_stored_dataset_is_scored(http, name, tree):
    answer = http.post(
        f"{tree}/predict?format=arrow&only=node&only=unseen", json={"dataset": name, "where": {"y": "no"}}
    )
    assert pl.read_ipc(answer.content).to_dict(as_series=False) == {
        "node": [1] * 90 + [2] * 20,
        "unseen": [False] * 110,
    }


def test_a_body_is_told_from_its_start_however_it_is_cut(http, tree):
    for body in json.dumps({"rows": [{"x": "a"}] * 100}), "x" + "\na" * 100, "x" + "\na" * 200:
        pieces = (body[at : at + 5].encode() for at in range(0, len(body), 5))
        answer = http.post(f"{tree}/predict?format=json", content=pieces)
        assert answer.json()["node"] == [1] * body.count("a")


@pytest.mark.parametrize("rows", [b"id,x\n1,a\n,\n\n2,a\n,\n", b"x\na\n\na\n\n", "workbook"])
def test_answers_without_the_files_columns_line_up_with_its_rows(http, tree, tmp_path, rows):
    if rows == "workbook":
        pl.DataFrame({"x": ["a", None, "a", " "]}).write_excel(file := io.BytesIO())
        rows = file.getvalue()
    assert http.post(f"{tree}/predict?format=json", content=rows).json()["unseen"] == [False, True, False]
    assert http.post(f"{tree}/predict?only=node", content=rows).text == "node\n1\n2\n1\n"
    assert http.post(f"{tree}/predict?only=node&keep_empty_rows=true", content=rows).text == "node\n1\n2\n1\n2\n"
    assert pl.read_csv(http.post(f"{tree}/predict", content=rows).content)["node"].to_list() == [1, 1]
    (tmp_path / "rows").write_bytes(rows)
    assert Scorer(load_tree(http.get(tree).content)).score(tmp_path / "rows").to_wire()["node"].tolist() == [1, 2, 1]


def test_the_options_of_scoring_are_checked_and_described(http, tree):
    for field, value in {"format": "pdf", "only": "leaf", "header_row": "-1", "onyl": "node"}.items():
        assert http.post(f"{tree}/predict", params={field: value}, content=ROWS).json()["field"] == field
    assert http.post(f"{tree}/predict?only=unseen&missing=new,a&keep_empty_rows=true", content=ROWS).is_success
    described = http.get("/openapi.json").json()["paths"]["/v1/trees/{id}/predict"]["post"]["parameters"]
    assert {"id", "format", "only", "missing"} <= {parameter["name"] for parameter in described}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("{}", "invalid_request"),
        ("[1]", "invalid_request"),
        ('{"rows": [', "invalid_request"),
        ('{"rows": [1]}', "invalid_request"),
        ('{"rows": [], "dataset": "d"}', "invalid_request"),
        ('{"rows": [], "where": {"x": "a"}}', "invalid_request"),
        ('{"rows": [{"z": 1}]}', "does_not_fit"),
        ('{"dataset": "nowhere"}', "unknown_dataset"),
    ],
)
def test_bad_requests_to_score(http, tree, body, code):
    assert (
        http.post(f"{tree}/predict", content=body, headers={"Content-Type": "application/json"}).json()["code"] == code
    )


def test_appended_rows_are_evaluated_alone(http, name, tree):
    http.post(f"/v1/datasets/{name}/rows", content=counted(a=(10, 40), b=(5, 45)).write_csv())
    found = http.post(f"{tree}/evaluate", json={"since_version": 1}).json()
    assert (found["n"], found["risk"]["estimate"]) == (100, 0.45)
    assert [segment["drifted"] for segment in found["segments"]] == [True, False]
    assert http.post(f"{tree}/evaluate", json={"where": {"x": "a"}}).json()["n"] == 150
    assert http.post(f"{tree}/evaluate", json={"since_version": 2}).status_code == 422


def test_exports_are_those_of_the_saved_tree_and_cannot_run_script(http, name, tree):
    saved = load_tree(http.get(tree).content)
    for format in get_args(ExportFormat):
        answer = http.get(f"{tree}/export", params={"format": format, "download": True})
        assert answer.text == export(saved, format)
        assert answer.headers["content-security-policy"] == "default-src 'none'; sandbox"
        assert answer.headers["content-disposition"].startswith(f'attachment; filename="tree-{saved.id}.')
    assert f"FROM `{name}`" in http.get(f"{tree}/export?format=sql&dialect=mysql").text
    assert http.get(f"{tree}/export?format=sql&dialect=oracle").json()["field"] == "dialect"


def test_a_small_file_is_not_scored_into_a_huge_one(http, name):
    http.put(f"/v1/datasets/{name}", content="x,y" + "".join(f"\n{at % 2},c{at % 1000}" for at in range(3000)))
    training = http.post("/v1/trainings?wait=120", json={"dataset": name, "target": "y", "max_depth": 0}).json()
    problem = http.post(f"/v1/trees/{training['id']}/predict", content="x" + "\n1" * 600_000).json()
    assert (problem["status"], problem["size"]) == (422, 600_000 * 1004)
