from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import orjson
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallytree_core.table.types import convert
from tallytree_core.table.values import DTYPES, Spelling, parse
from tallytree_core.table.wire import read_values, to_wire
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import InvalidValue

VALUES = {
    "text": st.text(min_size=1),
    "integer": st.integers(-(2**63), 2**63 - 1),
    "number": st.floats(allow_nan=False),
    "boolean": st.booleans(),
    "date": st.dates(),
    "datetime": st.datetimes(),
}


def spec(kind):
    return ColumnSpec(name="x", type=kind)


@pytest.mark.parametrize(
    ("kind", "given_values", "expected"),
    [
        ("integer", ["1", 1.0, np.uint8(1), "1.0", " 1 ", Decimal(1), True], 1),
        ("integer", ["9007199254740993", 9007199254740993, np.int64(9007199254740993)], 9007199254740993),
        ("number", [0.1, "0.1", np.float32(0.1), Decimal("0.1")], 0.1),
        ("text", [1, 1.0, "1", np.str_("1")], "1"),
        ("boolean", [True, "true", "TRUE", 1, np.True_], True),
        (
            "date",
            ["2020-01-31", date(2020, 1, 31), datetime(2020, 1, 31), np.datetime64("2020-01-31")],
            date(2020, 1, 31),
        ),
        (
            "datetime",
            ["2020-01-31T01:00+01:00", date(2020, 1, 31), datetime(2020, 1, 31, tzinfo=UTC)],
            datetime(2020, 1, 31),
        ),
        ("number", [None, "", float("nan"), np.datetime64("NaT", "s")], None),
    ],
)
def test_a_callers_values_are_read_as_the_columns_type(kind, given_values, expected):
    assert read_values(given_values, spec(kind)).to_list() == [expected] * len(given_values)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("integer", ["many"]),
        ("integer", ["1,234"]),
        ("integer", [2**53 + 1, 0.5]),
        ("number", [10**5000]),
        ("boolean", [2]),
        ("date", ["03/04/2020"]),
        ("date", [2020]),
        ("text", [{}]),
        ("text", [np.arange(2)]),
        ("text", ["\ud800"]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_other_values_are_refused(kind, values):
    with pytest.raises(InvalidValue, match="'x'"):
        read_values(values, spec(kind))


@pytest.mark.parametrize("kind", VALUES)
@given(data=st.data())
def test_what_travels_reads_back(kind, data):
    values = pl.Series(data.draw(st.lists(st.none() | VALUES[kind], max_size=5)), dtype=DTYPES[kind])
    assert read_values(orjson.loads(orjson.dumps(to_wire(values))), spec(kind)).equals(values)


NEAR_NUMBERS = st.text("0123456789.,+-e ", min_size=1, max_size=7) | st.sampled_from(["inf", "NaN", "1e999", "-0"])
NEAR_MOMENTS = st.from_regex(
    r"(20[0-2]0-[01][0-3]-[0-3][01]|[01]?[1-3]/[01]?[1-3]/2020)([T ][0-2][34]:[056]0(:[056]0(\.5)?)?(Z|\+01:00| PM)?)?",
    fullmatch=True,
)


@pytest.mark.parametrize("kind", ["integer", "number", "date", "datetime"])
@given(data=st.data(), decimal=st.sampled_from(".,"), order=st.sampled_from([None, "dmy", "mdy"]))
def test_a_large_dictionary_is_parsed_as_a_small_one_is(kind, data, decimal, order):
    texts = data.draw(st.lists(NEAR_MOMENTS if kind.startswith("date") else NEAR_NUMBERS, min_size=1, max_size=2))
    spelling, copies = Spelling(decimal=decimal, date_order=order), convert.FEW + 1
    small, large = (parse(pl.Series([*texts, None] * each), spec(kind), spelling) for each in (1, copies))
    assert large.to_list() == small.to_list() * copies


def test_a_long_id_that_json_has_rounded_is_refused():
    with pytest.raises(InvalidValue, match="Give a string"):
        read_values(orjson.loads("[89014103211118510720]"), spec("text"))
