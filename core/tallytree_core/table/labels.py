"""Telling the codes of a labelled column from its labels."""

import re

from tallytree_core.table.types import scalars
from tallytree_schemas.datasets import ColumnSpec, DecimalMark


def label_is_number(label: str) -> bool:
    return label[-1:].isdigit() and scalars.read_number(label) is not None


def has_code_as_label(spec: ColumnSpec) -> bool:
    """Whether one code is the label of another, as when 1 is "0" and 2 is "1". A number can then only be a code."""
    return any(label != code and label in spec.labels for code, label in spec.labels.items())


def shared_labels(spec: ColumnSpec) -> dict[str, list[str]]:
    """The codes behind each label that had to be told apart, as "Other" is in "Other (8)" and "Other (9)"."""
    shared: dict[str, list[str]] = {}
    for code, label in spec.labels.items():
        if label.endswith(f" ({code})"):
            shared.setdefault(label.removesuffix(f" ({code})"), []).append(code)
    return shared


def code_in(text: str, spec: ColumnSpec, decimal: DecimalMark = ".") -> str:
    """The code of a labelled column that `text` spells: a CSV may have 1.00 for 1."""
    if text in spec.labels or (text[:1] == "0" and text[1:2].isdigit()):
        return text
    numbers = (scalars.read_number(text, mark) for mark in (decimal, "."))
    return next((str(number) for number in numbers if number is not None), text)


def without_mark(code: str) -> str:
    """1.125 as 1125e-3, which a file's decimal comma cannot turn into thousands."""
    return re.sub(r"^(-?\d+)\.(\d+)$", lambda found: f"{int(found[1] + found[2])}e-{len(found[2])}", code)
