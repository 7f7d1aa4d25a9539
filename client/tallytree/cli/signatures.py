"""From a function's signature to a click command. Options that several commands share are the fields of a dataclass.

Typer reads signatures too, but imports pydantic to do so, which takes longer than all the rest of a short command.
"""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

import click

_INTERRUPTED = 130


class Option:
    """Annotates a parameter with what click cannot tell from its name, type and default."""

    def __init__(self, *names: str, **settings: Any) -> None:
        self.names = names
        self.settings = settings


class Argument(Option):
    pass


class Command(click.Command):
    """Its help lists each dataclass's options under that class's `heading`, if it has one."""

    def __init__(self, name: str, function: Callable[..., None]) -> None:
        super().__init__(name, help=function.__doc__)
        self._function = function
        self._groups: dict[str, Any] = {}
        self._headings: dict[str | None, str] = {}
        for parameter in inspect.signature(function).parameters.values():
            members = [parameter]
            if dataclasses.is_dataclass(parameter.annotation):
                group = self._groups[parameter.name] = parameter.annotation
                members = list(inspect.signature(group).parameters.values())  # type: ignore[arg-type]
                self._headings |= {member.name: vars(group).get("heading", "Options") for member in members}
            self.params += map(_for_click, members)

    def invoke(self, ctx: click.Context) -> None:
        values = {name: list(each) or None if type(each) is tuple else each for name, each in ctx.params.items()}
        for name, group in self._groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
        try:
            self._function(**values)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*(str(each.metavar) for each in self.params if isinstance(each, click.Argument)), "[OPTIONS]"]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for each in self.get_params(ctx):
            if isinstance(each, click.Option) and (record := each.get_help_record(ctx)):
                sections.setdefault(self._headings.get(each.name, "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _for_click(parameter: inspect.Parameter) -> click.Parameter:
    kind, declared = get_args(parameter.annotation)
    kind = get_args(kind)[0] if parameter.default is None else kind  # Without its `| None`.
    repeats = get_origin(kind) is list
    kind = get_args(kind)[0] if repeats else kind
    settings = {"type": click.Choice(get_args(kind)) if get_origin(kind) is Literal else kind} | declared.settings
    if isinstance(declared, Argument):
        required = parameter.default is parameter.empty
        return click.Argument([parameter.name], required=required, nargs=-1 if repeats else 1, **settings)
    names = [parameter.name, *(declared.names or [option_for(parameter.name)])]
    return click.Option(names, default=parameter.default, multiple=repeats, is_flag=kind is bool, **settings)


def option_for(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def given(group: Any) -> dict[str, Any]:
    """The options of a group that the user gave."""
    return {name: value for name, value in vars(group).items() if value is not None}
