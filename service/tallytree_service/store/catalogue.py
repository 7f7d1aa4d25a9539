"""The SQLite catalogue. It is the truth: a shard, a level or a tree exists once a transaction here says so."""

import errno
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tallytree_schemas.errors import DiskFull, StoreUnusable, Unavailable

FORMAT = 2
"""Format 1 differs only in its shards, which are still read."""
FILE_NAME = "catalogue.sqlite"

_TABLES = """
CREATE TABLE datasets (name TEXT PRIMARY KEY, info TEXT NOT NULL, manifest TEXT NOT NULL);
CREATE TABLE versions (
    dataset TEXT NOT NULL REFERENCES datasets ON DELETE CASCADE,
    version INTEGER NOT NULL,
    rows INTEGER NOT NULL,
    idempotency_key TEXT,
    digest TEXT,
    PRIMARY KEY (dataset, version),
    UNIQUE (dataset, idempotency_key)
);
-- `manifest` is the table that an unfinished training reads; it keeps those shards from being swept.
CREATE TABLE trainings (id TEXT PRIMARY KEY, training TEXT NOT NULL, manifest TEXT, checkpoint BLOB);
CREATE TABLE levels (
    training TEXT NOT NULL REFERENCES trainings ON DELETE CASCADE,
    depth INTEGER NOT NULL,
    level BLOB NOT NULL,
    PRIMARY KEY (training, depth)
);
CREATE TABLE trees (id TEXT PRIMARY KEY, summary TEXT NOT NULL, tree TEXT NOT NULL);
"""


@contextmanager
def reporting_full_disk() -> Iterator[None]:
    """Turn the system's and SQLite's words for a full disk into DiskFull."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        codes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if getattr(error, "errno", None) in codes or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise DiskFull("The store's disk is full. Nothing was changed; free some space and try again.") from error
        raise


class Catalogue:
    def __init__(self, folder: Path, durable: bool = True) -> None:
        self._lock = threading.RLock()
        self.closed = False
        self._db = sqlite3.connect(folder / FILE_NAME, isolation_level=None, check_same_thread=False)
        try:
            self._prepare(folder, durable)
        except BaseException:
            self._db.close()
            raise

    def _prepare(self, folder: Path, durable: bool) -> None:
        found = _stored_format(self._db, folder)
        self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA foreign_keys = ON")
        if not found:
            self._db.executescript(f"BEGIN; {_TABLES} PRAGMA user_version = {FORMAT}; COMMIT;")
        elif found < FORMAT:
            self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        with self._open() as db:
            return db.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of it is on disk when the block ends, or none of it."""
        with self._open() as db, reporting_full_disk(), db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self._db.close()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self.closed:
                raise Unavailable("The store has been closed.")
            yield self._db


def check_catalogue(folder: Path) -> None:
    """Refuse a folder whose catalogue is absent or blank, as a young one is when copied without its -wal file."""
    if (folder / FILE_NAME).is_file():
        with closing(sqlite3.connect(folder / FILE_NAME)) as db:
            if _stored_format(db, folder):
                return
    raise StoreUnusable(
        f"There is no store in {folder}: its {FILE_NAME} is absent or blank. "
        "Restore it from a backup, or choose another folder."
    )


def _stored_format(db: sqlite3.Connection, folder: Path) -> int:
    """The catalogue's format version, 0 if it is new. One that this release cannot read is refused."""
    try:
        found: int = db.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.DatabaseError as error:
        raise StoreUnusable(f"The catalogue in {folder} cannot be read: {error}. Restore it from a backup.") from None
    if found > FORMAT:
        raise StoreUnusable(
            f"The store in {folder} has format {found}, and this tallytree reads up to {FORMAT}. Upgrade tallytree."
        )
    return found


def manifests(db: sqlite3.Connection) -> list[str]:
    """Every manifest that is in use, as JSON."""
    sql = "SELECT manifest FROM datasets UNION ALL SELECT manifest FROM trainings WHERE manifest IS NOT NULL"
    return [manifest for (manifest,) in db.execute(sql)]
