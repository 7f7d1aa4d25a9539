"""Excel workbooks. A sheet is read whole, so its size is checked first."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import IO, Any

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tallytree_core.table.encode import encode, encode_column
from tallytree_core.table.read.coding import joined
from tallytree_core.table.read.header import HEAD_ROWS, find_header, header_notes, tidy_heading
from tallytree_core.table.read.objects import series_of, text_of, texts_of
from tallytree_core.table.read.source import InLine, Source, shown
from tallytree_core.table.read.totals import without_totals
from tallytree_core.table.shard import Shard
from tallytree_core.table.text.cells import tidy_cells
from tallytree_core.table.text.lines import check_unpacked
from tallytree_core.table.types import convert
from tallytree_schemas import limits
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import InvalidRequest, TooLarge, UnreadableFile

_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)([0-9]{1,18})["'](?=([^<>]{0,100}/>)?)""")
_WITHOUT_REFERENCE = re.compile(rb"""<(?:[^\s<>:/]+:)?(c|row)(?=[\s/>])(?!(?:\s+\w+="[^"<>]*")*\s+r=)""")
_ROW_END = re.compile(rb"</(?:[^\s<>:]+:)?row\s*>")
_BLOCK_CELLS = 1 << 18


def read_workbook(path: Path, options: ReadOptions, shard_rows: int | None) -> Source:
    try:
        _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet, notes = _choose_sheet(workbook, options.sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        raise UnreadableFile(f"The workbook is damaged: {shown(error)}.") from None
    if not sheet.start:
        raise UnreadableFile(f"Sheet {shown(sheet.name)} is empty.")
    # The rows begin at the top of the sheet, and the cells at the first column in use.
    rows: Iterator[list[Any]] = islice(sheet.iter_rows(), (options.header_row or sheet.start[0] + 1) - 1, None)
    head = list(islice(rows, HEAD_ROWS))
    cells = [[tidy_heading(text_of(cell)) for cell in row] for row in head]
    if not any(map(any, cells)):
        raise UnreadableFile(f"Sheet {shown(sheet.name)} has no column names where they were looked for.")
    header = find_header(cells) if options.header_row is None else 0
    if options.header_row is None:
        notes += header_notes(cells, header, f"row {sheet.start[0] + header + 1}")
    unnamed = options.header_row == 0
    source = Source([""] * len(cells[0]) if unnamed else cells[header], own_numbers=True, notes=notes)
    blocks = _blocks(chain(head if unnamed else head[header + 1 :], rows), source, options, shard_rows)
    source.shards = without_totals(_code_cells(blocks, source, shard_rows), notes, options)
    return source


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if not any(name.lower().endswith("workbook.xml") for name in archive.namelist()):
            raise UnreadableFile("The file is a zip archive, but no .xlsx workbook. Unpack it, or save it as .xlsx.")
        size = sum(member.file_size for member in archive.infolist())
        check_unpacked(size, path.stat().st_size, limits.WORKBOOK_BYTES)
        for member in archive.infolist():
            with archive.open(member) as part:
                cells = _cells_spanned(part)
            TooLarge.check(cells, limits.SHEET_CELLS, "cells in a sheet", "Clear any stray cell far from the table.")


def _cells_spanned(part: IO[bytes]) -> int:
    """A sheet is held as a full rectangle, so one cell in its far corner would take hundreds of gigabytes.

    A row or a cell with no reference follows the one before it, so at worst it follows the furthest that has one.
    """
    filled = named = (0, 0)
    more_rows = more_columns = run = 0
    for block in _whole_tags(part):
        found = _REFERENCE.findall(block)
        filled = _furthest(filled, [each for each in found if each[0] and not each[2]])
        named = _furthest(named, found)
        for place, row in enumerate(_ROW_END.split(block)):
            tags = _WITHOUT_REFERENCE.findall(row)
            run = (0 if place else run) + tags.count(b"c")
            more_rows, more_columns = more_rows + tags.count(b"row"), max(more_columns, run)
    rows, columns = named if more_columns else filled
    return (rows + more_rows) * (columns + more_columns)


def _whole_tags(part: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while block := part.read(1 << 20):
        block = rest + block
        end = max(block.rfind(b"<"), len(block) - (1 << 16), 0)
        rest = block[end:]
        yield block[:end]
    yield rest


def _furthest(corner: tuple[int, int], references: list[tuple[bytes, bytes, bytes]]) -> tuple[int, int]:
    if not references:
        return corner
    letters, numbers, _ = zip(*references, strict=True)
    return max(corner[0], *map(int, set(numbers))), max(corner[1], *map(_column_number, set(letters)))


def _column_number(letters: bytes) -> int:
    return sum((letter & 31) * 26**place for place, letter in enumerate(reversed(letters[:9])))


def _choose_sheet(workbook: CalamineWorkbook, name: str | None) -> tuple[CalamineSheet, list[str]]:
    """The first visible sheet that holds a table, rather than a few lines of notes."""
    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = ", ".join(shown(each.name) for each in sheets[:20])
    if name is not None:
        if name not in [each.name for each in sheets]:
            raise InvalidRequest(f"There is no sheet {shown(name)}. The workbook has {names}.", field="sheet")
        return workbook.get_sheet_by_name(name, load_merged_cells=False), []
    best = None
    for each in sorted(sheets, key=lambda each: each.visible != SheetVisibleEnum.Visible):
        sheet = workbook.get_sheet_by_name(each.name, load_merged_cells=False)
        if best is None or sheet.height * sheet.width > best.height * best.width:
            best = sheet
        if sheet.width > 1 and sheet.height > 2:
            break
    if best is None:
        raise UnreadableFile("The workbook has no sheet of cells.")
    return best, [f"Check: sheet {shown(best.name)} was read, out of {names}. See `sheet`."] if len(sheets) > 1 else []


def _blocks(
    rows: Iterator[list[Any]], source: Source, options: ReadOptions, shard_rows: int | None
) -> Iterator[list[list[Any]]]:
    width = len(source.names)
    step, kept = min(shard_rows or _BLOCK_CELLS, _BLOCK_CELLS // width), _kept(rows, source, options)
    yield [[]] * width
    while block := list(islice(kept, step)):
        yield [[None if cell == "" else cell for cell in column] for column in zip(*block, strict=True)]


def _kept(rows: Iterator[list[Any]], source: Source, options: ReadOptions) -> Iterator[list[Any]]:
    empty = 0
    for row in rows:
        if not (options.keep_empty_rows or any(str(cell).strip() for cell in row)):
            empty += 1
            continue
        if empty and isinstance(options, InLine):
            yield from repeat([""] * len(row), empty)
            empty = 0
        yield row
    source.note_empty_rows(empty)


def _code_cells(blocks: Iterable[Sequence[Sequence[Any]]], source: Source, shard_rows: int | None) -> Iterator[Shard]:
    """Shards of text, from blocks that are lists of columns. A column may change its kind from block to block."""
    source.quoted = set(source.names)

    def code(columns: Sequence[Sequence[Any]]) -> Shard:
        frame = pl.DataFrame([_series(each).alias(name) for name, each in zip(source.names, columns, strict=True)])
        source.quoted -= {
            name
            for name, values in zip(source.names, columns, strict=True)
            if name in source.quoted and not set(map(type, values)) <= {str, type(None)}
        }
        return encode(frame, partial(encode_column, tidy=_as_text))

    return joined(map(code, blocks), shard_rows)


def _series(cells: Sequence[Any]) -> pl.Series:
    """Times and durations are converted one by one, so that no cell's text depends on the others in its block."""
    return series_of(cells) if {datetime, timedelta}.isdisjoint(map(type, cells)) else texts_of(cells)


def _as_text(written: pl.Series) -> pl.Series:
    return tidy_cells(written) if written.dtype == pl.String else convert.to_text(written)
