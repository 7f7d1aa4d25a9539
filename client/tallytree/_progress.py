"""Progress, shown only on a terminal or in a notebook, and only for work that takes a while."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import IO, TYPE_CHECKING, BinaryIO, TypeAlias

if TYPE_CHECKING:
    from rich.progress import Progress

Report: TypeAlias = Callable[[str, int, int], None]
"""Takes what is being done, how much of it is done, and how much there is (0 if that is not known)."""

_PATIENCE_SECONDS = 0.4


def watched() -> bool:
    """Whether someone would see a bar. Only the main thread gets one: several would write over each other."""
    if threading.current_thread() is not threading.main_thread() or sys.stderr is None:
        return False
    return _in_notebook() or sys.stderr.isatty()


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


@contextmanager
def working(stage: str, show: bool | None = None) -> Iterator[Report]:
    """Show a bar for the length of the block."""
    if not (watched() if show is None else show):
        yield lambda stage, done, total: None
        return
    with _bar() as bar:
        task = bar.add_task(stage, total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total or None)


@contextmanager
def reading(file: BinaryIO, size: int, stage: str) -> Iterator[IO[bytes]]:
    """Give `file`, with a bar that follows its position."""
    if not watched():
        yield file
        return
    with _bar() as bar:
        yield bar.wrap_file(file, size, description=stage)


@contextmanager
def _bar() -> Iterator["Progress"]:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.SpinnerColumn(finished_text="·"),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    paint, done = _paint_notebook if _in_notebook() else _paint_terminal, threading.Event()
    painter = threading.Thread(target=paint, args=(bar, done), daemon=True)
    painter.start()
    try:
        yield bar
    finally:
        done.set()
        painter.join()


def _paint_terminal(bar: "Progress", done: threading.Event) -> None:
    if not done.wait(_PATIENCE_SECONDS):
        with bar.live:
            done.wait()


def _paint_notebook(bar: "Progress", done: threading.Event) -> None:
    """Rich's own live display would need ipywidgets."""
    if not done.wait(_PATIENCE_SECONDS):
        output = import_module("IPython.display").display(bar.make_tasks_table(bar.tasks), display_id=True)
        while not done.wait(_PATIENCE_SECONDS):
            output.update(bar.make_tasks_table(bar.tasks))
        output.update({"text/plain": ""}, raw=True)


@cache
def announce_compiling() -> None:
    """From now on, say so once if numba has to compile, which it does only until its cache is filled."""
    from numba.core import event

    @cache
    def announce() -> None:
        print("Compiling the numeric kernels, which later runs will not need to do.", file=sys.stderr, flush=True)

    class Announcer(event.Listener):
        def on_start(self, _: event.Event) -> None:
            announce()

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:compile", Announcer())  # type: ignore[no-untyped-call]
