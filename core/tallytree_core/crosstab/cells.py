"""A cross-table as callers get it."""

import io
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from tallytree_core.export.files import write_frame
from tallytree_core.packing import pack, unpack
from tallytree_core.table.lazy import lazy
from tallytree_core.table.wire import to_wire
from tallytree_schemas.base import Value

_WORTH_CODES = 4096
"""A column keeps its codes only if the cells outnumber twice its values by this many."""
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
        return self.values if self.codes is None else self.values[self.codes]

    def to_wire(self) -> list[Value]:
        values = to_wire(self.values)
        return values if self.codes is None else np.array(values, object).take(self.codes).tolist()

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

    @lazy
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
        name = "count"
        while name in self.columns:
            name += "_"
        return self.frame.hstack([pl.Series(name, self.counts)])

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

    @property
    def about(self) -> dict[str, Any]:
        """What travels beside the cells."""
        return {"total": self.total, "version": self.version, "edges": self.edges}

    def packed(self) -> bytes:
        """For the SDK, with nothing decoded: the counts, and then each column's values as Arrow, and its codes."""
        arrays: list[NDArray[Any]] = [self.counts.astype(np.uint32)]
        for name, (values, codes) in self.columns.items():
            arrow = values.to_frame(name).write_ipc_stream(None).getbuffer()
            arrays += [np.frombuffer(arrow, np.uint8), np.empty(0, np.uint8) if codes is None else codes]
        return pack(self.about, arrays)

    @classmethod
    def unpacked(cls, body: bytes) -> Self:
        about, (counts, *arrays) = unpack(body)
        columns = {}
        for arrow, codes in zip(arrays[::2], arrays[1::2], strict=True):
            values = pl.read_ipc_stream(arrow.tobytes()).to_series()
            columns[values.name] = CellValues(values, codes if codes.size else None)
        return cls(columns, counts.astype(np.int64), **about)


def largest(counts: NDArray[np.int64], top: int) -> NDArray[np.intp]:
    """The positions of the `top` largest counts, largest first; equal ones keep their order."""
    kept = np.flatnonzero(counts >= (np.partition(counts, -top)[-top] if top < counts.size else 0))
    return kept[np.argsort(-counts[kept], kind="stable")[:top]]
