"""The tree as a PMML 4.4 TreeModel."""

import re
from importlib.metadata import version
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tallytree_core.export import wording
from tallytree_core.export.branches import missing_numbers, tests_then_default
from tallytree_core.export.pmml_fields import Field, data_type, field_for, xml_text
from tallytree_core.scoring.regions import Listed, Region
from tallytree_core.scoring.structure import children_of, free_names, splitting_predictors
from tallytree_schemas.base import Value
from tallytree_schemas.trees import Node, Tree, Variable

# Scorers differ on escapes and white space in an Array, so other values get a predicate each.
_FITS_AN_ARRAY = re.compile(r"[\w.,:/+()-]+( [\w.,:/+()-]+)*")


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
    fields = _fields(tree, predictors)
    if derivations := [field.derivation for field in fields.values() if field.derivation is not None]:
        SubElement(model, "LocalTransformations").extend(derivations)
    model.append(_node(tree, tree.nodes[0], Element("True"), children_of(tree.nodes), fields))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _fields(tree: Tree, predictors: list[Variable]) -> dict[str, Field]:
    names = [predictor.name for predictor in predictors]
    spare_names = free_names((f"compared_{place}" for place in range(len(names))), [tree.target.name, *names])
    conditions = [node.condition for node in tree.nodes if node.condition]
    return {
        name: field_for(predictor, [each for each in conditions if each.predictor == name], spare_name)
        for name, predictor, spare_name in zip(names, predictors, spare_names, strict=True)
    }


def _data_dictionary(tree: Tree, predictors: list[Variable]) -> Element:
    dictionary = Element("DataDictionary", numberOfFields=str(len(predictors) + 1))
    ranged = {node.condition.predictor for node in tree.nodes if node.condition and node.condition.values is None}
    for predictor in predictors:
        # A predictor's categories are not listed: that would make an unseen one invalid.
        # And doubles are always continuous, since pypmml finds no categorical double equal to anything.
        measured = data_type(predictor) == "double" or (predictor.column.type == "integer" and predictor.name in ranged)
        field = _data_field(dictionary, predictor, "continuous" if measured else "categorical")
        for marker in missing_numbers(predictor.column):
            SubElement(field, "Value", value=xml_text(marker), property="missing")
    optype = {"nominal": "categorical"}.get(tree.target.type, tree.target.type)
    field = _data_field(dictionary, tree.target, optype)
    for category in tree.target.categories or []:
        SubElement(field, "Value", value=xml_text(category))
    return dictionary


def _data_field(dictionary: Element, variable: Variable, optype: str) -> Element:
    return SubElement(
        dictionary, "DataField", name=xml_text(variable.name), optype=optype, dataType=data_type(variable, optype)
    )


def _mining_schema(tree: Tree, predictors: list[Variable]) -> Element:
    schema = Element("MiningSchema")
    SubElement(schema, "MiningField", name=xml_text(tree.target.name), usageType="target")
    for predictor in predictors:
        importance = xml_text(tree.importance.get(predictor.name, 0))
        SubElement(schema, "MiningField", name=xml_text(predictor.name), importance=importance)
    return schema


def _output(tree: Tree, predictors: list[Variable]) -> Element:
    optype = "continuous" if tree.target.categories is None else "categorical"
    fields = {
        "node": {"feature": "entityId", "optype": "categorical", "dataType": "string"},
        "predicted": {"feature": "predictedValue", "optype": optype, "dataType": data_type(tree.target, optype)},
    }
    for category in map(xml_text, tree.target.categories or []):
        probability = {"feature": "probability", "optype": "continuous", "dataType": "double", "value": category}
        fields[f"probability_{category}"] = probability
    output = Element("Output")
    names = free_names(fields, (variable.name for variable in (tree.target, *predictors)))
    for name, attributes in zip(names, fields.values(), strict=True):
        SubElement(output, "OutputField", {"name": name, **attributes})
    return output


def _node(tree: Tree, node: Node, predicate: Element, children: list[list[Node]], fields: dict[str, Field]) -> Element:
    element = Element("Node", id=str(node.id), score=xml_text(node.predicted), recordCount=xml_text(node.n))
    element.append(predicate)
    for category, count in zip(tree.target.categories or [], node.counts or [], strict=True):
        SubElement(element, "ScoreDistribution", value=xml_text(category), recordCount=xml_text(count))
    if node.split_predictor is not None:
        field = fields[node.split_predictor]
        for region, child in tests_then_default(children[node.id], field.predictor):
            test = _predicate(region, field) if region else Element("True")
            element.append(_node(tree, child, test, children, fields))
    return element


def _predicate(region: Region, field: Field) -> Element:
    def compare(operator: str, value: Value = None) -> Element:
        operand = {} if value is None else {"value": field.spell(value)}
        return Element("SimplePredicate", {"field": field.name, "operator": operator, **operand})

    if not isinstance(region, Listed):
        ends = [
            compare(way, end)
            for way, end in (("greaterThan", region.gt), ("lessOrEqual", region.le))
            if end is not None
        ]
        tests = [_compound("and", ends or [compare("isNotMissing")])]
    elif region.values[1:] and (members := _set_predicate(region, field)) is not None:
        tests = [members]
    else:
        tests = [compare("equal", value) for value in region.values]
    return _compound("or", tests + [compare("isMissing")] * region.missing)


def _set_predicate(region: Listed, field: Field) -> Element | None:
    kind, values = field.array_type, [field.spell(value) for value in region.values]
    if kind is None or not all(map(_FITS_AN_ARRAY.fullmatch, values)):
        return None
    predicate = Element("SimpleSetPredicate", field=field.name, booleanOperator="isIn")
    array = SubElement(predicate, "Array", n=str(len(values)), type=kind)
    array.text = " ".join(f'"{value}"' if kind == "string" else value for value in values)
    return predicate


def _compound(operator: str, predicates: list[Element]) -> Element:
    if len(predicates) == 1:
        return predicates[0]
    compound = Element("CompoundPredicate", booleanOperator=operator)
    compound.extend(predicates)
    return compound
