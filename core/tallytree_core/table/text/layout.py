"""The layout of a delimited file, told from its head: the delimiter, the column names, and where the rows begin."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from tallytree_core.table.read.header import HEAD_ROWS, find_header, header_notes, tidy_heading
from tallytree_core.table.read.source import check_columns
from tallytree_core.table.text.lines import count_lines, undecodable
from tallytree_core.table.text.rows import Row, rows_of
from tallytree_schemas import limits
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import InvalidRequest, UnreadableFile

_DELIMITERS = {b"\t": "tabs", b";": "semicolons", b",": "commas", b"|": "bars"}
_EXCEL_HINT = re.compile(rb'"?sep=([\t -!#-~])"?(?:\r\n?|\n)', re.IGNORECASE)
_EMPTY_ROWS = re.compile(rb"[ \t\r\n,;|]*[\r\n]")
_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Layout:
    delimiter: bytes
    headings: list[str]
    """One for each cell of a row."""
    start: int
    """The byte at which the rows begin."""
    notes: list[str]


def find_layout(head: bytes, options: ReadOptions) -> Layout:
    hint = _EXCEL_HINT.match(head)
    start = _line_start(head, options.header_row) if options.header_row else hint.end() if hint else 0
    named = _named_delimiter(options.delimiter) if options.delimiter else hint[1] if hint else None
    if not head[start:].strip(b' \t\r\n,;|"' + (named or b"")):
        raise UnreadableFile("The file is empty.")
    if options.header_row is None and not named and (above := _EMPTY_ROWS.match(head, start)):
        start = above.end()  # To any delimiter but their own, they would be names.
    candidates = [named] if named else [each for each in _DELIMITERS if each == b"," or each in head]
    heads = [_Head(head[start:], each, options.header_row is None) for each in candidates]
    best = max(heads, key=lambda each: each.merit)
    if not any(map(any, best.cells)):
        raise UnreadableFile("A quote among the column names is never closed.")
    header, notes = best.rows[best.header], []
    if best.delimiter != b"," and not named:
        notes.append(f"The cells are separated by {_DELIMITERS[best.delimiter]}.")
    if options.header_row == 0:
        return Layout(best.delimiter, [""] * len(header.cells), start + header.start, notes)
    _check_text(head[start + header.start : start + header.end])
    if options.header_row is None:
        line = f"line {count_lines(head[: start + header.start]) + 1}"
        notes += header_notes(best.cells, best.header, line)
    return Layout(best.delimiter, best.headings, start + header.end, notes)


class _Head:
    """The first rows, as one delimiter would split them."""

    def __init__(self, text: bytes, delimiter: bytes, has_titles: bool) -> None:
        self.delimiter = delimiter
        self.rows = _first_rows(text, delimiter)
        self.cells = [row.texts for row in self.rows]
        used = [place for place, cells in enumerate(self.cells) if any(cells)]
        self.header = 0 if not used else find_header(self.cells) if has_titles else used[0]
        self._below = [self.cells[place] for place in used if place > self.header]
        self.headings = self._headings() if self.rows else []

    @property
    def merit(self) -> tuple[bool, float, int, bool]:
        """Several columns, rows that agree with them, an early header. One column is split by commas."""
        width = len(self.headings)
        if width < 2:
            return False, width, 0, self.delimiter == b","
        agreeing = (1 + sum(len(row) == width for row in self._below)) / (1 + len(self._below))
        # Names hold a comma far more often than a tab or a semicolon, and a bar is rare as a delimiter.
        return True, round(agreeing, 1), -self.header, self.delimiter in b"\t;" and not self._cuts_quotes()

    def _cuts_quotes(self) -> bool:
        return any(cell.count('"') % 2 for cell in self.rows[self.header].cells)

    def _headings(self) -> list[str]:
        """Some programs end the header with a delimiter, or all rows but the header."""
        names = [tidy_heading(cell) for cell in self.cells[self.header]]
        widths = Counter(map(len, self._below))
        if set(widths) == {len(names) - 1} and not names[-1]:
            return names[:-1]
        if set(widths) == {len(names) + 1} and len(self._below) > 1 and not any(row[-1] for row in self._below):
            return [*names, ""]
        return names


def _first_rows(text: bytes, delimiter: bytes) -> list[Row]:
    rows: list[Row] = []
    used = 0
    for row in islice(rows_of(text, delimiter), 100 * HEAD_ROWS):
        if len(row.cells) > 10 * limits.COLUMNS:  # Far past the limit, whichever delimiter is right.
            check_columns(len(row.cells))
        rows.append(row)
        used += bool(row.cells)
        if used >= HEAD_ROWS or (used > 5 and row.end > _HEAD_BYTES):
            break
    return rows


def _named_delimiter(delimiter: str) -> bytes:
    if not delimiter.isascii() or delimiter in '"\r\n':
        raise InvalidRequest("The delimiter is one ASCII character, and no quote or line end.", field="delimiter")
    return delimiter.encode()


def _line_start(head: bytes, line: int) -> int:
    lines = head.splitlines(keepends=True)
    if line > len(lines):
        raise InvalidRequest(f"There is no line {line:,} in the head of the file.", field="header_row")
    return sum(map(len, lines[: line - 1]))


def _check_text(header: bytes) -> None:
    if re.search(rb"[\x00\x02-\x08]", header) or re.match(rb"\s*<(\?xml|!doctype|html)", header, re.IGNORECASE):
        raise UnreadableFile(
            "The file is not a table in a known format: CSV, TSV, JSON Lines, Parquet, Arrow, .xlsx or .sav. "
            "If it is UTF-16 text with no byte-order mark, set `encoding` to utf-16-le or utf-16-be."
        )
    try:
        header.decode()
    except UnicodeDecodeError:
        raise undecodable() from None
