"""HTTP itself: the pool of connections, the key, retries, and problems turned back into errors."""

import os
from collections.abc import Mapping
from typing import IO, Any
from urllib.parse import urlencode

import orjson
import urllib3
from urllib3.exceptions import ClosedPoolError, HTTPError, LocationParseError, MaxRetryError

from tallytree_schemas.errors import InvalidRequest, TallytreeError, Unavailable, from_problem

_CONNECT_SECONDS = 10
_BLOCK_BYTES = 1 << 18
_OUR_KINDS = ("application/", "text/csv")

# A request that found no connection was never seen, so any may be sent again. One that was cut off may have been done.
_RETRY_UNSENT = urllib3.Retry(3, read=False, other=0, backoff_factor=0.1, respect_retry_after_header=False)
_RETRY_ANY = _RETRY_UNSENT.new(read=3, allowed_methods=None, status_forcelist=(502, 504), raise_on_status=False)


class Connection:
    """Safe to share between threads, and with forked processes."""

    def __init__(self, url: str, api_key: str | None, timeout: float | None) -> None:
        parts = _parse(url)
        self.url = parts.url.rstrip("/")
        self.timeout = timeout
        self._prefix = f"{(parts.path or '').rstrip('/')}/v1"
        self._headers = {"Authorization": f"Bearer {_header_value(api_key.strip(), 'api_key')}"} if api_key else {}
        self._open()

    def _open(self) -> None:
        timeout = urllib3.Timeout(connect=_CONNECT_SECONDS, read=self.timeout)
        self._pool = urllib3.connection_from_url(self.url, maxsize=64, blocksize=_BLOCK_BYTES, timeout=timeout)
        self._process = os.getpid()

    def close(self) -> None:
        self._pool.close()

    def send(
        self,
        method: str,
        path: str,
        body: bytes | IO[bytes] | None = None,
        *,
        repeatable: bool = True,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """Give the answer or raise its problem. A request is `repeatable` if doing it twice does no more than once."""
        if self._process != os.getpid():  # On a socket that they inherited, processes read each other's answers.
            self._open()
        target = self._prefix + path + (f"?{urlencode(query, doseq=True)}" if query else "")
        kind = {"Content-Type": "application/json"} if isinstance(body, bytes) else {}
        try:
            response = self._pool.urlopen(
                method,
                target,
                body,
                self._headers | kind | {name: _header_value(value, name) for name, value in (headers or {}).items()},
                retries=_RETRY_ANY if repeatable else _RETRY_UNSENT,
                redirect=False,
                assert_same_host=False,
            )
        except ClosedPoolError:
            raise Unavailable("This client has been closed.") from None
        except HTTPError as error:
            raise Unavailable(f"The service at {self.url} does not answer: {_cause(error)}.") from None
        if response.status >= 300 or not (response.status == 204 or _kind(response).startswith(_OUR_KINDS)):
            raise self._problem(response)
        return response

    def _problem(self, response: urllib3.BaseHTTPResponse) -> TallytreeError:
        if _kind(response).startswith("application/problem+json"):
            return from_problem(orjson.loads(response.data))
        return Unavailable(f"{self.url} answered {response.status} {response.reason}, and not as tallytree does.")


def _kind(response: urllib3.BaseHTTPResponse) -> str:
    return response.headers.get("Content-Type", "")


def _parse(url: str) -> urllib3.util.Url:
    try:
        parts = urllib3.util.parse_url(url if "://" in url else f"http://{url}")
    except LocationParseError:
        parts = urllib3.util.Url()
    if parts.scheme not in ("http", "https") or not parts.host or parts.auth or parts.query or parts.fragment:
        # The URL is not repeated, since it may hold a password.
        raise InvalidRequest("url: give a service's address, such as http://127.0.0.1:8000.", field="url")
    return parts


def _header_value(value: str, field: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise InvalidRequest(f"{field}: only printable ASCII can be sent.", field=field)
    return value


def _cause(error: HTTPError) -> str:
    reason = error.reason if isinstance(error, MaxRetryError) and error.reason else error
    root = reason.__cause__ or reason.args[-1]
    return str(getattr(root, "strerror", None) or root).rstrip(".")
