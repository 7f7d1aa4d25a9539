"""The stages of a training as tasks for a runner: who reads which rows, and which values go where."""

import math
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, count
from typing import TypeVar

import numpy as np
from prometheus_client import Counter, Gauge, Histogram

from tallytree_core.chaid.offers import Offers
from tallytree_core.chaid.packing import pack, unpack
from tallytree_core.chaid.sample import Sample
from tallytree_core.chaid.sapling import Sapling
from tallytree_core.chaid.shuffle import Keys, add_up, batches, reducers
from tallytree_core.chaid.survey import Census, Questions
from tallytree_core.scoring.structure import splitting_predictors
from tallytree_core.scoring.tally import Tally
from tallytree_schemas import limits
from tallytree_schemas.errors import TrainingFailed
from tallytree_schemas.trainings import Progress
from tallytree_schemas.trees import Tree
from tallytree_workers.runner import Packed, Runner, Task, ValuesLost
from tallytree_workers.tasks import EvaluateOrder, MapOrder, ReduceOrder, Span, SpreadOrder, SurveyOrder

T = TypeVar("T")

TASK_CELLS = 1 << 21, 1 << 30
"""Fewer cells are not worth a task of their own, and more would delay cancelling and other trainings."""
BATCH_BYTES = 4 << 20, 32 << 20
"""The least and the most that one mapper's tables may be held to."""
SHUFFLE_BYTES = 128 << 20
"""Of all mappers' tables."""
_ROW_CELLS = 16  # Placing a row costs about as much as counting so many cells.
_FEWEST_COMPETITORS = 10
_ATTEMPTS = 100


_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
_LEVELS = Histogram("tallytree_level_seconds", "Time to map and reduce one level.", buckets=_SECONDS)
_QUEUE_DEPTH = Gauge("tallytree_queue_depth", "Tasks that are waiting or running.")
_TASKS = Counter("tallytree_tasks_total", "Tasks done.", ["task"])


class Stages:
    """Runs stages over `shards`, each an id and a number of rows. A stage whose values are lost is done again."""

    def __init__(self, shards: Sequence[tuple[str, int]], runner: Runner, report: Callable[[Progress], None]) -> None:
        self._job = uuid.uuid4().hex
        self.prefix = ""
        """Goes before the name of each stage in reports."""
        self._runner, self._report, self._numbers = runner, report, count()
        firsts = accumulate((rows for _, rows in shards), initial=0)
        self._shards = {id: Span(id, first, 0, rows) for (id, rows), first in zip(shards, firsts, strict=False) if rows}
        self._plan: tuple[Sapling, str] | None = None

    def survey(self, questions: Questions) -> Census:
        columns = len(questions.listed) + len(questions.ranked)

        def attempt() -> Census:
            orders = [SurveyOrder(spans=spans, questions=questions) for spans in self._mappers(columns, whole=True)]
            census = Census()
            for value in self._gather(self._tasks("survey", orders), "surveying the columns", 0):
                census.add_bytes(value)
            return census

        return self._persist(attempt)

    def level(self, sapling: Sapling) -> Offers | None:
        """Map, shuffle and reduce the keys of the open nodes, a batch at a time. None if no node can split."""
        if not sapling.open:
            return None
        plan, nodes, start = sapling.plan, len(sapling.open), time.perf_counter()
        competitors = max(limits.COMPETITORS // nodes, _FEWEST_COMPETITORS)
        least, most = BATCH_BYTES
        most_bytes = min(max(SHUFFLE_BYTES // len(self._level_mappers(sapling)), least), most)
        frontier, offers = sapling.frontier().to_bytes(), list[Offers]()
        for batch in batches(plan, nodes, most_bytes):
            offers += self._persist(partial(self._batch, sapling, frontier, batch, competitors))
            if not sapling.open:  # The root has proved a leaf.
                return None
            offers = [Offers.joined(offers).best(competitors)] if len(offers) > 1 else offers
        _LEVELS.observe(time.perf_counter() - start)
        return offers[0]

    def loss_spread(self, sapling: Sapling, risk: float) -> float:
        """For a continuous target: the sum of f (L - risk)² over the training rows, L being a row's squared error."""
        frontier, means = sapling.frontier().to_bytes(), pack(risk, [np.array([node.mean for node in sapling.nodes])])

        def attempt() -> float:
            with self._held(frontier) as frontier_key, self._held(means) as means_key:
                orders = [SpreadOrder(spans=spans) for spans in self._level_mappers(sapling)]
                tasks = self._tasks("spread", orders, (self._plan_key(sapling), frontier_key, means_key))
                values = self._gather(tasks, "scoring", sapling.nodes[-1].depth)
            return math.fsum(each for value in values for each in unpack(value)[1][0].tolist())

        return self._persist(attempt)

    def evaluate(self, tree: Tree, sample: Sample) -> Tally:
        """The tally of the rows that `sample` holds out."""
        lean = tree.model_copy(update={"predictors": splitting_predictors(tree), "decisions": []})

        def attempt() -> Tally:
            with self._held(lean.model_dump_json(serialize_as_any=True).encode()) as key:
                mappers = self._mappers(_ROW_CELLS, whole=True)
                orders = [EvaluateOrder(spans=spans, sample=sample) for spans in mappers]
                values = self._gather(self._tasks("evaluate", orders, (key,)), "scoring", tree.nodes[-1].depth)
            tallies = {first: tally for value in values for first, tally in zip(*unpack(value), strict=True)}
            return np.asarray(sum(tallies[first] for first in sorted(tallies)))

        return self._persist(attempt)

    def _batch(self, sapling: Sapling, frontier: bytes, batch: Keys, competitors: int) -> list[Offers]:
        shares, plan, depth = reducers(sapling.plan, batch, self._runner.slots), self._plan_key(sapling), sapling.depth
        with self._held(frontier) as frontier_key:
            orders = [MapOrder(spans=spans, batch=batch, reducers=shares) for spans in self._level_mappers(sapling)]
            maps = self._tasks("map", orders, (plan, frontier_key), outputs=len(shares))
            try:
                self._run(maps, "counting", depth)
                if not sapling.nodes:  # The root's sums are those of any predictor's table.
                    tables = add_up(self._runner.get([task.outputs[0] for task in maps]))
                    sapling.plant(tables[: sapling.plan.predictors[0].size].sum(axis=(0, 1)))
                if not sapling.open:
                    return []
                rules, reduces = sapling.rules(), []
                for place, keys in enumerate(shares):
                    order = ReduceOrder(keys=keys, rules=rules, depth=depth, competitors=competitors)
                    inputs = plan, *(task.outputs[place] for task in maps)
                    reduces.append(
                        Task(self._job, "reduce", order.model_dump_json(), inputs, (self._key(),), (), place)
                    )
                return [Offers.from_bytes(value)[1] for value in self._gather(reduces, "merging categories", depth)]
            finally:
                self._runner.drop([key for task in maps for key in task.outputs])

    def _level_mappers(self, sapling: Sapling) -> list[list[Span]]:
        lanes = sapling.plan.layout.lanes
        return self._mappers(len(sapling.plan.predictors) * math.ceil(lanes / 3), whole=False)

    def _mappers(self, columns: int, whole: bool) -> list[list[Span]]:
        """The rows of each mapper, in even shares. Shards are divided too, unless they must be read `whole`."""
        least, most = (max(cells // (columns + _ROW_CELLS), 1) for cells in TASK_CELLS)
        slots, total = self._runner.slots, sum(span.stop for span in self._shards.values())
        mappers = []
        for shards in filter(None, self._runner.neighbours(list(self._shards))):
            spans = [self._shards[shard] for shard in shards]
            rows = sum(span.stop for span in spans)
            workers = max(round(slots * rows / total), 1)
            mappers += _share(spans, max(min(rows // least, workers * math.ceil(rows / (most * workers))), 1), whole)
        return mappers

    def _tasks(
        self,
        name: str,
        orders: Sequence[SurveyOrder | MapOrder | SpreadOrder | EvaluateOrder],
        inputs: tuple[str, ...] = (),
        outputs: int = 1,
    ) -> list[Task]:
        tasks = []
        for place, order in enumerate(orders):
            keys, shards = tuple(self._key() for _ in range(outputs)), tuple(span.shard for span in order.spans)
            tasks.append(Task(self._job, name, order.model_dump_json(), inputs, keys, shards, place))
        return tasks

    def _run(self, tasks: Sequence[Task], stage: str, depth: int) -> None:
        left = len(tasks)

        def tick(done: int) -> None:
            nonlocal left
            _QUEUE_DEPTH.dec(left - (left := len(tasks) - done))
            self._report(Progress(stage=self.prefix + stage, depth=depth, done=done, total=len(tasks)))

        _QUEUE_DEPTH.inc(left)
        try:
            tick(0)
            if tasks:
                self._runner.run(tasks, tick)
                _TASKS.labels(tasks[0].name).inc(len(tasks))
        finally:
            _QUEUE_DEPTH.dec(left)

    def _gather(self, tasks: Sequence[Task], stage: str, depth: int) -> list[Packed]:
        """Run tasks whose outputs are for the controller."""
        keys = [key for task in tasks for key in task.outputs]
        self._run(tasks, stage, depth)
        values = self._runner.get(keys) if keys else []
        self._runner.drop(keys)
        return values

    def _persist(self, attempt: Callable[[], T]) -> T:
        for _ in range(_ATTEMPTS):
            try:
                return attempt()
            except ValuesLost:
                self._plan = None
        raise TrainingFailed(f"The values between tasks were lost {_ATTEMPTS} times running. Is Redis short of memory?")

    def _plan_key(self, sapling: Sapling) -> str:
        if self._plan is None or self._plan[0] is not sapling:
            key = self._key()
            self._runner.put(key, sapling.plan.model_dump_json().encode())
            self._plan = sapling, key
        return self._plan[1]

    @contextmanager
    def _held(self, value: Packed) -> Iterator[str]:
        key = self._key()
        self._runner.put(key, value)
        yield key
        self._runner.drop([key])

    def _key(self) -> str:
        return f"{self._job}:{next(self._numbers)}"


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
