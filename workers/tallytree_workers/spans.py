"""Who reads which rows: a dataset's shards in even shares, one for each mapper."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from tallytree_core.table.table import Table
from tallytree_workers.runner import Runner

TASK_CELLS = 1 << 21, 1 << 30
"""Sending a task costs about as much as counting the first so many. More than the second would delay cancelling."""
ROW_CELLS = 16
"""Placing a row costs about as much as counting so many cells."""


class Span(NamedTuple):
    """The rows from `start` to `stop` of a shard, whose first row is the dataset's `first_row`."""

    shard: str
    first_row: int
    start: int
    stop: int


def spans_of(table: Table) -> dict[str, Span]:
    """Each whole shard that has rows, by its id."""
    firsts = accumulate((part.rows for part in table.parts), initial=0)
    spans = (Span(part.shard.id, first, 0, part.rows) for part, first in zip(table.parts, firsts, strict=False))
    return {span.shard: span for span in spans if span.stop}


def mappers(shards: dict[str, Span], runner: Runner, columns: int, whole: bool) -> list[list[Span]]:
    """The rows of each mapper that is to read so many `columns`. Shards are divided too, unless wanted `whole`."""
    cost, most = (max(cells // (columns + ROW_CELLS), 1) for cells in TASK_CELLS)
    total = sum(span.stop for span in shards.values())
    # Tasks are sent one by one, so a stage of n takes total / n + n * cost. Past the least of that, workers stay idle.
    slots = min(runner.slots, round(math.sqrt(total / cost)))
    shares = []
    for neighbours in filter(None, runner.neighbours(list(shards))):
        spans = [shards[shard] for shard in neighbours]
        rows = sum(span.stop for span in spans)
        workers = max(round(slots * rows / total), 1)
        shares += _share(spans, workers * math.ceil(rows / (most * workers)), whole)
    return shares


def _share(spans: Sequence[Span], parts: int, whole: bool) -> list[list[Span]]:
    """Divide whole shards' rows into at most `parts` lists, cutting a shard only where a large piece is at stake."""
    size = math.ceil(sum(span.stop for span in spans) / parts)
    shares: list[list[Span]] = [[] for _ in range(parts)]
    before = 0
    for span in spans:
        cuts = [] if whole else range(-before % size, span.stop, size)
        inner = [cut for cut in cuts if size / 50 < cut < span.stop - size / 50]
        for start, stop in zip([0, *inner], [*inner, span.stop], strict=True):
            shares[(before + (start + stop) // 2) // size].append(span._replace(start=start, stop=stop))
        before += span.stop
    return [share for share in shares if share]
