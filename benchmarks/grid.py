"""Each feature through each interface, on tables of many shapes.

Usage: python -m benchmarks.grid [part of a table's name [part of a feature's name]]

A cell is the peer's time over ours. † marks one in which the floor alone takes over half of the peer's time, so that
2x cannot be had. ‡ marks one in which our kernels, answer and store do, so that quicker steering cannot bring it. In
the command line's column the peer is also charged the time to start Python and import it.
"""

import sys
import tempfile
from pathlib import Path

import tallytree
from benchmarks import floors
from benchmarks.grid_interfaces import CommandLine, Http, Sdk
from benchmarks.grid_jobs import jobs
from benchmarks.grid_tables import TABLES
from benchmarks.harness import duration, figure
from tests.support.processes import Service

IMPORTS = {"DuckDB": "duckdb", "pyroaring": "pyroaring", "LightGBM": "lightgbm", "PyPI CHAID": "CHAID"}


def cells(job, interfaces):
    over_http = job.encoding + floors.round_trip()
    carrying = [0, over_http, over_http + job.parsing, over_http + floors.command()]
    start_up = floors.process(IMPORTS[job.peer]) if job.peer in IMPORTS else 0
    charged = [job.peer_seconds] * 3 + [job.peer_seconds + start_up]
    for interface, peer, carried in zip(interfaces, charged, carrying, strict=True):
        ratio, allowed = peer / job.seconds(interface), peer / 2 - carried
        mark = "" if ratio >= 2 else "†" if job.floor > allowed else "‡" if job.least > allowed else ""
        yield f"{figure(ratio)}x{mark}"


def rows(table="", feature=""):
    with (
        tempfile.TemporaryDirectory() as scratch,
        tallytree.open(f"{scratch}/embedded") as embedded,
        Service(f"{scratch}/sdk") as for_sdk,
        Service(f"{scratch}/http") as for_http,
        Service(f"{scratch}/commands") as for_commands,
        tallytree.connect(for_sdk.url) as remote,
    ):
        folder = Path(scratch)
        interfaces = [Sdk(embedded), Sdk(remote), Http(for_http.url), CommandLine(for_commands.url, folder)]
        for job in jobs(TABLES["middling, 90% missing"]().sample(fraction=0.6, seed=0), folder, embedded, feature):
            for interface in interfaces:
                job.seconds(interface)  # Loads the kernels.
        for name in (name for name in TABLES if table in name):
            frame = TABLES[name]()
            yield f"| **{name}: {frame.height:,} × {frame.width}** |"
            for job in jobs(frame, folder, embedded, feature):
                ratios = " | ".join(cells(job, interfaces))
                yield f"| {job.feature} | {job.peer}, {duration(job.peer_seconds)} | {ratios} |"


if __name__ == "__main__":
    print(f"Floors: {floors.summary()}.\n")
    print("| Work | Peer | In-process | SDK over HTTP | HTTP | Command line |\n|---|---|--:|--:|--:|--:|")
    for row in rows(*sys.argv[1:]):
        print(row, flush=True)
