"""Writing a table as a file."""

from contextlib import nullcontext
from pathlib import Path
from typing import IO, TypeAlias, overload

import polars as pl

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
    cells = pl.DataFrame([_inert(column) for column in frame.get_columns()])
    # The header is written as a row, since "=a" may now have the same name as "'=a".
    names = _inert(pl.Series(frame.columns, dtype=pl.String)).to_list()
    header = pl.DataFrame([names], orient="row").write_csv(include_header=False)
    if file is None:
        return header + cells.write_csv(include_header=False)
    with file.open("wb") if isinstance(file, Path) else nullcontext(file) as opened:
        opened.write(header.encode())
        opened.flush()
        cells.write_csv(opened, include_header=False)
    return None


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Enum, pl.Categorical):
        return column
    text = column.cast(pl.String)
    suspects = text.str.contains(_FORMULA).arg_true()
    if suspects.is_empty():
        return column
    formulas = suspects.filter(~text.gather(suspects).str.contains(_NUMBER))
    return text.clone().scatter(formulas, "'" + text.gather(formulas)) if len(formulas) else column
