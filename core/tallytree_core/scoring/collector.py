"""Keeping Python's cycle collector out of the way while a tree's nodes are made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Nodes form no cycles, yet the search for some would take half the time of making many.

    The pause is the whole process's, so it is only for work that never waits. Whoever began it ends it.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
