"""Small tables for people to read, as text for a terminal or HTML for a notebook. Users' text stays text in both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tallytree_core.export import layout
from tallytree_core.export.printable import printable
from tallytree_core.prose import as_text, counted, figure, percent

_WIDEST_CELL = 60


def label(value: Any) -> str:
    """A value of the data, as it reads in a table."""
    return "(missing)" if value is None else as_text(value)


@dataclass(frozen=True)
class Grid:
    """Cells are text, which stands left, or figures, which stand right. None is an empty cell."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    notes: Sequence[str] = ()
    shades: dict[tuple[int, int], float] = field(default_factory=dict)
    """Row and column to a heat map's strength, from 0 to 1."""

    def text(self) -> str:
        lines = [[printable(_cell(cell)) for cell in row] for row in (self.header, *self.rows)]
        # One long value should not push all the other rows apart.
        widths = [min(max(map(layout.cells, column)), _WIDEST_CELL) for column in zip(*lines, strict=True)]
        lines.insert(1, ["─" * width for width in widths])
        figures = self._figures()
        table = ["  ".join(map(layout.padded, line, widths, figures)).rstrip() for line in lines]
        return "\n".join(filter(None, [printable(self.title), *table, *map(printable, self.notes)]))

    def html(self) -> str:
        from html import escape  # Its table of entities would slow every command.

        sides = ["right" if figures else "left" for figures in self._figures()]

        def row(tag: str, number: int, cells: Sequence[Any]) -> str:
            styles = (f"text-align:{side}{self._shade(number, column)}" for column, side in enumerate(sides))
            each = (
                f'<{tag} style="{style}">{escape(_cell(c))}</{tag}>' for style, c in zip(styles, cells, strict=True)
            )
            return f"<tr>{''.join(each)}</tr>"

        title = f"<p><b>{escape(self.title)}</b></p>" if self.title else ""
        body = "".join(row("td", number, cells) for number, cells in enumerate(self.rows))
        notes = "".join(f"<div><small>{escape(note)}</small></div>" for note in self.notes)
        return inert(f"{title}<table><thead>{row('th', -1, self.header)}</thead><tbody>{body}</tbody></table>{notes}")

    def _figures(self) -> list[bool]:
        columns = range(len(self.header))
        return [any(isinstance(row[column], int | float | Share) for row in self.rows) for column in columns]

    def _shade(self, row: int, column: int) -> str:
        strength = self.shades.get((row, column))
        return f";background:rgba(0,114,178,{0.5 * strength:.2f})" if strength else ""


@dataclass(frozen=True)
class Share:
    """A figure that reads as a percentage."""

    value: float

    def __str__(self) -> str:
        return percent(self.value)


def inert(html: str) -> str:
    """Wrap escaped HTML so that a notebook does not read two dollar signs in it as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{html}</div>'


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return figure(value)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def describe_dataset(info: Mapping[str, Any]) -> Grid:
    """`info` has the fields of a DatasetInfo."""
    header = ["name", "type", "distinct", "missing"]
    header += ["description"] * any(column["description"] for column in info["columns"])
    rows = [[column[field] for field in header] for column in info["columns"]]
    return Grid(["column", *header[1:]], rows, dataset_size(info), info["notes"])


def dataset_size(info: Mapping[str, Any]) -> str:
    size = f"{counted(info['rows'], 'row')}, {counted(len(info['columns']), 'column')}"
    return f"{info['name']}: {size}, version {info['version']}"
