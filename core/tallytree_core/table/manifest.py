"""A stored table as JSON: what the catalogue keeps, and what a task tells a worker."""

from typing import Self

from tallytree_core.table.shard_file import StoredShard
from tallytree_core.table.table import Part, Site, Table
from tallytree_core.table.values import Spelling
from tallytree_schemas.base import Answer
from tallytree_schemas.datasets import ColumnSpec


class PartRef(Answer):
    shard: str
    rows: int
    checksum: str
    spellings: dict[str, Spelling] = {}
    site: Site | None = None

    @classmethod
    def of(cls, part: Part) -> Self:
        if not isinstance(part.shard, StoredShard):
            raise TypeError("only a stored shard can be referred to")
        return cls(
            shard=part.shard.id,
            rows=part.rows,
            checksum=part.shard.checksum,
            spellings=dict(part.spellings),
            site=part.site,
        )


class Manifest(Answer):
    specs: list[ColumnSpec]
    parts: list[PartRef]

    @classmethod
    def of(cls, table: Table) -> Self:
        return cls(specs=table.specs, parts=[PartRef.of(part) for part in table.parts])
