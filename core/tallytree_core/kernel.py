"""How every hot loop is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` on first use, keep the result on disk, and run it without the GIL.

    Numba checks no bounds, so a kernel's wrapper must. Its cache follows only the kernel's own file: after editing
    a kernel that is called from another file, touch that file too.
    """
    return cast(F, njit(cache=True, nogil=True, error_model="numpy")(function))
