"""The tree as a PMML 4.4 TreeModel."""

import re
from importlib.metadata import version
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tallytree_core.export import wording
from tallytree_core.export.branches import missing_markers, tests_then_default
from tallytree_core.export.printable import printable
from tallytree_core.scoring.regions import Listed, Region
from tallytree_core.scoring.structure import children_of, free_names, splitting_predictors
from tallytree_schemas.base import Value
from tallytree_schemas.errors import InvalidRequest
from tallytree_schemas.trees import Node, Tree, Variable

_DATA_TYPES = {
    "text": "string",
    "integer": "integer",
    "number": "double",
    "boolean": "boolean",
    "date": "date",
    "datetime": "dateTime",
}
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Readers differ on how an Array escapes quotes and keeps white space, so other values get a predicate each.
_FITS_AN_ARRAY = re.compile(r'[^\s"\\]+( [^\s"\\]+)*')


def write(tree: Tree) -> str:
    predictors = splitting_predictors(tree)
    root = Element("PMML", xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    header = SubElement(root, "Header", description=wording.title(tree))
    SubElement(header, "Application", name="tallytree", version=version("tallytree"))
    root.append(_data_dictionary(tree, predictors))
    model = SubElement(
        root,
        "TreeModel",
        functionName="regression" if tree.target.categories is None else "classification",
        algorithmName="CHAID",
        splitCharacteristic="multiSplit",
        # A comparison with a missing value then fails, and the next branch is tried. The last takes anything.
        missingValueStrategy="none",
    )
    model.extend([_mining_schema(tree, predictors), _output(tree, predictors)])
    model.append(_node(tree, tree.nodes[0], Element("True"), children_of(tree.nodes)))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _data_dictionary(tree: Tree, predictors: list[Variable]) -> Element:
    dictionary = Element("DataDictionary", numberOfFields=str(len(predictors) + 1))
    ranged = {node.condition.predictor for node in tree.nodes if node.condition and node.condition.values is None}
    for predictor in predictors:
        # A predictor's categories are not listed: that would make an unseen one invalid.
        field = _data_field(dictionary, predictor, "continuous" if predictor.name in ranged else "categorical")
        for marker in missing_markers(predictor):
            SubElement(field, "Value", value=_text(marker), property="missing")
    optype = {"nominal": "categorical"}.get(tree.target.type, tree.target.type)
    field = _data_field(dictionary, tree.target, optype)
    for category in tree.target.categories or []:
        SubElement(field, "Value", value=_text(category))
    return dictionary


def _data_field(dictionary: Element, variable: Variable, optype: str) -> Element:
    return SubElement(
        dictionary, "DataField", name=_text(variable.name), optype=optype, dataType=_data_type(variable, optype)
    )


def _data_type(variable: Variable, optype: str) -> str:
    counts_as_double = optype == "continuous" and variable.column.type in ("integer", "boolean")
    return "double" if counts_as_double else _DATA_TYPES[variable.column.type]


def _mining_schema(tree: Tree, predictors: list[Variable]) -> Element:
    schema = Element("MiningSchema")
    SubElement(schema, "MiningField", name=_text(tree.target.name), usageType="target")
    for predictor in predictors:
        importance = _text(tree.importance.get(predictor.name, 0))
        SubElement(schema, "MiningField", name=_text(predictor.name), importance=importance)
    return schema


def _output(tree: Tree, predictors: list[Variable]) -> Element:
    optype = "continuous" if tree.target.categories is None else "categorical"
    fields = {
        "node": {"feature": "entityId", "optype": "categorical", "dataType": "string"},
        "predicted": {"feature": "predictedValue", "optype": optype, "dataType": _data_type(tree.target, optype)},
    }
    for category in map(_text, tree.target.categories or []):
        probability = {"feature": "probability", "optype": "continuous", "dataType": "double", "value": category}
        fields[f"probability_{category}"] = probability
    output = Element("Output")
    names = free_names(fields, (variable.name for variable in (tree.target, *predictors)))
    for name, attributes in zip(names, fields.values(), strict=True):
        SubElement(output, "OutputField", {"name": name, **attributes})
    return output


def _node(tree: Tree, node: Node, predicate: Element, children: list[list[Node]]) -> Element:
    element = Element("Node", id=str(node.id), score=_text(node.predicted), recordCount=_text(node.n))
    element.append(predicate)
    for category, count in zip(tree.target.categories or [], node.counts or [], strict=True):
        SubElement(element, "ScoreDistribution", value=_text(category), recordCount=_text(count))
    if node.split_predictor is not None:
        predictor = next(each for each in tree.predictors if each.name == node.split_predictor)
        for region, child in tests_then_default(children[node.id]):
            element.append(_node(tree, child, _predicate(region, predictor) if region else Element("True"), children))
    return element


def _predicate(region: Region, predictor: Variable) -> Element:
    def compare(operator: str, value: Value = None) -> Element:
        operand = {} if value is None else {"value": _text(value)}
        return Element("SimplePredicate", {"field": _text(predictor.name), "operator": operator, **operand})

    if not isinstance(region, Listed):
        ends = [
            compare(way, end)
            for way, end in (("greaterThan", region.gt), ("lessOrEqual", region.le))
            if end is not None
        ]
        tests = [_compound("and", ends or [compare("isNotMissing")])]
    elif region.values[1:] and (members := _set_predicate(region, predictor)) is not None:
        tests = [members]
    else:
        tests = [compare("equal", value) for value in region.values]
    return _compound("or", tests + [compare("isMissing")] * region.missing)


def _set_predicate(region: Listed, predictor: Variable) -> Element | None:
    kind = {"text": "string", "integer": "int", "number": "real"}.get(predictor.column.type)
    values = [_text(value) for value in region.values]
    if kind is None or not all(map(_FITS_AN_ARRAY.fullmatch, values)):
        return None
    predicate = Element("SimpleSetPredicate", field=_text(predictor.name), booleanOperator="isIn")
    array = SubElement(predicate, "Array", n=str(len(values)), type=kind)
    array.text = " ".join(f'"{value}"' if kind == "string" else value for value in values)
    return predicate


def _compound(operator: str, predicates: list[Element]) -> Element:
    if len(predicates) == 1:
        return predicates[0]
    compound = Element("CompoundPredicate", booleanOperator=operator)
    compound.extend(predicates)
    return compound


def _text(value: Value) -> str:
    text = wording.as_text(value)
    if _NOT_XML.search(text):
        raise InvalidRequest(
            f"PMML is XML, which cannot hold the control character in '{printable(text)}'.", field="format"
        )
    return text
