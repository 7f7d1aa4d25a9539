"""Routes for counts, cross-tables and the ADtree behind them."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from tallytree_core.crosstab.cells import Crosstab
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
from tallytree_schemas.media import ARROW_STREAM, MEDIA_TYPES, PACKED
from tallytree_schemas.trees import FileFormat
from tallytree_service.counting import Counting
from tallytree_service.problems import problems
from tallytree_service.routes.common import (
    CurrentEngine,
    json_or_file,
    json_or_file_body,
    json_response,
    on_thread,
    v1_router,
)

router = v1_router("counts")

_ERRORS = problems(UnknownDataset, UnknownColumn, InvalidValue, LimitExceeded, DamagedShard, SiteMissing)
_BATCH = re.compile(rb'\s*\{\s*"queries"\s*:')
_BATCH_BODY = json_or_file_body(CountsQuery)


@router.post("/datasets/{name}/count", responses=_ERRORS)
async def count(name: str, query: CountQuery, request: Request) -> CountResult:
    """Count the rows that match a filter."""
    # A warm count costs less than a hop to a thread, or even than a dependency.
    counting = request.app.state.engine.counting
    found = counting.warm_count(name, query.where) or await on_thread(counting.count, name, query.where)
    return CountResult(count=found[0], version=found[1])


@router.post("/datasets/{name}/counts", response_model=CountsResult, responses=_ERRORS, openapi_extra=_BATCH_BODY)
async def counts(name: str, request: Request, engine: CurrentEngine) -> Response:
    """Count many filters on one version. In a table as the body, a row is a query and an empty cell any value."""
    async with json_or_file(request, engine, _BATCH) as body:
        return await on_thread(_count_batch, engine.counting, name, body)


def _count_batch(counting: Counting, name: str, body: bytearray | Path) -> Response:
    found, version = counting.counts_table(name, body) if isinstance(body, Path) else counting.counts_json(name, body)
    return json_response({"counts": found, "version": version})


@router.post(
    "/datasets/{name}/crosstab",
    response_model=CrosstabResult,
    responses=_ERRORS | {200: {"content": {kind: {} for kind in (ARROW_STREAM, *MEDIA_TYPES.values())}}},
)
async def crosstab(
    name: str,
    query: CrosstabQuery,
    request: Request,
    engine: CurrentEngine,
    format: FileFormat | Literal["json"] | None = None,
) -> Response:
    """Count the rows for each combination of values that occurs.

    `format` gives a file; without it, Accept may ask for an Arrow stream.
    """
    return await on_thread(lambda: _cells_response(engine.counting.crosstab(name, query), request, format))


@router.get("/datasets/{name}/values", response_model=CrosstabResult, responses=_ERRORS)
def values(name: str, query: Annotated[ValuesQuery, Query()], request: Request, engine: CurrentEngine) -> Response:
    """Search a column's values, the most common first."""
    return _cells_response(engine.counting.values(name, query), request)


def _cells_response(cells: Crosstab, request: Request, format: FileFormat | Literal["json"] | None = None) -> Response:
    accept = request.headers.get("accept", "")
    if format is None and accept == PACKED:
        return Response(cells.packed(), media_type=PACKED)
    if format is None and "application/vnd.apache.arrow" in accept:
        headers = {"tallytree-crosstab": json.dumps(cells.about)}
        return Response(cells.to_frame().write_ipc_stream(None).getbuffer(), headers=headers, media_type=ARROW_STREAM)
    return Response(cells.to_file(format or "json"), media_type=MEDIA_TYPES[format or "json"])


@router.post("/datasets/{name}/independence", responses=_ERRORS)
async def independence(name: str, query: IndependenceQuery, engine: CurrentEngine) -> IndependenceResult:
    """Test whether two columns are independent, given others."""
    return await on_thread(engine.counting.independence, name, query)


@router.get("/datasets/{name}/adtree", responses=problems(UnknownDataset))
def describe_adtree(name: str, engine: CurrentEngine) -> ADTreeInfo:
    """Give the size and the hit rate of a dataset's ADtree."""
    return engine.counting.adtree(name)


@router.put("/datasets/{name}/adtree", responses=_ERRORS)
def configure_adtree(name: str, request: ADTreeRequest, engine: CurrentEngine) -> ADTreeInfo:
    """Start a dataset's ADtree afresh with these options, and build it ahead to `depth`."""
    return engine.counting.configure(name, request)
