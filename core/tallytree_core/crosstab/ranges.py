"""Round-edged ranges over a numeric or date column, for histograms."""

import math
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from fractions import Fraction
from itertools import count
from typing import Any

import polars as pl

from tallytree_schemas.errors import InvalidRequest

_SECONDS = (1, 10, 60, 600, 3600, 6 * 3600)
_DAYS = (1, 7)
_MONTHS = (1, 3, 12, 24, 60, 120, 240, 600, 1200, 6000, 12_000, 120_000)


def lower_edges(values: pl.Series, most: int, name: str) -> pl.Series:
    """The ascending lower edges of at most `most` ranges (two or more) that cover `values`, in their type."""
    if not (values.dtype.is_numeric() or values.dtype.is_temporal()):
        raise InvalidRequest(f"bins: column {name!r} holds neither numbers nor dates.", field="bins", column=name)
    if values.dtype.is_float() and values.min() == -math.inf:
        # The first range reaches down to it, as the last reaches up to infinity.
        finite = lower_edges(values.filter(values > -math.inf), most, name)
        return pl.concat([pl.Series([-math.inf]), finite.slice(1)])
    bounded = values.filter(values < math.inf) if values.dtype.is_float() else values
    low: Any = bounded.min()
    high: Any = bounded.max()
    if low is None:
        return values.drop_nulls().head(1)
    if values.dtype.is_temporal():
        return pl.Series(_date_edges(low, high, most)).cast(values.dtype)
    return pl.Series(_number_edges(low, high, most), dtype=values.dtype).unique(maintain_order=True)


def _number_edges(low: float, high: float, most: int) -> list[float]:
    whole = isinstance(low, int)
    exact_low, exact_high = Fraction(repr(low)), Fraction(repr(high))
    if low == high:
        return [low]
    span = exact_high - exact_low
    power = len(str(span.numerator)) - len(str(span.denominator * most)) - 1
    steps = (digit * Fraction(10) ** each for each in count(max(power, 0) if whole else power) for digit in (1, 2, 5))
    step = next(step for step in steps if exact_high // step - exact_low // step < most)
    floor = -(2**63) if whole else -Fraction(math.nextafter(math.inf, 0))
    edges = (max(place * step, floor) for place in range(exact_low // step, exact_high // step + 1))
    return [int(edge) if whole else float(edge) for edge in edges]


def _date_edges(low: date, high: date, most: int) -> list[datetime]:
    return next(edges for edges in _date_choices(low, high, most) if len(edges) <= most)


def _date_choices(low: date, high: date, most: int) -> Iterator[list[datetime]]:
    """Edges for ever longer steps; for those that are too short, only enough to show it."""
    lengths = [timedelta(seconds=each) for each in _SECONDS if isinstance(low, datetime)]
    start, end = (datetime.fromisoformat(each.isoformat()) - datetime.min for each in (low, high))
    for step in lengths + [timedelta(days=each) for each in _DAYS]:
        yield [datetime.min + place * step for place in range(start // step, end // step + 1)[: most + 1]]
    first, last = (each.year * 12 + each.month - 1 for each in (low, high))
    for months in _MONTHS:
        places = range(first // months, last // months + 1)[: most + 1]
        yield [datetime(year, month + 1, 1) for year, month in (divmod(max(at * months, 12), 12) for at in places)]
