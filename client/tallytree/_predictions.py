"""What a tree says of each row."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import orjson

from tallytree._frames import to_pandas
from tallytree._views import Grid, label
from tallytree_core.prose import counted

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from tallytree_core.scoring.scores import Scores

_SHOWN_ROWS = 10


class Predictions(Sequence[Any]):
    """One entry for each row, in the rows' order. The lists are made on first use; the frames are quicker.

    As a sequence it is `predicted`, so it can be a frame's column or a metric's argument.
    """

    def __init__(self, scores: "Scores", index: Any = None) -> None:
        self._scores = scores
        self._index = index

    @cached_property
    def node(self) -> list[int]:
        """The leaf that the row falls in."""
        return list(self._scores.node.tolist())

    @cached_property
    def predicted(self) -> list[Any]:
        """The leaf's class in the target's own type, or its mean."""
        return self._scores.predicted.to_list()

    @property
    def classes(self) -> list[Any] | None:
        """The target's classes; None for a continuous target."""
        return self._scores.classes

    @cached_property
    def probabilities(self) -> list[list[float]] | None:
        """The leaf's rate of each of `classes`."""
        rates = self._scores.probabilities
        return None if rates is None else rates.tolist()

    @cached_property
    def unseen(self) -> list[bool]:
        """Whether the row met a split that had no branch for its value, and so took the largest."""
        return list(self._scores.unseen.tolist())

    def __len__(self) -> int:
        return len(self._scores.outcomes)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.predicted)

    def __getitem__(self, key: int | slice | str) -> Any:
        """A row's prediction or, as in the service's answer, the list of that name."""
        return getattr(self, key) if isinstance(key, str) else self.predicted[key]

    def to_json(self) -> str:
        """As the service answers."""
        return orjson.dumps(self._scores.to_wire(), option=orjson.OPT_SERIALIZE_NUMPY).decode()

    def to_polars(self) -> "pl.DataFrame":
        return self._scores.to_frame()

    def to_pandas(self) -> "pd.DataFrame":
        """If a pandas frame was scored, this has its index, so that the two can be joined."""
        return to_pandas(self.to_polars(), self._index)

    def __repr__(self) -> str:
        return self._grid().text()

    def _repr_html_(self) -> str:
        return self._grid().html()

    def _grid(self) -> Grid:
        head = self.to_polars().head(_SHOWN_ROWS)
        rows = [[cell if isinstance(cell, float) else label(cell) for cell in row] for row in head.iter_rows()]
        shown = f", the first {len(rows)} shown" if len(rows) < len(self) else ""
        return Grid(head.columns, rows, notes=[counted(len(self), "row") + shown])
