"""A site's share of one dataset: its own files, coded with only the columns that it shares."""

import glob
import hashlib
import socket
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from xxhash import xxh3_128, xxh3_128_hexdigest

from tallytree_core.adtree.budget import Budget
from tallytree_core.adtree.tree import ADTree
from tallytree_core.table.load import load
from tallytree_core.table.shard import Shard
from tallytree_core.table.shard_file import write_shard
from tallytree_core.table.table import Part, Table
from tallytree_schemas.adtree import ADTreeOptions
from tallytree_schemas.datasets import ColumnSpec, ReadOptions
from tallytree_schemas.errors import Forbidden, InvalidRequest, TallytreeError, UnknownColumn
from tallytree_workers.settings import WorkerSettings
from tallytree_workers.sites.reconcile import reconcile

T = TypeVar("T")

ALL_COLUMNS = "*"

_ADTREE_BYTES = 512 << 20


def site_name(settings: WorkerSettings) -> str:
    """Unless it is given, one that stays the same across restarts, and differs between two sites on one host."""
    patterns = sorted(str(Path(pattern).absolute()) for globs in settings.globs.values() for pattern in globs)
    return settings.site or f"{socket.gethostname()[:100]}-{xxh3_128_hexdigest(repr(patterns).encode())[:6]}"


def open_sources(settings: WorkerSettings) -> dict[str, "Source"]:
    """Read a site's files, and make sure that each column that it is to share is there."""
    sources = {name: Source(globs, settings) for name, globs in settings.globs.items()}
    known = {name for source in sources.values() for name in source.columns}
    for column in sorted(set(settings.share) - known - {ALL_COLUMNS}):
        if "," in column:
            raise UnknownColumn(f"There is no column {column!r}. Repeat --share for each column.", column=column)
        raise UnknownColumn.among(column, known)
    for name, source in sources.items():
        if uneven := source.columns.intersection(settings.share).difference(source.shared):
            raise InvalidRequest(f"share: some files of {name!r} have no column {min(uneven)!r}.", field="share")
        if not source.shared:
            raise InvalidRequest(f"share: list a column that all the files of {name!r} have.", field="share")
    return sources


class Source:
    """The files are read once, at the start. A column that is not shared is dropped then, so no task can reach it."""

    def __init__(self, globs: Sequence[str], settings: WorkerSettings) -> None:
        self._settings = settings
        self.columns: set[str] = set()
        """The names in the files, shared or not."""
        self.guesses: list[str] = []
        """What the site's operator should check in how the files were read."""
        paths = _files(globs)
        tables = [self._load(path) for path in paths]
        self.specs, notes = reconcile({str(path): table for path, table in zip(paths, tables, strict=True)})
        self.guesses += notes
        self.parts = [part for table in tables for part in table.parts]
        self.shared = [spec.name for spec in self.specs]
        self.rows = sum(part.rows for part in self.parts)
        self.fingerprint = _fingerprint(paths, settings.read_options, self.specs, [part.rows for part in self.parts])
        self._adtree: tuple[Sequence[ColumnSpec], ADTree] | None = None
        self._lock = threading.Lock()

    def table(self, specs: Sequence[ColumnSpec], part: int) -> Table:
        """One part, read as the types that the service has settled on."""
        if not 0 <= part < len(self.parts):
            raise Forbidden("This site does not hold those rows.")
        return Table(self._allowed(specs), [self.parts[part]])

    def adtree(self, specs: Sequence[ColumnSpec]) -> ADTree:
        with self._lock:
            if self._adtree is None or self._adtree[0] != specs:
                if self._adtree:
                    self._adtree[1].close()
                table = Table(self._allowed(specs), self.parts)
                self._adtree = specs, ADTree(table, 0, Budget(_ADTREE_BYTES), ADTreeOptions(), self._settings.threads)
            return self._adtree[1]

    def _allowed(self, specs: Sequence[ColumnSpec]) -> Sequence[ColumnSpec]:
        if unshared := {spec.name for spec in specs} - set(self.shared):
            raise Forbidden(f"This site does not share a column {min(unshared)!r}.")
        return specs

    def _load(self, path: Path) -> Table:
        try:
            loaded = load(path, self._settings.read_options, keep=self._keep)
        except TallytreeError as error:
            raise type(error)(f"{path}: {error.detail}", **error.extra) from None
        table = loaded.table
        self.guesses += [f"{path}: {note}" for note in loaded.notes if note.startswith("Check:")]
        self.columns.update(table.columns)
        parts = [
            Part(Shard(part.rows, self._shared_of(part.shard.columns)), self._shared_of(part.spellings))
            for part in table.parts
        ]
        return Table([spec for spec in table.specs if self._shares(spec.name)], parts)

    def _keep(self, shard: Shard) -> Shard:
        """On disk, but under no name: the coded copy goes when the process does."""
        with tempfile.TemporaryDirectory(prefix="tallytree-", dir=self._settings.cache_dir) as folder:
            stored = write_shard(shard, Path(folder))
            stored.columns  # noqa: B018  (this maps the file)
        return stored

    def _shared_of(self, by_column: Mapping[str, T]) -> dict[str, T]:
        return {name: by_column[name] for name in by_column if self._shares(name)}

    def _shares(self, name: str) -> bool:
        return name in self._settings.share or ALL_COLUMNS in self._settings.share


def _files(globs: Sequence[str]) -> list[Path]:
    found: set[Path] = set()
    for pattern in globs:
        matches = map(Path, glob.glob(str(Path(pattern).expanduser()), recursive=True))  # noqa: PTH207
        files = [path.resolve() for path in matches if path.is_file()]
        if not files:
            raise InvalidRequest(f"source: no file matches {pattern!r}.", field="source")
        found.update(files)
    return sorted(found)


def _fingerprint(paths: Sequence[Path], options: ReadOptions, specs: Sequence[ColumnSpec], rows: Sequence[int]) -> str:
    """The same after a restart only if the site would give the same answers."""
    digest = xxh3_128(repr((options, specs, rows)).encode())
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, xxh3_128).digest())
    return digest.hexdigest()
