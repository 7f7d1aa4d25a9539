"""Trainings and their levels in the catalogue."""

import sqlite3
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from tallytree_core.table.manifest import Manifest
from tallytree_core.table.table import Table
from tallytree_schemas.errors import Unavailable, UnknownTraining
from tallytree_schemas.trainings import Training
from tallytree_schemas.trees import Tree
from tallytree_service.store.catalogue import Catalogue
from tallytree_service.trees import Trees

LISTED = 1000


class Records:
    """Writes happen in order on a thread of their own, so a training counts its next level while the disk works."""

    def __init__(self, catalogue: Catalogue, trees: Trees) -> None:
        self._catalogue = catalogue
        self._trees = trees
        self._writer = ThreadPoolExecutor(1, "tallytree-records")

    def add(self, training: Training, table: Table) -> Future[None]:
        def write(db: sqlite3.Connection) -> None:
            row = (training.id, training.model_dump_json(), Manifest.of(table).model_dump_json())
            db.execute("INSERT INTO trainings (id, training, manifest) VALUES (?, ?, ?)", row)

        return self._write(write)

    def save_level(self, training: Training, depth: int, contests: bytes, checkpoint: bytes) -> Future[None]:
        """Store a level, and the checkpoint from which the training would resume."""

        def write(db: sqlite3.Connection) -> None:
            row = (training.model_dump_json(), checkpoint, training.id)
            db.execute("UPDATE trainings SET training = ?, checkpoint = ? WHERE id = ?", row)
            db.execute("INSERT OR REPLACE INTO levels VALUES (?, ?, ?)", (training.id, depth, contests))

        return self._write(write)

    def end(self, training: Training, tree: Tree | None) -> Future[None]:
        def write(db: sqlite3.Connection) -> None:
            row = (training.model_dump_json(), training.id)
            db.execute("UPDATE trainings SET training = ?, manifest = NULL WHERE id = ?", row)
            if tree:
                self._trees.save(db, tree, training.created)

        return self._write(write)

    def get(self, id: str) -> Training:
        found = self._catalogue.query("SELECT training FROM trainings WHERE id = ?", id)
        if not found:
            raise UnknownTraining(f"There is no training {id!r}.")
        return Training.model_validate_json(found[0][0])

    def newest(self) -> list[Training]:
        found = self._catalogue.query("SELECT training FROM trainings ORDER BY rowid DESC LIMIT ?", LISTED)
        return [Training.model_validate_json(training) for (training,) in found]

    def unfinished(self) -> list[tuple[Training, Manifest, bytes | None]]:
        found = self._catalogue.query("SELECT training, manifest, checkpoint FROM trainings WHERE manifest IS NOT NULL")
        return [
            (Training.model_validate_json(training), Manifest.model_validate_json(manifest), checkpoint)
            for training, manifest, checkpoint in found
        ]

    def level(self, id: str, depth: int) -> tuple[bytes, bytes] | None:
        """The latest checkpoint and the level's contests, once all earlier writes are done."""
        sql = "SELECT checkpoint, level FROM trainings JOIN levels ON levels.training = id WHERE id = ? AND depth = ?"
        self._submit(lambda: None).result()
        found = self._catalogue.query(sql, id, depth)
        return found[0] if found else None

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self, write: Callable[[sqlite3.Connection], None]) -> Future[None]:
        def commit() -> None:
            with self._catalogue.transaction() as db:
                write(db)

        return self._submit(commit)

    def _submit(self, work: Callable[[], None]) -> Future[None]:
        try:
            return self._writer.submit(work)
        except RuntimeError:
            raise Unavailable("The store has been closed.") from None
