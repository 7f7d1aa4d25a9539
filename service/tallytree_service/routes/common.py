"""What the routes share."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import orjson
from fastapi import APIRouter, Depends, Request, Response, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from pydantic import BaseModel

from tallytree_schemas import limits
from tallytree_schemas.errors import Forbidden, InvalidRequest, TooLarge, Unauthorized, suggestion
from tallytree_schemas.plain import loads
from tallytree_service.engine import Engine
from tallytree_service.problems import problems

R = TypeVar("R")

FILE_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "A table in any supported format, which is told from its bytes.",
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
"""`openapi_extra` for a route that reads a file from the body."""

_WRITE_BYTES = 1 << 20
_TELLING_BYTES = 256
_THREADS = ThreadPoolExecutor(40, "tallytree-route")


async def on_thread(work: Callable[..., R], *arguments: Any) -> R:
    """For work that is often short. The hop costs half of anyio's, which FastAPI takes for a plain `def`.

    Uploads and appends stay on anyio's threads, so that no number of them keeps a count waiting for one of these.
    """
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)


class _StrictJsonRequest(Request):
    async def json(self) -> Any:
        return loads(await self.body())


class _StrictRoute(APIRoute):
    """FastAPI ignores a parameter that a route does not take, so `DELETE ...?where=` would delete all rows."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        fields = get_flat_params(self.dependant)
        known = [each.alias for each in fields if not isinstance(each.field_info, params.Path | params.Header)]

        async def handle_strictly(request: Request) -> Response:
            for name in request.query_params if request.scope["query_string"] else ():
                if name not in known:
                    hint = suggestion(name, known, "/docs lists those of each route.")
                    raise InvalidRequest(f"{name}: this address takes no such parameter. {hint}", field=name)
            return await handle(_StrictJsonRequest(request.scope, request.receive))

        return handle_strictly


def v1_router(tag: str) -> APIRouter:
    responses = problems(InvalidRequest, Unauthorized, Forbidden, TooLarge)
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        responses=responses,
        route_class=_StrictRoute,
        strict_content_type=False,
        generate_unique_id_function=lambda route: route.name,
    )


def json_or_file_body(model: type[BaseModel]) -> dict[str, Any]:
    """`openapi_extra` for a route that reads either from the body."""
    content = {"application/json": {"schema": model.model_json_schema()}} | FILE_BODY["requestBody"]["content"]
    return {"requestBody": {"required": True, "content": content}}


def json_response(fields: dict[str, Any]) -> Response:
    """For an answer with long arrays, which a model would check item by item."""
    return Response(orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json")


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


CurrentEngine = Annotated[Engine, Depends(_engine)]


@asynccontextmanager
async def json_or_file(request: Request, engine: Engine, opening: re.Pattern[bytes]) -> AsyncIterator[bytearray | Path]:
    """The body in memory if it is declared as JSON or starts with `opening`, and otherwise `spooled`."""
    stream, body = request.stream(), bytearray()
    while len(body) < _TELLING_BYTES and (chunk := await anext(stream, b"")):
        body += chunk
    declared = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if declared == "application/json" or opening.match(body):
        async for chunk in stream:
            body += chunk
            TooLarge.check(len(body), limits.JSON_BYTES, "bytes of JSON, at the least", "Send the rows as a file.")
        yield body
    else:
        async with spooled(stream, engine, bytes(body)) as path:
            yield path


@asynccontextmanager
async def spooled(stream: AsyncIterator[bytes], engine: Engine, head: bytes = b"") -> AsyncIterator[Path]:
    """A body as a file on disk, for the length of the block. `head` is what has been taken from its stream already."""
    with engine.store.spool() as path:
        with path.open("wb") as file:
            chunks, size = [head], 0
            async for chunk in stream:
                chunks.append(chunk)
                size += len(chunk)
                if size >= _WRITE_BYTES:
                    await on_thread(file.writelines, chunks)
                    chunks, size = [], 0
            file.writelines(chunks)
        try:
            yield path
        finally:
            if path.stat().st_size >= _WRITE_BYTES:  # Deleting gigabytes takes long enough to hold up every count.
                await on_thread(path.unlink)
