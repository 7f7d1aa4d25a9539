import http.client as http_client
import json
import re
import subprocess
from contextlib import closing

import pytest

from tallytree_schemas import limits
from tests.support.processes import TALLYTREE, Service, clean_environment

WRITE, READ = "write-key", "read-key"
READING = {"count", "counts", "crosstab", "independence", "predict", "evaluate"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    keys = {"TALLYTREE_API_KEY": WRITE, "TALLYTREE_READ_KEY": READ}
    with Service(tmp_path_factory.mktemp("guarded"), **keys) as service, service.http() as http:
        yield http


def operations(http):
    paths = http.get("/openapi.json", headers=bearer(WRITE)).json()["paths"]
    return [(method.upper(), re.sub(r"\{\w+\}", "0", path)) for path in paths for method in paths[path]]


@pytest.mark.parametrize("headers", [{}, bearer("wrong"), bearer(WRITE[:-1]), {"Authorization": WRITE}])
def test_every_route_but_health_and_the_page_needs_a_key(guarded, headers):
    for method, path in [*operations(guarded), ("GET", "/docs"), ("GET", "/openapi.json"), ("GET", "/")]:
        expected = 200 if path in ("/health", "/") else 401
        assert (path, guarded.request(method, path, headers=headers).status_code) == (path, expected)


def test_the_read_key_changes_nothing_and_fetches_no_shard(guarded):
    for method, path in [*operations(guarded), ("GET", "/v1/shards/0")]:
        reads = (method == "GET" and "/shards/" not in path) or path.rsplit("/", 1)[1] in READING
        assert (path, guarded.request(method, path, headers=bearer(READ)).status_code != 403) == (path, reads)
        assert guarded.request(method, path, headers=bearer(WRITE)).status_code not in (401, 403, 500)


@pytest.mark.parametrize("path", ["/static/../v1/datasets", "/static/%2e%2e/settings.py", "/static//etc/passwd"])
def test_the_open_folder_leads_nowhere_else(guarded, path):
    with closing(http_client.HTTPConnection("127.0.0.1", guarded.base_url.port)) as connection:
        connection.request("GET", path)
        assert connection.getresponse().status == 404


def test_with_a_key_any_host_name_will_do(guarded):
    assert guarded.get("/v1/datasets", headers=bearer(READ) | {"Host": "counts.example"}).is_success


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Host": "rebound.example@localhost"}, 403),
        ({"Host": "[::1"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_a_key_only_this_machine_and_our_page_are_answered(http, headers, status):
    assert http.get("/v1/datasets", headers=headers).status_code == status


@pytest.mark.parametrize(
    "environment",
    [
        {"TALLYTREE_HOST": "0.0.0.0"},
        {"TALLYTREE_HOST": "0.0.0.0", "TALLYTREE_API_KEY": ""},
        {"TALLYTREE_READ_KEY": READ},
    ],
)
def test_an_unguarded_start_is_refused(tmp_path, environment):
    command = [*TALLYTREE, "serve", "--data-dir", tmp_path / "store"]
    run = subprocess.run(command, env=clean_environment(**environment), capture_output=True, text=True, timeout=100)
    assert run.returncode != 0
    assert "TALLYTREE_API_KEY" in run.stderr
    assert "Traceback" not in run.stderr
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("method", "path", "limit"),
    [
        ("PUT", "/v1/datasets/big", limits.FILE_BYTES),
        ("POST", "/v1/datasets/big/counts", limits.JSON_BYTES),
        ("POST", "/v1/trees/any/predict", limits.SCORED_FILE_BYTES),
    ],
)
def test_an_oversized_body_is_refused_before_it_is_sent(service, method, path, limit):
    with closing(http_client.HTTPConnection("127.0.0.1", service.port)) as connection:
        connection.request(method, path, headers={"Content-Length": str(limit + 1)})
        problem = json.load(connection.getresponse())
    assert (problem["status"], problem["size"], problem["limit"]) == (413, limit + 1, limit)


def test_a_body_of_unstated_length_is_stopped_at_the_limit(http):
    chunks = (b" " * (1 << 20) for _ in range((limits.JSON_BYTES >> 20) + 1))
    assert http.post("/v1/datasets/big/count", content=chunks).status_code == 413


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"where": {"x": NaN}}', b'{"where": {"x": "\\ud800"}}', b"[" * 100_000, b"\xff"]
)
def test_a_malformed_body_is_a_problem(http, body):
    answer = http.post("/v1/datasets/any/count", content=body)
    assert (answer.status_code, answer.headers["content-type"]) == (422, "application/problem+json")


def test_an_unknown_field_is_named(http):
    assert http.post("/v1/datasets/any/count", json={"filter": {}}).json()["field"] == "filter"
    problem = http.post("/v1/trainings", json={"dataset": "any", "target": "y", "validation": {"fold": 3}}).json()
    assert problem["detail"] == "validation.fold: there is no such field. Did you mean 'folds'?"


def test_null_stands_for_no_filter(http, name):
    http.put(f"/v1/datasets/{name}", content="x\n1\n2\n")
    assert http.post(f"/v1/datasets/{name}/count", json={"where": None}).json()["count"] == 2


def test_an_empty_encoding_is_refused(http, name):
    assert http.put(f"/v1/datasets/{name}?encoding=", content=b"x\n\xe9\n").json()["field"] == "encoding"


def test_a_form_is_not_stored_as_a_table(http, name):
    assert "-F" in http.put(f"/v1/datasets/{name}", files={"file": b"x\n1\n"}).json()["detail"]
    assert http.get(f"/v1/datasets/{name}").status_code == 404


def test_curl_needs_no_content_type(http, name):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    http.put(f"/v1/datasets/{name}", content="x\n1\n2\n", headers=form)
    assert http.post(f"/v1/datasets/{name}/count", content='{"where": {"x": 1}}', headers=form).json()["count"] == 1
