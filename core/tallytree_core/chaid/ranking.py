"""A shard's numbers or dates in ascending order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.table.table import Piece


class Ranking(NamedTuple):
    values: NDArray[Any]
    """Ascending, missing left out; dates as the numbers that they are stored as."""
    codes: slice | NDArray[np.intp]
    """The code of each: a slice if the dictionary was in order already."""


def ranking(piece: Piece) -> Ranking:
    values = piece.physical
    if codes := piece.ascending:
        return Ranking(values.slice(codes.start, codes.stop - codes.start).to_numpy(), codes)
    numbers = values.drop_nulls().to_numpy()
    order = numbers.argsort()
    return Ranking(numbers[order], np.flatnonzero(values.is_not_null().to_numpy())[order])
