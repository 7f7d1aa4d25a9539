"""The tree as a rule in plain language for each leaf."""

from tallytree_core.export import wording
from tallytree_core.export.layout import wrapped
from tallytree_core.export.printable import printable
from tallytree_core.prose import counted, percent
from tallytree_core.scoring.structure import class_shares, depth_first
from tallytree_schemas.trees import Node, Tree

_WIDTH = 92


def write(tree: Tree) -> str:
    rules = wording.rules_of(tree.nodes, tree.predictors)
    paragraphs = [f"{wording.title(tree)}: {wording.overview(tree)}"]
    paragraphs += [_rule(tree, node, rules[node.id]) for node in _best_first(tree)]
    if len(tree.nodes) > 1:
        paragraphs.append("A value that no rule names follows the largest branch of the split that it meets.")
    if glossary := wording.glossary(tree):
        paragraphs.append("\n".join(glossary))
    return "\n\n".join(paragraphs) + "\n"


def _best_first(tree: Tree) -> list[Node]:
    """The leaves by falling mean, or rate of the class of interest. Among more than two classes, none is best."""
    leaves = [node for node in depth_first(tree) if node.split_predictor is None]
    if tree.target.categories is None:
        leaves.sort(key=lambda leaf: -(leaf.mean or 0))
    elif len(tree.target.categories) == 2:
        place = wording.class_of_interest(tree)
        leaves.sort(key=lambda leaf: -class_shares(leaf)[place])
    return leaves


def _rule(tree: Tree, leaf: Node, clauses: list[str]) -> str:
    verb = "averages" if tree.target.categories is None else "is"
    lines = [f"Node {leaf.id}: {counted(leaf.n, 'row')}, {percent(leaf.n / tree.nodes[0].n)} of all"]
    for place, clause in enumerate(clauses):
        lines.append(f"  {'and' if place else 'If':<5}" + "\n         ".join(wrapped(clause, _WIDTH)))
    conclusion = f"{printable(tree.target.name)} {verb} {wording.outcome(tree, leaf)}."
    return "\n".join([*lines, f"  {'then' if clauses else 'For every row,'} {conclusion}"])
