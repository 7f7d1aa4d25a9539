"""Answers go to standard output or a file; all else goes to standard error."""

import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from tallytree._output import replacing
from tallytree._progress import watched
from tallytree.cli.signatures import option_for
from tallytree_core.export.printable import printable

STANDARD = Path("-")


def say(line: str, end: str = "\n") -> None:
    """A setting that the engine names in backticks is shown as the option that sets it."""
    line = re.sub(r"`([a-z_]+)`", lambda name: _option(name[1]) or name[0], line)
    print(printable(line), end=end, file=sys.stderr, flush=True)


def _option(name: str) -> str | None:
    from tallytree.cli.options import Reading
    from tallytree.cli.training import Settings

    return option_for(name) if hasattr(Reading, name) or hasattr(Settings, name) else None


def tell_notes(info: dict[str, Any], words: Sequence[str] | None = None) -> None:
    """Only the guesses that deserve a look, and none about a column that the command's `words` leave alone."""
    for note in info["notes"]:
        if note.startswith("Check:"):
            about = [column["name"] for column in info["columns"] if repr(column["name"]) in note]
            if words is None or not about or any(name in word for name in about for word in words):
                say(note)


def emit(text: str, path: Path | None = None) -> None:
    emit_file([text.encode(), b"" if text.endswith("\n") else b"\n"], path)


def emit_file(chunks: Iterable[bytes], path: Path | None) -> None:
    with destination(path) as file:
        file.writelines(chunks)


@contextmanager
def destination(path: Path | None) -> Iterator[BinaryIO]:
    if path is not None and path != STANDARD:
        with replacing(path) as file:
            yield file
        if watched():
            say(f"Wrote {path}")
    elif sys.stdout.isatty():
        # CSV and SQL must keep a value's control characters, but a terminal would obey them.
        yield (buffer := io.BytesIO())
        print("\n".join(map(printable, buffer.getvalue().decode().split("\n"))), end="", flush=True)
    else:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
