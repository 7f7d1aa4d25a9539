"""Delimited text as rows of cells, in plain Python: for a file's head, whose rows may have any width.

A cell is quoted if it has nothing but spaces outside its quotes. Any other quote is a character, as in 5" or
"Big" Joe, so that a stray one swallows no rows.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n)")
QUOTED = r'^ *"(?:[^"]|"")*" *$'


class Row(NamedTuple):
    start: int
    end: int
    cells: list[bytes]
    """With their quotes."""
    blank: bool

    def texts(self, delimiter: bytes) -> list[str]:
        line = delimiter.join(self.cells)
        if b'"' in line:
            return [*map(_unquoted, self.cells)]
        return [*map(str.strip, line.decode(errors="replace").split(delimiter.decode()))]


def split_rows(text: bytes, delimiter: bytes) -> Iterator[Row]:
    """The rows of `text`, which ends a line, up to one whose quote is never closed."""
    start, blanks = 0, b" \t" + delimiter
    while line := _LINE.match(text, start):
        if b'"' not in line[1]:
            row = Row(start, line.end(), line[1].split(delimiter), not line[1].strip(blanks))
        elif quoted := _quoted_row(text, start, delimiter):
            row = quoted
        else:
            return
        yield row
        start = row.end


def _quoted_row(text: bytes, start: int, delimiter: bytes) -> Row | None:
    cells = []
    for found in _cell_pattern(delimiter).finditer(text, start):
        cell, ending = found.groups()
        if cell is None:
            break
        cells.append(cell)
        if ending != delimiter:
            return Row(start, found.end(), cells, False)
    return None


@lru_cache(16)
def _cell_pattern(delimiter: bytes) -> re.Pattern[bytes]:
    mark, spaces = re.escape(delimiter), b"" if delimiter == b" " else b" *+"
    opened = spaces + rb'"(?:[^"]++|"")*+'
    return re.compile(rb'%s\Z|(%s"%s|[^%s\r\n]*+)(%s|\r\n?|\n)' % (opened, opened, spaces, mark, mark))


def _unquoted(cell: bytes) -> str:
    text = cell.decode(errors="replace")
    if '"' in text and re.match(QUOTED, text):
        text = text.strip(" ")[1:-1].replace('""', '"')
    return text.strip()
