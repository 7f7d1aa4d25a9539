"""Each column's distinct and missing values, for a new table whose dictionaries may be larger than memory."""

import io
import tempfile
from typing import IO, Any

import polars as pl

from tallytree_core.table.dictionary import count_distinct
from tallytree_core.table.parallel import for_columns
from tallytree_core.table.read.source import ENTRY_BYTES
from tallytree_core.table.shard_file import StoredShard
from tallytree_core.table.table import Column, Part, Piece, Table
from tallytree_schemas.datasets import ColumnInfo

_FEW_PARTS = 2
_FEW_VALUES = 1024
_PASS_BYTES = 48 << 20


def describe_columns(table: Table) -> list[ColumnInfo]:
    """What `Column.info` gives, but with many shards on disk none of their dictionaries stays in memory."""
    stored = [(part, part.shard) for part in table.parts if isinstance(part.shard, StoredShard)]
    if len(stored) <= _FEW_PARTS or len(stored) < len(table.parts):
        # Threads gain nothing on small dictionaries, whose time goes to Python.
        entries = sum(len(column.pieces[0].counts) for column in table.columns.values())
        return for_columns(Column.info, table.columns.values(), entries // len(table.columns))
    with tempfile.TemporaryFile(dir=stored[0][1].path.parent) as spill:
        tallies = [_Tally(spill) for _ in table.specs]
        for part, shard in stored:
            passing = Part(StoredShard(shard.path, shard.rows, shard.checksum), part.spellings)
            for spec, tally in zip(table.specs, tallies, strict=True):
                tally.add(passing.piece(spec))
        return [
            ColumnInfo(**dict(spec), distinct=tally.distinct(), missing=tally.missing)
            for spec, tally in zip(table.specs, tallies, strict=True)
        ]


class _Tally:
    """Few values are kept in a set. More go to disk, and are counted there a share of the hashes at a time."""

    def __init__(self, spill: IO[bytes]) -> None:
        self.missing = 0
        self._few: set[Any] = set()
        self._spill = spill
        self._spilled: list[tuple[int, int]] = []
        self._bytes = 0
        self._dtype: pl.DataType = pl.Null()

    def add(self, piece: Piece) -> None:
        self.missing += piece.missing
        self._dtype = piece.values.dtype
        if len(piece.values) + len(self._few) <= _FEW_VALUES:
            self._few.update(piece.values.to_list())
            return
        blob = piece.values.drop_nulls().to_frame("value").write_ipc_stream(None).getbuffer()
        self._spilled.append((self._spill.seek(0, io.SEEK_END), self._spill.write(blob)))
        self._bytes += len(blob) + (ENTRY_BYTES * len(piece.values) if self._dtype == pl.String else 0)

    def distinct(self) -> int:
        few = list(self._few - {None})
        if not self._spilled:
            return len(few)
        passes = self._bytes // _PASS_BYTES + 1
        held = pl.Series(few, dtype=self._dtype)
        return sum(count_distinct(self._share(held, share, passes)) for share in range(passes))

    def _share(self, few: pl.Series, share: int, passes: int) -> list[pl.Series]:
        def own(values: pl.Series) -> pl.Series:
            if passes == 1:
                return values
            kept = values.filter(values.hash() % passes == share)
            # Filtered text would hold on to the bytes of all the rest.
            return kept + "" if kept.dtype == pl.String else kept

        return [own(few), *(own(self._read(*place)) for place in self._spilled)]

    def _read(self, offset: int, size: int) -> pl.Series:
        self._spill.seek(offset)
        return pl.read_ipc_stream(self._spill.read(size)).to_series()
