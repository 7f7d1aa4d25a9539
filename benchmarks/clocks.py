"""Timing the parts of a call from inside, to tell what would be left if the rest were free."""

import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from numba.core.dispatcher import Dispatcher


def kernels():
    """Each compiled kernel that has been imported, as a module and a name in it. They must have run already."""
    modules = [module for name, module in sys.modules.items() if name.startswith("tallytree_core.")]
    return [(module, name) for module in modules for name, each in vars(module).items() if isinstance(each, Dispatcher)]


@contextmanager
def clocks(parts):
    """`parts` lists, by name, the owners and names of functions. Gives their seconds, on all threads, once it ends."""
    laps, seconds = [], Counter()

    def clocked(part, function):
        now = time.thread_time if part == "kernels" else time.perf_counter  # The wait for the GIL is not a kernel's.

        def run(*arguments, **named):
            start = now()
            try:
                return function(*arguments, **named)
            finally:
                laps.append((part, now() - start))

        return run

    with ExitStack() as patches:
        for part, functions in parts.items():
            for owner, name in functions:
                patches.enter_context(patch.object(owner, name, clocked(part, getattr(owner, name))))
        yield seconds
    for part, lap in laps:
        seconds[part] += lap
