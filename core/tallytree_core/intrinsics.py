"""What kernels need of the processor and numba lacks. LLVM lowers each for any processor. None checks bounds."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
_literal_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic(prefer_literal=True)

STRIDE = 32


@intrinsic
def array_at(typing: Any, at: Any, size: Any, dtype: Any) -> Any:
    """The array at an address, so that one kernel call can read any number of separate columns.

    `numba.carray` does the same, but not in code that counts no references.
    """
    kind = types.Array(dtype.instance_type, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        width = context.get_constant(types.intp, kind.dtype.bitwidth // 8)
        data = builder.inttoptr(args[0], array.data.type)
        context.populate_array(array, data=data, shape=[args[1]], strides=[width], itemsize=width, meminfo=None)
        return array._getvalue()

    return kind(types.intp, types.intp, dtype), generate


@intrinsic
def word_at(typing: Any, data: Any, at: Any) -> Any:
    """The eight bytes `data[at : at + 8]` as one number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.gep(context.make_array(data)(context, builder, args[0]).data, [args[1]])
        return builder.load(builder.bitcast(start, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, types.int64), generate


@intrinsic
def copy_stride(typing: Any, out: Any, at: Any, data: Any, start: Any) -> Any:
    """`out[at : at + STRIDE] = data[start : start + STRIDE]` on bytes, as one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def place(array: int) -> Any:
            first = context.make_array(signature.args[array])(context, builder, args[array]).data
            stride = ir.VectorType(ir.IntType(8), STRIDE)
            return builder.bitcast(builder.gep(first, [args[array + 1]]), stride.as_pointer())

        builder.store(builder.load(place(2), align=1), place(0), align=1)

    return types.void(out, types.int64, data, types.int64), generate


@intrinsic
def between(typing: Any, codes: Any, at: Any, low: Any, high: Any, mask: Any) -> Any:
    """A bit for each of `codes[at : at + 64]`, set if its bits under `mask` make a number from `low` to `high`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code = ir.IntType(codes.dtype.bitwidth)
        vector = ir.VectorType(code, 64)

        def spread(number: Any) -> Any:
            one = builder.insert_element(vector(None), builder.trunc(number, code), ir.IntType(32)(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), 64)(None))

        start = builder.gep(context.make_array(codes)(context, builder, args[0]).data, [args[1]])
        masked = builder.and_(builder.load(builder.bitcast(start, vector.as_pointer()), align=1), spread(args[4]))
        above = builder.sub(masked, spread(args[2]))
        inside = builder.icmp_unsigned("<=", above, spread(builder.sub(args[3], args[2])))
        return builder.bitcast(inside, ir.IntType(64))

    return types.uint64(codes, types.int64, types.int64, types.int64, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest set bit. There must be one."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def popcount(typing: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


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
