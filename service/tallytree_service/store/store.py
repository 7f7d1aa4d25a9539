"""A store's folder: the writer's lock, the catalogue, the shard files, and a place for files on their way in.

A shard is marked as loose while it is on its way into the catalogue or out of it. Only loose shards are ever swept
away, so a catalogue that is older than the shards beside it costs none of them.
"""

import logging
import shutil
import sqlite3
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import orjson
from filelock import FileLock, Timeout

from tallytree_core.table.manifest import Manifest, PartRef
from tallytree_core.table.shard import Shard
from tallytree_core.table.shard_file import StoredShard, flush, shard_path, write_shard
from tallytree_core.table.table import Part, Table
from tallytree_schemas.errors import DiskFull, StoreUnusable
from tallytree_service.store.catalogue import Catalogue, check_catalogue, manifests, reporting_full_disk

SHARDS = "shards"
_FLUSHERS = 8
"""So that a small append does not queue behind a large upload."""
_ROWS_SLOW_TO_DELETE = 1 << 16

_OUTDATED = (
    "The catalogue may be out of date: %s holds shard files that it does not name (%d). They are kept. "
    "If rows are missing, stop and put the newer catalogue back. If not, `tallytree backup` makes a copy without them."
)

log = logging.getLogger(__name__)


def shards_in(stored_manifests: Iterable[str]) -> dict[str, PartRef]:
    parts = (part for manifest in stored_manifests for part in orjson.loads(manifest)["parts"])
    return {part["shard"]: PartRef.model_validate(part) for part in parts}


class Store:
    """One process writes to a store at a time. Workers and backups read its shards without the lock."""

    def __init__(self, folder: Path, durable: bool = True) -> None:
        self.folder = folder.resolve()
        self.shard_folder = self.folder / SHARDS
        self._incoming = self.folder / "incoming"
        self._durable = durable
        self._shards: weakref.WeakValueDictionary[str, StoredShard] = weakref.WeakValueDictionary()
        self._shards_lock = threading.Lock()
        self._flusher = ThreadPoolExecutor(_FLUSHERS, "flush")
        try:
            with ExitStack() as undo:
                self._open(undo)
                self._closing = undo.pop_all()
        except Timeout:
            raise StoreUnusable(
                f"Another process is writing to the store in {folder}. Stop it, or connect to its URL instead."
            ) from None
        except OSError as error:
            raise StoreUnusable(f"The store in {folder} cannot be opened: {error.strerror}.") from None

    def _open(self, undo: ExitStack) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The sweep would take these files for leftovers of ours.
        if any(any(folder.glob("*")) for folder in (self.shard_folder, self._incoming)):
            check_catalogue(self.folder)
        undo.enter_context(FileLock(self.folder / "writer.lock", timeout=0, thread_local=False))
        self.catalogue = Catalogue(self.folder, self._durable)
        undo.callback(self.catalogue.close)
        self._sweep()

    def _sweep(self) -> None:
        """Remove what a killed process left behind."""
        self.shard_folder.mkdir(exist_ok=True)
        with self.catalogue.transaction() as db:
            used = shards_in(manifests(db))
        unknown = 0
        for path in self.shard_folder.glob("*.shard"):
            if path.stem not in used and self._mark(path.stem).exists():
                path.unlink()
            elif path.stem not in used:
                unknown += 1
        if unknown:
            log.warning(_OUTDATED, self.shard_folder, unknown)
        shutil.rmtree(self._incoming, ignore_errors=True)
        self._incoming.mkdir()
        if self._durable:
            flush([self.folder, self.folder.parent])

    def close(self) -> None:
        self._closing.close()

    @contextmanager
    def spool(self) -> Iterator[Path]:
        """A path for a file on its way in, on the store's own disk. It is removed afterwards."""
        path = self._incoming / uuid.uuid4().hex
        try:
            with reporting_full_disk():
                yield path
        finally:
            path.unlink(missing_ok=True)

    @contextmanager
    def writing(self) -> Iterator[Callable[[Shard], Shard]]:
        """Give a function that stores shards. They are durable when the block ends, or gone if it fails."""
        paths: list[Path] = []
        flushing: list[Future[None]] = []

        def keep(shard: Shard) -> Shard:
            paths.append(shard_path(self.shard_folder, shard.id))
            self._mark(shard.id).touch()
            stored = self._shards[shard.id] = write_shard(shard, self.shard_folder)
            if self._durable:  # The disk works while the caller goes on.
                flushing.append(self._flusher.submit(flush, [paths[-1], self.shard_folder]))
            return stored

        try:
            with reporting_full_disk():
                yield keep
                for each in flushing:
                    each.result()
        except BaseException:
            for path in paths:
                self._delete(path.stem)
            raise

    @contextmanager
    def exchanging(self, old: set[Shard], new: set[Shard]) -> Iterator[sqlite3.Connection]:
        """A transaction after which the catalogue names the shards `new` in place of `old`."""
        self._loosen(old - new)
        try:
            with self.catalogue.transaction() as db:
                yield db
        except DiskFull:
            self.retire(new - old)
            raise
        for shard in new - old:
            self._mark(shard.id).unlink(missing_ok=True)
        self.retire(old - new)

    def open_table(self, manifest: Manifest) -> Table:
        """Its shard files stay on disk for as long as the table is held."""
        with self._shards_lock:
            return Table(manifest.specs, [Part(self._shard(ref), ref.spellings, ref.site) for ref in manifest.parts])

    def _shard(self, ref: PartRef) -> StoredShard:
        shard = StoredShard(shard_path(self.shard_folder, ref.shard), ref.rows, ref.checksum)
        return self._shards.setdefault(ref.shard, shard)

    def retire(self, shards: Iterable[Shard]) -> None:
        """Delete these shards' files as soon as the last query or training lets go of them."""
        for shard in shards:
            self._loosen([shard])
            weakref.finalize(shard, self._let_go, shard.id, shard.rows, vars(shard)).atexit = False

    def _let_go(self, shard_id: str, rows: int, mapping: object) -> None:
        if self.catalogue.closed:  # A training that will resume may need it. The next writer's sweep decides.
            return
        if rows < _ROWS_SLOW_TO_DELETE:
            self._delete(shard_id)
        else:
            # The caller may be answering a count. A file is freed with its last mapping, so the thread holds that too.
            threading.Thread(target=lambda _: self._delete(shard_id), args=[mapping]).start()

    def _mark(self, shard_id: str) -> Path:
        return self._incoming / f"{shard_id}.loose"

    def _loosen(self, shards: Iterable[Shard]) -> None:
        with suppress(OSError):  # A full disk must not stop the deletion that would make room.
            for shard in shards:
                self._mark(shard.id).touch()

    def _delete(self, shard_id: str) -> None:
        shard_path(self.shard_folder, shard_id).unlink(missing_ok=True)
        self._mark(shard_id).unlink(missing_ok=True)
