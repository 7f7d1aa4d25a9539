"""Every failure leaves the service as an RFC 9457 problem."""

from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tallytree_schemas.base import Problem, invalid_request
from tallytree_schemas.errors import InvalidRequest, NotFound, TallytreeError, Unauthorized

MEDIA_TYPE = "application/problem+json"


class MethodNotAllowed(TallytreeError):
    """The address takes other methods."""

    code = "method_not_allowed"
    status = 405


def problem_response(error: TallytreeError, headers: Any = None) -> Response:
    if isinstance(error, Unauthorized):
        headers = {"WWW-Authenticate": "Bearer"}
    return Response(orjson.dumps(error.problem(), default=str), error.status, headers, MEDIA_TYPE)


def problems(*errors: type[TallytreeError]) -> dict[int | str, dict[str, Any]]:
    """Describe a route's errors to OpenAPI."""
    lines: dict[int, list[str]] = {}
    for error in errors:
        lines.setdefault(error.status, []).append(f"`{error.code}`: {error.__doc__}")
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {status: {"description": "\n\n".join(each), "content": content} for status, each in lines.items()}


def handle_errors(app: FastAPI) -> None:
    for kind in (TallytreeError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    return problem_response(_ours(request, error), getattr(error, "headers", None))


def _ours(request: Request, error: Exception) -> TallytreeError:
    match error:
        case TallytreeError():
            return error
        case RequestValidationError():
            first = error.errors()[0]
            if tuple(first["loc"]) == ("body",):
                return InvalidRequest("The body must be a JSON object, sent as application/json.")
            return invalid_request([{**first, "loc": first["loc"][1:]}])
        case HTTPException(__cause__=TallytreeError() as cause):
            return cause
        case HTTPException(status_code=404):
            return NotFound("There is nothing at this address. /docs lists the routes.")
        case HTTPException(status_code=405):
            return MethodNotAllowed(f"This address does not take {request.method}.")
        case HTTPException():
            return InvalidRequest(f"{error.detail}.")
        case ClientDisconnect():
            return InvalidRequest("The body was cut off.")
    return TallytreeError("The service failed. Its log has the cause.")
