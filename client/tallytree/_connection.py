"""HTTP itself: the pool of connections, the key, retries, and problems turned back into errors."""

import selectors
import time
import weakref
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import IO, Any, NamedTuple
from urllib.parse import SplitResult, quote, urlencode, urlsplit

import orjson

from tallytree_schemas.errors import InvalidRequest, Unavailable, from_problem

_CONNECT_SECONDS = 10
_BLOCK_BYTES = 1 << 18
_PAUSES = (0, 0.2, 0.4)
"""The seconds before each further attempt."""
_GATEWAY_FAILURES = (502, 504)


class Response(NamedTuple):
    status: int
    reason: str
    kind: str
    data: bytes


class _Unsent(OSError):
    """The request found no connection and was never seen, so any may be sent again."""


class Connection:
    """Safe to share between threads. Importing urllib3 would take longer than all the rest of a count."""

    def __init__(self, url: str, api_key: str | None, timeout: float | None) -> None:
        parts = _parse(url)
        self.url = parts.geturl().rstrip("/")
        self.timeout = timeout
        self._prefix = f"{quote(parts.path.rstrip('/'), safe='/%')}/v1"
        self._headers = {"Authorization": f"Bearer {_header_value(api_key.strip(), 'api_key')}"} if api_key else {}
        kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._new_line = partial(kind, parts.netloc, timeout=_CONNECT_SECONDS, blocksize=_BLOCK_BYTES)
        self._idle: deque[HTTPConnection] = deque()
        self._close_idle = weakref.finalize(self, _close_all, self._idle)

    def close(self) -> None:
        self._close_idle()

    def send(
        self,
        method: str,
        path: str,
        body: bytes | IO[bytes] | None = None,
        *,
        repeatable: bool = True,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """Give the answer or raise its problem. A request is `repeatable` if doing it twice does no more than once."""
        if not self._close_idle.alive:
            raise Unavailable("This client has been closed.")
        target = self._prefix + path + (f"?{urlencode(query, doseq=True)}" if query else "")
        own = {name: _header_value(value, name) for name, value in (headers or {}).items()}
        kind = {"Content-Type": "application/json"} if isinstance(body, bytes) else {}
        for pause in (*_PAUSES, None):
            try:
                response = self._exchange(method, target, body, self._headers | kind | own)
                if pause is None or not (repeatable and response.status in _GATEWAY_FAILURES):
                    break
            except (OSError, HTTPException) as error:
                if pause is None or not (repeatable or isinstance(error, _Unsent)):
                    cause = str(getattr(error, "strerror", None) or error).rstrip(".")
                    raise Unavailable(f"The service at {self.url} does not answer: {cause}.") from None
            time.sleep(pause)
        return self._checked(response)

    def _exchange(self, method: str, target: str, body: bytes | IO[bytes] | None, headers: dict[str, str]) -> Response:
        line = self._line()
        try:
            if not isinstance(body, bytes | None):
                body.seek(0)
            with suppress(ConnectionError):  # The service may refuse a body, with its reason, before it has all of it.
                line.request(method, target, body, headers)
            with line.getresponse() as answer:
                response = Response(answer.status, answer.reason, answer.getheader("Content-Type", ""), answer.read())
        except BaseException:
            line.close()
            raise
        self._idle.append(line)
        if not self._close_idle.alive:
            _close_all(self._idle)
        return response

    def _line(self) -> HTTPConnection:
        with suppress(IndexError):
            while not _is_open(line := self._idle.pop()):
                line.close()
            return line
        line = self._new_line()
        try:
            line.connect()
        except OSError as error:
            line.close()
            raise _Unsent(error.strerror or error) from None
        line.sock.settimeout(self.timeout)
        return line

    def _checked(self, response: Response) -> Response:
        kind = response.kind
        if kind.startswith("application/problem+json"):
            raise from_problem(orjson.loads(response.data))
        if response.status >= 300 or not (response.status == 204 or kind.startswith(("application/", "text/csv"))):
            raise Unavailable(f"{self.url} answered {response.status} {response.reason}, and not as tallytree does.")
        return response


def _is_open(line: HTTPConnection) -> bool:
    """An idle connection has something to read only if the other side has hung up."""
    if line.sock is None:
        return False
    with selectors.DefaultSelector() as selector:
        selector.register(line.sock, selectors.EVENT_READ)
        return not selector.select(0)


def _close_all(lines: deque[HTTPConnection]) -> None:
    with suppress(IndexError):
        while True:
            lines.pop().close()


def _parse(url: str) -> SplitResult:
    with suppress(ValueError, HTTPException):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        HTTPConnection(parts.netloc.encode("idna").decode(), parts.port)  # It checks the host.
        extras = parts.query or parts.fragment or "@" in parts.netloc
        if parts.scheme in ("http", "https") and parts.hostname and not extras:
            return parts
    # The URL is not repeated, since it may hold a password.
    raise InvalidRequest("url: give a service's address, such as http://127.0.0.1:8000.", field="url")


def _header_value(value: str, field: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise InvalidRequest(f"{field}: only printable ASCII can be sent.", field=field)
    return value
