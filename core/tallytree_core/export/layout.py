"""Fitting text into a width."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import TypeAlias

from tallytree_core.export.printable import printable
from tallytree_core.export.wording import branch
from tallytree_schemas.trees import Node, Variable

Measure: TypeAlias = Callable[[str], float]

_BREAK = re.compile(r"(?<=,) | (?=and [0-9,]+ more|or missing$)")
_SHORT_LIST = 12


def cells(text: str) -> int:
    """The columns that `text` takes in a terminal."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(letter) in "WF" else unicodedata.category(letter) not in ("Mn", "Me", "Cf")
        for letter in text
    )


def shortened(text: str, width: float, measure: Measure = cells) -> str:
    """`text`, with its middle cut out if it is too wide: long names tend to differ at either end."""
    if measure(text) <= width:
        return text
    keep = min(len(text), int(width))
    while keep and measure(cut := f"{text[: keep - keep // 3]}…{text[len(text) - keep // 3 :]}") > width:
        keep -= 1
    return cut if keep else "…"


def wrapped(text: str, width: float, measure: Measure = cells) -> list[str]:
    """`text` in lines no wider than `width`, broken between the items of a list, or else at a space."""
    lines, space, used = [""], measure(" "), 0.0
    for item in _BREAK.split(text):
        whole = measure(item)
        for word, size in [(item, whole)] if whole <= width else [(word, measure(word)) for word in item.split(" ")]:
            used += space + size
            if lines[-1] and used <= width:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
                used = size
    return lines[1:]


def branch_lines(node: Node, predictors: Mapping[str, Variable], width: float, measure: Measure = cells) -> list[str]:
    """A node's branch, such as "age ≤ 25", in a few lines. A list names as many of its values as they hold."""
    if (condition := node.condition) is None:
        return ["all rows"]
    name = shortened(printable(condition.predictor), width * 0.9, measure)
    values = len(condition.values or [])
    # A short list is worth a few more lines to have whole. A long one is cut in any case.
    height = 6 if values <= _SHORT_LIST else 3

    most = min(values, 2 * _SHORT_LIST) or 1
    while True:
        lines = wrapped(branch(name, condition, predictors[condition.predictor], most), width, measure)
        if len(lines) <= height or most == 1:
            break
        most = max(min(most - 1, "".join(lines[:height]).count(",")), 1)  # No more values than those lines held.
    kept = [*lines[: height - 1], " ".join(lines[height - 1 :])]
    return [shortened(line, width, measure) for line in kept if line]
