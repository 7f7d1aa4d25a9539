"""The field that a PMML predicate reads for a predictor: the column itself, or one that is derived from it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement

from tallytree_core.export.branches import missing_ranges
from tallytree_core.prose import as_text
from tallytree_schemas.base import Value
from tallytree_schemas.errors import InvalidRequest
from tallytree_schemas.trees import Condition, Variable

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_WHOLE_DIGITS = 14  # Those of a time down to its seconds.


def xml_text(value: Value) -> str:
    """A name or a value. What XML cannot hold becomes a sign that stands for it, such as ␛."""
    return _NOT_XML.sub(lambda found: chr(0x2400 + ord(found[0]) % 256), as_text(value))


@dataclass(frozen=True)
class Field:
    predictor: Variable
    name: str
    spell: Callable[[Value], str] = xml_text
    array_type: str | None = None
    derivation: Element | None = None


def data_type(variable: Variable, optype: str = "categorical") -> str:
    """JPMML's integers have 32 bits, so longer ones are doubles wherever a double holds them exactly."""
    kind, continuous = variable.column.type, optype == "continuous"
    if kind == "integer":
        largest = max((abs(each) for each in variable.categories or [] if isinstance(each, int)), default=0)
        return "double" if continuous or 2**31 <= largest < 2**53 else "integer"
    if kind == "boolean":
        return "double" if continuous else "boolean"
    return "double" if kind == "number" else "string"


def field_for(predictor: Variable, conditions: Sequence[Condition], spare_name: str) -> Field:
    name, kind = xml_text(predictor.name), predictor.column.type
    column = Element("FieldRef", field=name)
    if kind in ("date", "datetime"):
        return Field(predictor, spare_name, _moment, None, _derived(spare_name, name, "double", _moment_of(column)))
    if cuts := [each.le for each in conditions if isinstance(each.le, int) and float(each.le) == float(each.le + 1)]:
        reason = f"PMML compares doubles, which cannot tell {cuts[0]} from the next whole number in {predictor.name!r}."
        raise InvalidRequest(f"{reason} Use a coarser unit, or export SQL or Python.", field="format")
    if missing := missing_ranges(predictor.column):
        derived = _derived(spare_name, name, "double", column, *(_outside(column, *ends) for ends in missing))
        return Field(predictor, spare_name, derivation=derived)
    if kind != "text":
        return Field(predictor, name, array_type="int" if data_type(predictor) == "integer" else None)
    text = "".join(str(value) for condition in conditions for value in condition.values or [])
    if not (signs := sorted(set(_NOT_XML.findall("".join([text, *predictor.column.missing_values]))))):
        return Field(predictor, name, array_type="string")
    for sign in signs:
        column = _apply("replace", column, f"\\u{ord(sign):04x}", xml_text(sign))
    return Field(predictor, spare_name, xml_text, "string", _derived(spare_name, name, "string", column))


def _moment(value: Value) -> str:
    """ISO text as a number in the same order: 2020-12-31T23:59 is 20201231235900. Few scorers can compare dates."""
    digits = re.sub("[^0-9]", "", str(value)).ljust(_WHOLE_DIGITS + 1, "0")
    return f"{digits[:_WHOLE_DIGITS]}.{digits[_WHOLE_DIGITS:]}"


def _moment_of(column: Element) -> Element:
    """The expression that does what `_moment` does."""
    digits = _apply("concat", _apply("replace", column, r"(\d)\D+", "$1"), "0" * _WHOLE_DIGITS)
    return _apply("replace", digits, rf"^(\d{{{_WHOLE_DIGITS}}})", "$1.")


def _outside(column: Element, low: float, high: float) -> Element:
    either = Element("Apply", function="or")
    for way, end in (("lessThan", low), ("greaterThan", high)):
        either.append(_apply(way, column, xml_text(end), kind="double"))
    return either


def _apply(function: str, first: Element, *constants: str, kind: str = "string") -> Element:
    applied = Element("Apply", function=function)
    applied.append(first)
    for constant in constants:
        SubElement(applied, "Constant", dataType=kind).text = constant
    return applied


def _derived(name: str, source: str, kind: str, expression: Element, *tests: Element) -> Element:
    """A field that is missing where `source` is, or where one of the `tests` fails."""
    optype = "categorical" if kind == "string" else "continuous"
    derived = Element("DerivedField", name=name, optype=optype, dataType=kind)
    parent = derived
    for test in (_apply("isNotMissing", Element("FieldRef", field=source)), *tests):
        parent = SubElement(parent, "Apply", function="if")
        parent.append(test)
    parent.append(expression)
    return derived
