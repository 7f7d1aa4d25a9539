"""How every hot loop is compiled, and kept on disk.

Compiled code may use the functions and constants of its own package, such as `chaid`, and of the files that stand
beside this one. A change to any of those compiles it anew.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

_njit: Callable[..., Any] = numba.njit


def kernel(function: F) -> F:
    """Compile `function` on first use, keep the result on disk, and run it without the GIL.

    Numba checks no bounds, so a kernel's wrapper must.
    """
    compiled = _njit(nogil=True, error_model="numpy")(function)
    if compiled is not function:  # NUMBA_DISABLE_JIT gives the function back.
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def subkernel(function: F) -> F:
    """Compile `function` into the kernels that call it, and leave it plain Python for everyone else.

    It may not allocate. In return numba counts no references to its arrays, which would cost more than a small test.
    """
    return register_jitable(_nrt=False, error_model="numpy", forceinline=False)(function)


def inlined(function: F) -> F:
    """A `subkernel` that is written out in its callers, because a call would cost as much as its work."""
    return register_jitable(_nrt=False, error_model="numpy", forceinline=True)(function)


def step(function: F) -> F:
    """A `subkernel` that only kernels call, and that is compiled as seldom as can be.

    It needs no wrapper for Python, which is most of the time to compile. A parameter annotated `int` is 64 bits wide,
    where numba would compile the step again for each width and constant.
    """
    compiled = _njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)(function)
    are_ints = [parameter.annotation is int for parameter in inspect.signature(function).parameters.values()]
    typed = compiled.get_call_template
    compiled.get_call_template = lambda given, named: typed(
        [numba.int64 if is_int else kind for kind, is_int in zip(given, are_ints, strict=True)], named
    )
    return cast(F, compiled)


@cache
def _stamp(folder: Path) -> bytes:
    core = Path(__file__).parent
    if core in folder.parent.parents:
        return _stamp(folder.parent)
    sources = [*sorted(core.glob("*.py")), *sorted(folder.rglob("*.py"))]
    return hashlib.sha256(b"\0".join(source.read_bytes() for source in sources)).digest()


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._cache_file: Any = _Labelled(self._cache_file, _stamp(Path(inspect.getfile(function)).parent))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first imports all that compiling needs, scipy included. Machine code needs only the allocator."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]


class _Labelled:
    """Numba's files for one kernel, with each piece of machine code labelled by what it was compiled from, and for.

    Numba notices changes only in the kernel's own file. And when two processes save at once, or one is killed while it
    saves, its index can name a file that holds the code for other argument types, or of an older release.
    """

    def __init__(self, files: Any, stamp: bytes) -> None:
        self._files = files
        self._stamp = stamp
        self.flush = files.flush

    def save(self, key: Any, code: Any) -> None:
        with suppress(Exception):  # A full disk costs the next process its head start, and no more.
            self._files.save(key, (self._stamp, key, code))

    def load(self, key: Any) -> Any:
        try:
            found = self._files.load(key)
        except Exception:  # The files are cut short, or name a type that an older release had.
            with suppress(OSError):
                self.flush()
            return None
        return found[2] if found and found[:2] == (self._stamp, key) else None
