"""What a job costs on this machine with none of our code in it. No design gets under these."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import orjson
import polars as pl
import urllib3

from benchmarks.harness import duration, timed
from tests.support.processes import Process, clean_environment, free_port

_CALLS = 20


def _each(work):
    """As in the grid, a series of calls starts from cold caches."""
    return timed(lambda: [work() for _ in range(_CALLS)])[0] / _CALLS


@cache
def commit():
    """One row, flushed to SQLite's log."""
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (x)")
        return _each(lambda: db.execute("INSERT INTO t VALUES (1)"))


@cache
def new_file():
    """A small file, flushed with its folder, and then a commit that names it."""

    def write(folder):
        (path := Path(folder, uuid.uuid4().hex)).write_bytes(bytes(1000))
        for each in (path, folder):
            os.fsync(descriptor := os.open(each, os.O_RDONLY))
            os.close(descriptor)

    with tempfile.TemporaryDirectory() as folder:
        return _each(partial(write, folder)) + commit()


@cache
def round_trip():
    """From urllib3 to an empty FastAPI route, on a kept connection."""
    port = free_port()
    with Process([sys.executable, "-m", "benchmarks.peer_service", port]):
        pool = urllib3.HTTPConnectionPool("127.0.0.1", port, retries=urllib3.Retry(connect=12, backoff_factor=0.01))
        ask = partial(pool.request, "POST", "/empty/t/count", json={"where": {}})
        assert ask().status == 200
        return _each(ask)


@cache
def process(imports):
    environment = clean_environment(PYTHONDONTWRITEBYTECODE="")
    return timed(partial(subprocess.run, [sys.executable, "-c", f"import {imports}"], env=environment, check=True))[0]


def command():
    """A process that can parse its arguments and speak HTTP."""
    return process("click, urllib3")


def as_json(value):
    """Written by one side and read by the other."""
    return timed(lambda: orjson.loads(orjson.dumps(value)))[0]


def cells_from_json(cells):
    """The caller's own parsing of a cross-table into a frame."""
    body = orjson.dumps(cells.to_dict(as_series=False))
    return timed(lambda: pl.DataFrame(orjson.loads(body)), 3)[0]


def summary():
    named = {
        "a commit": commit,
        "a new file and its commit": new_file,
        "an empty round trip": round_trip,
        "a command that imports click and urllib3": command,
    }
    return "; ".join(f"{name}, {duration(floor())}" for name, floor in named.items())
