"""SPSS .sav files, with their value labels, measurement levels and user-missing codes. Shards hold the codes."""

import subprocess
import sys
from pathlib import Path

import orjson
import polars as pl

from tallytree_core.prose import counted
from tallytree_core.table.read.coding import code_frames
from tallytree_core.table.read.source import Source
from tallytree_schemas.datasets import ColumnSpec, ReadOptions
from tallytree_schemas.errors import UnreadableFile, from_problem

_PROGRAM = [sys.executable, "-P", "-m", "tallytree_core.table.read.sav_program"]
_SECONDS, _SECONDS_PER_BYTE = 120, 2e-6


def read_sav(path: Path, options: ReadOptions, shard_rows: int | None) -> Source:
    line, _, codes = _run(path, options).partition(b"\n")
    described = orjson.loads(line)
    if "problem" in described:
        raise from_problem(described["problem"])
    specs = [ColumnSpec.model_validate(spec) for spec in described["specs"]]
    source = Source([spec.name for spec in specs], declared={spec.name: spec for spec in specs}, coded=True)
    if labelled := sum(bool(spec.labels) for spec in specs):
        source.notes.append(f"Kept the value labels of {counted(labelled, 'column')}. Filters take labels or codes.")
    if missing := sum(bool(spec.missing_values or spec.missing_ranges) for spec in specs):
        source.notes.append(f"User-missing codes are missing in {counted(missing, 'column')}. See `user_missing`.")
    source.shards = code_frames([pl.read_ipc(codes)], source, shard_rows)
    return source


def _run(path: Path, options: ReadOptions) -> bytes:
    """In a process of its own, because one damaged byte can crash the C library that reads the format."""
    command = [*_PROGRAM, str(path), options.model_dump_json(include={"encoding", "user_missing"})]
    seconds = _SECONDS + _SECONDS_PER_BYTE * path.stat().st_size
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=seconds
        ).stdout
    except subprocess.SubprocessError:
        raise UnreadableFile("The .sav file is damaged.") from None
