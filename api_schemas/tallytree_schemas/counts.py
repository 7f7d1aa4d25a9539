"""Counts, cross-tables and tests of independence."""

from collections import Counter
from typing import Annotated, Self

from pydantic import Field, model_validator

from tallytree_schemas.base import Answer, Request, Statistic, Value, Where
from tallytree_schemas.errors import InvalidRequest


def _check_once(columns: list[str], field: str) -> None:
    if len(set(columns)) < len(columns):
        [(column, _)] = Counter(columns).most_common(1)
        raise InvalidRequest(f"{field}: column {column!r} is named twice.", field=field, column=column)


class CountQuery(Request):
    where: Where = {}


class CountResult(Answer):
    count: int
    version: int


class CountsQuery(Request):
    queries: list[Where]


class CountsResult(Answer):
    counts: list[int]
    version: int


class CrosstabQuery(Request):
    by: list[str] = Field(min_length=1)
    where: Where = {}
    top: int | None = Field(None, ge=1)
    """Keep only this many cells, the largest first. Without it, cells are in category order."""
    bins: dict[str, Annotated[int, Field(ge=2, le=1000)]] = {}
    """Column of numbers or dates to the most ranges to group it into. Cells then hold a range's lower edge."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _check_once(self.by, "by")
        if stray := self.bins.keys() - set(self.by):
            raise InvalidRequest(f"bins: column {min(stray)!r} is not among `by`.", field="bins")
        return self


class ValuesQuery(Request):
    column: str
    search: str = ""
    """Keep the values that hold this text, in any letter case."""
    top: int = Field(100, ge=1)


class CrosstabResult(Answer):
    columns: dict[str, list[Value]]
    counts: list[int]
    total: int
    """The rows that match `where`, whether or not `top` kept their cells."""
    version: int
    edges: dict[str, list[Value]] = {}
    """For each column in `bins`, the lower edges of all its ranges."""


class IndependenceQuery(Request):
    x: str
    y: str
    given: list[str] = []
    where: Where = {}
    statistic: Statistic = "pearson"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _check_once([self.x, self.y], "y")
        _check_once([self.x, self.y, *self.given], "given")
        return self


class IndependenceResult(Answer):
    statistic: float
    df: int
    p: float
    log10_p: float
    version: int
