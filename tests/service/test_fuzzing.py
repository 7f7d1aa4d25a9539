"""schemathesis makes requests from our OpenAPI description; none may end in a 500."""

import os

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis.strategies import one_of
from schemathesis.checks import not_a_server_error

from tests.support.processes import Service

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "25"))
TABLE = "a,b,c,d,y\n" + "".join(f"{i % 3},k{i % 4},{i / 7},2020-01-{i % 28 + 1:02},{i % 3 > 0}\n" for i in range(300))
COLUMN_FIELDS = ("target", "x", "y", "frequency", "influence", "force_first", "by", "given", "predictors")
COLUMN_KEYS = ("where", "types", "order", "cuts", "bins")


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("fuzzed")) as service, service.http() as http:
        http.put("/v1/datasets/t", content=TABLE).raise_for_status()
        service.training = http.post("/v1/trainings?wait=60", json={"dataset": "t", "target": "y"}).json()["id"]
        yield service
        assert "Traceback" not in service.output, service.output


@pytest.fixture(scope="module")
def description(fuzzed):
    return schemathesis.openapi.from_url(f"{fuzzed.url}/openapi.json")


def real_column(name):
    return "abcdy"[sum(map(ord, name)) % 5] if isinstance(name, str) else name


def aim_at_real_things(case, training):
    """Random names would stop nearly every request at a 404 or an unknown column."""
    if case.method != "DELETE" and (case.method, case.path) != ("PUT", "/v1/datasets/{name}"):
        real = {"name": "t", "depth": 0}
        case.path_parameters = {key: real.get(key, training) for key in case.path_parameters}
    case.query.pop("wait", None)
    if isinstance(case.body, dict):
        for field, value in case.body.items():
            if field == "dataset":
                case.body[field] = "t"
            elif field in COLUMN_FIELDS:
                case.body[field] = list(map(real_column, value)) if isinstance(value, list) else real_column(value)
            elif field in COLUMN_KEYS and isinstance(value, dict):
                case.body[field] = {real_column(key): each for key, each in value.items()}


def test_no_request_is_a_server_error(description, fuzzed, subtests):
    for operation in (found.ok() for found in description.get_all_operations()):

        @settings(max_examples=EXAMPLES)
        @given(one_of(*(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)))
        def ask(case):
            aim_at_real_things(case, fuzzed.training)
            case.call_and_validate(checks=[not_a_server_error])

        with subtests.test(operation.label):
            ask()
