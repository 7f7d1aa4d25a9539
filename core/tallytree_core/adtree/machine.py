"""What the kernels need of the processor and numba does not offer: steps, records, popcounts, raw addresses."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from tallytree_core.kernel import F, intrinsic

Ints: TypeAlias = NDArray[np.int64]
Bytes: TypeAlias = NDArray[np.uint8]
Records: TypeAlias = Any
"""An array of a structured type, or one element of it. Kernels read its fields as attributes."""

NONE = -1
_njit: Callable[..., Any] = njit


def step(function: F) -> F:
    """Part of a kernel: only kernels call it, and it allocates nothing.

    It therefore needs no wrapper for Python, which is most of the time to compile, and counts no references. A
    parameter annotated `int` is 64 bits wide, where numba would compile the step again for each width and constant.
    """
    compiled = _njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)(function)
    are_ints = [parameter.annotation is int for parameter in inspect.signature(function).parameters.values()]
    typed = compiled.get_call_template
    compiled.get_call_template = lambda given, named: typed(
        [types.int64 if is_int else kind for kind, is_int in zip(given, are_ints, strict=True)], named
    )
    return cast(F, compiled)


def record(**fields: type[np.generic]) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


def address(array: NDArray[Any]) -> int:
    """Where a contiguous array starts, so that one kernel can read any number of arrays. Keep the array alive."""
    return array.ctypes.data


@intrinsic
def popcount(typing: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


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
