"""Requests past the stated limits, sent to a real service whose memory and processor time are capped."""

import gzip
import io
import resource

import orjson
import polars as pl
import psutil
import pytest

from tallytree_schemas import limits
from tests.support.processes import Service

SPARE_BYTES, SPARE_SECONDS = 1 << 30, 60
COUNT, TRAIN = "POST /v1/datasets/t", "POST /v1/trainings?wait=100"
ROWS = limits.CATEGORIES + 1


def constant_parquet(rows, columns):
    file = io.BytesIO()
    pl.LazyFrame().select(**{f"c{at}": pl.repeat(True, rows) for at in range(columns)}).sink_parquet(file)
    return file.getvalue()


TOO_MUCH = {
    "table": lambda: (f"{COUNT}/counts", constant_parquet(limits.BATCH_QUERIES, 200)),
    "columns": lambda: ("PUT /v1/datasets/x", (",".join(map("c{}".format, range(limits.COLUMNS + 1))) + "\n") * 2),
    "cell": lambda: ("PUT /v1/datasets/x", "a,b\n1," + "x" * (limits.CELL_BYTES + 1)),
    "unpacked": lambda: ("PUT /v1/datasets/x", gzip.compress(b"a\n") + gzip.compress(b"1\n" * (1 << 23)) * 4096),
    "batch": lambda: (f"{COUNT}/counts", b'{"queries":[' + b"{}," * limits.BATCH_QUERIES + b"{}]}"),
    "filter": lambda: (f"{COUNT}/count", orjson.dumps({"where": {"id": list(range(limits.FILTER_VALUES + 1))}})),
    "cells": lambda: (f"{COUNT}/crosstab", orjson.dumps({"by": ["id", *map("c{}".format, range(5000))]})),
    "depth": lambda: (TRAIN, orjson.dumps({"dataset": "t", "target": "y", "max_depth": limits.DEPTH + 1})),
}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux, to cap another process")
    with Service(tmp_path_factory.mktemp("capped")) as service, service.http() as http:
        header = ",".join(["id", "y", *map("c{}".format, range(5000))])
        rows = "".join(f"\n{row},{row % 2}{',1' * 5000}" for row in range(ROWS))
        http.put("/v1/datasets/t", content=header + rows).raise_for_status()
        http.post("/v1/datasets/t/counts", json={"queries": [{"id": [1, 2], "y": 1}]}).raise_for_status()
        process = psutil.Process(service.popen.pid)
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + SPARE_BYTES,) * 2)
        process.rlimit(resource.RLIMIT_CPU, (int(sum(process.cpu_times()[:2])) + SPARE_SECONDS,) * 2)
        yield http


@pytest.mark.parametrize("what", TOO_MUCH)
def test_past_a_limit_the_refusal_is_cheap(capped, what):
    request, body = TOO_MUCH[what]()
    problem = capped.request(*request.split(), content=body).json()
    assert problem["status"] in (413, 422)
    assert problem["field"] == "max_depth" if what == "depth" else problem["size"] > problem["limit"]
    assert capped.post("/v1/datasets/t/count", json={}).json()["count"] == ROWS


MANY = 500_000
MANY_FAULTS = {
    "values": lambda: (f"{COUNT}/count", {"where": {"id": [[]] * MANY}}, "where"),
    "conditions": lambda: (f"{COUNT}/count", {"where": dict.fromkeys(map(str, range(MANY)), ((),))}, "where"),
    "predictors": lambda: (TRAIN, {"dataset": "t", "target": "y", "predictors": [0] * 5 * MANY}, "predictors"),
    "fields": lambda: (f"{COUNT}/count", dict.fromkeys(map(str, range(4 * MANY)), 0), "0"),
}


@pytest.mark.parametrize("what", MANY_FAULTS)
def test_a_request_full_of_faults_is_refused_at_its_first(capped, what):
    request, body, field = MANY_FAULTS[what]()
    problem = capped.request(*request.split(), content=orjson.dumps(body)).json()
    assert (problem["status"], problem["field"]) == (422, field)
