"""Who may ask what: the two keys, or without a key, only this machine's own programs and our own page."""

import hmac
import ipaddress
import re
from functools import lru_cache
from urllib.parse import urlsplit

from tallytree_schemas.errors import Forbidden, InvalidRequest, Unauthorized
from tallytree_service.settings import ServiceSettings

_PUBLIC = re.compile(r"/|/health|/static/.*")
_READING_POSTS = re.compile(r"/v1/(datasets/[^/]+/(counts?|crosstab|independence)|trees/[^/]+/(predict|evaluate))")
_WORKERS_ONLY = "/v1/shards/"


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _names_this_machine(host_header: bytes) -> bool:
    try:
        parts = urlsplit(f"//{host_header.decode('latin-1')}")
    except ValueError:
        return False
    return parts.username is None and is_loopback(parts.hostname or "")


class Access:
    def __init__(self, settings: ServiceSettings) -> None:
        self._write_key, self._read_key = (
            key.get_secret_value().encode() if key else b"" for key in (settings.api_key, settings.read_key)
        )
        if not self._write_key and not is_loopback(settings.host):
            raise InvalidRequest(f"To listen on {settings.host!r}, set TALLYTREE_API_KEY first.", field="host")
        if self._read_key and self._write_key in (b"", self._read_key):
            raise InvalidRequest("TALLYTREE_READ_KEY needs a different TALLYTREE_API_KEY beside it.", field="read_key")

    def check(self, method: str, path: str, headers: dict[bytes, bytes]) -> None:
        """Raise Unauthorized or Forbidden unless the request may go on."""
        if not self._write_key:
            _check_local(headers)
        elif not (method in ("GET", "HEAD") and _PUBLIC.fullmatch(path)):
            self._check_key(method, path, headers.get(b"authorization", b""))

    def _check_key(self, method: str, path: str, authorization: bytes) -> None:
        scheme, _, key = authorization.partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        writes, reads = hmac.compare_digest(key, self._write_key), hmac.compare_digest(key, self._read_key)
        if not key or not (writes or reads):
            raise Unauthorized("This service needs a key. Send it as `Authorization: Bearer KEY`.")
        if not writes and not _only_reads(method, path):
            raise Forbidden("This key may only read.")


def _only_reads(method: str, path: str) -> bool:
    if method in ("GET", "HEAD"):
        return not path.startswith(_WORKERS_ONLY)
    return method == "POST" and _READING_POSTS.fullmatch(path) is not None


def _check_local(headers: dict[bytes, bytes]) -> None:
    """A foreign Host is DNS rebinding, and a foreign Origin is some other site's page in the user's browser."""
    host = headers.get(b"host", b"")
    if not _names_this_machine(host):
        raise Forbidden("Without a key, this service answers only to localhost. Set TALLYTREE_API_KEY to use a name.")
    if headers.get(b"origin", b"http://" + host) != b"http://" + host:
        raise Forbidden("Without a key, this service answers no page but its own.")
