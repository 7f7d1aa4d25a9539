"""The stages of a training as tasks for a runner, and the values that pass between them."""

import math
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import count
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
from prometheus_client import Counter, Gauge, Histogram

from tallytree_core.chaid.frontier import Frontier
from tallytree_core.chaid.growing.sapling import Sapling
from tallytree_core.chaid.offers import Offers
from tallytree_core.chaid.planning.sample import Sample
from tallytree_core.chaid.planning.survey import Census, Questions
from tallytree_core.chaid.shuffle import Keys, add_up, batches, reducers
from tallytree_core.scoring.structure import splitting_predictors
from tallytree_core.scoring.tally import Tally
from tallytree_core.table.table import Table
from tallytree_schemas import limits
from tallytree_schemas.errors import TrainingFailed
from tallytree_schemas.trainings import Progress
from tallytree_schemas.trees import Tree
from tallytree_workers.runner import Runner, Task, Value, ValuesLost
from tallytree_workers.spans import ROW_CELLS, Span, mappers, spans_of
from tallytree_workers.tasks import EvaluateOrder, MapOrder, ReduceOrder, SpreadOrder, SurveyOrder

P = ParamSpec("P")
T = TypeVar("T")

BATCH_BYTES = 4 << 20, 32 << 20
"""The least and the most that one mapper's tables may be held to."""
SHUFFLE_BYTES = 128 << 20
"""The most for all mappers' tables together. A level that needs more is done in batches."""
_FEWEST_COMPETITORS = 10
_ATTEMPTS = 100

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
_LEVELS = Histogram("tallytree_level_seconds", "Time to map and reduce one level.", buckets=_SECONDS)
_QUEUE_DEPTH = Gauge("tallytree_queue_depth", "Tasks that are waiting or running.")
_TASKS = Counter("tallytree_tasks_total", "Tasks done.", ["task"])


def _redone_if_lost(stage: Callable[Concatenate["Stages", P], T]) -> Callable[Concatenate["Stages", P], T]:
    @wraps(stage)
    def persist(stages: "Stages", /, *args: P.args, **named: P.kwargs) -> T:
        for _ in range(_ATTEMPTS):
            try:
                return stage(stages, *args, **named)
            except ValuesLost:
                stages._sent_plan = None
        raise TrainingFailed(f"The values between tasks were lost {_ATTEMPTS} times running. Is Redis short of memory?")

    return persist


class Stages:
    """Runs stages over the shards of `table`. It reads no rows itself."""

    def __init__(self, table: Table, runner: Runner, report: Callable[[Progress], None]) -> None:
        self.prefix = ""
        """Goes before the name of each stage in reports."""
        self._shards, self._runner, self._report = spans_of(table), runner, report
        self._job, self._numbers = uuid.uuid4().hex, count()
        self._sent_plan: tuple[Sapling, str] | None = None
        """Whose plan the runner holds, and under what key."""

    @_redone_if_lost
    def survey(self, questions: Questions) -> Census:
        shares = mappers(self._shards, self._runner, len(questions.columns), whole=True)
        tasks = self._tasks("survey", [SurveyOrder(spans=spans, questions=questions) for spans in shares], (), "census")
        return Census.joined(self._gather(tasks, "surveying the columns", 0))

    def level(self, sapling: Sapling) -> Offers | None:
        """Map, shuffle and reduce the keys of the open nodes, a batch at a time. None if no node can split."""
        if not sapling.open:
            return None
        plan, nodes, start = sapling.plan, len(sapling.open), time.perf_counter()
        competitors = max(limits.COMPETITORS // nodes, _FEWEST_COMPETITORS)
        least, most = BATCH_BYTES
        most_bytes = min(max(SHUFFLE_BYTES // len(self._level_mappers(sapling)), least), most)
        frontier, offers = sapling.frontier(), list[Offers]()
        for batch in batches(plan, nodes, most_bytes):
            offers += self._batch(sapling, frontier, batch, competitors)
            if not sapling.open:  # The root has proved a leaf.
                return None
            offers = [Offers.joined(offers).best(competitors)] if len(offers) > 1 else offers
        _LEVELS.observe(time.perf_counter() - start)
        return offers[0]

    @_redone_if_lost
    def loss_spread(self, sapling: Sapling, risk: float) -> float:
        """For a continuous target: the sum of f (L - risk)² over the training rows, L being a row's squared error."""
        means = np.array([node.mean for node in sapling.nodes])
        orders = [SpreadOrder(spans=spans, risk=risk) for spans in self._level_mappers(sapling)]
        with self._held("frontier", sapling.frontier()) as frontier_key, self._held("floats", means) as means_key:
            tasks = self._tasks("spread", orders, (self._plan_key(sapling), frontier_key, means_key), "floats")
            return math.fsum(np.concatenate(self._gather(tasks, "scoring", sapling.nodes[-1].depth)))

    @_redone_if_lost
    def evaluate(self, tree: Tree, sample: Sample) -> Tally:
        """The tally of the rows that `sample` holds out."""
        lean = tree.model_copy(update={"predictors": splitting_predictors(tree), "decisions": []})
        shares = mappers(self._shards, self._runner, ROW_CELLS, whole=True)
        orders = [EvaluateOrder(spans=spans, sample=sample) for spans in shares]
        with self._held("tree", lean) as key:
            values = self._gather(self._tasks("evaluate", orders, (key,), "floats"), "scoring", tree.nodes[-1].depth)
        firsts = [span.first_row for spans in shares for span in spans]
        return np.asarray(sum(np.concatenate(values)[np.argsort(firsts)]))

    @_redone_if_lost
    def _batch(self, sapling: Sapling, frontier: Frontier, batch: Keys, competitors: int) -> list[Offers]:
        """One MapReduce job. The root's first one also plants the sapling."""
        shares = reducers(sapling.plan, batch, self._runner.slots)
        orders = [MapOrder(spans=spans, batch=batch, reducers=shares) for spans in self._level_mappers(sapling)]
        with self._held("frontier", frontier) as frontier_key:
            maps = self._tasks("map", orders, (self._plan_key(sapling), frontier_key), "tables", len(shares))
            try:
                self._run(maps, "counting", sapling.depth)
                if not sapling.nodes:  # The root's sums are those of any predictor's table.
                    tables = add_up(self._runner.get([task.outputs[0] for task in maps]))
                    sapling.plant(tables[: sapling.plan.predictors[0].size].sum(axis=(0, 1)))
                return self._reduce(sapling, maps, shares, competitors) if sapling.open else []
            finally:
                self._runner.drop([key for task in maps for key in task.outputs])

    def _reduce(self, sapling: Sapling, maps: list[Task], shares: list[Keys], competitors: int) -> list[Offers]:
        rules, tasks = sapling.rules(), []
        for place, keys in enumerate(shares):
            order = ReduceOrder(keys=keys, rules=rules, competitors=competitors)
            inputs = self._plan_key(sapling), *(task.outputs[place] for task in maps)
            tasks.append(Task(self._job, "reduce", order.model_dump_json(), inputs, (self._key("offers"),), (), place))
        return self._gather(tasks, "merging categories", sapling.depth)

    def _level_mappers(self, sapling: Sapling) -> list[list[Span]]:
        columns = len(sapling.plan.predictors) * math.ceil(sapling.plan.layout.lanes / 3)
        return mappers(self._shards, self._runner, columns, whole=False)

    def _tasks(
        self,
        name: str,
        orders: Sequence[SurveyOrder | MapOrder | SpreadOrder | EvaluateOrder],
        inputs: tuple[str, ...],
        kind: str,
        outputs: int = 1,
    ) -> list[Task]:
        tasks = []
        for place, order in enumerate(orders):
            keys, shards = tuple(self._key(kind) for _ in range(outputs)), tuple(span.shard for span in order.spans)
            tasks.append(Task(self._job, name, order.model_dump_json(), inputs, keys, shards, place))
        return tasks

    def _run(self, tasks: Sequence[Task], stage: str, depth: int) -> None:
        left = len(tasks)

        def tick(done: int) -> None:
            nonlocal left
            _QUEUE_DEPTH.dec(left - (len(tasks) - done))
            left = len(tasks) - done
            self._report(Progress(stage=self.prefix + stage, depth=depth, done=done, total=len(tasks)))

        _QUEUE_DEPTH.inc(left)
        try:
            tick(0)
            if tasks:
                self._runner.run(tasks, tick)
                _TASKS.labels(tasks[0].name).inc(len(tasks))
        finally:
            _QUEUE_DEPTH.dec(left)

    def _gather(self, tasks: Sequence[Task], stage: str, depth: int) -> list[Value]:
        """Run tasks whose outputs are for the controller."""
        keys = [key for task in tasks for key in task.outputs]
        self._run(tasks, stage, depth)
        values = self._runner.get(keys) if keys else []
        self._runner.drop(keys)
        return values

    def _plan_key(self, sapling: Sapling) -> str:
        if self._sent_plan is None or self._sent_plan[0] is not sapling:
            key = self._key("plan")
            self._runner.put(key, sapling.plan)
            self._sent_plan = sapling, key
        return self._sent_plan[1]

    @contextmanager
    def _held(self, kind: str, value: Value) -> Iterator[str]:
        key = self._key(kind)
        self._runner.put(key, value)
        yield key
        self._runner.drop([key])

    def _key(self, kind: str) -> str:
        return f"{self._job}:{next(self._numbers)}:{kind}"
