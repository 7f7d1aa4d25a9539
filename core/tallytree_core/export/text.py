"""The tree as text for a terminal: an outline of its branches, beside a table of its nodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tallytree_core.export import wording
from tallytree_core.export.layout import cells, padded, shortened, wrapped
from tallytree_core.export.printable import printable
from tallytree_core.export.wording import mean_text, shown
from tallytree_core.prose import counted, percent, size
from tallytree_core.scoring.structure import children_of, class_shares, depth_first
from tallytree_schemas.trees import Node, Tree

_PAGE = 100
_OUTLINE = 44
_NARROWEST_LABEL = 24
_NAME = 20
_BAR = 10
_MOST_CLASSES = 4


@dataclass(frozen=True)
class _Column:
    heading: str
    cell: Callable[[Node], str]
    flush_right: bool = True


def write(tree: Tree) -> str:
    heading = f"{wording.title(tree)}: {wording.overview(tree)}"
    return "\n".join([heading, "", *_table(tree), "", *_notes(tree)]) + "\n"


def _table(tree: Tree) -> Iterator[str]:
    columns = [
        _Column("node", lambda node: str(node.id)),
        _Column("rows", lambda node: size(node.n)),
        *(_mean_columns(tree) if tree.target.categories is None else _class_columns(tree)),
    ]
    if len(tree.nodes) > 1:
        columns.append(
            _Column("split", lambda node: "" if node.split_predictor is None else wording.p_text(node), False)
        )
    rows = [["", *(column.heading for column in columns)]]
    for node, (first, *rest) in _outline(tree):
        rows.append([first, *(column.cell(node) for column in columns)])
        rows += [[line, *[""] * len(columns)] for line in rest]
    widths = [max(map(cells, column)) for column in zip(*rows, strict=True)]
    sides = [False, *(column.flush_right for column in columns)]
    for row in rows:
        yield "  ".join(map(padded, row, widths, sides)).rstrip()


def _outline(tree: Tree) -> Iterator[tuple[Node, list[str]]]:
    """Each node from the top down, with its lines of the outline."""
    children, named = children_of(tree.nodes), {predictor.name: predictor for predictor in tree.predictors}
    stems = {0: ""}
    for node in depth_first(tree):
        if node.parent is None:
            yield node, wording.branch_lines(node, named, _OUTLINE)
            continue
        above, last = stems[node.parent], node is children[node.parent][-1]
        stems[node.id] = above + ("   " if last else "│  ")
        first, *rest = wording.branch_lines(node, named, max(_OUTLINE - len(above) - 5, _NARROWEST_LABEL))
        hanging = stems[node.id] + ("│ " if children[node.id] else "  ")
        yield node, [above + ("└─ " if last else "├─ ") + first, *(hanging + line for line in rest)]


def _class_columns(tree: Tree) -> list[_Column]:
    classes = tree.target.categories or []
    predicted = _Column("predicted", lambda node: shortened(shown(node.predicted), _NAME), flush_right=False)

    def rate(place: int) -> _Column:
        name = shown(classes[place])
        heading = shortened(name if isinstance(classes[place], str) else f"rate of {name}", _NAME)
        return _Column(heading, lambda node: percent(class_shares(node)[place]))

    if len(classes) == 2:
        place = wording.class_of_interest(tree)
        return [predicted, rate(place), _bar_column(lambda node: class_shares(node)[place], 0, 1)]
    if len(classes) <= _MOST_CLASSES:
        return [predicted, *map(rate, range(len(classes)))]

    def sureness(node: Node) -> float:
        return class_shares(node)[classes.index(node.predicted)]

    return [predicted, _Column("rate", lambda node: percent(sureness(node))), _bar_column(sureness, 0, 1)]


def _mean_columns(tree: Tree) -> list[_Column]:
    means = [node.mean or 0 for node in tree.nodes]
    return [
        _Column("mean", lambda node: mean_text(tree, node.mean or 0)),
        _Column("sd", lambda node: "" if node.std_dev is None else mean_text(tree, node.std_dev)),
        _bar_column(lambda node: node.mean or 0, min(0, *means), max(0, *means)),
    ]


def _bar_column(value: Callable[[Node], float], low: float, high: float) -> _Column:
    def bar(node: Node) -> str:
        full, eighths = divmod(round(8 * _BAR * (value(node) - low) / (high - low or 1)), 8)
        return "█" * full + " ▏▎▍▌▋▊▉"[eighths].strip()

    return _Column("", bar, flush_right=False)


def _notes(tree: Tree) -> Iterator[str]:
    notes = [("Risk", line) for line in wording.risks(tree)]
    if len(tree.nodes) == 1:
        notes.append(("No split", tree.nodes[0].stop_reason or ""))
    notes.append(("Importance", ", ".join(f"{name} {percent(share)}" for name, share in tree.importance.items())))
    notes += [("Left out", f"{counted(each.rows, 'row')}: {each.reason}") for each in tree.left_out]
    used = {tree.target.name, *(predictor.name for predictor in tree.predictors)}
    unused: dict[str, list[str]] = {}
    for decision in tree.decisions:
        if decision.column not in used:
            unused.setdefault(decision.reason, []).append(decision.column)
    for reason, names in unused.items():
        notes.append(("Not used", f"{wording.listing(names, 6)} ({reason})"))
    notes += [("Columns", line) for line in wording.glossary(tree)]
    for place, (heading, note) in enumerate(notes):
        for number, line in enumerate(wrapped(printable(note), _PAGE - 12) if note else []):
            repeated = number or (place and heading == notes[place - 1][0])
            yield f"{'' if repeated else heading:<12}{line}"
