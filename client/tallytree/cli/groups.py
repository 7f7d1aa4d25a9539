"""Options that several commands share are declared once, as the fields of a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from typer.core import TyperArgument, TyperCommand


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter of `command` as its fields, and put them together again on the call."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in own if dataclasses.is_dataclass(each.annotation)}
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
    run.headings = {f.name: group.heading for group in groups.values() for f in dataclasses.fields(group)}  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


class GroupedCommand(TyperCommand):
    """Its help lists each group under the group's `heading`, and its arguments without their Python types."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if isinstance(each, TyperArgument))
        return [*(str(each.metavar) for each in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        headings: dict[str | None, str] = vars(self.callback)["headings"]
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for each in self.get_params(ctx):
            if isinstance(each, TyperArgument):
                sections["Arguments"].append((str(each.metavar), str(each.help)))
            elif record := each.get_help_record(ctx):
                sections.setdefault(headings.get(each.name, "Options"), []).append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


def given(group: Any) -> dict[str, Any]:
    """The options of a group that the user gave."""
    return {name: value for name, value in vars(group).items() if value is not None}
