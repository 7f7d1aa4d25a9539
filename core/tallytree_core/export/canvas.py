"""Drawing SVG. What a user wrote enters only through `text` and `title`, which escape it, and never an attribute."""

from dataclasses import dataclass
from functools import lru_cache
from html import escape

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
        return _ems(text) * self.size * (1.08 if self.bold else 1)

    def fit(self, text: str, width: float) -> str:
        return shortened(text, width, self.width)


@lru_cache(4096)  # Wrapping and fitting measure the same words again and again.
def _ems(text: str) -> float:
    return sum(_EMS.get(letter) or (0.57 if letter.isascii() else (0, 0.68, 1)[cells(letter)]) for letter in text)


@lru_cache(4096)  # Most places and sizes are the same on every card.
def number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


class Canvas(list[str]):
    """Pieces of markup, in the order in which they are painted. An element tree took three times as long."""

    def title(self, content: str) -> None:
        self.append(f"<title>{escape(content, quote=False)}</title>")

    def text(self, x: float, y: float, content: str, font: Font, anchor: str = "start") -> None:
        weight = ' font-weight="bold"' if font.bold else ""
        look = f'font-size="{font.size}" fill="{font.colour}" text-anchor="{anchor}"{weight}'
        self.append(f'<text x="{number(x)}" y="{number(y)}" {look}>{escape(content, quote=False)}</text>')

    def box(self, x: float, y: float, width: float, height: float, fill: str, more: str = "") -> None:
        size = f'width="{number(width)}" height="{number(height)}"'
        self.append(f'<rect x="{number(x)}" y="{number(y)}" {size} fill="{fill}" {more}/>')

    def dot(self, x: float, y: float, radius: float, fill: str, more: str = "") -> None:
        self.append(f'<circle cx="{number(x)}" cy="{number(y)}" r="{radius}" fill="{fill}" {more}/>')
