"""How every hot loop is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import extending, njit, types
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def kernel(function: F) -> F:
    """Compile `function` on first use, keep the result on disk, and run it without the GIL.

    Numba checks no bounds, so a kernel's wrapper must. Its cache follows only the kernel's own file: after editing
    a kernel that is called from another file, touch that file too.
    """
    return cast(F, njit(cache=True, nogil=True, error_model="numpy")(function))


def subkernel(function: F) -> F:
    """Compile `function` into the kernels that call it, and leave it plain Python for everyone else.

    It may not allocate. In return numba counts no references to its arrays, which would cost more than a small test.
    """
    return register_jitable(_nrt=False, error_model="numpy", forceinline=False)(function)


def inlined(function: F) -> F:
    """A `subkernel` that is written out in its callers, because a call would cost as much as its work."""
    return register_jitable(_nrt=False, error_model="numpy", forceinline=True)(function)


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


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest set bit. There must be one."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))
