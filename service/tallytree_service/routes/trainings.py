"""Routes for trainings. Those that wait do so on the event loop, holding no thread."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Path, Query
from fastapi.sse import EventSourceResponse

from tallytree_schemas import limits
from tallytree_schemas.errors import (
    Conflict,
    DiskFull,
    NotFound,
    SiteMissing,
    TooManyTrainings,
    UnknownColumn,
    UnknownDataset,
    UnknownTraining,
)
from tallytree_schemas.trainings import Level, MergeRequest, Training, TrainingList, TrainingRequest
from tallytree_service.problems import problems
from tallytree_service.routes.common import CurrentEngine, on_thread, v1_router
from tallytree_service.training.status import LiveStatus

router = v1_router("trainings")

Wait = Annotated[
    float, Query(ge=0, allow_inf_nan=False, description="Seconds to wait for the training to end, or to wait itself.")
]
Depth = Annotated[int, Path(ge=0, le=limits.DEPTH)]


async def _status(id: str, engine: CurrentEngine) -> LiveStatus:
    return await on_thread(engine.trainings.status, id)


CurrentStatus = Annotated[LiveStatus, Depends(_status)]


@router.post(
    "/trainings",
    status_code=202,
    responses=problems(UnknownDataset, UnknownColumn, TooManyTrainings, SiteMissing, DiskFull),
)
async def start_training(request: TrainingRequest, engine: CurrentEngine, wait: Wait = 0) -> Training:
    """Start to grow a tree."""
    status = await on_thread(engine.trainings.launch, request)
    return await status.settled_async(wait)


@router.get("/trainings")
def list_trainings(engine: CurrentEngine) -> TrainingList:
    """List the trainings, newest first."""
    return engine.trainings.all()


@router.get("/trainings/{id}", responses=problems(UnknownTraining))
async def get_training(status: CurrentStatus, wait: Wait = 0) -> Training:
    """Give a training's status and progress."""
    return await status.settled_async(wait)


@router.get("/trainings/{id}/events", response_class=EventSourceResponse, responses=problems(UnknownTraining))
async def training_events(status: CurrentStatus) -> AsyncIterator[Training]:
    """Send the training as it is now, and again at each change until it has ended."""
    async for training in status.changes():
        yield training


@router.post("/trainings/{id}/cancel", responses=problems(UnknownTraining))
def cancel_training(id: str, engine: CurrentEngine) -> Training:
    """Stop a training. One that has ended stays as it is."""
    return engine.trainings.cancel(id)


@router.delete("/trainings/{id}", status_code=204, responses=problems(UnknownTraining, Conflict))
def delete_training(id: str, engine: CurrentEngine) -> None:
    """Delete a training that has ended, and its tree if it has one."""
    engine.trainings.delete(id)


@router.get("/trainings/{id}/levels/{depth}", responses=problems(UnknownTraining, NotFound))
def get_level(id: str, depth: Depth, engine: CurrentEngine) -> Level:
    """Give the predictors that compete to split each node of a level, and the tree so far."""
    return engine.trainings.level(id, depth)


@router.post("/trainings/{id}/levels/{depth}/merge", responses=problems(UnknownTraining, NotFound, Conflict))
def merge_level(id: str, depth: Depth, engine: CurrentEngine, request: MergeRequest | None = None) -> Level:
    """Split a level's nodes and start the next. Repeating it changes nothing."""
    return engine.trainings.merge(id, depth, request or MergeRequest())
