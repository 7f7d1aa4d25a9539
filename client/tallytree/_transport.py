"""How the public classes reach an engine, be it in this process or behind HTTP."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from tallytree._local import Local
    from tallytree._remote import Remote

Transport: TypeAlias = "Local | Remote"
"""Both have a method for each route. Queries come as the caller gave them; all else comes checked."""
Filter: TypeAlias = Mapping[str, Any]
"""Column to condition: a value, None, a collection of these, {"not": ...} or {"gt", "ge", "lt", "le", "missing"}."""


def or_all(where: Filter | None) -> Filter:
    """Only None means every row: an empty list or text is a mistake, and is refused as one."""
    return {} if where is None else where
