"""Copying a store while it is in use. The copy is itself a store: to restore it, serve it."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tallytree_core.table.shard_file import StoredShard, flush, shard_path
from tallytree_schemas.errors import Conflict
from tallytree_service.store.catalogue import FILE_NAME, check_catalogue, manifests, reporting_full_disk
from tallytree_service.store.store import SHARDS, shards_in


def back_up(store: Path, destination: Path) -> int:
    """Copy `store` as it is now to the new folder `destination`, check every shard, and give their number."""
    check_catalogue(store)
    if destination.exists():
        raise Conflict(f"{destination} exists already. Name a new folder.")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with reporting_full_disk(), tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        draft = Path(scratch) / "store"
        draft.mkdir(mode=0o700)
        (draft / SHARDS).mkdir()
        copied = _copy(store, draft)
        flush([*draft.rglob("*"), draft])
        draft.rename(destination)
    flush([destination.parent])
    return copied


def _copy(store: Path, draft: Path) -> int:
    gone: set[str] = set()
    while True:
        with closing(sqlite3.connect(store / FILE_NAME)) as live, closing(sqlite3.connect(draft / FILE_NAME)) as copy:
            live.backup(copy)
            refs = shards_in(manifests(copy))
        # The writer may delete a shard before we reach it; then a newer catalogue no longer names it.
        lost = {shard for shard in refs if not _copy_shard(shard, store, draft)}
        if not lost or lost & gone:
            break
        gone = lost
    for path in (draft / SHARDS).iterdir():
        if path.stem not in refs:
            path.unlink()
    for ref in refs.values():
        StoredShard(shard_path(draft / SHARDS, ref.shard), ref.rows, ref.checksum).verify()
    return len(refs)


def _copy_shard(shard: str, store: Path, draft: Path) -> bool:
    copy = shard_path(draft / SHARDS, shard)
    try:
        if not copy.exists():
            shutil.copyfile(shard_path(store / SHARDS, shard), copy)
    except FileNotFoundError:
        return False
    return True
