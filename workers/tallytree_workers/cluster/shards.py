"""How a worker reaches a service's shards: on a shared disk, or by fetching them."""

import re
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import urllib3

from tallytree_core.table.manifest import PartRef
from tallytree_core.table.shard_file import StoredShard, shard_path
from tallytree_core.table.table import Part
from tallytree_schemas.errors import InvalidRequest, Unauthorized, Unavailable
from tallytree_workers.cluster.messages import ID_PATTERN, OWNER_FILE, Owner

_MOST_OPEN = 8192
"""Each open shard holds a file descriptor."""
_IDLE_SECONDS = 600
"""An unused shard is let go after this long, since its dataset may have been deleted."""
_TIMEOUT_SECONDS = 5


@dataclass
class _Held:
    part: Part
    ref: PartRef
    size: int
    used: float = 0


class Shards(ABC):
    """Keeps the shards that were used last, so that each is opened and checked once."""

    def __init__(self, most_bytes: float) -> None:
        self._most_bytes = most_bytes
        self._held: OrderedDict[str, _Held] = OrderedDict()
        self._lock = threading.Lock()

    @abstractmethod
    def owner(self) -> str:
        """The id of the service that runs, or last ran, on these shards. Raises Unavailable if there is none."""

    @abstractmethod
    def _open(self, ref: PartRef) -> tuple[StoredShard, int]:
        """The shard, and the bytes that keeping it takes."""

    def part(self, ref: PartRef, on_overflow: Callable[[], None] = lambda: None) -> Part:
        """`on_overflow` is called if other shards had to go to make room."""
        if not re.fullmatch(ID_PATTERN, ref.shard):
            raise InvalidRequest(f"{ref.shard!r} is not the id of a shard.")
        held = self._held.get(ref.shard)
        if held is None or held.ref != ref:
            shard, size = self._open(ref)
            held = _Held(Part(shard, ref.spellings), ref, size)
        with self._lock:
            held.used = time.monotonic()
            self._held[ref.shard] = held
            self._held.move_to_end(ref.shard)
            if self._trim():
                on_overflow()
        return held.part

    def at_hand(self) -> list[str]:
        with self._lock:
            self._trim()
            return list(self._held)

    def _trim(self) -> bool:
        before = len(self._held)
        size, stale = sum(held.size for held in self._held.values()), time.monotonic() - _IDLE_SECONDS
        for id, held in list(self._held.items()):
            if size <= self._most_bytes and len(self._held) <= _MOST_OPEN and held.used > stale:
                break
            size -= self._held.pop(id).size
        return len(self._held) < before


class SharedDisk(Shards):
    def __init__(self, data_dir: Path) -> None:
        super().__init__(float("inf"))
        self._folder = data_dir.resolve()

    def owner(self) -> str:
        try:
            return Owner.model_validate_json((self._folder / OWNER_FILE).read_bytes()).service
        except (OSError, ValueError):
            raise Unavailable(f"No service with Redis has opened a store in {self._folder} yet.") from None

    def _open(self, ref: PartRef) -> tuple[StoredShard, int]:
        return StoredShard(shard_path(self._folder / "shards", ref.shard), ref.rows, ref.checksum), 0


class Fetched(Shards):
    """Each file is unlinked as soon as it is mapped, so the data goes when the worker does, however it ends."""

    def __init__(self, url: str, key: str | None, folder: Path | None, most_bytes: int) -> None:
        super().__init__(most_bytes)
        self._folder = folder
        self._url = url.rstrip("/")
        headers = {"Authorization": f"Bearer {key}".encode().decode("latin-1")} if key else {}
        self._http = urllib3.PoolManager(headers=headers, timeout=_TIMEOUT_SECONDS, retries=False, maxsize=64)

    def owner(self) -> str:
        with self._get("owner") as response:
            try:
                return Owner.model_validate_json(response.read()).service
            except ValueError:
                raise Unavailable("What answers at the service's URL is not tallytree.") from None

    def _open(self, ref: PartRef) -> tuple[StoredShard, int]:
        with tempfile.TemporaryDirectory(prefix="tallytree-", dir=self._folder) as folder:
            path = shard_path(Path(folder), ref.shard)
            with self._get(ref.shard) as response, path.open("wb") as file:
                file.writelines(response.stream(1 << 20))
            shard = StoredShard(path, ref.rows, ref.checksum)
            for column in shard.columns.values():
                column.codes  # noqa: B018  (reading them checks them)
            return shard, path.stat().st_size

    @contextmanager
    def _get(self, name: str) -> Iterator[urllib3.BaseHTTPResponse]:
        try:
            with self._http.request("GET", f"{self._url}/v1/shards/{name}", preload_content=False) as response:
                if response.status in (401, 403):
                    raise Unauthorized("The service refuses this worker. Give both the same TALLYTREE_API_KEY.")
                if response.status != 200:
                    raise Unavailable(f"The service answers {response.status}: {response.read(300)!r}")
                yield response
        except urllib3.exceptions.HTTPError as error:
            raise Unavailable(f"The service cannot be reached: {error}") from None
