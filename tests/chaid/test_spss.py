"""Real SPSS trees, node for node: from the service over HTTP, and from the twin, to show that it is a fair judge."""

import json

import polars as pl
import pytest

from tests.chaid.compare import assert_same_tree
from tests.chaid.twin import Twin
from tests.support.shared import SHARED, shared_path

CASES = sorted(path.parent.name for path in SHARED.glob("spss/*/expected.json")) or ["heart"]


@pytest.fixture(params=CASES)
def case(request):
    folder = shared_path(f"spss/{request.param}")
    case = json.loads((folder / "expected.json").read_text())
    return case | {"data": folder / case["data"]}


def settings_of(case):
    return {name: value for name, value in case["settings"].items() if value is not None} | {
        "target": case["target"]["name"],
        "predictors": [predictor["name"] for predictor in case["predictors"]],
        "types": {variable["name"]: variable["type"] for variable in [case["target"], *case["predictors"]]},
        "frequency": case["frequency"],
    }


def assert_matches(case, nodes, risk):
    assert_same_tree(nodes, case["nodes"], case["statistic_rel_tol"])
    if case["risk"]:
        assert risk == pytest.approx(case["risk"], rel=1e-9)


def test_the_service_grows_the_tree_that_spss_grew(case, http, name):
    http.put(f"/v1/datasets/{name}", content=case["data"].read_bytes()).raise_for_status()
    started = http.post("/v1/trainings", json={"dataset": name} | settings_of(case))
    assert started.status_code == 202, started.text
    training = started.json()
    while training["status"] in ("queued", "running"):
        training = http.get(f"/v1/trainings/{training['id']}", params={"wait": 30}).json()
    assert training["status"] == "succeeded", training
    tree = http.get(f"/v1/trees/{training['id']}").json()
    assert_matches(case, tree["nodes"], tree["risk"])


def test_the_twin_grows_the_tree_that_spss_grew(case):
    twin = Twin(pl.read_csv(case["data"], infer_schema_length=None).to_dicts(), **settings_of(case))
    assert_matches(case, twin.nodes, twin.risk)
