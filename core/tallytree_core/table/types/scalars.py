"""One cell's text as a number, a truth value or a moment. Each reader gives None for text that is no such thing."""

import re
from datetime import date, datetime, time, timedelta

from tallytree_schemas.datasets import DateOrder, DecimalMark

EXACT_INTEGERS = 2**53
"""A float holds every whole number below this."""
LONGEST = 400
"""No number or date is written longer."""

NO_VALUE = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "none", "\\n", "?", ".", "..", "-", "--", "–", "—"}
    | {"#n/a", "#na", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
)
"""What stands for a missing value among numbers, dates and booleans, in lower case. Among text these are words."""

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
_TYPOGRAPHY = str.maketrans("−\u00a0\u202f\u2009’０１２３４５６７８９．，－", "-   '0123456789.,-")


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    # India groups by two above the thousands.
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>[{grouping} '])(?:\d{{3}}(?P=mark))*\d{{3}}|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    return re.compile(
        rf"(?P<sign>[+-]?)(?=[{decimal}]?\d)(?P<whole>\d*|{grouped})"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d+)?",
        re.ASCII,
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_NO_GROUPING = str.maketrans("", "", ".,' ")
_INFINITY = re.compile(r"[+-]?inf(?:inity)?", re.ASCII | re.IGNORECASE)
_ACCOUNTANTS_NEGATIVE = re.compile(r"\((\d.*[.,]\d+)\)|(\d.*[.,]\d+)-")

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)", re.ASCII)
# 1.2.10 is a version and 10-11-12 a code, so a short year is taken only after slashes or in 01.02.10.
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?:(?<=/)|(?<=^\d\d\.\d\d\.))\d\d)", re.ASCII)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]{3,9})\.?", r"(?P<year>\d{4}|\d\d)"
_NAMED_MONTH = [
    re.compile(_WEEKDAY + pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        rf"{_DAY}[-/ ]{_MONTH},?[-/ ]{_YEAR}",
        rf"{_DAY}{_MONTH}(?P<year>\d{{4}})",
        rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
    )
]
CLOCK = r"(?:T|,? +)[0-9]{1,2}:[0-9]{2}.*$"
"""The time of day after a date. Polars reads this pattern too."""
_CLOCK_START = re.compile(CLOCK)
_CLOCK = re.compile(
    r"(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s?([ap]m)? ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?",
    re.IGNORECASE,
)


def means_missing(text: str) -> bool:
    return text.strip().lower() in NO_VALUE


def read_boolean(text: str) -> bool | None:
    return _TRUTHS.get(text.strip().lower())


def read_number(text: str, decimal: DecimalMark = ".") -> int | float | None:
    """An int where the digits are those of a whole number, so that long ones stay exact."""
    if len(text) > LONGEST:
        return None
    text = text.strip() if text.isascii() else text.strip().translate(_TYPOGRAPHY)
    if text[:1].isalpha():
        return float(text) if _INFINITY.fullmatch(text) else None
    if negative := _ACCOUNTANTS_NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    found = _NUMBERS[decimal].fullmatch(text)
    if not found or decimal in found["whole"]:
        return float(text) if _INFINITY.fullmatch(text) else None
    whole, fraction = found["sign"] + (found["whole"].translate(_NO_GROUPING) or "0"), found["fraction"] or ""
    if found["exponent"] or fraction.strip("0"):
        return float(f"{whole}.{fraction}{found['exponent'] or ''}")
    return int(whole)


def read_integer(text: str, decimal: DecimalMark = ".") -> int | None:
    number = read_number(text, decimal)
    if isinstance(number, float):
        return int(number) if number.is_integer() and abs(number) < EXACT_INTEGERS else None
    return number if number is not None and -(2**63) <= number < 2**63 else None


def read_float(text: str, decimal: DecimalMark = ".") -> float | None:
    number = read_number(text, decimal)
    # By way of text, a whole number too large for a float is infinite, as 1e999 is.
    return None if number is None else float(str(number)) + 0.0


def read_day(text: str, order: DateOrder | None = None) -> date | None:
    """With no `order`, 03/04/2020 is no date, while 13/04/2020 is one."""
    if found := _YEAR_FIRST.fullmatch(text):
        return _day(found[1], int(found[3]), int(found[4]))
    if found := _YEAR_LAST.fullmatch(text):
        year, first, second = found[4], int(found[1]), int(found[3])
        days = {"dmy": _day(year, second, first), "mdy": _day(year, first, second)}
        possible = {days[order]} if order else set(days.values()) - {None}
        return possible.pop() if len(possible) == 1 else None
    for pattern in _NAMED_MONTH:
        if found := pattern.fullmatch(text):
            return _day(found["year"], _MONTHS.get(found["month"].lower(), 0), int(found["day"]))
    return None


def _day(year: str, month: int, day: int) -> date | None:
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # As POSIX has it.
    try:
        return date(century + int(year), month, day)
    except ValueError:
        return None


def read_clock(text: str) -> timedelta | None:
    """What CLOCK matched, as the time since midnight; in UTC if it has an offset."""
    found = _CLOCK.fullmatch(text)
    if not found:
        return None
    hour, minute, second = int(found[1]), int(found[2]), int(found[3] or 0)
    if hour > (12 if found[5] else 23) or minute > 59 or second > 59:
        return None
    if found[5]:
        hour = hour % 12 + (12 if found[5].lower() == "pm" else 0)
    offset = int(found[6] + "1") * (60 * int(found[7]) + int(found[8] or 0)) if found[6] else 0
    microseconds = int((found[4] or "").ljust(6, "0")[:6])
    return timedelta(hours=hour, minutes=minute - offset, seconds=second, microseconds=microseconds)


def read_datetime(text: str, order: DateOrder | None = None) -> datetime | None:
    if len(text) > LONGEST:
        return None
    text = text.strip()
    clock = _CLOCK_START.search(text)
    day = read_day(text[: clock.start()] if clock else text, order)
    since_midnight = read_clock(clock[0]) if clock else timedelta()
    if day is None or since_midnight is None:
        return None
    try:
        return datetime.combine(day, time()) + since_midnight
    except OverflowError:
        return None


def read_date(text: str, order: DateOrder | None = None) -> date | None:
    """Midnight counts as a date, since spreadsheets and data frames write dates so."""
    moment = read_datetime(text, order)
    return moment.date() if moment and moment.time() == time() else None


def write_number(number: float) -> str:
    """1.0 is "1": the same code, whether a file holds it as an integer or as a float."""
    return str(int(number)) if number.is_integer() and abs(number) < 9e15 else repr(number)
