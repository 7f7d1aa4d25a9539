"""What all requests and answers share."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, ValidationError, model_validator
from pydantic_core import CoreSchema, PydanticCustomError

from tallytree_schemas import lasting, limits
from tallytree_schemas.errors import InvalidRequest, LimitExceeded, suggestion

Value: TypeAlias = str | bool | int | float | None
"""A cell as it travels. None is missing; dates and times are ISO 8601 text."""

Where: TypeAlias = dict[str, Value | list[Value] | dict[str, Value | list[Value]]]
"""Column to condition: a value, a list, {"not": ...} or {"gt", "ge", "lt", "le", "missing"}."""

Scale: TypeAlias = Literal["nominal", "ordinal", "continuous"]
Statistic: TypeAlias = Literal["pearson", "likelihood_ratio"]


def check_listed(column: str, values: Sized) -> None:
    LimitExceeded.check(len(values), limits.FILTER_VALUES, f"values in the filter on {column!r}")


def invalid_request(errors: Sequence[Mapping[str, Any]]) -> InvalidRequest:
    """Turn pydantic's complaints into one error that names the first field at fault."""
    first = errors[0]
    path = [str(step) for step in first["loc"] if not str(step).startswith("constrained-")]  # A union's member.
    reason = "give a list, even of one item" if first["type"] == "list_type" else first["msg"]
    if path[:1] == ["where"] and path[2:] == ["str"]:  # The first member of the union, of which none fits.
        reason = 'give a value, a list of values, {"not": either of these}, or a range such as {"ge": 1, "lt": 5}'
    reason += "" if reason.endswith("?") else "."
    return InvalidRequest(f"{'.'.join(path[:2])}: {reason}", field=path[0]) if path else InvalidRequest(reason)


def _stop_at_first_fault(schema: Any) -> None:
    """Have each list and dict in a pydantic schema give up at its first bad item."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        schema = list(schema.values())
    for part in schema if isinstance(schema, list | tuple) else ():
        _stop_at_first_fault(part)


class Answer(BaseModel):
    """What the service says. Unknown fields are ignored, so an older client can read a newer service."""

    model_config = ConfigDict(ser_json_inf_nan="strings", use_attribute_docstrings=lasting, defer_build=not lasting)


class Request(Answer):
    """What a caller says. Unknown fields are refused, so a misspelt setting never passes as a default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    # We report one fault. Pydantic would describe them all, in up to 2,000 times the memory of the request.
    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        _stop_at_first_fault(schema := handler(source))
        return schema

    @model_validator(mode="before")
    @classmethod
    def _only_known_fields(cls, fields: Any) -> Any:
        """Also takes null for an empty list or filter, as generated clients send it."""
        if not isinstance(fields, dict):
            return fields
        known = cls.__pydantic_fields__
        if not fields.keys() <= known.keys():
            name = next(str(name) for name in fields if name not in known)
            words = f"there is no such field. {suggestion(name, known, '')}".rstrip(". ")
            fault = PydanticCustomError("unknown_field", "{words}", {"words": words})
            raise ValidationError.from_exception_data(cls.__name__, [{"type": fault, "loc": (name,), "input": name}])
        return {name: each for name, each in fields.items() if each is not None or known[name].default not in ([], {})}

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> Self:
        """Validate `fields`, raising our own error in place of pydantic's."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise invalid_request(error.errors()) from None


class Problem(Answer):
    """An error, as RFC 9457 has it. Further members name the column, field or row at fault."""

    model_config = ConfigDict(extra="allow")

    type: str
    title: str
    status: int
    detail: str
    code: str
