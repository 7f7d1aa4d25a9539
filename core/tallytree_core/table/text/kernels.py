"""The loops that split text and code its cells.

Text has PADDING readable bytes after its end, and a span is `start << 32 | length`.
Indexes are made unsigned in the hottest loops, which spares numba's test for a negative one.
"""

from typing import Any

import numpy as np
from numpy import uint64

from tallytree_core.intrinsics import between, lowest_bit, word_at
from tallytree_core.kernel import inlined, kernel, subkernel
from tallytree_core.table.numbering import Array, recode

PADDING = 256
_LF, _CR, _QUOTE, _SPACE, _TAB = b'\n\r" \t'
LENGTH = 0xFFFFFFFF
_SHORT = 15
_FIRST_BYTES = np.array([(1 << 8 * min(max(size, 0), 8)) - 1 for size in range(-8, _SHORT + 1)], uint64)
"""At n + 8, the mask that keeps the first n bytes of a word."""


@inlined
def places_of(text: Array, at: int, byte: int) -> Any:
    """Bit i is set where `text[at + i]` is `byte`, for 64 bytes."""
    return np.int64(between(text, at, byte, byte, -1))


@inlined
def _marks(text: Array, at: int, delimiter: int) -> Any:
    line_ends = places_of(text, at, _LF) | places_of(text, at, _CR)
    return line_ends | places_of(text, at, delimiter) | places_of(text, at, _QUOTE)


@subkernel
def _quoted_end(text: Array, start: int, quote: int, size: int, delimiter: int) -> int:
    """Where the cell ends that `quote` opens: `size` if it is never closed, or -1 if the quote is only a character."""
    at = quote
    while at > start and text[at - 1] == _SPACE:
        at -= 1
    if at > start:
        return -1
    at = quote + 1
    while at < size:
        quotes = places_of(text, at, _QUOTE)
        if quotes == 0:
            at += 64
            continue
        at += lowest_bit(quotes) + 1
        if text[at] != _QUOTE:
            while text[at] == _SPACE and delimiter != _SPACE:
                at += 1
            return at if text[at] == delimiter or text[at] == _LF or text[at] == _CR else -1
        at += 1
    return size


@inlined
def _is_blank(text: Array, start: int, end: int, delimiter: int, cells: int) -> bool:
    """A cell "" is empty too. But on a line of its own, that is how a table of one column writes a missing value."""
    while start < end:
        if text[start] == delimiter or text[start] == _SPACE or text[start] == _TAB:
            start += 1
        elif text[start] == _QUOTE and text[start + 1] == _QUOTE and text[start + 2] != _QUOTE and cells > 1:
            start += 2
        else:
            break
    return start == end


@kernel
def split_rows(
    text: Array, size: int, delimiter: int, width: int, keep_empty: bool, spans: Array
) -> tuple[int, int, int, int]:
    """Put the span of each cell in `spans`, row after row.

    A cell is quoted if it has nothing but spaces outside its quotes. Any other quote is a character, as in 5" or
    "Big" Joe, so that a stray one swallows no rows.

    `text[:size]` ends a line, and its padding is line feeds. Gives the rows, the bytes that they take, the empty
    rows left out, and the cells of the ragged row that ended the work, or 0.
    """
    rows = empty = cell = row_start = start = base = 0
    marks = _marks(text, base, delimiter)
    while True:
        while marks == 0:
            base += 64
            marks = _marks(text, base, delimiter)
        end = base + lowest_bit(marks)
        marks &= marks - 1
        if text[uint64(end)] == _QUOTE:
            end = _quoted_end(text, start, end, size, delimiter)
            if end < 0:
                continue
            base = end + 1
            marks = _marks(text, base, delimiter)
        if end >= size:
            return rows, row_start, empty, 0
        if end < start:  # The line feed of a CR LF.
            continue
        spans[uint64(cell)] = start << 32 | (end - start)
        cell += 1
        start = end + 1
        if text[uint64(end)] == delimiter:
            continue
        cells = cell - rows * width
        if not (keep_empty and cells == width) and _is_blank(text, row_start, end, delimiter, cells):
            empty += 1
        elif cells == width:
            rows += 1
        else:
            return rows, row_start, empty, cells
        if text[end] == _CR and start < size and text[start] == _LF:
            start += 1
        cell, row_start = rows * width, start


@subkernel
def _long_hash(text: Array, start: int, length: int, seed: Any) -> Any:
    mixed = word_at(text, start + length - 8) * seed
    for at in range(start, start + length - 8, 8):
        mixed = (mixed ^ (mixed >> uint64(29)) ^ word_at(text, at)) * seed
    return mixed


@subkernel
def _same_long(text: Array, one: int, other: int, length: int) -> Any:
    differences = word_at(text, one + length - 8) ^ word_at(text, other + length - 8)
    for at in range(0, length - 8, 8):
        differences |= word_at(text, one + at) ^ word_at(text, other + at)
    return differences == 0


@kernel
def number_cells(
    text: Array, spans: Array, firsts: Array, cells: Array, step: int, seed: Any, slots: Array, entries: Array,
    codes: Array, sizes: Array,
) -> int:  # fmt: skip
    """Give each column's distinct cells an entry, and each cell its entry's number as a code. Gives the entries.

    Column c has `cells[c]` spans, `firsts[c]`, `firsts[c] + step` and so on, and gets `sizes[c]` entries. Codes and
    entries lie column after column. An entry is two words of key, a span and a count. A short cell is its own key.
    `slots` is a hash table of entries, all -1, whose size is a power of two above any column's cells. Those of an
    earlier column count as free, so it is never cleared.
    """
    used, done, mask = 0, 0, uint64(slots.size - 1)
    shift = uint64(64 - lowest_bit(slots.size))
    for column in range(firsts.size):
        first_entry, cell = used, firsts[column]
        for place in range(done, done + cells[column]):
            span = spans[uint64(cell)]
            cell += step
            start, length = span >> 32, span & LENGTH
            if length <= _SHORT:
                low = word_at(text, start) & _FIRST_BYTES[uint64(length + 8)]
                high = word_at(text, start + 8) & _FIRST_BYTES[uint64(length)] | uint64(length << 56)
            else:
                low, high = _long_hash(text, start, length, seed), uint64(~length)
            mixed = low * seed
            slot = (mixed ^ (mixed >> uint64(32)) ^ high) * seed >> shift
            while True:
                entry = slots[slot]
                at = uint64(entry) * uint64(4)
                if entry < first_entry:
                    entry = slots[slot] = used
                    entries[4 * used], entries[4 * used + 1] = low, high
                    entries[4 * used + 2], entries[4 * used + 3] = span, 1
                    used += 1
                    break
                kept: Any = np.int64(entries[at + uint64(2)])
                if (entries[at] ^ low | entries[at + uint64(1)] ^ high) == 0 and (
                    length <= _SHORT or _same_long(text, start, kept >> 32, length)
                ):
                    entries[at + uint64(3)] += uint64(1)
                    break
                slot = (slot + uint64(1)) & mask
            codes[uint64(place)] = entry - first_entry
        sizes[column], done = used - first_entry, done + cells[column]
    return used


@kernel
def copy_spans(text: Array, spans: Array, out: Array) -> None:
    """Copy the spans' bytes end to end into `out`, and make `spans` point there."""
    at = 0
    for index in range(spans.size):
        start, length = spans[index] >> 32, spans[index] & LENGTH
        for offset in range(length):
            out[uint64(at + offset)] = text[uint64(start + offset)]
        spans[index] = at << 32 | length
        at += length


@kernel
def unquote(text: Array, spans: Array) -> None:
    """Narrow each span to what its cell says, without quotes or ASCII padding. Doubled quotes are undone in `text`."""
    for index in range(spans.size):
        start = first = spans[index] >> 32
        end = last = start + (spans[index] & LENGTH)
        while first < last and text[first] == _SPACE:
            first += 1
        while first < last and text[last - 1] == _SPACE:
            last -= 1
        if _is_quoted(text, first, last):
            end, first = start, first + 1
            while first < last - 1:
                text[end] = text[first]
                end, first = end + 1, first + 1 + (text[first] == _QUOTE)
        while start < end and (text[start] == _SPACE or _TAB <= text[start] <= _CR):
            start += 1
        while start < end and (text[end - 1] == _SPACE or _TAB <= text[end - 1] <= _CR):
            end -= 1
        spans[index] = start << 32 | (end - start)


@inlined
def _is_quoted(text: Array, start: int, end: int) -> bool:
    """Whether it is in quotes, and all quotes within those are doubled."""
    at = start + 1 if text[start] == _QUOTE else end
    while at < end - 1 and (text[at] != _QUOTE or text[at + 1] == _QUOTE):
        at += 1 + (text[at] == _QUOTE)
    return bool(at == end - 1 and text[at] == _QUOTE)


@kernel
def recode_block(codes: Array, firsts: Array, new_codes: Array, columns: Array, out: Array, first_row: int) -> None:
    """Write a block's `columns`, one to each row of `out`. Column c's new codes start at `firsts[c]`."""
    for index in range(columns.size):
        column = columns[index]
        recode(codes[column], new_codes[firsts[column] :], out[index, first_row:])
