"""Routes for datasets."""

from typing import Annotated

from anyio import to_thread
from fastapi import Header, Query, Request

from tallytree_schemas.datasets import DatasetInfo, DatasetList, ReadQuery, Retype
from tallytree_schemas.errors import (
    AmbiguousFile,
    Conflict,
    DatasetExists,
    DiskFull,
    DoesNotFit,
    LimitExceeded,
    UnknownColumn,
    UnknownDataset,
    UnreadableFile,
)
from tallytree_service.problems import problems
from tallytree_service.routes.common import FILE_BODY, CurrentEngine, spooled, v1_router

router = v1_router("datasets")

_FILE_ERRORS = (UnreadableFile, AmbiguousFile, LimitExceeded, DiskFull)


class UploadOptions(ReadQuery):
    replace: bool = False
    """Overwrite a dataset of this name."""


@router.get("/datasets")
async def list_datasets(engine: CurrentEngine) -> DatasetList:
    """List the datasets."""
    return engine.datasets.all()


@router.put(
    "/datasets/{name}", status_code=201, responses=problems(DatasetExists, *_FILE_ERRORS), openapi_extra=FILE_BODY
)
async def upload(
    name: str, options: Annotated[UploadOptions, Query()], request: Request, engine: CurrentEngine
) -> DatasetInfo:
    """Store the file in the body as a dataset."""
    engine.datasets.check_free(name, options.replace)
    async with spooled(request.stream(), engine) as path:
        return await to_thread.run_sync(engine.datasets.create, name, path, options, options.replace)


@router.post(
    "/datasets/{name}/rows",
    status_code=201,
    responses=problems(UnknownDataset, DoesNotFit, Conflict, *_FILE_ERRORS),
    openapi_extra=FILE_BODY,
)
async def append(
    name: str,
    options: Annotated[ReadQuery, Query()],
    request: Request,
    engine: CurrentEngine,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> DatasetInfo:
    """Append the file in the body. A retry with the same Idempotency-Key adds nothing."""
    engine.datasets.get(name)
    async with spooled(request.stream(), engine) as path:
        return await to_thread.run_sync(engine.datasets.append, name, path, options, idempotency_key)


@router.get("/datasets/{name}", responses=problems(UnknownDataset))
async def describe(name: str, engine: CurrentEngine) -> DatasetInfo:
    """Give a dataset's size, columns and notes."""
    return engine.datasets.get(name).info


@router.patch("/datasets/{name}", responses=problems(UnknownDataset, UnknownColumn, DoesNotFit))
def retype(name: str, request: Retype, engine: CurrentEngine) -> DatasetInfo:
    """Read columns again as other types."""
    return engine.datasets.retype(name, request)


@router.delete("/datasets/{name}", status_code=204, responses=problems(UnknownDataset))
def delete(name: str, engine: CurrentEngine) -> None:
    """Delete a dataset. Its trees stay, and a running training goes on."""
    engine.datasets.delete(name)
