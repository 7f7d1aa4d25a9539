"""Trainings and their levels in the catalogue."""

from collections.abc import Mapping

from tallytree_core.table.manifest import Manifest
from tallytree_core.table.table import Table
from tallytree_schemas.errors import UnknownTraining
from tallytree_schemas.trainings import ENDED, Training
from tallytree_schemas.trees import Tree
from tallytree_service.store.catalogue import Catalogue
from tallytree_service.trees import Trees

LISTED = 1000

_SAVE = """
INSERT INTO trainings (id, training, manifest, checkpoint) VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
SET training = excluded.training, manifest = excluded.manifest, checkpoint = ifnull(excluded.checkpoint, checkpoint)
"""


class Records:
    def __init__(self, catalogue: Catalogue, trees: Trees) -> None:
        self._catalogue = catalogue
        self._trees = trees

    def save(
        self, training: Training, table: Table, levels: Mapping[int, bytes], checkpoint: bytes | None, tree: Tree | None
    ) -> None:
        """In one transaction: its state, new levels' contests by depth, the checkpoint after them, and its tree."""
        id, manifest = training.id, None if training.status in ENDED else Manifest.of(table).model_dump_json()
        with self._catalogue.transaction() as db:
            db.execute(_SAVE, (id, training.model_dump_json(), manifest, checkpoint))
            db.executemany("INSERT OR REPLACE INTO levels VALUES (?, ?, ?)", [(id, *each) for each in levels.items()])
            if tree:
                self._trees.save(db, tree, training.created)

    def delete(self, id: str) -> None:
        with self._catalogue.transaction() as db:
            db.execute("DELETE FROM trainings WHERE id = ?", (id,))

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
        """The latest checkpoint, and the level's contests."""
        sql = "SELECT checkpoint, level FROM trainings JOIN levels ON levels.training = id WHERE id = ? AND depth = ?"
        found = self._catalogue.query(sql, id, depth)
        return found[0] if found else None
