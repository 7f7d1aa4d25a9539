"""From the objects that Python callers hold to the plain values of JSON, so that both transports see the same."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

import orjson

from tallytree_schemas.errors import InvalidRequest

if TYPE_CHECKING:
    from tallytree_schemas.base import Request

R = TypeVar("R", bound="Request")

_ALREADY_PLAIN = frozenset({str, bool, type(None)})
_NEVER_INFINITE = _ALREADY_PLAIN | {int, date, datetime}
_BLOCK = 256
_PANDAS_NULLS = ("NAType", "NaTType")
_PANDAS_LABELS = ("Interval", "Period")


def parse(kind: type[R], **fields: Any) -> R:
    """A checked request, made from whatever the caller holds."""
    return kind.parse(orjson.loads(dumps(fields)))


def loads(body: bytes | bytearray | memoryview) -> Any:
    """Unlike the standard parser, orjson refuses NaN, lone surrogates and bottomless nesting."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InvalidRequest(f"The body is not valid JSON: {error}.") from None


def dumps(payload: Any) -> bytes:
    """`plain(payload)` as JSON, without walking what is plain already."""
    try:
        body = orjson.dumps(payload)
        # orjson writes an infinity as null, which would find the missing rows.
        if b"null" not in body or _all_finite(payload.values() if type(payload) is dict else [payload]):
            return body
    except TypeError:
        pass
    try:
        return orjson.dumps(plain(payload))
    except TypeError as error:
        raise InvalidRequest(f"The request cannot be written as JSON: {error}.") from None


def dumps_batch(queries: Sequence[Any]) -> bytes:
    """A CountsQuery as JSON. It is written in blocks, so that one that needs a second look is still in the cache."""
    blocks = (dumps(list(queries[start : start + _BLOCK]))[1:-1] for start in range(0, len(queries), _BLOCK))
    return b'{"queries":[%b]}' % b",".join(blocks)


def _all_finite(items: Collection[Any]) -> bool:
    """Whether there is surely no infinity in them, at any depth."""
    kinds = set(map(type, items))
    if kinds <= _NEVER_INFINITE:
        return True
    if kinds == {dict}:
        return _all_finite([inner for item in items for inner in item.values()])
    if not kinds - _NEVER_INFINITE <= {float, list, tuple, dict}:
        return False
    return all(
        not math.isinf(item) if type(item) is float else _all_finite(item.values() if type(item) is dict else item)
        for item in items
        if type(item) not in _NEVER_INFINITE
    )


def plain(value: Any) -> Any:
    """Dates become ISO text, collections lists, numpy's scalars Python's, and NaN and its kin None."""
    if type(value) in _ALREADY_PLAIN:
        return value
    if isinstance(value, dict | Mapping):
        return {key if type(key) is str else str(plain(key)): plain(each) for key, each in value.items()}
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else str(Decimal(value))  # str refuses 4,301 digits.
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    return _plain_object(value)


def _plain_object(value: Any) -> Any:
    if type(value).__name__ in _PANDAS_NULLS:
        return None
    if isinstance(value, str | Decimal | UUID) or type(value).__name__ in _PANDAS_LABELS:
        return str(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date | time):
        return value.isoformat()
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_unset=True)
    if getattr(value, "shape", None) == ():
        return plain(_from_numpy(value))
    if hasattr(value, "as_py"):
        return plain(value.as_py())
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [plain(each) for each in value]
    raise InvalidRequest(f"A {type(value).__name__} cannot be used as a value. Give text, a number, a date or None.")


def _from_numpy(scalar: Any) -> Any:
    if scalar.dtype.kind == "f":
        return float(str(scalar))  # The float32 that prints as 0.1 means 0.1.
    # Python has no nanoseconds, so numpy would give such a time as a whole number.
    return (scalar.astype(f"{scalar.dtype.kind}8[us]") if scalar.dtype.name.endswith("[ns]") else scalar).item()
