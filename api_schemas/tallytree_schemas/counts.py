"""Counts, cross-tables and tests of independence."""

from pydantic import Field

from tallytree_schemas.base import Answer, Request, Statistic, Value, Where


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


class CrosstabResult(Answer):
    columns: dict[str, list[Value]]
    counts: list[int]
    total: int
    """The rows that match `where`, whether or not `top` kept their cells."""
    version: int


class IndependenceQuery(Request):
    x: str
    y: str
    given: list[str] = []
    where: Where = {}
    statistic: Statistic = "pearson"


class IndependenceResult(Answer):
    statistic: float
    df: int
    p: float
    log10_p: float
    version: int
