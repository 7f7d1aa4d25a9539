"""Single warm counts over HTTP under wrk, alone and beside heavy work, and the time to restart."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import httpx2
import polars as pl

from benchmarks.harness import DATA, Line, duration, report
from tests.support.processes import Process, Service, free_port, wait_until

BROWN = DATA / "brown.parquet"
SECONDS = 4
SCRIPT = """
local requests, at = {}, 0
function init()
  for body in io.lines("%s") do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request() at = at %% #requests + 1; return requests[at] end
function done(run, latency)
  local e = run.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(run.duration / 1e6 / run.requests, latency:percentile(99) / 1e6, errors)
end
"""


def wrk(url, folder):
    """Seconds for each request at 16 connections, and the 99th percentile of their latency."""
    command = ["wrk", "-t1", "-c16", f"-d{SECONDS}s", "-s", folder / "script.lua", url]
    each, p99, errors = map(float, subprocess.check_output(command, text=True).splitlines()[-1].split())
    assert errors == 0
    return each, p99


def p99_beside(work, url, folder):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            work()

    work()
    working = threading.Thread(target=repeat)
    working.start()
    try:
        return wrk(url, folder)[1]
    finally:
        done.set()
        working.join()


def answers(url, queries):
    with httpx2.Client(timeout=60) as http:
        return [http.post(url, json={"where": where}).json()["count"] for where in queries]


def listening(url):
    try:
        return httpx2.get(url)
    except httpx2.TransportError:
        return None


def count_lines(folder):
    corpus = pl.read_parquet(BROWN)
    shapes = [["word", "pos"], ["prev_pos", "pos"], ["last3", "pos", "capitalisation"], ["pos"]]
    queries = [where for shape in shapes for where in corpus.select(shape).sample(50, seed=0).to_dicts()]
    (folder / "bodies").write_text("".join(json.dumps({"where": where}) + "\n" for where in queries))
    (folder / "script.lua").write_text(SCRIPT % (folder / "bodies"))
    corpus.write_csv(folder / "brown.csv")
    port = free_port()
    peers = Process([sys.executable, "-m", "benchmarks.peer_service", port, BROWN])
    with Service(folder / "store") as service, service.http() as http, peers:
        http.put("/v1/datasets/brown", content=BROWN.read_bytes()).raise_for_status()
        wait_until(lambda: listening(f"http://127.0.0.1:{port}"), "the peers")
        ours = f"{service.url}/v1/datasets/brown/count"
        empty, duck = (f"http://127.0.0.1:{port}/{route}/brown/count" for route in ("empty", "duckdb"))
        assert answers(ours, queries) == answers(duck, queries)
        work, seconds = "One warm count on brown, 16 connections", wrk(ours, folder)[0]
        yield Line(work, "HTTP", seconds, "an empty FastAPI route", wrk(empty, folder)[0], 0.9)
        yield Line(work, "HTTP", seconds, "DuckDB behind such a route", wrk(duck, folder)[0], 10)

        def upload():
            command = ["curl", "-sfo", "/dev/null", "-T", folder / "brown.csv"]
            subprocess.run([*command, f"{service.url}/v1/datasets/other?replace=true"], check=True)

        def train():
            predictors = ["last3", "prev_pos", "next_pos", "inflection", "deriv_suffix", "capitalisation"]
            request = {"dataset": "brown", "target": "simple_pos", "predictors": predictors}
            assert http.post("/v1/trainings?wait=60", json=request).json()["status"] == "succeeded"

        for what, heavy in (("uploads of 120 MB", upload), ("trainings", train)):
            p99 = p99_beside(heavy, ours, folder)
            yield Line(f"The same during {what}, p99", "HTTP", p99, f"the goal of {duration(0.02)}", 0.02, 1)


def restart_line(folder):
    with Service(folder / "hundred") as service, service.http() as http:
        for number in range(100):
            http.put(f"/v1/datasets/d{number}", content=(DATA / "adult.parquet").read_bytes()).raise_for_status()
        query = {"where": {"sex": "Female"}}
        before = http.post("/v1/datasets/d99/count", json=query).raise_for_status().json()
        service.kill()
        start = time.perf_counter()
        service.start()
        assert http.post("/v1/datasets/d99/count", json=query).json() == before
        seconds = time.perf_counter() - start
    return Line("A restart with 100 datasets, to the first count", "HTTP", seconds, f"the goal of {duration(3)}", 3, 1)


def lines():
    with tempfile.TemporaryDirectory() as folder:
        yield from count_lines(Path(folder))
        yield restart_line(Path(folder))


if __name__ == "__main__":
    report(lines())
