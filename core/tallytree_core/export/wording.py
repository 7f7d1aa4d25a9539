"""Branches, rules and figures in words. Every output takes them from here, so all read alike."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from tallytree_core.export.layout import Measure, cells, shortened, wrapped
from tallytree_core.export.printable import printable
from tallytree_core.prose import as_text, counted, figure, p_figure, percent
from tallytree_core.scoring.regions import Listed, Range, Region, magnitude, path_regions, stated_region
from tallytree_core.scoring.structure import splitting_predictors
from tallytree_schemas.base import Value
from tallytree_schemas.trees import Condition, Node, Risk, Tree, Variable

MISSING = "missing"
_MOST_VALUES = 12
_NEEDS_QUOTES = re.compile(rf'\A(\s|"|{MISSING}\Z|\Z)|\s\Z|, ')


def name_nodes(nodes: Sequence[Node], predictors: Sequence[Variable]) -> None:
    """Fill in each node's `label` and `rule`. The tree may be half grown."""
    named = {predictor.name: predictor for predictor in predictors}
    words = cache(lambda name, region: _label(region, named[name], _MOST_VALUES))  # Many nodes branch alike.
    for node, rule in zip(nodes, rules_of(nodes, predictors, _MOST_VALUES), strict=True):
        node.label = words(node.condition.predictor, stated_region(node.condition)) if node.condition else ""
        node.rule = rule


def rules_of(nodes: Sequence[Node], predictors: Sequence[Variable], most: int | None = None) -> list[list[str]]:
    """Each node's path as a clause for each predictor, listing at `most` that many values."""
    named = {predictor.name: predictor for predictor in predictors}
    clause = cache(lambda name, region: _clause(region, named[name], most))
    clauses: list[dict[str, str]] = [{}] * len(nodes)
    for node, parent, name, region in path_regions(nodes, routed=False):
        clauses[node.id] = {**clauses[parent.id], name: clause(name, region)}
    return [list(each.values()) for each in clauses]


def label(condition: Condition, predictor: Variable, most: int | None = _MOST_VALUES) -> str:
    """The values that a branch takes, such as "≤ 25" or "mid, high or missing"."""
    return _label(stated_region(condition), predictor, most)


def _label(region: Region, predictor: Variable, most: int | None) -> str:
    region = _simplest(region, predictor)
    if isinstance(region, Listed):
        return _or_missing(listing(region.values, most), region)
    return _or_missing(_interval(region, predictor, "> {}", "≤ {}", ", "), region)


def branch_lines(node: Node, predictors: Mapping[str, Variable], width: float, measure: Measure = cells) -> list[str]:
    """A node's branch, such as "age ≤ 25", in a few lines. A list names as many of its values as they hold."""
    if (condition := node.condition) is None:
        return ["all rows"]
    name = shortened(printable(condition.predictor), width * 0.9, measure)
    values = len(condition.values or [])
    # A short list is worth a few more lines to have whole. A long one is cut in any case.
    height = 6 if values <= _MOST_VALUES else 3
    most = min(values, 2 * _MOST_VALUES) or 1
    while True:
        lines = wrapped(_branch(name, condition, predictors[condition.predictor], most), width, measure)
        if len(lines) <= height or most == 1:
            break
        most = max(min(most - 1, "".join(lines[:height]).count(",")), 1)  # No more values than those lines held.
    kept = [*lines[: height - 1], " ".join(lines[height - 1 :])]
    return [shortened(line, width, measure) for line in kept if line]


def _branch(name: str, condition: Condition, predictor: Variable, most: int) -> str:
    """The label after a `name` for its predictor, such as "age ≤ 25" or "sex = female"."""
    words = label(condition, predictor, most)
    if condition.values is not None or not words.startswith(("> ", "≤ ")):
        return f"{name} = {words}"
    lower, between, upper = words.removeprefix("> ").partition(", ")
    return f"{lower} < {name} {upper}" if between else f"{name} {words}"


def _clause(region: Region, predictor: Variable, most: int | None) -> str:
    region = _simplest(region, predictor)
    if isinstance(region, Listed):
        words = ("one of " if len(region.values) > 1 else "") + listing(region.values, most)
    elif predictor.column.type in ("date", "datetime"):
        words = _interval(region, predictor, "after {}", "no later than {}", " and ")
    else:
        words = _interval(region, predictor, "over {}", "at most {}", " and ")
    return f"{printable(predictor.name)} is {_or_missing(words, region)}"


def _simplest(region: Region, predictor: Variable) -> Region:
    """A range that holds just one of an ordinal predictor's categories reads best as that category."""
    if isinstance(region, Range) and (categories := predictor.categories):
        first = 0 if region.gt is None else bisect_right(categories, magnitude(region.gt), key=magnitude)
        end = len(categories) if region.le is None else bisect_right(categories, magnitude(region.le), key=magnitude)
        if end == first + 1:
            return Listed((categories[first],), region.missing)
    return region


def _interval(region: Range, predictor: Variable, over: str, up_to: str, joint: str) -> str:
    if predictor.column.type == "integer" and isinstance(region.gt, int) and isinstance(region.le, int):
        return f"{region.le}" if region.le == region.gt + 1 else f"{region.gt + 1} to {region.le}"
    ends = [words.format(shown(end)) for words, end in ((over, region.gt), (up_to, region.le)) if end is not None]
    return joint.join(ends) or "any value"


def listing(values: Sequence[Value], most: int | None) -> str:
    if most is not None and len(values) > most + 1:
        return f"{listing(values[:most], None)} and {len(values) - most:,} more"
    return ", ".join(map(shown, values))


def _or_missing(words: str, region: Region) -> str:
    if region.missing:
        return f"{words} or {MISSING}" if words else MISSING
    return words or "nothing"


def shown(value: Value) -> str:
    """A value for people. Text is quoted where it could be taken for several values, or for none."""
    if isinstance(value, str):
        return _shown_text(value)
    return f"{value:.15g}" if isinstance(value, float) else as_text(value)


@lru_cache(4096)  # A tree names the same few categories in node after node.
def _shown_text(text: str) -> str:
    return f'"{printable(text)}"' if _NEEDS_QUOTES.search(text) else printable(text)


def mean_text(tree: Tree, number: float) -> str:
    """A figure in the units of a continuous target, with the same decimals all over the tree."""
    return figure(number, tree.nodes[0].std_dev)


def p_text(node: Node) -> str:
    """A split's adjusted p, and whether the split was made whatever its p."""
    p = f"{node.adj_p or 0:.2g}" if node.log10_adj_p is None else p_figure(node.log10_adj_p)
    return f"p = {p}{', forced' * node.forced}"


def statistic_text(tree: Tree, node: Node) -> str:
    """A split's test statistic and its degrees of freedom."""
    if node.statistic is None:
        return ""
    if tree.target.categories is None:
        return f"F({node.df}, {node.df2 or 0:.0f}) = {figure(node.statistic)}"
    symbol = "H²" if tree.target.type == "ordinal" else "G²" if tree.settings.statistic == "likelihood_ratio" else "χ²"
    return f"{symbol}({node.df}) = {figure(node.statistic)}"


def outcome(tree: Tree, node: Node) -> str:
    """What a node predicts, and how surely."""
    if tree.target.categories is None or node.counts is None:
        spread = "" if node.std_dev is None else f" (sd {mean_text(tree, node.std_dev)})"
        return mean_text(tree, node.mean or 0) + spread
    return f"{shown(node.predicted)} ({percent(node.counts[tree.target.categories.index(node.predicted)] / node.n)})"


def class_of_interest(tree: Tree) -> int:
    """Which of two classes to give the rate of: 1, true or yes, or else the rarer."""
    classes, (first, second) = tree.target.categories or [], tree.nodes[0].counts or (0, 0)
    return int(not isinstance(classes[1], str) or classes[1].lower() == "yes" or second <= first)


def glossary(tree: Tree) -> list[str]:
    """What the names in the tree stand for, where its file described them."""
    columns = (variable.column for variable in (tree.target, *splitting_predictors(tree)))
    return [printable(f"{column.name}: {column.description}") for column in columns if column.description]


def title(tree: Tree) -> str:
    method = "Exhaustive CHAID" if tree.settings.method == "exhaustive" else "CHAID"
    return f"{method} tree for {printable(tree.target.name)}"


def overview(tree: Tree) -> str:
    """The tree's size and risk, in a line."""
    leaves = sum(node.split_predictor is None for node in tree.nodes)
    weighted = f" (weighted by {printable(tree.settings.frequency)})" if tree.settings.frequency else ""
    return f"{counted(tree.nodes[0].n, 'row')}{weighted} in {counted(leaves, 'segment')}"


def risks(tree: Tree) -> list[str]:
    """The tree's risk in training and, if it was validated, on other rows."""
    lines = [f"{_risk_text(tree, tree.risk)} in training"]
    if tested := tree.validation:
        how = "on the held-out rows" if tested.method == "holdout" else "in cross-validation"
        lines.append(f"{_risk_text(tree, tested.risk)} {how}")
    return lines


def _risk_text(tree: Tree, risk: Risk) -> str:
    estimate, std_error = risk.estimate, risk.std_error
    if tree.target.categories is not None and not tree.settings.costs:
        return f"{percent(estimate)} ± {percent(std_error)} misclassified"
    meaning = "mean squared error" if tree.target.categories is None else "mean cost"
    return f"{figure(estimate)} ± {figure(std_error, estimate)} {meaning}"
