"""The arrays that the tree's kernels work on."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.kernel import step

Ints: TypeAlias = NDArray[np.int64]
Bytes: TypeAlias = NDArray[np.uint8]
Records: TypeAlias = Any
"""An array of a structured type, or one element of it. Kernels read its fields as attributes."""

NONE = -1


def record(**fields: type[np.generic]) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


def address(array: NDArray[Any]) -> int:
    """Where a contiguous array starts, so that one kernel can read any number of arrays. Keep the array alive."""
    return array.ctypes.data


@step
def sort(items: Ints) -> None:
    """Shell's sort, in place. Numba's own allocates, and takes seconds to compile."""
    gap = 1
    while gap * 3 < items.size:
        gap = gap * 3 + 1
    while gap:
        for index in range(gap, items.size):
            item, at = items[index], index
            while at >= gap and items[at - gap] > item:
                items[at] = items[at - gap]
                at -= gap
            items[at] = item
        gap //= 3
