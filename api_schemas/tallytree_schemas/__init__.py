"""Requests, answers and errors: each public name is defined here, once."""

from importlib import import_module
from typing import TYPE_CHECKING

lasting = True
"""A short command sets this to False before it imports any model. Each is then built only when it is used, and
without its fields' docstrings, which only OpenAPI shows."""

if TYPE_CHECKING:
    from tallytree_schemas import adtree as adtree
    from tallytree_schemas import counts as counts
    from tallytree_schemas import datasets as datasets
    from tallytree_schemas import trainings as trainings
    from tallytree_schemas import trees as trees
else:

    def __getattr__(name: str) -> object:
        """A module of models is imported on first use, so that a count need not wait for pydantic."""
        if name not in ("adtree", "counts", "datasets", "trainings", "trees"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
