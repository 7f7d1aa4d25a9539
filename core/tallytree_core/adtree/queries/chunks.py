"""From a batch of queries to chunks of spelled terms, with no Python work for each query.

A term is one member of a query's JSON object, such as `"sex":"female"`. It is only cut out here, not parsed: a
spelling is parsed once, when it is first seen.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from tallytree_core.adtree.arrays import NONE, Bytes, Ints
from tallytree_core.adtree.keys import Keys
from tallytree_core.adtree.queries.json_text import list_terms, split_queries
from tallytree_schemas import limits
from tallytree_schemas.counts import CountsQuery
from tallytree_schemas.errors import InvalidRequest, LimitExceeded, TallytreeError
from tallytree_schemas.plain import dumps, dumps_batch, loads

_QUERIES = 1 << 15
_TERMS = 1 << 17
_TEXT_BYTES = 1 << 21
"""A chunk ends at whichever of these it reaches first, which bounds its memory and its hold on any lock."""
_OPENING = re.compile(rb'[ \t\n\r]*\{[ \t\n\r]*"queries"[ \t\n\r]*:[ \t\n\r]*\[')
_CLOSING = re.compile(rb"[ \t\n\r]*\}[ \t\n\r]*")


class Chunk(NamedTuple):
    """Query q has the terms from `offsets[q]` up to `offsets[q + 1]`. It stands at `position + q` in its batch."""

    terms: Keys
    offsets: Ints
    position: int | None
    """None for a query that came alone."""

    def position_of(self, term: int) -> int | None:
        return None if self.position is None else self.position + int(self.offsets.searchsorted(term, "right")) - 1


class Irregular(InvalidRequest):
    """JSON that only a full parser can judge: it is malformed, or names a column twice."""

    def __init__(self) -> None:
        super().__init__("A filter is an object that gives each of its columns one condition.", field="where")


def at_position(error: TallytreeError, position: int | None) -> TallytreeError:
    """`error`, naming the query of a batch that caused it."""
    if position is not None:
        error.detail = f"queries[{position}]: {error.detail}"
        error.args = (error.detail,)
        error.extra["query"] = position
    return error


def _check_batch(queries: int) -> None:
    LimitExceeded.check(queries, limits.BATCH_QUERIES, "queries in the batch", "Send it in parts.")


def of_query(spelled: bytes) -> Chunk:
    chunk, used = _cut(np.frombuffer(bytearray(spelled + b"]"), np.uint8), None)
    if not used:
        raise Irregular
    return chunk


def of_list(queries: Sequence[Mapping[str, Any]]) -> Iterator[Chunk]:
    _check_batch(len(queries))
    for start in range(0, len(queries), _QUERIES):
        body = dumps_batch(queries[start : start + _QUERIES])
        yield from _of_json(body, len(b'{"queries":['), len(body) - 1, start)


def of_body(body: bytes | bytearray) -> Iterator[Chunk]:
    """The queries of `{"queries": [...]}`, with at least one in it."""
    opening, end = _OPENING.match(body), body.rfind(b"]") + 1
    if not opening or not _CLOSING.fullmatch(body, end):
        raise Irregular
    if len(body) > len(b"{},") * limits.BATCH_QUERIES:
        _check_batch(sum(chunk.offsets.size - 1 for chunk in _of_json(body, opening.end(), end, 0)))
    return _of_json(body, opening.end(), end, 0)


def parse_body(body: bytes | bytearray) -> list[Any]:
    """The queries of a body that `of_body` found irregular, or what is wrong with all else in it."""
    fields = loads(body)
    listed = type(fields) is dict and type(fields.get("queries")) is list
    CountsQuery.parse(fields | {"queries": []} if listed else fields)
    return list(fields["queries"])


def _of_json(text: bytes | bytearray, start: int, end: int, position: int) -> Iterator[Chunk]:
    """`text[start:end]` is a list less its opening bracket."""
    window = _TEXT_BYTES
    while start < end:
        # A copy, since numba would compile each kernel again for read-only text.
        chunk, used = _cut(np.frombuffer(text, np.uint8, min(window, end - start), start).copy(), position)
        if used and (text[start + used - 1] == ord("]")) == (start + used == end):
            yield chunk
            start, position, window = start + used, position + chunk.offsets.size - 1, _TEXT_BYTES
        elif not used and start + window < end:
            window *= 4
        else:
            raise at_position(Irregular(), position)


def of_frame(queries: pl.DataFrame) -> Iterator[Chunk]:
    """Each row is a query, and a null cell is no condition."""
    _check_batch(queries.height)
    rows = max(min(_QUERIES, 8 * _TERMS // max(queries.width, 1)), 1)
    for start in range(0, queries.height, rows):
        block = queries.slice(start, rows)
        spellings: list[bytes] = []
        cells = np.empty((block.height, block.width), np.int64)
        for index, series in enumerate(block):
            cells[:, index] = _spell(series.name, series.alias("cell"), spellings)
        bounds = np.cumsum([0, *map(len, spellings)])
        terms = Keys(np.frombuffer(bytearray().join(spellings), np.uint8), bounds[:-1], bounds[1:])
        given = cells != NONE
        yield Chunk(terms.take(cells[given]), np.append(0, given.sum(axis=1).cumsum()), start)


def _spell(name: str, series: pl.Series, spellings: list[bytes]) -> Ints:
    """Add the spellings of a column's different cells. Gives each row's place among them, or NONE for a null."""
    if series.dtype.is_float():
        series = series.fill_nan(None).cast(pl.String).cast(pl.Float64)  # The float32 that prints as 0.1 means 0.1.
    places = np.full(len(series), NONE)
    if series.null_count() < len(series):
        different, first = series.drop_nulls().unique(), len(spellings)
        start = orjson.dumps(name) + b":"
        spellings += [start + dumps(value) for value in different.to_list()]
        numbered = different.to_frame().with_row_index("place", first)
        found = series.to_frame().join(numbered, on="cell", how="left", maintain_order="left")
        places = found["place"].cast(pl.Int64).fill_null(NONE).to_numpy()
    return places


def _cut(text: Bytes, position: int | None) -> tuple[Chunk, int]:
    """As many whole queries as a chunk takes, and where the next one starts."""
    starts, ends, offsets = np.empty((3, min(text.size // 2 + 2, _TERMS)), np.int64)
    queries, end = split_queries(text, starts, ends, offsets[: _QUERIES + 1])
    terms = offsets[queries]
    return Chunk(Keys(text, starts[:terms], ends[:terms]), offsets[: queries + 1], position), end


def parse_terms(terms: Keys) -> tuple[list[str], list[Any]]:
    """Each term's column and condition. They are parsed as one flat list, which gives the collector nothing to do."""
    listed = np.empty(terms.total_bytes() + terms.starts.size + 1, np.uint8)
    with suppress(orjson.JSONDecodeError):
        if list_terms(*terms, listed):
            items = orjson.loads(listed.data)
            return items[::2], items[1::2]
    raise Irregular
