"""Writing a table as a file."""

from contextlib import nullcontext
from pathlib import Path
from typing import IO, TypeAlias, overload

import polars as pl
import polars.selectors as cs

from tallytree_schemas.trees import FileFormat

Destination: TypeAlias = Path | IO[bytes]

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^ *[+-][0-9.,]*([eE][+-]?[0-9]+)?%? *$"


def write_frame(frame: pl.DataFrame, format: FileFormat, file: Destination) -> None:
    if format == "csv":
        write_csv(frame, file)
    elif format == "parquet":
        frame.write_parquet(file)
    else:
        frame.write_ipc(file)


@overload
def write_csv(frame: pl.DataFrame) -> str: ...
@overload
def write_csv(frame: pl.DataFrame, file: Destination) -> None: ...
def write_csv(frame: pl.DataFrame, file: Destination | None = None) -> str | None:
    """Write CSV in which a spreadsheet finds no formula: a name or text that would be one gains a leading '."""
    names = pl.select(_inert(pl.lit(pl.Series(frame.columns, dtype=pl.String)))).to_series()
    cells = frame.with_columns(_inert((cs.string() | cs.enum() | cs.categorical()).cast(pl.String)).name.keep())
    # The header is written as a row, since "=a" may now have the same name as "'=a".
    header = pl.DataFrame([names.to_list()], orient="row").write_csv(include_header=False)
    if file is None:
        return header + cells.write_csv(include_header=False)
    with file.open("wb") if isinstance(file, Path) else nullcontext(file) as opened:
        opened.write(header.encode())
        opened.flush()
        cells.write_csv(opened, include_header=False)
    return None


def _inert(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).then("'" + text).otherwise(text)
