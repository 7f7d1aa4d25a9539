"""Whether time and memory grow linearly below the limits: each request at a usual size, and at ten times that."""

import gzip
import tempfile
import time
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import psutil

from benchmarks.harness import duration
from tests.support.processes import Service

URL = "/v1/datasets/t"


def csv(rows, columns=10, values=1000):
    drawn = np.random.default_rng(0).integers(0, values, (rows, columns))
    return pl.DataFrame(drawn, [f"c{i}" for i in range(columns)]).write_csv().encode()


def upload(body, rows):
    return "PUT", "?replace=true", body, lambda answer: answer["rows"] == rows


def cells(length):
    return upload(b"n,text\n" + b"".join(b"%d,%s\n" % (i, b"%04dx" % i * (length // 5)) for i in range(2000)), 2000)


def batch(size):
    queries = [{"a": i % 2000, "b": i // 2000} for i in range(size)]
    return "POST", "/counts", orjson.dumps({"queries": queries}), lambda answer: sum(answer["counts"]) == size


def listed(size):
    return "POST", "/count", orjson.dumps({"where": {"id": list(range(size))}}), lambda answer: answer["count"] == size


def crosstab(size):
    body = orjson.dumps({"by": ["a", "b"], "where": {"b": {"lt": size // 2000}}})
    return "POST", "/crosstab", body, lambda answer: len(answer["counts"]) == size


WORK = {
    "Rows of a CSV": (500_000, lambda rows: upload(csv(rows), rows)),
    "Rows of a gzipped CSV": (200_000, lambda rows: upload(gzip.compress(csv(rows), 1), rows)),
    "Columns": (500, lambda columns: upload(csv(2000, columns, 10), 2000)),
    "Bytes in each cell": (5000, cells),
    "Queries in a batch": (100_000, batch),
    "Values in a filter": (50_000, listed),
    "Cells of a cross-table": (200_000, crosstab),
}


def cost(service, http, method, route, body, is_right):
    """The seconds of a request, and the MiB by which it raised the service's resident memory at its peak."""
    Path(f"/proc/{service.popen.pid}/clear_refs").write_text("5")  # Resets the peak.
    before, start = psutil.Process(service.popen.pid).memory_info().rss, time.perf_counter()
    answer = http.request(method, URL + route, content=body)
    seconds = time.perf_counter() - start
    assert is_right(answer.raise_for_status().json())
    peak = Path(f"/proc/{service.popen.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    return seconds, max(int(peak) * 1024 - before, 0) >> 20


def main():
    ids = np.arange(2_000_000)
    table = pl.DataFrame({"id": ids, "a": ids % 2000, "b": ids // 2000}).write_csv().encode()
    print("| Size of | Usual | Time | MiB | Time at ten times | MiB |\n|---|--:|--:|--:|--:|--:|")
    for what, (usual, request) in WORK.items():
        with tempfile.TemporaryDirectory() as folder, Service(folder) as service, service.http() as http:
            http.put(URL, content=table).raise_for_status()
            _, *costs = (cost(service, http, *request(size)) for size in (usual // 5, usual, usual * 10))
        figures = " | ".join(f"{duration(seconds)} | {memory}" for seconds, memory in costs)
        print(f"| {what} | {usual:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
