"""From a function's signature to a click command.

Each parameter has an `argument`, `option` or `flag` as its default, or is a dataclass whose fields do.
Typer reads signatures too, but imports pydantic to do so, which takes longer than all the rest of a short command.
"""

import dataclasses
import inspect
from collections.abc import Callable
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin

import click

_INTERRUPTED = 130


class _Declared(NamedTuple):
    """What click cannot tell from a parameter's name and type. An argument has None for its names."""

    names: tuple[str, ...] | None
    settings: dict[str, Any]


def argument(metavar: str, help: str) -> Any:
    return _Declared(None, {"metavar": metavar, "help": help})


def option(metavar: str | None, help: str, *names: str, **settings: Any) -> Any:
    """Without `names`, it is named after its parameter."""
    return _Declared(names, {"metavar": metavar, "help": help} | settings)


def flag(help: str, *names: str) -> Any:
    return option(None, help, *names)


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
    kind = parameter.annotation
    optional = NoneType in get_args(kind)
    kind = get_args(kind)[0] if optional else kind
    repeats = get_origin(kind) is list
    kind = get_args(kind)[0] if repeats else kind
    settings: dict[str, Any] = {"type": click.Choice(get_args(kind)) if get_origin(kind) is Literal else kind}
    declared: _Declared = parameter.default
    if declared.names is None:
        nargs = -1 if repeats else 1
        return click.Argument([parameter.name], required=not optional, nargs=nargs, **settings | declared.settings)
    settings |= {"default": None if optional else False, "multiple": repeats, "is_flag": kind is bool}
    names = [parameter.name, *(declared.names or [option_for(parameter.name)])]
    return click.Option(names, **settings | declared.settings)


def option_for(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def given(group: Any) -> dict[str, Any]:
    """The options of a group that the user gave."""
    return {name: value for name, value in vars(group).items() if value is not None}
