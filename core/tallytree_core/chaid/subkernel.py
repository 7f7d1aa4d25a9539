"""How the functions that the merging kernel calls are compiled."""

from numba.extending import register_jitable

from tallytree_core.kernel import F


def subkernel(function: F) -> F:
    """Compile `function` into the kernels that call it, and leave it plain Python for everyone else.

    It may not allocate. In return numba counts no references to its arrays, which would cost more than a small test.
    """
    return register_jitable(_nrt=False, error_model="numpy", forceinline=False)(function)


def inlined(function: F) -> F:
    """A `subkernel` that is written out in its callers, because a call would cost as much as its work."""
    return register_jitable(_nrt=False, error_model="numpy", forceinline=True)(function)
