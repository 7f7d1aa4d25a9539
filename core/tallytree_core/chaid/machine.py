"""What the counting kernels need and numba does not offer. LLVM lowers each for any processor."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

from tallytree_core.kernel import intrinsic

_literal_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic(prefer_literal=True)


@_literal_intrinsic
def add_lanes(_: Any, sums: Any, at: Any, terms: Any, start: Any, lanes: Any) -> Any:
    """`sums[at:at + lanes] += terms[start:start + lanes]` on int64, as one vector addition. `lanes` is a literal."""
    vector = ir.VectorType(ir.IntType(64), lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def place(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.bitcast(builder.gep(data, [arguments[array + 1]]), vector.as_pointer())

        total = builder.add(builder.load(place(0), align=8, typ=vector), builder.load(place(2), align=8, typ=vector))
        builder.store(total, place(0), align=8)

    return types.void(sums, at, terms, start, lanes), build


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to fetch the cache line at an address, which need not be valid."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at, number = builder.inttoptr(arguments[0], context.get_value_type(types.voidptr)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [at.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [at, number(0), number(2), number(1)])  # To read, into the second level, as data.

    return types.void(types.intp), build


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return types.float64(a, b, c), lambda context, builder, signature, arguments: builder.fma(*arguments)
