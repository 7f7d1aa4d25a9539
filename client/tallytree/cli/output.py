"""Answers go to standard output or a file; all else goes to standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from tallytree._output import replacing
from tallytree._progress import on_terminal

if TYPE_CHECKING:
    from tallytree_schemas.datasets import DatasetInfo

STANDARD = Path("-")


def say(line: str, end: str = "\n") -> None:
    from tallytree._views import printable

    print(printable(line), end=end, file=sys.stderr, flush=True)


def tell_notes(info: "DatasetInfo") -> None:
    for note in info.notes:
        say(f"Note: {note}")


def emit(text: str, path: Path | None = None) -> None:
    with destination(path) as file:
        file.write(text.encode())
        if not text.endswith("\n"):
            file.write(b"\n")


@contextmanager
def destination(path: Path | None) -> Iterator[BinaryIO]:
    if path is None or path == STANDARD:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with replacing(path) as file:
        yield file
    if on_terminal():
        say(f"Wrote {path}")
