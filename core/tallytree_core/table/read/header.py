"""Which of a table's first rows holds the column names."""

import re
import unicodedata
from collections.abc import Sequence

from tallytree_core.table.types import scalars

HEAD_ROWS = 60
"""How many rows are looked at."""
_UNITS_COLUMNS = 100
_DAY_AND_YEAR = re.compile(r"\d\D+\d")
NO_BREAK_SPACE = "[\u00a0\u202f]"

Cells = Sequence[str]


def find_header(rows: Sequence[Cells]) -> int:
    """The first row that is not empty, unless it and those after it are plainly titles above a wider table."""
    used = [place for place, row in enumerate(rows) if any(row)]
    for count, place in enumerate(used[: HEAD_ROWS // 2]):
        above, below = [rows[each] for each in used[:count]], [rows[each] for each in used[count + 1 :]]
        after_gap = count > 0 and used[count - 1] < place - 1
        if above and _heads(rows[place], below, after_gap) and _are_titles(above, rows[place], below, after_gap):
            return place
        if count == 0 and not _may_be_title(rows[place], below):
            break
    return used[0]


def _filled(row: Cells) -> int:
    return sum(map(bool, row))


def is_number(cell: str) -> bool:
    return any(scalars.read_number(cell, mark) is not None for mark in (".", ","))


def is_moment(cell: str) -> bool:
    return bool(_DAY_AND_YEAR.search(cell)) and any(scalars.read_datetime(cell, order) for order in ("dmy", "mdy"))


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_moment(cell)


def _may_be_title(row: Cells, below: Sequence[Cells]) -> bool:
    # A data frame's index has no name.
    if len(row) > 1 and not row[0] and all(row[1:]) and all(len(other) == len(row) for other in below):
        return False
    filled = _filled(row)
    return row[0].startswith("#") or any(len(other) > filled and _filled(other) > filled for other in below)


def _heads(row: Cells, below: Sequence[Cells], after_gap: bool) -> bool:
    """Whether `row` looks like the names of the rows below. Years can be names, and after a gap any number."""
    names = [cell for cell in row if cell]
    if len(names) < 2 or row[0].startswith("# ") or 2 * sum(len(other) == len(row) for other in below) <= len(below):
        return False
    values = [cell for cell in names if _is_value(cell)]
    years = len(values) > 1 and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in values)
    return not values or (len(values) < len(names) and (after_gap or years))


def _are_titles(above: Sequence[Cells], header: Cells, below: Sequence[Cells], after_gap: bool) -> bool:
    others = [row for row in above if _filled(row) > 1 and not row[0].startswith("#")]
    if not others:
        return True
    if after_gap:
        return all(_filled(row) < _filled(header) for row in others)
    # Names of groups of columns, padded to the table's width, can be told from names only by the numbers below.
    sparse = all(len(row) == len(header) and 2 * _filled(row) <= _filled(header) for row in others)
    return sparse and any(map(_is_value, below[0]))


def tidy_heading(cell: str) -> str:
    return unicodedata.normalize("NFC", re.sub(NO_BREAK_SPACE, " ", cell).strip())


def header_notes(rows: Sequence[Cells], header: int, place: str) -> list[str]:
    """`place` names the header's line or row."""
    notes, below = [], [row for row in rows[header + 1 :] if any(row)]
    if any(map(any, rows[:header])):
        notes.append(f"the column names were taken from {place}, and what is above was left out. See `header_row`.")
    elif all(_is_value(cell) for cell in rows[header] if cell):
        notes.append(f"the column names on {place} look like values. If there are no names, set `header_row` to 0.")
    if len(below) > 2 and _may_be_units(below[0][:_UNITS_COLUMNS], below[-1]):
        notes.append("the first row has no number or date, and was read as data. If it is a row of units, remove it.")
    return [f"Check: {note}" for note in notes]


def _may_be_units(row: Cells, later: Cells) -> bool:
    """Whether it has words or dashes where a later row has values. A row of answers such as "refused" has too."""
    if any(map(_is_value, dict.fromkeys(row))):
        return False
    values = set(filter(_is_value, set(later[: len(row)])))
    marks = [cell for cell, other in zip(row, later, strict=False) if cell and other in values]
    units = [cell for cell in marks if not scalars.means_missing(cell)]
    return len(units) > 1 or (bool(marks) and set(row) <= {"", "-", *units})
