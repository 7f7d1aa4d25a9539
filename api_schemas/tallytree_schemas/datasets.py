"""Datasets, their columns, and how files are read."""

import re
from typing import Any, Literal, TypeAlias

from pydantic import Field, field_validator

from tallytree_schemas.base import Answer, Request, Scale

ColumnType: TypeAlias = Literal["text", "integer", "number", "boolean", "date", "datetime"]
DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["dmy", "mdy"]


class ColumnSpec(Answer):
    """What a column means: all that is needed to read more values into it."""

    name: str
    type: ColumnType
    description: str | None = None
    """The variable label of a .sav file."""
    scale: Scale | None = None
    """The measurement level that the file declared, if any."""
    order: list[str] | None = None
    """A text column's categories in their declared order. Others sort after them."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Code to value label. A text column holds the labels; filters take either."""
    missing_values: list[str] = Field(default_factory=list)
    """What counts as missing besides an empty cell."""
    missing_ranges: list[tuple[float, float]] = Field(default_factory=list)
    """Ranges of codes that count as missing, both ends included."""
    float32: bool = False
    """Declared as float32, so a value that was widened on its way here, such as 0.10000000149011612, is still 0.1."""


class ColumnInfo(ColumnSpec):
    distinct: int
    """Different values, missing not counted."""
    missing: int
    """Rows with no value."""


class DatasetInfo(Answer):
    name: str
    rows: int
    version: int
    columns: list[ColumnInfo]
    notes: list[str] = []
    """What was decided while reading the file."""
    sites: list[str] = []
    """The sites that hold the rows, if they are not stored here."""


class DatasetList(Answer):
    datasets: list[DatasetInfo]


class ReadOptions(Request):
    """How to read a file. None of these is needed unless an error asks for it."""

    missing: list[str] = []
    """Cell values to read as missing, in any column."""
    encoding: str | None = Field(None, min_length=1)
    """The text encoding, if not UTF-8, UTF-16 or Windows-1252."""
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    """The character between cells."""
    decimal: DecimalMark | None = None
    """The decimal mark."""
    date_order: DateOrder | None = None
    """How to read 03/04/2020."""
    header_row: int | None = Field(None, ge=0, le=1_000_000)
    """The line that holds the column names, from 1; or 0 if there are none."""
    keep_empty_rows: bool = False
    """Whether a row of empty cells is a row of missing values, rather than left out."""
    sheet: str | None = None
    """The sheet of a workbook."""
    text: list[str] = []
    """Columns to keep as text, whatever they look like."""
    user_missing: bool = True
    """Whether the user-missing codes of a .sav file are missing."""
    labelled_as: Literal["codes", "labels"] | None = None
    """What a text file holds in a dataset's labelled columns, where a value could be either."""

    def as_query(self) -> dict[str, Any]:
        """The parameters that `ReadQuery` reads back as these options."""
        lists = {name: [each.replace(",", "\\,") for each in getattr(self, name)] for name in ("missing", "text")}
        return self.model_dump(exclude_defaults=True) | {name: values for name, values in lists.items() if values}


class ReadQuery(ReadOptions):
    r"""The options in a URL or a command, where commas may join the values of a list, and \, is a comma within one."""

    @field_validator("missing", "text")
    @classmethod
    def _split(cls, words: list[str]) -> list[str]:
        return [part.replace("\\,", ",") for word in words for part in re.split(r"(?<!\\), *", word)]


class Retype(Request):
    types: dict[str, ColumnType]
    """Column to its new type. Values are read again as they were written."""
    decimal: DecimalMark | None = None
    """The decimal mark, where 1,234 could be read either way."""
    date_order: DateOrder | None = None
    """How to read 03/04/2020."""
