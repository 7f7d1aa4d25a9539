"""How the public classes reach an engine, be it in this process or behind HTTP."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import orjson

if TYPE_CHECKING:
    from tallytree._local import Local
    from tallytree._remote import Remote
    from tallytree_schemas.base import Answer

Transport: TypeAlias = "Local | Remote"
"""Both have a method for each route. Queries come as the caller gave them; all else comes checked."""
Reply: TypeAlias = "Answer | dict[str, Any]"
"""An answer that short commands need, as its transport has it at hand: a model from Local, fields from Remote.

The SDK makes a model of it, and the command line takes `fields_of` it. One form for both would cost either a short
command the import of pydantic, or a call in this process a copy of each column's description.
"""
Filter: TypeAlias = Mapping[str, Any]
"""Column to condition: a value, None, a collection of these, {"not": ...} or {"gt", "ge", "lt", "le", "missing"}."""


def fields_of(answer: Reply) -> dict[str, Any]:
    return answer if isinstance(answer, dict) else orjson.loads(answer.model_dump_json())


def or_all(where: Filter | None) -> Filter:
    """Only None means every row: an empty list or text is a mistake, and is refused as one."""
    return {} if where is None else where
