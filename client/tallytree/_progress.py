"""Progress on standard error, shown only on a terminal and only for work that takes a while."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import IO, TYPE_CHECKING, BinaryIO, TypeAlias

if TYPE_CHECKING:
    from rich.progress import Progress

Report: TypeAlias = Callable[[str, int, int], None]
"""Takes what is being done, how much of it is done, and how much there is (0 if that is not known)."""

_PATIENCE_SECONDS = 0.4


def on_terminal() -> bool:
    """Only the main thread draws: bars from several would write over each other."""
    return threading.current_thread() is threading.main_thread() and sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def working(stage: str, show: bool | None = None) -> Iterator[Report]:
    """Show a bar for the length of the block."""
    if not (on_terminal() if show is None else show):
        yield lambda stage, done, total: None
        return
    with _bar() as bar:
        task = bar.add_task(stage, total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total or None)


@contextmanager
def reading(file: BinaryIO, size: int, stage: str) -> Iterator[IO[bytes]]:
    """Give `file`, with a bar that follows its position."""
    if not on_terminal():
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
    timer = threading.Timer(_PATIENCE_SECONDS, bar.start)
    with ExitStack() as undo:
        undo.callback(bar.live.stop)
        undo.callback(timer.join)
        undo.callback(timer.cancel)
        timer.start()
        yield bar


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
