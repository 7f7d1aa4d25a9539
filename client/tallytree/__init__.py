"""Exact counts and CHAID trees for big categorical tables.

Start with `connect(url)` for a running service, or `open(folder)` for the same engine in this process.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tallytree_schemas.errors import *  # noqa: F403  (the whole family, whatever joins it)

if TYPE_CHECKING:
    from tallytree._async import AsyncClient as AsyncClient
    from tallytree._async import AsyncDataset as AsyncDataset
    from tallytree._async import AsyncTraining as AsyncTraining
    from tallytree._async import AsyncTree as AsyncTree
    from tallytree._async import connect_async as connect_async
    from tallytree._client import Client as Client
    from tallytree._client import connect as connect
    from tallytree._client import open as open
    from tallytree._crosstab import Crosstab as Crosstab
    from tallytree._dataset import Dataset as Dataset
    from tallytree._demo import demo_table as demo_table
    from tallytree._predictions import Predictions as Predictions
    from tallytree._training import Training as Training
    from tallytree._tree import Tree as Tree
    from tallytree._tree import load_tree as load_tree

    __version__: str

# Each name is imported on first use, so that `tallytree --help` does not wait for pydantic or numpy.
_NAMES = {
    "_async": "AsyncClient AsyncDataset AsyncTraining AsyncTree connect_async",
    "_client": "Client connect open",
    "_crosstab": "Crosstab",
    "_dataset": "Dataset",
    "_demo": "demo_table",
    "_predictions": "Predictions",
    "_training": "Training",
    "_tree": "Tree load_tree",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:  # A type checker that saw this would take any misspelt name.

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("tallytree")
        if name not in _HOMES:
            raise AttributeError(f"module 'tallytree' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"tallytree.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    errors = (name for name, each in globals().items() if isinstance(each, type) and issubclass(each, Exception))
    return sorted([*errors, *_HOMES])
