"""A finished tree: reading it, scoring with it, judging it and exporting it. None of it needs a service."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from tallytree._transport import Transport
from tallytree_schemas import trees

if TYPE_CHECKING:
    pass


class Tree:
    """A CHAID tree, from `Dataset.train`, `Client.tree` or `load_tree`."""

    def __init__(self, model: trees.Tree, transport: Transport | None = None) -> None:
        self.model = model
        """All that the tree's JSON holds."""
        self._transport = transport

    @property
    def id(self) -> str | None:
        return self.model.id

    @property
    def nodes(self) -> list[trees.Node]:
        return self.model.nodes

    def export(self, format: str = "text", *, dialect: str | None = None, table: str | None = None) -> str:
        """The tree as text, rules, segments, json, svg, dot, pmml, python or sql. SQL takes `dialect` and `table`."""
        from tallytree_core.export import export

        return export(self.model, format, dialect, table)

    def __str__(self) -> str:
        return self.export("text").rstrip("\n")


def load_tree(path: str | os.PathLike[str]) -> Tree:
    from tallytree_core.scoring import saved

    return Tree(saved.load_tree(Path(path).read_bytes()))
