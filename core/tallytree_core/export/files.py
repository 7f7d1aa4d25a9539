"""Writing a table as a file. In our CSV a spreadsheet finds no formula: a name or text that would be one gains a '."""

import io
from collections.abc import Sequence
from typing import IO

import polars as pl

from tallytree_schemas.trees import FileFormat

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^ *[+-][0-9.,]*([eE][+-]?[0-9]+)?%? *$"


def write_frame(frame: pl.DataFrame, format: FileFormat, file: IO[bytes]) -> None:
    if format == "csv":
        file.write(csv_header(frame.columns))
        file.flush()  # Polars writes to the descriptor, past Python's buffer.
        _write_lines(frame, file)
    elif format == "parquet":
        frame.write_parquet(file)
    else:
        frame.write_ipc(file)


def csv_text(frame: pl.DataFrame) -> str:
    return (csv_header(frame.columns) + csv_lines(frame)).decode()


def csv_header(names: Sequence[str]) -> bytes:
    """Written as a row of cells, since "=a" may come out with the same name as "'=a"."""
    cells = _inert(pl.Series(names, dtype=pl.String)).to_list()
    return pl.DataFrame([cells], orient="row").write_csv(include_header=False).encode()


def csv_lines(frame: pl.DataFrame) -> bytes:
    lines = io.BytesIO()
    _write_lines(frame, lines)
    return lines.getvalue()


def _write_lines(frame: pl.DataFrame, file: IO[bytes]) -> None:
    # Polars takes a name such as "^a.*$" for a pattern, even in a series' own methods.
    cells = [_inert(column.alias(str(place))) for place, column in enumerate(frame.get_columns())]
    pl.DataFrame(cells).write_csv(file, include_header=False)


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Enum, pl.Categorical):
        return column
    text = column.cast(pl.String)
    suspects = text.str.contains(_FORMULA).arg_true()
    if suspects.is_empty():
        return column
    formulas = suspects.filter(~text.gather(suspects).str.contains(_NUMBER))
    return text.clone().scatter(formulas, "'" + text.gather(formulas)) if len(formulas) else column
