"""The options with which `train` and `export` write a tree."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from tallytree._output import TREE_SUFFIXES, format_of
from tallytree.cli.options import JSON
from tallytree.cli.output import STANDARD, emit
from tallytree.cli.signatures import option
from tallytree_schemas.errors import InvalidRequest

if TYPE_CHECKING:
    from tallytree import Tree


@dataclass(frozen=True)
class Exports:
    """Checked as soon as it is made, so that a slip does not cost a training."""

    heading: ClassVar = "Output"
    format: Literal["text", "rules", "segments", "json", "svg", "dot", "pmml", "python", "sql"] | None = option(
        "FORMAT",
        "text, rules, segments, json, svg, dot, pmml, python or sql. By default, what -o's suffix names.",
        "--format",
        "-f",
    )
    output: list[Path] | None = option("FILE", "Write to this file, or - to print. May be repeated.", "--output", "-o")
    dialect: Literal["sqlite", "postgres", "duckdb", "mysql", "bigquery", "snowflake"] | None = option(
        "NAME", "For SQL: sqlite, postgres, duckdb, mysql, bigquery or snowflake."
    )
    table: str | None = option("NAME", "For SQL: the table to select from.")
    as_json: bool = JSON

    def __post_init__(self) -> None:
        if self.as_json and self.format not in (None, "json"):
            raise InvalidRequest("Give --json or --format, not both.")
        if "sql" not in self.formats.values() and (self.dialect or self.table):
            raise InvalidRequest("--dialect and --table are for SQL. Add --format sql.")
        for path in self.formats:
            if not path.parent.is_dir():
                raise InvalidRequest(f"There is no folder {str(path.parent)!r} to write {path.name!r} in.")

    @property
    def formats(self) -> dict[Path, str]:
        named = "json" if self.as_json else self.format
        paths = self.output or [STANDARD]
        return {path: named or ("text" if path == STANDARD else format_of(path, TREE_SUFFIXES)) for path in paths}

    def write(self, tree: "Tree") -> None:
        for path, format in self.formats.items():
            sql = {"dialect": self.dialect, "table": self.table} if format == "sql" else {}
            emit(tree.export(format, **sql), path)
