"""Writing a table of answers."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, cast

from tallytree._output import format_of
from tallytree.cli.output import STANDARD, destination, emit, emit_file
from tallytree_schemas.errors import InvalidRequest

if TYPE_CHECKING:
    import polars as pl

    from tallytree_schemas.trees import FileFormat

_SUFFIXES = {".csv": "csv", ".parquet": "parquet", ".arrow": "arrow", ".feather": "arrow", ".json": "json"}


def table_format(output: Path | None, format: str | None, default: str = "csv") -> str:
    """The format that was named, or else the one that the output's suffix names."""
    to_file = output not in (None, STANDARD)
    format = format or (format_of(output, _SUFFIXES) if output and to_file else default)
    if format in ("parquet", "arrow") and not to_file and sys.stdout.isatty():
        raise InvalidRequest(f"A terminal cannot show {format}. Add -o FILE.")
    return format


def emit_table(content: bytes, format: str, output: Path | None) -> None:
    """Pass on a table that the engine wrote. Reading it here would need Polars, which is slow to import."""
    emit_file([content, b"\n" if format == "json" else b""], output)


def write_table(frame: "pl.DataFrame", format: str, output: Path | None) -> None:
    from tallytree_core.export.files import write_frame

    if format == "json":
        return emit(frame.write_json(), output)
    with destination(output) as file:
        return write_frame(frame, cast("FileFormat", format), file)
