"""Options that several commands share are declared once, as the fields of a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter of `command` as its fields, and put them together again on the call."""
    own = inspect.signature(command).parameters.values()
    groups = {each.name: each.annotation for each in own if dataclasses.is_dataclass(each.annotation)}
    flat = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for each in own
        for parameter in (inspect.signature(each.annotation).parameters.values() if each.name in groups else [each])
    ]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
        command(**given)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def given(group: Any) -> dict[str, Any]:
    """The options of a group that the user gave."""
    return {name: value for name, value in vars(group).items() if value is not None}
