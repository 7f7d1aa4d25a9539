"""What the kernels need of the processor and numba does not offer: popcounts, wide comparisons, raw addresses."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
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


@intrinsic
def word_at(typing: Any, data: Any, at: Any) -> Any:
    """The eight bytes `data[at : at + 8]` as one number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.gep(context.make_array(data)(context, builder, args[0]).data, [args[1]])
        return builder.load(builder.bitcast(start, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, types.int64), generate


@intrinsic
def between(typing: Any, codes: Any, at: Any, low: Any, high: Any) -> Any:
    """A bit for each of `codes[at : at + 64]`, set if it is from `low` to `high`, both included."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code = ir.IntType(codes.dtype.bitwidth)
        vector = ir.VectorType(code, 64)

        def spread(number: Any) -> Any:
            one = builder.insert_element(vector(None), builder.trunc(number, code), ir.IntType(32)(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), 64)(None))

        start = builder.gep(context.make_array(codes)(context, builder, args[0]).data, [args[1]])
        above = builder.sub(builder.load(builder.bitcast(start, vector.as_pointer()), align=1), spread(args[2]))
        inside = builder.icmp_unsigned("<=", above, spread(builder.sub(args[3], args[2])))
        return builder.bitcast(inside, ir.IntType(64))

    return types.uint64(codes, types.int64, types.int64, types.int64), generate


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
