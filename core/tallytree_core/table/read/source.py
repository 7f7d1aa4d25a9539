"""What every reader gives, and the limits that all of them keep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import polars as pl

from tallytree_core.prose import counted
from tallytree_schemas import limits
from tallytree_schemas.datasets import ColumnSpec, ReadOptions
from tallytree_schemas.errors import LimitExceeded, UnreadableFile

if TYPE_CHECKING:  # A client that only sends data frames has no use for numba.
    from tallytree_core.table.shard import Shard

SHARD_CELLS = 1 << 26
_SHARD_ROWS = 1 << 21
SHARD_DICTIONARY_BYTES = 48 << 20
"""A shard ends early when its dictionaries reach this, at ENTRY_BYTES for each value beside its text."""
ENTRY_BYTES = 16


class InLine(ReadOptions):
    """For answers that are matched to a file's rows by position: an empty row is kept if another row follows it.

    With `keep_empty_rows`, no row at all is left out, not even one of totals.
    """

    @classmethod
    def of(cls, options: ReadOptions | None) -> ReadOptions:
        return cls(**options.model_dump(include=set(cls.model_fields))) if options else cls()


@dataclass
class Source:
    """A table on its way in. `notes` and `quoted` are complete only once `shards` is used up."""

    headings: list[str]
    """The columns' names as written. They may be empty or repeat."""
    shards: Iterator["Shard"] = field(default_factory=lambda: iter(()))
    """At least one, with columns under `names`."""
    declared: dict[str, ColumnSpec] = field(default_factory=dict)
    """The columns whose types the source states. The others hold text, from which their types are decided."""
    quoted: set[str] = field(default_factory=set)
    """Columns that the source marks as text, though it has no better way to write a date."""
    own_numbers: bool = False
    """Whether the format has numbers of its own, which arrive as text with a decimal point."""
    semicolons: bool = False
    """Such files come from where 1.234 is often a thousand and more."""
    coded: bool = False
    """Whether labelled columns surely hold codes."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_columns(len(self.headings))
        if not self.headings:
            raise UnreadableFile("The table has no columns.")
        longest = max(len(heading.encode()) for heading in self.headings)
        LimitExceeded.check(longest, limits.CELL_BYTES, "bytes in a column's name")
        self.names = unique_names(self.headings)

    def note_empty_rows(self, count: int) -> None:
        if count:
            self.notes.append(f"Left out {counted(count, 'empty row')}. See `keep_empty_rows`.")


def unique_names(headings: Sequence[str]) -> list[str]:
    """A second "a" is "a_2", and a third column with no name is "column_3"."""
    reserved, names = set(headings), []
    repeats: dict[str, int] = {}
    for place, heading in enumerate(headings, 1):
        name = stem = heading or f"column_{place}"
        if not heading or heading in repeats:
            while name in reserved:
                repeats[stem] = repeats.get(stem, 1) + 1
                name = f"{stem}_{repeats[stem]}"
            reserved.add(name)
        repeats.setdefault(heading, 1)
        names.append(name)
    return names


def check_columns(columns: int) -> None:
    LimitExceeded.check(columns, limits.COLUMNS, "columns")


def check_cell_bytes(name: str, written: pl.Series) -> None:
    # Asking for the longest costs more than asking for the size of all.
    if written.estimated_size() > limits.CELL_BYTES and written.dtype == pl.String:
        longest = written.str.len_bytes().fill_null(0).to_numpy().max()
        LimitExceeded.check(int(longest), limits.CELL_BYTES, f"bytes in a cell of column {name!r}", column=name)


def rows_per_shard(columns: int, shard_rows: int | None) -> int:
    return shard_rows or min(SHARD_CELLS // columns, _SHARD_ROWS)


def shown(value: object) -> str:
    """A user's value in a message: quoted, inert and short."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return f"column{'s' if len(names) > 1 else ''} {', '.join(map(shown, names[:5]))}{more}"
