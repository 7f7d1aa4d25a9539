"""What the routes share."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

import orjson
from anyio import to_thread
from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from tallytree_core.adtree.queries.json_text import PIECE_BYTES, loads
from tallytree_schemas import base
from tallytree_schemas.errors import Forbidden, InvalidRequest, TooLarge, Unauthorized
from tallytree_schemas.trees import FileFormat
from tallytree_service.engine import Engine
from tallytree_service.problems import problems

R = TypeVar("R")
M = TypeVar("M", bound=base.Request)

FILE_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "A table in any supported format, which is told from its bytes.",
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
"""`openapi_extra` for a route that reads a file from the body."""

MEDIA_TYPES: dict[FileFormat | Literal["json"], str] = {
    "json": "application/json",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.file",
}

_WRITE_BYTES = 1 << 20
_FEW_CHUNKS = 16
_THREADS = ThreadPoolExecutor(40, "tallytree-route")


async def on_thread(work: Callable[..., R], *arguments: Any) -> R:
    """For work that is often short. The hop costs half of anyio's, which FastAPI takes for a plain `def`."""
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)


def parsed(body: bytes, model: type[M]) -> M:
    """A checked request. On a thread, even a large one leaves turns to the event loop."""
    fields = loads(body)
    if type(fields) is not dict:
        raise InvalidRequest("The body must be a JSON object, sent as application/json.")
    # Pydantic would look at a list that is far too long in one go.
    for column, condition in where.items() if type(where := fields.get("where")) is dict else ():
        if type(listed := condition.get("not") if type(condition) is dict else condition) is list:
            base.check_listed(column, listed)
    return model.parse(fields)


class _JsonRequest(Request):
    model: Any

    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            chunks = [chunk async for chunk in self.stream() if chunk]
            self._body = await on_thread(b"".join, chunks) if len(chunks) > _FEW_CHUNKS else b"".join(chunks)
        return self._body

    async def json(self) -> Any:
        """FastAPI takes a model as it is, so a large body is checked here, off the event loop."""
        body = await self.body()
        return loads(body) if len(body) <= PIECE_BYTES else await on_thread(parsed, body, self.model)


class _JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        kind = self.body_field and self.body_field.field_info.annotation
        model = kind if isinstance(kind, type | None) else get_args(kind)[0]  # Without its `| None`.

        async def handle_json(plain: Request) -> Response:
            request = _JsonRequest(plain.scope, plain.receive)
            request.model = model
            return await handle(request)

        return handle_json


def v1_router(tag: str) -> APIRouter:
    responses = problems(InvalidRequest, Unauthorized, Forbidden, TooLarge)
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        responses=responses,
        route_class=_JsonRoute,
        strict_content_type=False,
        generate_unique_id_function=lambda route: route.name,
    )


def json_or_file_body(model: type[BaseModel]) -> dict[str, Any]:
    """`openapi_extra` for a route that reads either from the body."""
    content = {"application/json": {"schema": model.model_json_schema()}} | FILE_BODY["requestBody"]["content"]
    return {"requestBody": {"required": True, "content": content}}


def says_json(request: Request) -> bool:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"


def json_response(fields: dict[str, Any]) -> Response:
    """For an answer with long arrays, which a model would check item by item."""
    return Response(orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json")


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


CurrentEngine = Annotated[Engine, Depends(_engine)]


@asynccontextmanager
async def spooled(request: Request, engine: Engine) -> AsyncIterator[Path]:
    """The body as a file on disk, for the length of the block."""
    with engine.store.spool() as path:
        with path.open("wb") as file:
            chunks, size = [], 0
            async for chunk in request.stream():
                chunks.append(chunk)
                size += len(chunk)
                if size >= _WRITE_BYTES:
                    await to_thread.run_sync(file.writelines, chunks)
                    chunks, size = [], 0
            file.writelines(chunks)
        try:
            yield path
        finally:
            if path.stat().st_size >= _WRITE_BYTES:  # Deleting gigabytes takes long enough to hold up every count.
                await to_thread.run_sync(path.unlink)
