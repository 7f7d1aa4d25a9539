"""What every benchmark shares: timing, and one line for each piece of work beside its peer."""

import gc
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
HEADER = "| Work | Interface | tallytree | Peer | Ratio | Target |\n|---|---|--:|---|--:|--:|"


def timed(work, repeats=5, setup=None):
    """The median seconds of `work`, and its last answer. `setup` runs untimed before each, and gives its argument."""
    seconds = []
    for _ in range(repeats):
        arguments = [setup()] if setup else []
        answer = None
        gc.collect()
        start = time.perf_counter()
        answer = work(*arguments)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), answer


def duration(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{figure(seconds / size)} {unit}"


def figure(number):
    return f"{number:,.0f}" if number >= 99.5 else f"{number:.2f}" if number < 9.995 else f"{number:.1f}"


@dataclass(frozen=True)
class Line:
    """Make one only after checking both answers."""

    work: str
    interface: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float | None = 2
    """The ratio to reach; None where the peer is a floor that nothing can beat."""

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds

    def __str__(self):
        target = "floor" if self.target is None else f"{self.target:g}x{', missed' if self.ratio < self.target else ''}"
        cells = (self.work, self.interface, duration(self.seconds), f"{self.peer}, {duration(self.peer_seconds)}")
        return f"| {' | '.join(cells)} | {figure(self.ratio)}x | {target} |"


def report(lines):
    """Print a Markdown table, each line as soon as it is measured."""
    print(HEADER, flush=True)
    for line in lines:
        print(line, flush=True)
