"""What every request passes before it reaches a route: the access check, then the limit on its body."""

import re

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallytree_schemas import limits
from tallytree_schemas.errors import InvalidRequest, TallytreeError, TooLarge
from tallytree_service.access import Access
from tallytree_service.problems import problem_response

_TAKES_A_FILE = re.compile(r"PUT /v1/datasets/[^/]+|POST /v1/datasets/[^/]+/rows")
_SCORES = re.compile(r"/v1/trees/[^/]+/predict")
_CURL_DEFAULT = (b"content-type", b"application/x-www-form-urlencoded")


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                receive = self._admit(scope, receive)
            except TallytreeError as error:
                return await problem_response(error)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _admit(self, scope: Scope, receive: Receive) -> Receive:
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        self._access.check(method, path, headers)
        content_type = headers.get(b"content-type", b"")
        if content_type.startswith(b"multipart/") and b"boundary=" in content_type:
            raise InvalidRequest("Send the file itself as the body, not in a form: with curl, use -T and not -F.")
        if content_type == _CURL_DEFAULT[1]:
            # No route takes a form, so `curl -d` can do without a header.
            scope["headers"] = [header for header in scope["headers"] if header != _CURL_DEFAULT]
        limit = _body_limit(method, path)
        if b"transfer-encoding" in headers:
            return _metered(receive, limit)
        TooLarge.check(int(headers.get(b"content-length", 0)), limit, "bytes in the body")
        return receive


def _body_limit(method: str, path: str) -> int:
    if _TAKES_A_FILE.fullmatch(f"{method} {path}"):
        return limits.FILE_BYTES
    return limits.SCORED_FILE_BYTES if _SCORES.fullmatch(path) else limits.JSON_BYTES


def _metered(receive: Receive, limit: int) -> Receive:
    size = 0

    async def receive_within_limit() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        TooLarge.check(size, limit, "bytes in the body")
        return message

    return receive_within_limit
