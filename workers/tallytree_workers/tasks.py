"""The tasks of a training, and the order that each takes as its arguments. The cache never changes an output."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xxhash import xxh3_128_digest

from tallytree_core.chaid.exact import Floats, Sums
from tallytree_core.chaid.frontier import Frontier
from tallytree_core.chaid.mapping.local_tables import LocalTables
from tallytree_core.chaid.mapping.mapper import Placed, ShardMapper
from tallytree_core.chaid.offers import Offers
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.planning.sample import Chosen, Sample
from tallytree_core.chaid.planning.survey import Census, Questions
from tallytree_core.chaid.reducing.halt import Halt, check_halt
from tallytree_core.chaid.reducing.merging import Rules
from tallytree_core.chaid.reducing.reducer import reduce_keys
from tallytree_core.chaid.shuffle import Keys, add_up
from tallytree_core.packing import Record
from tallytree_core.scoring.routing import Router
from tallytree_core.scoring.tally import tally
from tallytree_core.table.table import Table
from tallytree_workers.cache import Cache
from tallytree_workers.runner import Task, Value
from tallytree_workers.spans import Span

_Fetch = Callable[[Sequence[str]], list[Value]]


class SurveyOrder(Record):
    spans: list[Span]
    questions: Questions


class MapOrder(Record):
    """Its inputs are the plan and the frontier; it has an output for each reducer."""

    spans: list[Span]
    batch: Keys
    reducers: list[Keys]


class ReduceOrder(Record):
    """Its inputs are the plan, and a value from each mapper."""

    keys: Keys
    rules: Rules
    competitors: int


class SpreadOrder(Record):
    """Its inputs are the plan, the frontier of the finished tree, and the nodes' means."""

    spans: list[Span]
    risk: float


class EvaluateOrder(Record):
    """Its input is the tree."""

    spans: list[Span]
    sample: Sample


@dataclass(frozen=True)
class _Context:
    """A task, and what the process that runs it has at hand."""

    task: Task
    fetch: _Fetch
    open_shard: Callable[[str], Table]
    cache: Cache
    halt: Halt

    def shard(self, span: Span) -> Table:
        check_halt(self.halt)  # Fetching all of a task's shards may take long.
        return self.open_shard(span.shard)

    def plan(self) -> Plan:
        plan: Plan | None = self.cache.get(self.task.job, self.task.inputs[0])
        if plan is None:
            plan = cast(Plan, self.fetch(self.task.inputs[:1])[0])
            self.cache.put(self.task.job, self.task.inputs[0], plan, 200 * int(plan.starts[-1]))
        return plan

    def chosen(self, sample: Sample, shard: Table, span: Span) -> Chosen:
        key = xxh3_128_digest(sample.model_dump_json().encode()), span.shard  # A filter may list a million values.
        chosen: Chosen | None = self.cache.get(self.task.job, key)
        if chosen is None:
            chosen = sample.choose(shard, span.first_row)
            self.cache.put(self.task.job, key, chosen, 0 if chosen.mask is None else shard.rows)
        return chosen

    def placed(self, plan: Plan, frontier: Frontier, spans: list[Span]) -> Iterator[tuple[ShardMapper, Placed]]:
        """For each span: the mapper of its shard, and the nodes of its rows."""
        job, plan_key = self.task.job, self.task.inputs[0]
        for span in spans:
            mapper: ShardMapper | None = self.cache.get(job, (plan_key, span.shard))
            if mapper is None:
                shard = self.shard(span)
                mapper = ShardMapper(plan, shard, self.chosen(plan.sample, shard, span).mask)
                self.cache.put(job, (plan_key, span.shard), mapper, mapper.nbytes)
            placed = mapper.place(frontier, span.start, span.stop, self.cache.take(job, (plan_key, span)))
            yield mapper, placed
            self.cache.put(job, (plan_key, span), placed, placed.nodes.nbytes)


def execute(
    task: Task, fetch: _Fetch, open_shard: Callable[[str], Table], cache: Cache, halt: Halt
) -> dict[str, Value]:
    """Run `task`, and give its outputs by key. `open_shard` gives a shard as a table of its own."""
    return dict(zip(task.outputs, TASKS[task.name](_Context(task, fetch, open_shard, cache, halt)), strict=True))


def _survey(context: _Context) -> list[Census]:
    order, census = SurveyOrder.model_validate_json(context.task.arguments), Census()
    for span in order.spans:
        shard = context.shard(span)
        census.take(order.questions, shard, context.chosen(order.questions.sample, shard, span))
    return [census]


def _map(context: _Context) -> list[Sums]:
    task, cache, plan = context.task, context.cache, context.plan()
    order, (frontier,) = MapOrder.model_validate_json(task.arguments), context.fetch(task.inputs[1:])
    batch, level = order.batch, Keys(0, len(plan.predictors), 0, len(frontier.open))
    # The last level's tables for these same rows, if this process has them, spare counting the largest children.
    tables_key = "tables", task.inputs[0], *order.spans
    parents = None
    if kept := cache.get(task.job, tables_key):
        depth, tables = kept
        parents = tables[batch.within(level, plan)[0]] if depth == frontier.depth - 1 else None

    local = LocalTables(plan, frontier, batch, parents)
    for mapper, placed in context.placed(plan, frontier, order.spans):
        mapper.count(placed, local)
    tables = local.finish()
    if batch == level:
        cache.put(task.job, tables_key, (frontier.depth, tables), tables.nbytes)
    return [tables[keys.within(batch, plan)] for keys in order.reducers]


def _reduce(context: _Context) -> list[Offers]:
    order, plan = ReduceOrder.model_validate_json(context.task.arguments), context.plan()
    tables = add_up(context.fetch(context.task.inputs[1:]))
    return [reduce_keys(plan, order.rules, order.keys, tables, order.competitors, context.halt)]


def _spread(context: _Context) -> list[Floats]:
    order, plan = SpreadOrder.model_validate_json(context.task.arguments), context.plan()
    frontier, means = context.fetch(context.task.inputs[1:])
    spans = context.placed(plan, frontier, order.spans)
    return [np.ravel([mapper.loss_spread(placed, means, order.risk) for mapper, placed in spans])]


def _evaluate(context: _Context) -> list[Floats]:
    """A tally of each shard's held-out rows. They are floats, so the controller adds them, always in the same order."""
    order, (tree,) = EvaluateOrder.model_validate_json(context.task.arguments), context.fetch(context.task.inputs)
    router, tallies = Router(tree), []
    for span in order.spans:
        shard = context.shard(span)
        tallies.append(tally(tree, shard, order.sample.test_rows(shard, span.first_row), router))
    return [np.array(tallies)]


TASKS: dict[str, Callable[[_Context], list[Value]]] = {
    "survey": _survey,
    "map": _map,
    "reduce": _reduce,
    "spread": _spread,
    "evaluate": _evaluate,
}
