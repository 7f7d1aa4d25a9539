"""The tree as a Python module that needs only the standard library. Names and values enter it through `repr`."""

import math
from collections.abc import Iterator
from datetime import date, datetime

from tallytree_core.export.branches import missing_numbers, missing_ranges, native, tests_then_default
from tallytree_core.scoring.regions import Listed, Region
from tallytree_core.scoring.structure import children_of, class_shares, leaves_of, splitting_predictors
from tallytree_core.table.labels import has_code_as_label
from tallytree_schemas.base import Value
from tallytree_schemas.trees import Node, Tree, Variable

_HEAD = '''"""A CHAID tree, exported by tallytree. Call `predict` with a row: a mapping from column names to values."""

import datetime


def predict(row):
    """The row's node and prediction. A value that no branch names follows the largest branch."""
    node = find_node(row)
    return {"node": node, **LEAVES[node]}


def read(row, name, convert, missing=()):
    """The column's value in the type that training gave it, or None if it is missing."""
    value = row.get(name)
    if convert is as_text and isinstance(value, str):
        return value or None
    if str(value).strip().lower() in ("", "none", "null", "nan", "nat", "<na>", "na", "n/a", "?", ".", "-"):
        return None
    value = convert(value)
    return None if any(low <= value <= high for low, high in missing) else value
'''
_NUMBER = """
def as_number(value):
    return int(value) if str(value).lstrip("+-").isdigit() else float(str(value))
"""
_TEXT = """
def as_text(value):
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
"""
_BOOLEAN = """
def as_boolean(value):
    return str(value).lower() in ("true", "t", "yes", "y", "1", "1.0")
"""
_MOMENT = """
def as_moment(value):
    moment = datetime.datetime.fromisoformat(str(value))
    return moment.astimezone(datetime.timezone.utc).replace(tzinfo=None) if moment.tzinfo else moment
"""
_READERS = {
    "text": ("as_text", _TEXT),
    "integer": ("as_number", _NUMBER),
    "number": ("as_number", _NUMBER),
    "boolean": ("as_boolean", _BOOLEAN),
    "date": ("as_moment", _MOMENT),
    "datetime": ("as_moment", _MOMENT),
}


def write(tree: Tree) -> str:
    predictors = splitting_predictors(tree)
    readers = dict.fromkeys([_TEXT, *(_READERS[predictor.column.type][1] for predictor in predictors)])
    named = {predictor.name: predictor for predictor in predictors}
    body = _descent(tree.nodes[0], children_of(tree.nodes), named, "    ")
    leaves = [f"    {leaf.id}: {_leaf(tree, leaf)}," for leaf in leaves_of(tree)]
    blocks = [_HEAD, *readers, "\n".join(["def find_node(row):", *body]), "\n".join(["LEAVES = {", *leaves, "}"])]
    return "\n\n\n".join(block.strip() for block in blocks) + "\n"


def _descent(node: Node, children: list[list[Node]], named: dict[str, Variable], indent: str) -> Iterator[str]:
    if node.split_predictor is None:
        yield f"{indent}return {node.id}"
        return
    predictor = named[node.split_predictor]
    ranges = [(marker, marker) for marker in missing_numbers(predictor.column)] + missing_ranges(predictor.column)
    missing = f", {ranges!r}" if ranges else ""
    yield f"{indent}value = read(row, {predictor.name!r}, {_READERS[predictor.column.type][0]}{missing})"
    if predictor.column.type == "text" and has_code_as_label(predictor.column):
        yield f"{indent}if value and '.' not in value and not isinstance(row[{predictor.name!r}], str):"
        yield f"{indent}    value += '.0'  # The code 1 is '1.0', since '1' may be another code's label."
    for region, child in tests_then_default(children[node.id], predictor):
        if region:
            yield f"{indent}if {_test(region, predictor)}:"
        yield from _descent(child, children, named, f"{indent}    " if region else indent)


def _test(region: Region, predictor: Variable) -> str:
    if isinstance(region, Listed):
        values = [_operand(value, predictor) for value in region.values] + ["None"] * region.missing
        return f"value in {{{', '.join(values)}}}"
    lower = "" if region.gt is None else f"{_operand(region.gt, predictor)} < "
    upper = "" if region.le is None else f" <= {_operand(region.le, predictor)}"
    within = f"{lower}value{upper}" if lower or upper else "True"
    return f"value is None or {within}" if region.missing else f"value is not None and {within}"


def _leaf(tree: Tree, leaf: Node) -> str:
    if tree.target.categories is None:
        return repr({"predicted": leaf.mean})
    shares = zip(tree.target.categories, class_shares(leaf), strict=True)
    rates = ", ".join(f"{_literal(category, tree.target)}: {share!r}" for category, share in shares)
    return f"{{'predicted': {_literal(leaf.predicted, tree.target)}, 'probabilities': {{{rates}}}}}"


def _operand(value: Value, predictor: Variable) -> str:
    return repr(datetime.fromisoformat(str(value))) if predictor.column.type == "date" else _literal(value, predictor)


def _literal(value: Value, variable: Variable) -> str:
    value = native(value, variable)
    if isinstance(value, float) and math.isinf(value):
        return f"float('{value}')"
    if moment := {"date": date, "datetime": datetime}.get(variable.column.type):
        return repr(moment.fromisoformat(str(value)))
    return repr(value)
