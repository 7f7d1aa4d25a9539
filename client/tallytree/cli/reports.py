"""The engine's answers as text. Import this inside a command: it brings in the schemas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from tallytree._views import Grid, Share, label
from tallytree_core.export.layout import shortened
from tallytree_core.export.printable import printable
from tallytree_core.export.wording import class_of_interest
from tallytree_core.prose import counted, figure, p_figure, percent
from tallytree_schemas.errors import InvalidRequest

if TYPE_CHECKING:
    from tallytree._tree import Tree
    from tallytree_schemas.adtree import ADTreeInfo
    from tallytree_schemas.trainings import Contest, Level
    from tallytree_schemas.trees import Evaluation, Gains, Node, Segment

_SHOWN_COMPETITORS = 8

_LISTINGS: dict[str, tuple[str, Callable[[Any], tuple[Any, ...]]]] = {
    "datasets": ("name rows columns version", lambda d: (d.name, d.rows, len(d.columns), d.version)),
    "trees": (
        "id dataset target nodes risk created",
        lambda t: (t.id, t.dataset, t.target, t.nodes, t.risk, _local(t.created)),
    ),
    "trainings": (
        "id dataset target status created why",
        lambda t: (t.id, t.request.dataset, t.request.target, t.status, _local(t.created), _why(t)),
    ),
    "workers": (
        "id host threads shards site sources notes",
        lambda w: (w.id, w.host, w.threads, w.shards, w.site, ", ".join(w.sources), " ".join(w.notes)),
    ),
}


def listing(noun: str, found: Sequence[Any]) -> str:
    header, row = _LISTINGS[noun]
    return Grid(header.split(), [row(each) for each in found]).text() if found else f"There are no {noun}."


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _why(training: Any) -> str | None:
    return str(training.error.detail) if training.error else training.reason


def adtree(name: str, info: ADTreeInfo) -> str:
    figures = {f"{kind} nodes": nodes for kind, nodes in info.nodes_by_kind.items()}
    figures |= info.model_dump(exclude={"nodes_by_kind", "options"}) | info.options.model_dump()
    rows = [(key, value if type(value) is int else str(value).lower()) for key, value in figures.items()]
    return Grid((name, "ADtree"), rows).text()


def competition(level: Level, contest: Contest) -> str:
    node, shown = level.tree[contest.node], contest.competitors[:_SHOWN_COMPETITORS]
    rows = [
        (rank, one.predictor, one.statistic, one.df, p_figure(one.log10_adj_p), shortened(" | ".join(one.labels), 50))
        for rank, one in enumerate(shown, 1)
    ]
    title = f"Node {node.id}: {_rule(node)} ({counted(node.n, 'row')}, {percent(node.n / level.tree[0].n)})"
    others = [f"and {len(contest.competitors) - len(shown):,} more"] if shown != contest.competitors else []
    return Grid(("", "predictor", "statistic", "df", "adjusted p", "groups"), rows, title, others).text()


def _rule(node: Node) -> str:
    return "; ".join(node.rule) or "all rows"


def evaluation(tree: Tree, found: Evaluation, category: str | None) -> str:
    """`category` is the class whose rates and gains are shown."""
    shown = _class_number(tree, category)
    now, then = (f"{figure(r.estimate)} ± {figure(r.std_error, r.estimate)}" for r in (found.risk, tree.risk))
    parts = [f"Risk {now} on {counted(found.n, 'row')}; in training, {then}"]
    if tree.classes and found.confusion:
        names = [label(each) for each in tree.classes]
        rows = [(name, *row) for name, row in zip(names, found.confusion, strict=True)]
        parts.append(Grid(("actual \\ predicted", *names), rows).text())
    parts += [_segments(tree, found, shown).text(), _gains(found.gains[shown or 0], shown is None).text()]
    return "\n\n".join([*parts, *map(printable, found.notes)])


def _class_number(tree: Tree, category: str | None) -> int | None:
    names = [label(each) for each in tree.classes or ()]
    if category is None:
        return class_of_interest(tree.model) if names else None
    if category not in names:
        raise InvalidRequest(f"--class: the target has no class {category!r}.", field="class")
    return names.index(category)


def _segments(tree: Tree, found: Evaluation, shown: int | None) -> Grid:
    def response(of: Node | Segment) -> Share | float | None:
        return of.mean if shown is None or not of.counts or not of.n else Share(of.counts[shown] / of.n)

    ranks = {line.node: rank for rank, line in enumerate(found.gains[shown or 0].leaves)}
    pairs = [(s, tree.nodes[s.node]) for s in sorted(found.segments, key=lambda s: ranks.get(s.node, len(ranks)))]
    rows = [(s.node, s.n, response(s), response(leaf), "yes" if s.drifted else "", _rule(leaf)) for s, leaf in pairs]
    measure = label(tree.classes[shown]) if tree.classes and shown is not None else "mean"
    drifted = sum(s.drifted for s in found.segments)
    title = f"{counted(len(rows), 'segment')}, highest first; {drifted or 'none'} drifted"
    return Grid(("node", "rows", measure, "in training", "drifted", "rule"), rows, title)


def _gains(gains: Gains, continuous: bool) -> Grid:
    def share(value: float | None) -> Share | None:
        return None if value is None else Share(value)

    rows = [
        (f"best {p.percent}%", round(p.n), p.response if continuous else Share(p.response), share(p.gain), p.lift)
        for p in gains.percentiles
    ]
    title = "Gains" if continuous else f"Gains for {label(gains.category)}"
    return Grid(("", "rows", "mean" if continuous else "rate", "gain", "lift"), rows, title)
