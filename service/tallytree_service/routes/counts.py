"""Routes for counts, cross-tables and the ADtree behind them."""

import re
from typing import Annotated, Any

import numpy as np
import orjson
from anyio import to_thread
from fastapi import Query, Request, Response
from numpy.typing import NDArray

from tallytree_core.crosstab.cells import ARROW_MEDIA_TYPE, Crosstab
from tallytree_schemas.adtree import ADTreeInfo, ADTreeRequest
from tallytree_schemas.counts import (
    CountQuery,
    CountResult,
    CountsQuery,
    CountsResult,
    CrosstabQuery,
    CrosstabResult,
    IndependenceQuery,
    IndependenceResult,
    ValuesQuery,
)
from tallytree_schemas.errors import (
    DamagedShard,
    InvalidValue,
    LimitExceeded,
    SiteMissing,
    UnknownColumn,
    UnknownDataset,
)
from tallytree_service.engine import Engine
from tallytree_service.problems import problems
from tallytree_service.routes.common import FILE_BODY, CurrentEngine, v1_router

router = v1_router("counts")

_ERRORS = problems(UnknownDataset, UnknownColumn, InvalidValue, LimitExceeded, DamagedShard, SiteMissing)
_BATCH = re.compile(rb'\s*\{\s*"queries"\s*:')
_BATCH_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": CountsQuery.model_json_schema()}}
        | FILE_BODY["requestBody"]["content"],
    }
}


@router.post("/datasets/{name}/count", responses=_ERRORS)
async def count(name: str, query: CountQuery, request: Request) -> CountResult:
    """Count the rows that match a filter."""
    # A warm count costs less than a hop to a thread, or even than a dependency.
    counting = request.app.state.engine.counting
    found = counting.warm_count(name, query.where) or await to_thread.run_sync(counting.count, name, query.where)
    return CountResult(count=found[0], version=found[1])


@router.post("/datasets/{name}/counts", response_model=CountsResult, responses=_ERRORS, openapi_extra=_BATCH_BODY)
async def counts(name: str, request: Request, engine: CurrentEngine) -> Response:
    """Count many filters on one version. In a table as the body, a row is a query and an empty cell any value."""
    body = await request.body()
    is_json = request.headers.get("content-type", "").startswith("application/json") or _BATCH.match(body)
    found, version = await to_thread.run_sync(_count_json if is_json else _count_table, engine, name, body)
    answer = orjson.dumps({"counts": found, "version": version}, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(answer, media_type="application/json")


def _count_json(engine: Engine, name: str, body: bytes) -> tuple[NDArray[np.int64], int]:
    return engine.counting.counts_json(name, body)


def _count_table(engine: Engine, name: str, body: bytes) -> tuple[NDArray[np.int64], int]:
    with engine.store.spool() as path:
        path.write_bytes(body)
        return engine.counting.counts_table(name, path)


@router.post(
    "/datasets/{name}/crosstab",
    response_model=CrosstabResult,
    responses=_ERRORS | {200: {"content": {ARROW_MEDIA_TYPE: {}}}},
)
def crosstab(name: str, query: CrosstabQuery, request: Request, engine: CurrentEngine) -> Response:
    """Count the rows for each combination of values that occurs. Accept Arrow to get Arrow."""
    return _cells_response(engine.counting.crosstab(name, query), request)


@router.get("/datasets/{name}/values", response_model=CrosstabResult, responses=_ERRORS)
def values(name: str, query: Annotated[ValuesQuery, Query()], request: Request, engine: CurrentEngine) -> Response:
    """Search a column's values, the most common first."""
    return _cells_response(engine.counting.values(name, query), request)


def _cells_response(cells: Crosstab, request: Request) -> Response:
    if "application/vnd.apache.arrow" in request.headers.get("accept", ""):
        return Response(cells.to_arrow(), headers=cells.headers(), media_type=ARROW_MEDIA_TYPE)
    return Response(cells.to_json(), media_type="application/json")


@router.post("/datasets/{name}/independence", responses=_ERRORS)
def independence(name: str, query: IndependenceQuery, engine: CurrentEngine) -> IndependenceResult:
    """Test whether two columns are independent, given others."""
    return engine.counting.independence(name, query)


@router.get("/datasets/{name}/adtree", responses=problems(UnknownDataset))
def describe_adtree(name: str, engine: CurrentEngine) -> ADTreeInfo:
    """Give the size and the hit rate of a dataset's ADtree."""
    return engine.counting.adtree(name)


@router.put("/datasets/{name}/adtree", responses=_ERRORS)
def configure_adtree(name: str, request: ADTreeRequest, engine: CurrentEngine) -> ADTreeInfo:
    """Start a dataset's ADtree afresh with these options, and build it ahead to `depth`."""
    return engine.counting.configure(name, request)
