"""A cross-table as callers get it."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table.values import to_wire
from tallytree_schemas.base import Value

ARROW_MEDIA_TYPE = "application/vnd.apache.arrow.stream"


@dataclass(frozen=True)
class Crosstab:
    """The non-zero cells: row i of `frame` occurs `counts[i]` times. It may be cached, so leave it as it is."""

    frame: pl.DataFrame
    counts: NDArray[np.int64]
    total: int
    version: int
    edges: dict[str, list[Value]]

    @property
    def nbytes(self) -> int:
        # Polars leaves out the 16-byte view that each text cell takes.
        views = 16 * self.frame.height * self.frame.dtypes.count(pl.String())
        return int(self.frame.estimated_size()) + views + self.counts.nbytes

    def containing(self, text: str, top: int) -> "Crosstab":
        """The `top` largest cells whose first column holds `text`, in any letter case."""
        found = self.frame.to_series().cast(pl.String).str.to_lowercase().str.contains(text.lower(), literal=True)
        cells = np.flatnonzero(found.fill_null(not text).to_numpy())
        cells = cells[largest(self.counts[cells], top)]
        return Crosstab(self.frame[cells], self.counts[cells], self.total, self.version, self.edges)

    def to_json(self) -> bytes:
        """As a CrosstabResult."""
        columns = {series.name: to_wire(series) for series in self.frame}
        fields = {"columns": columns, "counts": self.counts, "total": self.total, "version": self.version}
        return orjson.dumps(fields | ({"edges": self.edges} if self.edges else {}), option=orjson.OPT_SERIALIZE_NUMPY)

    def to_frame(self) -> pl.DataFrame:
        """The cells with their counts in a last column: `count`, with underscores added if that name is taken."""
        name = "count"
        while name in self.frame.columns:
            name += "_"
        return self.frame.hstack([pl.Series(name, self.counts)])

    def to_arrow(self) -> bytes:
        """`to_frame` as an Arrow stream."""
        buffer = io.BytesIO()
        self.to_frame().write_ipc_stream(buffer)
        return buffer.getvalue()

    def headers(self) -> dict[str, str]:
        """What an Arrow answer carries beside its body."""
        about = {"total": self.total, "version": self.version, "edges": self.edges}
        return {"tallytree-crosstab": json.dumps(about)}

    @classmethod
    def from_arrow(cls, body: bytes, headers: Mapping[str, str]) -> Self:
        frame = pl.read_ipc_stream(body)
        counts = frame.drop_in_place(frame.columns[-1]).to_numpy()
        return cls(frame, counts, **json.loads(headers["tallytree-crosstab"]))


def largest(counts: NDArray[np.int64], top: int) -> NDArray[np.intp]:
    """The positions of the `top` largest counts, largest first; equal ones keep their order."""
    kept = np.flatnonzero(counts >= (np.partition(counts, -top)[-top] if top < counts.size else 0))
    return kept[np.argsort(-counts[kept], kind="stable")[:top]]
