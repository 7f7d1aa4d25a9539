"""A sparse cross-table, and its other forms."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tallytree._frames import to_pandas
from tallytree._views import Grid, Share, label
from tallytree_core.prose import counted
from tallytree_schemas import limits
from tallytree_schemas.errors import LimitExceeded

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import polars as pl
    from numpy.typing import NDArray

    from tallytree_core.crosstab import cells

_SHOWN_ROWS = 50
_SHOWN_COLUMNS = 12


class Crosstab:
    """The combinations of values that occur, with their counts: in category order, or with `top` the largest first."""

    def __init__(self, found: "cells.Crosstab", top: bool = False) -> None:
        self._cells = found
        self._top = top
        self.total = found.total
        """The rows that match the filter, whether or not `top` kept their cells."""
        self.version = found.version

    @property
    def by(self) -> list[str]:
        return self._cells.frame.columns

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        """Each column's value in each cell; None is missing."""
        return self._cells.frame.to_dict(as_series=False)

    @cached_property
    def counts(self) -> list[int]:
        counts: list[int] = self._cells.counts.tolist()
        return counts

    @property
    def edges(self) -> dict[str, list[Any]]:
        """For each column in `bins`, the lower edges of all its ranges."""
        return {name: list(edges) for name, edges in self._cells.edges.items()}

    @cached_property
    def categories(self) -> dict[str, list[Any]]:
        """Each column's values that occur, in order with missing last: the axes of `to_numpy`."""
        # A Series' own methods take a name such as ^a$ for a pattern.
        return {each.name: each.alias("").unique().sort(nulls_last=True).to_list() for each in self._cells.frame}

    def __len__(self) -> int:
        return len(self._cells.counts)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Each cell's values, then its count."""
        return self._cells.to_frame().iter_rows()

    def to_dict(self) -> dict[tuple[Any, ...], int]:
        return dict(zip(self._cells.frame.iter_rows(), self.counts, strict=True))

    def to_json(self) -> str:
        """As the service answers."""
        return self._cells.to_json().decode()

    def to_polars(self) -> "pl.DataFrame":
        """A row for each cell, with its count in a last column, `count`."""
        return self._cells.to_frame()

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each cell, with its count in a last column, `count`."""
        return to_pandas(self.to_polars())

    def to_numpy(self) -> "NDArray[np.int64]":
        """The dense table, zeros included, with an axis for each column as in `categories`."""
        import numpy as np

        shape = [series.alias("").n_unique() for series in self._cells.frame]
        advice = "Use to_pandas or to_polars, which hold only the cells that occur."
        LimitExceeded.check(math.prod(shape), limits.CROSSTAB_CELLS, "cells in a dense cross-table", advice)
        LimitExceeded.check(len(shape), 64, "axes for a numpy array", advice)
        dense = np.zeros(shape, np.int64)
        places = (
            (series.alias("").rank("dense") - 1).fill_null(size - 1).to_numpy()
            for series, size in zip(self._cells.frame, shape, strict=True)
        )
        dense[tuple(places)] = self._cells.counts
        return dense

    def to_text(self) -> str:
        """The whole table for people to read; `print` shows only its first rows."""
        return self._grid(None).text()

    def __repr__(self) -> str:
        return self._grid(_SHOWN_ROWS).text()

    def _repr_html_(self) -> str:
        return self._grid(_SHOWN_ROWS).html()

    def _grid(self, most_rows: int | None) -> Grid:
        cells = self._cells.to_frame()[: most_rows and _SHOWN_ROWS * _SHOWN_COLUMNS + 1].rows()
        view = CrosstabView(self.by, cells, len(self), self.total, self._cells.edges)
        return view.grid(None if self._top else lambda name: self.categories[name], most_rows)


@dataclass(frozen=True)
class CrosstabView:
    """A cross-table for people to read. Each of `cells` is its values and then its count; there are `size` in all."""

    by: Sequence[str]
    cells: Sequence[tuple[Any, ...]]
    size: int
    total: int
    binned: Collection[str]

    def grid(self, categories: Callable[[str], list[Any]] | None, most_rows: int | None = None) -> Grid:
        """If the cells are in category order, `categories` gives a column's, and a small table is then two-way."""
        if categories and len(self.by) == 2 and self.cells:
            downs, acrosses, _ = map(dict.fromkeys, zip(*self.cells, strict=True))
            if len(downs) <= _SHOWN_ROWS and len(acrosses) <= _SHOWN_COLUMNS:
                return self._two_way(downs, dict.fromkeys(categories(self.by[1])) | acrosses)
        shown = self.cells[:most_rows]
        rows = [(*map(self._label, self.by, values), count, Share(count / self.total)) for *values, count in shown]
        cells = counted(self.size, "cell") + (f", the first {len(shown)} shown" if len(shown) < self.size else "")
        return Grid([*self.by, "count", "share"], rows, notes=[f"{counted(self.total, 'row')}; {cells}"])

    def _two_way(self, downs: Collection[Any], acrosses: Collection[Any]) -> Grid:
        (down, across), counts = self.by, {cell[:2]: cell[2] for cell in self.cells}
        dense = [[counts.get((first, second), 0) for second in acrosses] for first in downs]
        header = [f"{down} \\ {across}", *(self._label(across, value) for value in acrosses), "total"]
        rows = [[self._label(down, value), *row, sum(row)] for value, row in zip(downs, dense, strict=True)]
        rows.append(["total", *map(sum, zip(*dense, strict=True)), self.total])
        most = max(counts.values())
        shades = {(r, c + 1): count / most for r, row in enumerate(dense) for c, count in enumerate(row)}
        return Grid(header, rows, shades=shades)

    def _label(self, column: str, value: Any) -> str:
        return f"from {label(value)}" if column in self.binned and value is not None else label(value)
