"""Fitting text into a width."""

import re
import unicodedata
from collections.abc import Callable
from typing import TypeAlias

Measure: TypeAlias = Callable[[str], float]

_BREAK = re.compile(r"(?<=,) | (?=and [0-9,]+ more|or missing$)")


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
    while keep > 0 and measure(cut := f"{text[: keep - keep // 3]}…{text[len(text) - keep // 3 :]}") > width:
        keep -= 1
    return cut if keep > 0 else "…"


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


def padded(text: str, width: int, flush_right: bool) -> str:
    gap = " " * (width - cells(text))
    return gap + text if flush_right else text + gap
