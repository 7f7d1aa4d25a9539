"""Plain numbers such as 12 and -0.50, each packed into an integer that gives back both its value and its text.

A column of ids or measurements has nearly as many distinct cells as rows, and integers are far quicker than text to
number, sort and store. From the top, a numeral holds the digits, a bit for the minus sign, and how many digits follow
the point.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

EMPTY = -1
MOST_DIGITS = 15
"""So few digits are exact in a float, as is their power of ten, so that one division rounds correctly."""
PLACES, MINUS, DIGITS_SHIFT = 15, 16, 5

_DIVISORS = np.array([sign * 10**places for sign in (1, -1) for places in range(PLACES + 1)], np.float64)


def floats(numerals: NDArray[np.int64]) -> NDArray[np.float64]:
    """NaN for an empty cell, and 0.0 for -0."""
    values: NDArray[np.float64] = (numerals >> DIGITS_SHIFT) / _DIVISORS[numerals & (MINUS | PLACES)] + 0.0
    values[numerals == EMPTY] = np.nan
    return values


def numbers(numerals: pl.Series) -> pl.Series:
    """Integers if none has a point."""
    packed = numerals.to_numpy()
    if not np.bitwise_or.reduce(packed) & (MINUS | PLACES):
        return pl.Series(packed >> DIGITS_SHIFT)
    values = pl.Series(floats(packed), nan_to_null=True)
    return values if np.any(packed & PLACES, where=packed != EMPTY) else values.cast(pl.Int64)


def texts(numerals: pl.Series) -> pl.Series:
    packed = pl.first()
    places = packed & PLACES
    digits = (packed // (1 << DIGITS_SHIFT)).cast(pl.String).str.zfill(places + 1)
    pointed = pl.format("{}.{}", digits.str.head(-places), digits.str.tail(places))
    unsigned = pl.when(places > 0).then(pointed).otherwise(digits)
    text = pl.when(packed & MINUS > 0).then("-" + unsigned).otherwise(unsigned)
    return numerals.to_frame().select(pl.when(packed != EMPTY).then(text)).to_series()
