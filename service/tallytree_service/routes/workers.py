"""Routes about workers, and for them."""

from typing import Annotated

from fastapi import Path
from fastapi.responses import FileResponse

from tallytree_core.table.shard_file import shard_path
from tallytree_schemas.errors import NotFound
from tallytree_schemas.trainings import WorkerList
from tallytree_service.problems import problems
from tallytree_service.routes.common import CurrentEngine, v1_router
from tallytree_workers.cluster.messages import ID_PATTERN, Owner

router = v1_router("workers")


class ShardResponse(FileResponse):
    media_type = "application/octet-stream"
    chunk_size = 1 << 20


@router.get("/workers")
def list_workers(engine: CurrentEngine) -> WorkerList:
    """List the live workers. Without Redis there are none: tasks run on the service's own threads."""
    return engine.trainings.workers()


@router.get("/shards/owner", responses=problems(NotFound))
async def shard_owner(engine: CurrentEngine) -> Owner:
    """Tell a worker which of the services on its Redis this one is. Needs the write key."""
    if engine.cluster is None:
        raise NotFound("This service was started without --redis-url, so it has no use for workers.")
    return engine.cluster.owner


@router.get("/shards/{id}", status_code=200, response_class=ShardResponse, responses=problems(NotFound))
def get_shard(id: Annotated[str, Path(pattern=ID_PATTERN)], engine: CurrentEngine) -> ShardResponse:
    """Give a worker a shard's file. Needs the write key."""
    path = shard_path(engine.store.shard_folder, id)
    try:
        return ShardResponse(path, media_type=ShardResponse.media_type, stat_result=path.stat())
    except FileNotFoundError:
        raise NotFound(f"There is no shard {id}.") from None
