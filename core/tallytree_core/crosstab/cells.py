"""A cross-table as callers get it."""

import io
import json
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from tallytree_core.export.files import write_frame
from tallytree_core.table.values import to_wire
from tallytree_schemas.base import Value

ARROW_MEDIA_TYPE = "application/vnd.apache.arrow.stream"
CODED_MEDIA_TYPE = f"{ARROW_MEDIA_TYPE}; coded=true"
"""Arrow in which text that repeats is sent as a dictionary and its codes, and counts in four bytes."""
ABOUT_HEADER = "tallytree-crosstab"

_WORTH_CODES = 4096
"""Cells beyond a column's values. With fewer, making a dictionary costs more than sending the values again."""
_VIEW_BYTES = 16


class CellValues(NamedTuple):
    """One column of the cells. Cell i holds `values[codes[i]]` or, if there are no codes, `values[i]`."""

    values: pl.Series
    codes: NDArray[np.unsignedinteger] | None = None

    @classmethod
    def of(cls, values: pl.Series, codes: NDArray[np.unsignedinteger]) -> "CellValues":
        coded = cls(values, codes)
        return coded if codes.size >= 2 * len(values) + _WORTH_CODES else cls(coded.to_series())

    def to_series(self) -> pl.Series:
        return self.values if self.codes is None else self.values[self.codes.astype(np.uint32)]

    def to_wire(self) -> list[Value]:
        values = to_wire(self.values)
        return values if self.codes is None else np.array(values, object).take(self.codes).tolist()

    @property
    def is_repeated_text(self) -> bool:
        return self.codes is not None and self.values.dtype == pl.String

    def to_enum(self) -> pl.Series:
        return self._replace(values=self.values.cast(pl.Enum(self.values.drop_nulls()))).to_series()

    @property
    def nbytes(self) -> int:
        """With the series that it may become. Polars leaves out the view that each text takes."""
        decoded = 0 if self.codes is None else self.codes.nbytes + _VIEW_BYTES * self.codes.size
        return int(self.values.estimated_size()) + _VIEW_BYTES * len(self.values) + decoded


@dataclass(frozen=True)
class Crosstab:
    """The non-zero cells: cell i occurs `counts[i]` times. It may be cached, so leave it as it is."""

    columns: dict[str, CellValues]
    counts: NDArray[np.int64]
    total: int
    version: int
    edges: dict[str, list[Value]]

    @cached_property
    def frame(self) -> pl.DataFrame:
        """A row for each cell."""
        return pl.DataFrame({name: column.to_series() for name, column in self.columns.items()})

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values()) + self.counts.nbytes

    def containing(self, text: str, top: int) -> "Crosstab":
        """The `top` largest cells whose first column holds `text`, in any letter case."""
        found = self.frame.select(
            pl.first().cast(pl.String).str.to_lowercase().str.contains(text.lower(), literal=True)
        )
        cells = np.flatnonzero(found.fill_null(not text).to_series().to_numpy())
        cells = cells[largest(self.counts[cells], top)]
        columns = {series.name: CellValues(series) for series in self.frame[cells]}
        return Crosstab(columns, self.counts[cells], self.total, self.version, self.edges)

    def to_frame(self) -> pl.DataFrame:
        """The cells with their counts in a last column: `count`, with underscores added if that name is taken."""
        return self.frame.hstack([pl.Series(self._count_name, self.counts)])

    def to_json(self) -> bytes:
        """As a CrosstabResult."""
        columns = {name: column.to_wire() for name, column in self.columns.items()}
        fields = {"columns": columns, "counts": self.counts, "total": self.total, "version": self.version}
        return orjson.dumps(fields | ({"edges": self.edges} if self.edges else {}), option=orjson.OPT_SERIALIZE_NUMPY)

    def to_file(self, format: str) -> bytes:
        """As JSON, or `to_frame` as CSV, Parquet or an Arrow file."""
        if format == "json":
            return self.to_json()
        write_frame(self.to_frame(), format, file := io.BytesIO())  # type: ignore[arg-type]
        return file.getvalue()

    def to_arrow(self, coded: bool) -> tuple[bytes, str]:
        """`to_frame` as an Arrow stream, and what travels beside it in ABOUT_HEADER."""
        texts = [place for place, column in enumerate(self.columns.values()) if coded and column.is_repeated_text]
        columns = {
            name: column.to_enum() if place in texts else column.to_series()
            for place, (name, column) in enumerate(self.columns.items())
        }
        frame = pl.DataFrame(columns | {self._count_name: self.counts.astype(np.uint32) if coded else self.counts})
        about = {"total": self.total, "version": self.version, "edges": self.edges}
        return frame.write_ipc_stream(None).getvalue(), json.dumps(about | ({"texts": texts} if texts else {}))

    @classmethod
    def from_arrow(cls, body: bytes, about: str) -> Self:
        fields, frame = json.loads(about), pl.read_ipc_stream(body)
        if texts := fields.pop("texts", None):
            frame = frame.with_columns(pl.nth(texts).cast(pl.String))
        *columns, counts = frame.get_columns()
        return cls(
            {series.name: CellValues(series) for series in columns}, counts.to_numpy().astype(np.int64), **fields
        )

    @property
    def _count_name(self) -> str:
        name = "count"
        while name in self.columns:
            name += "_"
        return name


def largest(counts: NDArray[np.int64], top: int) -> NDArray[np.intp]:
    """The positions of the `top` largest counts, largest first; equal ones keep their order."""
    kept = np.flatnonzero(counts >= (np.partition(counts, -top)[-top] if top < counts.size else 0))
    return kept[np.argsort(-counts[kept], kind="stable")[:top]]
