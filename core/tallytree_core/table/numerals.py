"""Plain numbers such as 12 and -0.50, each packed into an integer that gives back both its value and its text.

A column of ids or measurements has nearly as many distinct cells as rows, and integers are far quicker than text to
number, sort and store. From the top, a numeral holds the digits, a bit for the minus sign, and how many digits follow
the point. A negative numeral, ~n, stands for the nth of the column's other cells, such as NA or 1e-07.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from numpy import uint64
from numpy.typing import NDArray

from tallytree_core.intrinsics import fma, popcount, word_at
from tallytree_core.kernel import inlined, kernel
from tallytree_core.table.lazy import lazy

EMPTY = ~0
"""The first of the other cells is always the empty one."""
OTHER = ~1
"""What `pack` gives for any cell that is neither empty nor a plain number."""

_PLACES, _MINUS, _DIGITS_SHIFT = 31, 32, 6
_MOST = 1.1e17
"""What the digits stay below. Any float is written in 17, leading zeros apart."""
_MOST_WHOLE_DIGITS, _LONGEST = 15, 24
"""So that a float holds every whole numeral exactly, and every power of ten that divides one."""
_DIVISORS = np.array([float(sign * 10**places) for sign in (1, -1) for places in range(_PLACES + 1)])
_ZERO, _POINT, _DASH = b"0.-"
_EACH = 0x0101010101010101
"""Times a byte, that byte in each place of a word."""


@kernel
def pack(text: NDArray[np.uint8], spans: NDArray[np.int64], columns: NDArray[np.int64], out: NDArray[np.int64]) -> None:
    """Write the cells of `columns` as numerals, a column to each row of `out`. `spans` is as in `text.kernels`.

    All cells are read a word at a time in step, and with no branch, so that the processor takes several at once.
    """
    rows = len(spans)
    # Where each cell's digits start, above a bit for its minus; their length; and how many come before a point.
    firsts, lengths, wholes = np.empty(rows, np.int64), np.empty(rows, np.int64), np.empty(rows, np.int64)
    words = np.empty(rows, np.uint64)
    for index in range(columns.size):
        column, digits, longest = uint64(columns[index]), out[index], 0
        for row in range(rows):
            start, length = spans[row, column] >> 32, spans[row, column] & 0xFFFFFFFF
            negative = (text[uint64(start)] == _DASH) & (length > 1)
            firsts[row], lengths[row] = (start + negative) << 1 | negative, length - negative
            digits[row], wholes[row], longest = 0, length - negative, max(longest, length - negative)
        for done in range(0, min(longest, _LONGEST), 8):
            for row in range(rows):
                words[row] = word_at(text, (firsts[row] >> 1) + done)
            for row in range(rows):
                digits[row], wholes[row] = _read_word(words[row], done, lengths[row], digits[row], wholes[row])
        for row in range(rows):
            digits[row] = _numeral(digits[row], firsts[row] & 1, wholes[row], lengths[row])


@inlined
def _read_word(word: Any, done: Any, length: Any, digits: Any, whole: Any) -> tuple[Any, Any]:
    """The digits, and how many come before the point, after eight more bytes of a cell. Digits of -1 stand for a cell
    that is no numeral."""
    count = min(max(length - done, 0), 8)
    word = (word ^ uint64(_ZERO * _EACH)) << uint64(64 - 8 * count & 63) if count else uint64(0)
    point = (word + uint64(0x76 * _EACH) | word) >> uint64(7) & uint64(_EACH)  # The bytes above 9.
    has_point = point != 0
    wrong = (word & point * uint64(0xFF) != point * uint64(_POINT ^ _ZERO)) | (popcount(point) + (whole < length) > 1)
    before = point - uint64(has_point)
    whole = done + count - 8 + (popcount(before) >> 3) if has_point else whole
    zero_leads = (done == 0) & (whole > 1) & (word >> uint64(64 - 8 * count & 63) & uint64(0xFF) == 0)
    # Close the gap of the point, and add up the digits in pairs, fours and eights.
    word = word & ~(before | point * uint64(0xFF)) | (word & before) << uint64(8)
    word = (word * uint64(10) + (word >> uint64(8))) & uint64(0x00FF00FF00FF00FF)
    word = (word * uint64(100) + (word >> uint64(16))) & uint64(0x0000FFFF0000FFFF)
    word = (word * uint64(10_000) + (word >> uint64(32))) & uint64(0xFFFFFFFF)
    count -= has_point
    power = (1 + 9 * (count & 1)) * (100 if count & 2 else 1) * (10**4 if count & 4 else 10**8 if count & 8 else 1)
    wrong |= zero_leads | (digits < 0) | (np.float64(digits) * power >= _MOST)
    return -1 if wrong else digits * power + np.int64(word), whole


@inlined
def _numeral(digits: Any, negative: Any, whole: Any, length: Any) -> Any:
    fits = (digits >= 0) & (whole <= _MOST_WHOLE_DIGITS) & (length <= _LONGEST)
    is_plain = fits & (whole > 0) & (whole != length - 1)  # Digits on both sides of a point.
    numeral = digits << _DIGITS_SHIFT | negative * _MINUS | max(length - whole - 1, 0)
    return numeral if is_plain else OTHER if length else EMPTY


@kernel
def _divide(numerals: NDArray[np.int64], others: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    for at in range(numerals.size):
        numeral = numerals[at]
        digits, divisor = numeral >> _DIGITS_SHIFT, _DIVISORS[uint64(numeral & (_MINUS | _PLACES))]
        # The digits may be too many for a float. But the remainder is exact, and so the sum rounds correctly.
        rounded = np.float64(digits)
        quotient = rounded / divisor
        remainder = fma(-quotient, divisor, rounded) + np.float64(digits - np.int64(rounded))
        out[at] = others[uint64(~numeral)] if numeral < 0 else quotient + remainder / divisor + 0.0


def floats(numerals: NDArray[np.int64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """`others` has a value for each of the other cells. -0 is 0.0."""
    if ~numerals.min(initial=0) >= len(others):
        raise IndexError("a numeral stands for a cell that is not there")
    numerals, out = numerals.view(), np.empty(len(numerals))
    numerals.flags.writeable = False  # As those from Polars are, so that one compiled form serves.
    _divide(numerals, others, out)
    return out


@dataclass(frozen=True)
class Numerals:
    """The dictionary of a packed column. `len`, `item` and `estimated_size` work as on a series."""

    packed: NDArray[np.int64]
    others: pl.Series

    def __len__(self) -> int:
        return len(self.packed)

    def item(self, code: int) -> Any:
        """One of `texts`."""
        numeral = int(self.packed[code])
        if numeral < 0:
            return self.others.item(~numeral)
        return format(Decimal(f"{'-' * bool(numeral & _MINUS)}{numeral >> _DIGITS_SHIFT}e-{numeral & _PLACES}"), "f")

    def estimated_size(self) -> float:
        return self.packed.nbytes + self.others.estimated_size()

    def numbers(self) -> pl.Series:
        """Integers if no numeral has a point. The other cells are null."""
        marks = np.bitwise_or.reduce(self.packed)
        if marks >= 0 and not marks & (_MINUS | _PLACES):
            return pl.Series(self.packed >> _DIGITS_SHIFT)
        values = pl.Series(floats(self.packed, np.full(len(self.others), np.nan)), nan_to_null=marks < 0)
        pointed = marks & _PLACES if marks >= 0 else (np.maximum(self.packed, 0) & _PLACES).any()
        return values if pointed else values.cast(pl.Int64)

    @lazy
    def texts(self) -> pl.Series:
        packed = pl.first()
        places = packed & _PLACES
        digits = (packed // (1 << _DIGITS_SHIFT)).cast(pl.String).str.zfill(places + 1)
        pointed = pl.format("{}.{}", digits.str.head(-places), digits.str.tail(places))
        unsigned = pl.when(places > 0).then(pointed).otherwise(digits)
        text = pl.when(packed & _MINUS > 0).then("-" + unsigned).otherwise(unsigned)
        plain = pl.Series(self.packed).to_frame().select(pl.when(packed >= 0).then(text)).to_series()
        return self.completed(plain, self.others)

    def completed(self, values: pl.Series, of_others: pl.Series) -> pl.Series:
        """`values`, one for each numeral, with those of the other cells put in their places."""
        if of_others.null_count() == len(of_others):
            return values
        places = np.flatnonzero(self.packed < EMPTY)
        return values.scatter(places, of_others[~self.packed[places]])

    @classmethod
    def of_format_1(cls, packed: NDArray[np.int64]) -> "Numerals":
        """That had one bit fewer for the places, and no other cell but the empty one."""
        return cls(np.where(packed < 0, EMPTY, packed >> 4 << 5 | packed & 15), pl.Series([None], dtype=pl.String))
