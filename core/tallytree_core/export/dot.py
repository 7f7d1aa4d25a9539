"""The tree as a Graphviz graph."""

from html import escape

from tallytree_core.export import colours, wording
from tallytree_core.export.layout import shortened
from tallytree_core.prose import counted
from tallytree_schemas.trees import Node, Tree

_WIDTH = 32


def write(tree: Tree) -> str:
    named = {predictor.name: predictor for predictor in tree.predictors}
    font = f'fontname="Helvetica", fontsize=11, fontcolor="{colours.INK}"'
    lines = [
        f"graph [{font}, rankdir=LR, labelloc=t, label={_quoted([wording.title(tree), wording.overview(tree)])}]",
        f'node [{font}, shape=box, style="rounded,filled", fillcolor="{colours.PAPER}", color="{colours.LINE}"]',
        f'edge [{font}, color="{colours.LINE}", arrowsize=0.7]',
    ]
    for node in tree.nodes:
        lines.append(f"{node.id} [label={_quoted(_contents(tree, node))}]")
        if node.parent is not None:
            lines.append(f"{node.parent} -> {node.id} [label={_quoted(wording.branch_lines(node, named, _WIDTH))}]")
    return "digraph tree {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _contents(tree: Tree, node: Node) -> list[str]:
    lines = [f"Node {node.id}: {counted(node.n, 'row')}", shortened(wording.outcome(tree, node), _WIDTH)]
    if node.split_predictor is not None:
        lines += [wording.statistic_text(tree, node), wording.p_text(node)]
    return lines


def _quoted(lines: list[str]) -> str:
    """Graphviz reads both backslash escapes and HTML entities in a label."""
    escaped = (escape(line, quote=False).replace("\\", "\\\\").replace('"', '\\"') for line in lines)
    return '"' + "\\n".join(escaped) + '"'
