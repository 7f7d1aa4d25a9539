"""The loops of loading. Text has PADDING readable bytes after its end, and a span is `start << 32 | length`.

Indexes are made unsigned in the hottest loops, which spares numba's test for a negative one.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from tallytree_core.intrinsics import between, lowest_bit, word_at
from tallytree_core.kernel import inlined, kernel
from tallytree_core.table.numerals import DIGITS_SHIFT, EMPTY, MINUS, MOST_DIGITS

Array: TypeAlias = NDArray[Any]

PADDING = 256
_LF, _CR, _QUOTE, _SPACE, _TAB, _ZERO, _POINT, _DASH = b'\n\r" \t0.-'
_LENGTH = 0xFFFFFFFF
_SHORT = 15
_EACH = 0x0101010101010101
"""Times a byte, that byte in each place of a word."""
_FIRST_BYTES = np.array([(1 << 8 * min(max(size, 0), 8)) - 1 for size in range(-8, _SHORT + 1)], uint64)
"""At n + 8, the mask that keeps the first n bytes of a word."""


@inlined
def places_of(text: Array, at: int, byte: int) -> Any:
    """Bit i is set where `text[at + i]` is `byte`, for 64 bytes."""
    return np.int64(between(text, at, byte, byte))


@kernel
def _marks(text: Array, at: int, delimiter: int) -> Any:
    line_ends = places_of(text, at, _LF) | places_of(text, at, _CR)
    return line_ends | places_of(text, at, delimiter) | places_of(text, at, _QUOTE)


@kernel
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


@kernel
def _is_blank(text: Array, start: int, end: int, delimiter: int) -> bool:
    while start < end and (text[start] == delimiter or text[start] == _SPACE or text[start] == _TAB):
        start += 1
    return start == end


@kernel
def split_rows(
    text: Array, size: int, delimiter: int, width: int, keep_empty: bool, spans: Array
) -> tuple[int, int, int, int]:
    """Put the span of each cell in `spans`, row after row, as `rows.split_rows` does.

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
        if not (keep_empty and cells == width) and _is_blank(text, row_start, end, delimiter):
            empty += 1
        elif cells == width:
            rows += 1
        else:
            return rows, row_start, empty, cells
        if text[end] == _CR and start < size and text[start] == _LF:
            start += 1
        cell, row_start = rows * width, start


@kernel
def _long_hash(text: Array, start: int, length: int, seed: Any) -> Any:
    mixed = word_at(text, start + length - 8) * seed
    for at in range(start, start + length - 8, 8):
        mixed = (mixed ^ (mixed >> uint64(29)) ^ word_at(text, at)) * seed
    return mixed


@kernel
def _same_long(text: Array, one: int, other: int, length: int) -> Any:
    differences = word_at(text, one + length - 8) ^ word_at(text, other + length - 8)
    for at in range(0, length - 8, 8):
        differences |= word_at(text, one + at) ^ word_at(text, other + at)
    return differences == 0


@kernel
def number_cells(
    text: Array, spans: Array, firsts: Array, bounds: Array, step: int, seed: Any, slots: Array, entries: Array,
    codes: Array, ends: Array,
) -> None:  # fmt: skip
    """Give each column's distinct cells an entry, and each cell its entry's number as a code.

    Column c has the spans `firsts[c]`, `firsts[c] + step` and so on; its codes go to `bounds[c]:bounds[c + 1]`,
    and its entries end at `ends[c]`. An entry is two words of key, a span and a count. A short cell is its own key.
    `slots` is a hash table of entries, all -1, whose size is a power of two above any column's cells. Those of an
    earlier column count as free, so it is never cleared.
    """
    used, mask = 0, uint64(slots.size - 1)
    shift = uint64(64 - lowest_bit(slots.size))
    for column in range(firsts.size):
        first_entry, cell = used, firsts[column]
        for place in range(bounds[column], bounds[column + 1]):
            span = spans[uint64(cell)]
            cell += step
            start, length = span >> 32, span & _LENGTH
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
        ends[column] = used


@inlined
def _short_digits(text: Array, first: int, end: int) -> tuple[Any, Any, Any]:
    """As `_digits`, for up to 8 bytes and with no branch: a number's length is too random to be predicted."""
    word = (word_at(text, first) ^ uint64(_ZERO * _EACH)) & _FIRST_BYTES[uint64(end - first + 8)]
    others = ((word + uint64(0x76 * _EACH)) | word) >> uint64(7) & uint64(_EACH)  # Bytes above 9.
    count = np.int64(others * uint64(_EACH) >> uint64(56))
    point = min(first + (lowest_bit(np.int64(others) | 1 << 62) + 2) // 8, end)
    before = _FIRST_BYTES[uint64(point - first + 8)]
    word = (word & before | word >> uint64(8) & ~before) << uint64(8 * (8 - end + first + count) & 63)
    word = (word * uint64(10) + (word >> uint64(8))) & uint64(0x00FF00FF00FF00FF)
    word = (word * uint64(100) + (word >> uint64(16))) & uint64(0x0000FFFF0000FFFF)
    return np.int64(word * uint64(10_000) + (word >> uint64(32))) & _LENGTH, point, count


@inlined
def _digits(text: Array, first: int, end: int) -> tuple[Any, Any, Any]:
    """The number that the digits make, where a byte that is no digit lies (or `end`), and how many such there are."""
    digits, point, others = 0, end, 0
    for at in range(first, end):
        digit: Any = np.int64(text[uint64(at)]) - _ZERO
        if 0 <= digit <= 9:
            digits = digits * 10 + digit
        else:
            point, others = at, others + 1
    return digits, point, others


@kernel
def pack_numerals(text: Array, spans: Array, columns: Array, out: Array, failed: Array) -> None:
    """Write the cells of `columns` as numerals, one column to each row of `out`, or mark it as `failed`."""
    for row in range(len(spans)):
        for index in range(columns.size):
            if failed[index]:
                continue
            span = spans[row, uint64(columns[index])]
            start, end = span >> 32, (span >> 32) + (span & _LENGTH)
            negative = (text[uint64(start)] == _DASH) & (start < end)
            first = start + negative
            digits, point, others = _short_digits(text, first, end) if end - first <= 8 else _digits(text, first, end)
            places = end - point - others
            whole_is_plain = (point == first + 1) | ((point > first) & (text[uint64(first)] != _ZERO))
            fraction_is_plain = (others == 0) | ((others == 1) & (text[uint64(point)] == _POINT) & (places > 0))
            if whole_is_plain & fraction_is_plain & (end - first - others <= MOST_DIGITS):
                out[index, row] = digits << DIGITS_SHIFT | negative * MINUS | places
            elif start == end:
                out[index, row] = EMPTY
            else:
                failed[index] = True


@kernel
def copy_spans(text: Array, spans: Array, out: Array) -> None:
    """Copy the spans' bytes end to end into `out`, and make `spans` point there."""
    at = 0
    for index in range(spans.size):
        start, length = spans[index] >> 32, spans[index] & _LENGTH
        for offset in range(length):
            out[uint64(at + offset)] = text[uint64(start + offset)]
        spans[index] = at << 32 | length
        at += length


@kernel
def number_keys(keys: Array, seed: Any, slots: Array, known: Array, firsts: Array, counts: Array, codes: Array) -> int:
    """Number the distinct keys as they first occur. Gives how many there are, or -1 if more than `known` holds.

    `slots` is a hash table of codes, all -1, whose size is a power of two above that of `known`. With a `seed` of 0, a
    key's low bits are its hash.
    """
    used, mask = 0, uint64(slots.size - 1)
    shift = uint64(64 - lowest_bit(slots.size))
    for row in range(keys.size):
        key = keys[row]
        mixed = key * seed
        slot = (mixed ^ (mixed >> uint64(32))) * seed >> shift if seed else key & mask
        code = slots[slot]
        while code >= 0 and known[uint64(code)] != key:
            slot = (slot + uint64(1)) & mask
            code = slots[slot]
        if code < 0:
            if used == known.size:
                return -1
            code = slots[slot] = used
            known[used], firsts[used], counts[used] = key, row, 0
            used += 1
        counts[uint64(code)] += 1
        codes[row] = code
    return used


@kernel
def recode(codes: Array, new_codes: Array, out: Array) -> None:
    for row in range(codes.size):
        out[row] = new_codes[uint64(codes[row])]


@kernel
def recode_block(codes: Array, firsts: Array, new_codes: Array, columns: Array, out: Array, first_row: int) -> None:
    """Write a block's `columns`, one to each row of `out`. Column c's new codes start at `firsts[c]`."""
    for index in range(columns.size):
        column = columns[index]
        recode(codes[column], new_codes[firsts[column] :], out[index, first_row:])
