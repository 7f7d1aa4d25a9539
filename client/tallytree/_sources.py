"""The forms in which callers hand over a table."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeAlias

from tallytree_schemas.errors import UnreadableFile

Source: TypeAlias = Path | Any
"""What the engine reads: a regular file, or a data frame."""

Data: TypeAlias = str | os.PathLike[str] | bytes | Any
"""A path, a file's bytes, an open file, a pandas, Polars or Arrow table, a dict of columns or a list of rows."""


def is_table(data: Any) -> bool:
    """Whether `data` is a file or a data frame, rather than a collection of Python's own."""
    marks = ("read", "columns", "__arrow_c_stream__")
    return isinstance(data, str | os.PathLike | bytes) or any(hasattr(type(data), mark) for mark in marks)


@contextmanager
def as_source(data: Data) -> Iterator[Source]:
    """Give `data` in a form that can be read twice. Bytes, pipes and open files go through a temporary file."""
    if isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        with open_file(path) as file, as_source(file) if not path.is_file() else nullcontext(path) as source:
            yield source
    elif isinstance(data, bytes | bytearray | memoryview | io.TextIOBase):
        with as_source(io.BytesIO(data.read().encode() if isinstance(data, io.TextIOBase) else data)) as source:
            yield source
    elif hasattr(type(data), "read"):
        with scratch_file() as path:
            with path.open("wb") as copy:
                shutil.copyfileobj(data, copy)
            yield path
    else:
        yield data


@contextmanager
def as_file(source: Source) -> Iterator[Path]:
    """A file as it is, and a frame as Arrow, which keeps its types and the order of its categories."""
    if isinstance(source, Path):
        yield source
        return
    from tallytree_core.table.read.frames import to_polars

    with scratch_file() as path:
        to_polars(source).write_ipc(path, compression="lz4")
        yield path


def open_file(path: Path) -> io.BufferedReader:
    try:
        return path.open("rb")
    except OSError as error:
        raise UnreadableFile(f"Cannot read {path}: {error.strerror}.") from None


@contextmanager
def scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tallytree-") as folder:
        yield Path(folder) / "table"
