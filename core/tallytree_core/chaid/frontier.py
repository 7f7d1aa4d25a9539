"""The splitting rules so far, in flat arrays: what the controller tells the mappers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.packing import pack, unpack


class Frontier(NamedTuple):
    """Nodes go by their id plus one, and node 0 holds the rows left out."""

    depth: int
    splits: NDArray[np.uint32]
    """For each node: its predictor, its first branch, and 1 if it is split. If not, its one branch leads to itself."""
    branches: NDArray[np.uint32]
    """The child that each of a predictor's categories goes to."""
    shares: NDArray[np.float64]
    """Each node's share of the root."""
    open: NDArray[np.uint32]
    """The nodes at `depth` that may split."""
    families: NDArray[np.uint32]
    """For each node that the last level split: its place among the open ones then, and the range of its children."""

    def to_bytes(self) -> bytes:
        return pack(self.depth, self[1:])

    @classmethod
    def from_bytes(cls, packed: bytes | memoryview) -> "Frontier":
        depth, arrays = unpack(packed)
        return cls(depth, *arrays)
