"""A tree in other forms: for people to read, and for other programs to score with."""

from importlib import import_module
from typing import TYPE_CHECKING, get_args

from tallytree_schemas.errors import InvalidRequest

if TYPE_CHECKING:
    from tallytree_schemas.trees import Tree


def export(tree: "Tree", format: str = "text", dialect: str | None = None, table: str | None = None) -> str:
    """The tree in one of the `ExportFormat`s. Only SQL takes a `dialect` and a `table`."""
    from tallytree_schemas.trees import ExportFormat

    if format not in (formats := get_args(ExportFormat)):
        raise InvalidRequest(f"format: choose one of {', '.join(formats)}.", field="format")
    options = {name: given for name, given in (("dialect", dialect), ("table", table)) if given is not None}
    if options and format != "sql":
        field = next(iter(options))
        raise InvalidRequest(f"{field}: only the sql format takes it.", field=field)
    if format == "json":
        return tree.model_dump_json(indent=1) + "\n"
    # Each format is a module with a `write`, imported on use: text must not wait for sqlglot or Polars.
    written: str = import_module(f"{__name__}.{format}").write(tree, **options)
    return written
