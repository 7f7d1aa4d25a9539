"""How every hot loop is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import extending, njit, types

F = TypeVar("F", bound=Callable[..., Any])
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def kernel(function: F) -> F:
    """Compile `function` on first use, keep the result on disk, and run it without the GIL.

    Numba checks no bounds, so a kernel's wrapper must. Its cache follows only the kernel's own file: after editing
    a kernel that is called from another file, touch that file too.
    """
    return cast(F, njit(cache=True, nogil=True, error_model="numpy")(function))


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
