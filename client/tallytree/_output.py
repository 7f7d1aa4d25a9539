"""Writing a file whole or not at all, in the format that its suffix names."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tallytree_schemas.errors import InvalidRequest

TREE_SUFFIXES = {
    ".json": "json",
    ".txt": "text",
    ".csv": "segments",
    ".svg": "svg",
    ".dot": "dot",
    ".gv": "dot",
    ".pmml": "pmml",
    ".xml": "pmml",
    ".py": "python",
    ".sql": "sql",
}


def format_of(path: Path, suffixes: Mapping[str, str]) -> str:
    if path.suffix.lower() not in suffixes:
        raise InvalidRequest(
            f"The name {path.name!r} does not tell the format. Name the format, or end it in {', '.join(suffixes)}.",
            field="format",
        )
    return suffixes[path.suffix.lower()]


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a file that becomes `path` only if the block succeeds."""
    if path.exists() and not path.is_file():
        with path.open("wb") as stream:  # A pipe or a device must not be renamed over.
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".tallytree-{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
