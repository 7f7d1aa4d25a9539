"""Datasets: upload, append, retype and delete, each of them whole or not at all."""

import hashlib
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
from xxhash import xxh3_128

from tallytree_core.table.census import describe_columns
from tallytree_core.table.compact import compacted
from tallytree_core.table.load import load
from tallytree_core.table.manifest import Manifest
from tallytree_core.table.read.frames import to_polars
from tallytree_core.table.retype import retype
from tallytree_core.table.shard import Shard
from tallytree_core.table.shard_file import StoredShard
from tallytree_core.table.table import Part, Table
from tallytree_schemas import limits
from tallytree_schemas.datasets import DatasetInfo, DatasetList, ReadOptions, Retype
from tallytree_schemas.errors import (
    Conflict,
    DatasetExists,
    InvalidRequest,
    LimitExceeded,
    Unavailable,
    UnknownDataset,
)
from tallytree_schemas.names import check_name
from tallytree_service.store.store import Store


@dataclass(frozen=True)
class Dataset:
    """One version of a dataset. Whoever holds it sees that version, whatever happens to the name."""

    info: DatasetInfo
    table: Table
    lineage: object = field(default_factory=object)
    """The same object from one version to the next exactly when rows were added and no code changed."""

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def version(self) -> int:
        return self.info.version


class Datasets:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._current: dict[str, Dataset] = {}
        self._writers: weakref.WeakValueDictionary[str, threading.RLock] = weakref.WeakValueDictionary()
        self._writers_lock = threading.Lock()
        self._watchers: list[Callable[[str, Dataset | None], None]] = []
        for name, info, manifest in store.catalogue.query("SELECT name, info, manifest FROM datasets"):
            table = store.open_table(Manifest.model_validate_json(manifest))
            self._current[name] = Dataset(DatasetInfo.model_validate_json(info), table)

    def watch(self, watcher: Callable[[str, Dataset | None], None]) -> None:
        """Tell `watcher` of each new version, or None for a deletion, in order and before it is acknowledged."""
        self._watchers.append(watcher)

    def get(self, name: str) -> Dataset:
        try:
            return self._current[name]
        except KeyError:
            raise UnknownDataset.among(name, list(self._current)) from None

    def all(self) -> DatasetList:
        return DatasetList(datasets=[dataset.info for _, dataset in sorted(self._current.copy().items())])

    def rows_at(self, name: str, version: int) -> int:
        """How many rows an earlier version had. Rows are only ever added, so they are this version's first."""
        self.get(name)
        sql = "SELECT rows FROM versions WHERE dataset = ? AND version = ?"
        found = self._store.catalogue.query(sql, name, version) if 0 < version < 2**63 else []  # SQLite's integers.
        if not found:
            raise InvalidRequest(f"Dataset {name!r} has no version {version}, or has been replaced since.")
        return int(found[0][0])

    def check_free(self, name: str, replace: bool) -> None:
        """Refuse what `create` would refuse for its name alone, before a large body is read."""
        check_name(name)
        if name in self._current and not replace:
            raise DatasetExists(f"Dataset {name!r} exists already. Set replace to overwrite it.", dataset=name)

    def create(self, name: str, source: Path | Any, options: ReadOptions, replace: bool = False) -> DatasetInfo:
        """Store a file or a data frame as a dataset."""
        with self.writer(name):
            self.check_free(name, replace)
            with self._store.writing() as keep:
                loaded = load(source, options, keep=keep)
                dataset = self._next(name, loaded.table, loaded.notes)
            return self._commit(dataset, replaces=True)

    def append(self, name: str, source: Path | Any, options: ReadOptions, key: str | None = None) -> DatasetInfo:
        """Add rows. A second append with the same `key` adds nothing."""
        if key and not isinstance(source, Path):
            source = to_polars(source)  # It is read twice, which a stream cannot be.
        digest = _digest(source) if key else None
        with self.writer(name):
            old = self._stored(name)
            if key and self._already_appended(name, key, digest):
                return old.info
            with self._store.writing() as keep:
                loaded = load(source, options, like=old.table.specs, earlier=old.table, keep=keep)
                parts = compacted(old.table.parts + loaded.table.parts, loaded.table.specs, keep)
                dataset = self._next(name, old.table.with_parts(parts, loaded.table.specs), loaded.notes, old)
            self._store.retire({part.shard for part in loaded.table.parts} - _shards(dataset))  # Merged at once.
            return self._commit(dataset, key=key, digest=digest)

    def retype(self, name: str, request: Retype) -> DatasetInfo:
        with self.writer(name):
            old = self._stored(name)
            notes = [f"Column {column!r} was retyped as {kind}." for column, kind in request.types.items()]
            options = ReadOptions(decimal=request.decimal, date_order=request.date_order)
            dataset = self._next(name, retype(old.table, request.types, options), old.info.notes + notes)
            return self._commit(dataset)

    def check_adoptable(self, name: str) -> None:
        if name in self._current and not self._current[name].info.sites:
            raise DatasetExists("An uploaded dataset has that name. Delete it, or give the source another name.")

    def adopt(self, name: str, table: Table, notes: list[str]) -> DatasetInfo:
        """Store a table of the sites' outlines as the dataset's next version."""
        with self.writer(name):
            self.check_adoptable(name)
            with self._store.writing() as keep:
                parts = [
                    part if isinstance(part.shard, StoredShard) else Part(keep(part.shard), part.spellings, part.site)
                    for part in table.parts
                ]
                dataset = self._next(name, Table(table.specs, parts), notes)
            return self._commit(dataset, replaces=True)

    def delete(self, name: str) -> None:
        with self.writer(name):
            with self._store.exchanging(_shards(self.get(name)), set()) as db:
                db.execute("DELETE FROM datasets WHERE name = ?", (name,))
            self._publish(name, None)

    @contextmanager
    def writer(self, name: str) -> Iterator[None]:
        """Keep all other changes to this dataset waiting."""
        with self._writers_lock:
            lock = self._writers.setdefault(name, threading.RLock())
        with lock:
            yield

    def _stored(self, name: str) -> Dataset:
        dataset = self.get(name)
        if dataset.info.sites:
            raise Conflict(f"The rows of {name!r} stay at their sites. To change it, change their files.", dataset=name)
        return dataset

    def _next(self, name: str, table: Table, notes: list[str], grown_from: Dataset | None = None) -> Dataset:
        """`table` as the dataset's next version, yet to be committed. `grown_from` is the one it appends to."""
        LimitExceeded.check(table.rows, limits.ROWS, "rows in the dataset")
        version = self._current[name].version + 1 if name in self._current else 1
        # After an append the dictionaries are there already, and only grow.
        columns = [column.info() for column in table.columns.values()] if grown_from else describe_columns(table)
        sites = [site.name for site in table.sites]
        info = DatasetInfo(name=name, rows=table.rows, version=version, columns=columns, notes=notes, sites=sites)
        if grown_from and grown_from.table.specs == table.specs:
            return Dataset(info, table, grown_from.lineage)
        return Dataset(info, table)

    def _already_appended(self, name: str, key: str, digest: str | None) -> bool:
        sql = "SELECT digest FROM versions WHERE dataset = ? AND idempotency_key = ?"
        found = self._store.catalogue.query(sql, name, key)
        if found and found[0][0] != digest:
            raise Conflict("That Idempotency-Key was used for other rows. Give each append a key of its own.")
        return bool(found)

    def _commit(
        self, dataset: Dataset, replaces: bool = False, key: str | None = None, digest: str | None = None
    ) -> DatasetInfo:
        """`key` and `digest` tell a retried append from a new one."""
        name = dataset.name
        with self._store.exchanging(_shards(self._current.get(name)), _shards(dataset)) as db:
            if replaces:
                db.execute("DELETE FROM datasets WHERE name = ?", (name,))
            db.execute(
                "INSERT INTO datasets VALUES (?, ?, ?) "
                "ON CONFLICT DO UPDATE SET info = excluded.info, manifest = excluded.manifest",
                (name, dataset.info.model_dump_json(), Manifest.of(dataset.table).model_dump_json()),
            )
            row = (name, dataset.version, dataset.table.rows, key, digest)
            db.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?)", row)
        self._publish(name, dataset)
        return dataset.info

    def _publish(self, name: str, dataset: Dataset | None) -> None:
        if dataset:
            self._current[name] = dataset
        else:
            del self._current[name]
        for watcher in self._watchers:
            watcher(name, dataset)


def no_redis_for_sites() -> Unavailable:
    return Unavailable("This dataset's rows are at sites, which are reached through Redis. Serve with --redis-url.")


def _shards(dataset: Dataset | None) -> set[Shard]:
    return {part.shard for part in dataset.table.parts} if dataset else set()


def _digest(source: Path | pl.DataFrame) -> str:
    if isinstance(source, pl.DataFrame):
        digest = xxh3_128()  # Of the values, since equal frames can differ in their bytes.
        for rows in source.iter_slices():
            digest.update(repr(rows.to_dict(as_series=False)).encode())
        return digest.hexdigest()
    with source.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()
