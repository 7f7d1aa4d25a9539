"""Drawing SVG. Text goes in as the content of elements, so nothing that a user wrote can become markup."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement

from tallytree_core.export import colours
from tallytree_core.export.layout import cells, shortened

FONT_FAMILY = "Helvetica, Arial, 'Liberation Sans', sans-serif"

# Letters' widths in ems, rounded up from Helvetica's, since the fonts of whoever looks at the picture are unknown.
_EMS = {
    letter: width
    for letters, width in (
        ("ijl'|", 0.25),
        (" .,:;!/\\[]ftI·", 0.3),
        ('r()-"*{}`²', 0.37),
        ("cksvxyzJ", 0.51),
        ("ABEFKLPSTVXYZ&", 0.68),
        ("CDGHNOQRUw", 0.76),
        ("mM%", 0.88),
        ("W@…", 1.0),
    )
    for letter in letters
}


@dataclass(frozen=True)
class Font:
    size: float
    colour: str = colours.INK
    bold: bool = False

    def width(self, text: str) -> float:
        ems = sum(_EMS.get(letter) or (0.57 if letter.isascii() else (0, 0.68, 1)[cells(letter)]) for letter in text)
        return ems * self.size * (1.08 if self.bold else 1)

    def fit(self, text: str, width: float) -> str:
        return shortened(text, width, self.width)


def add(parent: Element, tag: str, content: str | None = None, **attributes: str | float) -> Element:
    """Append an element. An underscore in an attribute's name stands for a hyphen."""
    element = SubElement(parent, tag)
    element.text = content
    for name, value in attributes.items():
        element.set(name.replace("_", "-"), value if isinstance(value, str) else number(value))
    return element


def number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def text(parent: Element, x: float, y: float, content: str, font: Font, anchor: str = "start") -> None:
    weight = {"font_weight": "bold"} if font.bold else {}
    add(parent, "text", content, x=x, y=y, font_size=font.size, fill=font.colour, text_anchor=anchor, **weight)


def box(parent: Element, x: float, y: float, width: float, height: float, fill: str, **more: str | float) -> None:
    add(parent, "rect", None, x=x, y=y, width=width, height=height, fill=fill, **more)
