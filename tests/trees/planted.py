"""Synthetic tables with every kind of column, and trees planted on them at random: shapes that growth seldom gives."""

import math
import random
import statistics
from datetime import date, datetime, timedelta
from itertools import pairwise

import polars as pl

from tallytree_core.scoring.finish import finish, predicting
from tallytree_core.scoring.risk import risk
from tallytree_core.scoring.tally import tally
from tallytree_core.table.load import load
from tallytree_core.table.wire import to_wire
from tallytree_schemas.settings import TreeSettings
from tallytree_schemas.trees import Condition, Node, Variable
from tallytree_workers.training import train

AWKWARD = [
    *("A&B", "it's", "<5", "=1+1", "a", "A", "a ", "é", "e", "back\\slash", "ends\\", 'say "hi"', "two words", "x, y"),
    *(
        "missing",
        "None",
        "NULL",
        "%s",
        "100%",
        "'); DROP TABLE t; --",
        "</text><script>1</script>",
        "東京",
        "two\nlines",
        "\x1b[31m",
    ),
]
NOMINAL = {
    "size, région": AWKWARD,
    'it\'s "q"': [True, False],
    "code": [1, 2, 3, -7, 2**53 + 1, 2**53],
    "dose": [0.1, 0.30000000000000004, 2.0, -1e-7],
    "launch": [date(2020, 2, 29), date(1969, 12, 31), date(2024, 1, 1)],
}
ORDERED_TEXT = {"level": ["low", "mid", "high", "top"]}
RANGED = {
    "node": list(range(-5, 30)),
    "select": [-math.inf, -2.5, 1e-9, 0.1, 0.1 + 0.2, 1 / 3, 7.0, 1e22, math.inf],
    "day": [date(2019, 12, 25) + timedelta(days) for days in range(12)],
    "at": [datetime(2020, 1, 1) + timedelta(hours=7 * step, milliseconds=250 * (step % 2)) for step in range(12)],
}
UNSEEN = {"size, région": ["new", "É", "IT'S"], "code": [99], "dose": [0.3], "level": ["odd"], "node": [1000]}
CLASSES = ["=no", "it's <yes>", "maybe\\"]


def frame_of(rows, seed, unseen=False):
    rng = random.Random(seed)
    pools = {
        name: [*pool, *UNSEEN.get(name, []) * unseen, None] for name, pool in (NOMINAL | ORDERED_TEXT | RANGED).items()
    }
    columns = {name: rng.choices(pool, k=rows) for name, pool in pools.items()}
    columns["class"] = rng.choices(CLASSES, [5, 3, 1], k=rows)
    columns["amount"] = [rng.gauss(50, 20) for _ in range(rows)]
    columns["weight"] = rng.choices([0.5, 1.0, 2.25], k=rows)
    return pl.DataFrame(columns)


def wire_rows(frame):
    return [dict(zip(frame.columns, row, strict=True)) for row in zip(*map(to_wire, frame), strict=True)]


def plant(frame, seed, target="class", depth=4, chain=False, **settings):
    """A tree with true counts. In a `chain` only one child of each node splits."""
    rng, table = random.Random(seed), load(frame).table
    settings = TreeSettings(target=target, **settings)
    names = [*NOMINAL, *ORDERED_TEXT, *RANGED]
    in_use = names if chain else rng.sample(names, 4)  # Few, so that paths use a predictor twice.
    classes = None if target == "amount" else to_wire(frame[target].unique().drop_nulls().sort())
    nodes, waiting = [], [(None, None, wire_rows(frame.drop_nulls(target)), True)]
    while waiting:
        parent, condition, rows, may_split = waiting.pop(0)
        node = _node(len(nodes), parent, condition, rows, settings, classes)
        nodes.append(node)
        for name in rng.sample(in_use, len(in_use)) if may_split and node.depth < depth else []:
            if name != target and len(conditions := _conditions(name, rows, rng, chain)) > 1:
                node.split_predictor, node.statistic, node.df, node.adj_p, node.log10_adj_p = name, 20.0, 1, 1e-5, -5
                groups = [[row for row in rows if takes(each, row[name])] for each in conditions]
                for each, group in zip(conditions, groups, strict=True):
                    waiting.append((node, each, group, group is max(groups, key=len) if chain else rng.random() < 0.7))
                break
    scales = dict.fromkeys(NOMINAL, "nominal") | dict.fromkeys(ORDERED_TEXT, "ordinal")
    predictors = [
        Variable(name=name, type=scales.get(name, "continuous"), column=table.column(name).spec)
        for name in names
        if name != target
    ]
    scale = "continuous" if classes is None else "nominal"
    described = Variable(name=target, type=scale, column=table.column(target).spec, categories=classes)
    tree = finish(predicting(settings, described, predictors, nodes))
    if classes is None:
        tree.risk = risk(tree, tally(tree, table))
    return tree


def _node(id, parent, condition, rows, settings, classes):
    targets = [row[settings.target] for row in rows]
    weights = [row[settings.frequency] if settings.frequency else 1 for row in rows]
    place = {"parent": parent.id, "depth": parent.depth + 1} if parent else {"parent": None, "depth": 0}
    node = Node(id=id, **place, condition=condition, default_child=None, n=sum(weights), predicted=None)
    if classes is None:
        node.mean = statistics.fmean(targets, weights)
        squares = sum(f * (y - node.mean) ** 2 for y, f in zip(targets, weights, strict=True))
        node.std_dev = math.sqrt(squares / (node.n - 1)) if node.n > 1 else None
    else:
        node.counts = [sum(f for y, f in zip(targets, weights, strict=True) if y == each) for each in classes]
    return node


def _conditions(name, rows, rng, chain):
    present = {row[name] for row in rows}
    values = sorted(present - {None}, key=_rank if name in RANGED else str)
    if len(values) < 2:
        return []
    if name not in RANGED:
        rng.shuffle(values)
    ends = [1] if chain else sorted(rng.sample(range(1, len(values)), rng.randint(0, min(3, len(values) - 1))))
    if name in RANGED:
        cuts = [None, *(values[end - 1] for end in ends), None]
        conditions = [Condition(predictor=name, gt=gt, le=le) for gt, le in pairwise(cuts)]
    else:
        spans = zip([0, *ends], [*ends, None], strict=True)
        conditions = [Condition(predictor=name, values=values[start:end]) for start, end in spans]
    if None in present:
        if (holder := rng.choice([*conditions, None])) is None:
            conditions.append(holder := Condition(predictor=name, values=[]))
        holder.missing = True
    return conditions


def _rank(value):
    return float(value) if value in ("Infinity", "-Infinity") else value


def takes(condition, value):
    if value is None:
        return condition.missing
    if condition.values is not None:
        return value in condition.values
    above = condition.gt is None or _rank(value) > _rank(condition.gt)
    return above and (condition.le is None or _rank(value) <= _rank(condition.le))


def walk(tree, row):
    """The naive twin of routing: the nodes that a row passes, and whether it met a split with no branch for it."""
    path, unseen = [tree.nodes[0]], False
    while children := [node for node in tree.nodes if node.parent == path[-1].id]:
        takers = [child for child in children if takes(child.condition, row[child.condition.predictor])]
        unseen |= not takers
        path.append(takers[0] if takers else max(children, key=lambda child: child.n))
    return [node.id for node in path], unseen


def counted(**categories):
    """Columns x and y, from each category's rows of "no" and of "yes"."""
    rows = [(x, y) for x, (no, yes) in categories.items() for y in ["no"] * no + ["yes"] * yes]
    return pl.DataFrame(rows, schema=["x", "y"], orient="row")


def grow(frame, options=None, **settings):
    return train(
        load(frame, options).table, TreeSettings(**{"target": "y", "min_parent": 31, "min_child": 30} | settings)
    )
