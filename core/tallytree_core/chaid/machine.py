"""What the counting kernels need and numba does not offer. LLVM lowers each for any processor."""

from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import register_jitable

from tallytree_core.kernel import F

intrinsic: Any = _intrinsic


def inlined(function: F) -> F:
    """A subkernel that is called for every row, so that the call would cost more than its work."""
    return cast(F, register_jitable(_nrt=False, forceinline=True)(function))


def _array_at(_: Any, address: Any, size: Any, dtype: Any) -> Any:
    """The array at an address. It lets one kernel call read hundreds of separate columns."""
    result = types.Array(dtype.dtype, 1, "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(result)(context, builder)
        width = context.get_constant(types.intp, dtype.dtype.bitwidth // 8)
        data = builder.inttoptr(arguments[0], array.data.type)
        context.populate_array(array, data=data, shape=[arguments[1]], strides=[width], itemsize=width, meminfo=None)
        return array._getvalue()

    return result(types.intp, types.intp, dtype), build


def _add_lanes(_: Any, sums: Any, at: Any, terms: Any, start: Any, lanes: Any) -> Any:
    """`sums[at:at + lanes] += terms[start:start + lanes]` on int64, as one vector addition. `lanes` is a literal."""
    vector = ir.VectorType(ir.IntType(64), lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def place(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.bitcast(builder.gep(data, [arguments[array + 1]]), vector.as_pointer())

        total = builder.add(builder.load(place(0), align=8, typ=vector), builder.load(place(2), align=8, typ=vector))
        builder.store(total, place(0), align=8)

    return types.void(sums, at, terms, start, lanes), build


def _prefetch(_: Any, address: Any) -> Any:
    """Start to fetch the cache line at an address, which need not be valid."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at, number = builder.inttoptr(arguments[0], cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [at.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [at, number(0), number(2), number(1)])  # To read, into the second level, as data.

    return types.void(types.intp), build


def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return types.float64(a, b, c), lambda context, builder, signature, arguments: builder.fma(*arguments)


array_at = intrinsic(_array_at)
add_lanes = intrinsic(prefer_literal=True)(_add_lanes)
prefetch = intrinsic(_prefetch)
fma = intrinsic(_fma)
