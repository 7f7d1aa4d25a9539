"""Machine operations that numba lacks. LLVM turns each into what the processor has. None checks bounds."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _numba_intrinsic

_intrinsic = cast(Callable[[Callable[..., Any]], Callable[..., Any]], _numba_intrinsic)
_BYTES = ir.VectorType(ir.IntType(8), 64)


def _load(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    text = context.make_array(signature.args[0])(context, builder, arguments[0])
    address = builder.bitcast(builder.gep(text.data, [arguments[1]]), kind.as_pointer())
    return builder.load(address, align=1, typ=kind)


@_intrinsic
def word_at(typing: Any, text: Any, at: Any) -> Any:
    """The 8 bytes from `text[at]` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, signature, arguments, ir.IntType(64))

    return types.uint64(text, types.int64), generate


@_intrinsic
def places_of(typing: Any, text: Any, at: Any, byte: Any) -> Any:
    """Bit i is set where `text[at + i]` is `byte`, for 64 bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_BYTES(None), arguments[2], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))
        equal = builder.icmp_unsigned("==", _load(context, builder, signature, arguments, _BYTES), spread)
        return builder.bitcast(equal, ir.IntType(64))

    return types.int64(text, types.int64, types.uint8), generate


@_intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest set bit. There must be one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate
