"""The command line. Its modules import the SDK only inside a command, so that help is instant."""

import errno
import gc
import os
import signal
import sys
from importlib import import_module

import click

import tallytree_schemas
from tallytree.cli.output import say
from tallytree.cli.signatures import Command
from tallytree_schemas.errors import InvalidRequest, NotFound, TallytreeError

_FAILED, _MISUSED, _SIGNALED = 1, 2, 128

_COMMANDS = {
    "counting": "count crosstab independence adtree",
    "training": "train",
    "scoring": "predict evaluate export",
    "running": "demo serve worker",
    "storing": "describe upload append retype datasets trees trainings workers cancel delete backup",
}
_HOMES = {name: home for home, names in _COMMANDS.items() for name in names.split()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="tallytree", message="%(prog)s %(version)s", help="Show the version.")
def _tallytree() -> None:
    """Exact counts and CHAID trees for big categorical tables.

    \b
    Examples:
      tallytree demo
      tallytree count customers.csv plan=basic 'age<30'
      tallytree train customers.csv --target churned -o tree.json -o tree.svg
      tallytree predict tree.json customers.csv -o scored.csv

    Each command has its own --help.
    """


def main() -> None:
    for stream, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, stream) is None:  # The caller closed it.
            setattr(sys, stream, open(os.devnull, mode))  # noqa: SIM115, PTH123
    # Unwinding, unlike dying at once, removes scratch stores and half-written files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNALED + number))
    # Only the command that is named is imported, if one is.
    names = _HOMES.keys() & sys.argv[1:2] or _HOMES.keys()
    lasting = "running" in map(_HOMES.get, names)
    tallytree_schemas.lasting = lasting
    # Importing numba makes many objects that all stay, so searching them for garbage is wasted. But a service must
    # keep each search short.
    gc.set_threshold(200_000 if lasting else 1_000_000)
    for name in names:
        _tallytree.add_command(Command(name, getattr(import_module(f"tallytree.cli.{_HOMES[name]}"), name)))
    if status := _run():
        # A usual exit would write again what could not be written, and pull LLVM from under a thread that is compiling.
        os._exit(status)
    gc.freeze()


def _run() -> int:
    try:
        _tallytree(prog_name="tallytree")
    except SystemExit as ending:
        return int(ending.code or 0)
    except TallytreeError as error:
        say(f"Error: {error.detail}")
        return _MISUSED if isinstance(error, InvalidRequest | NotFound) else _FAILED
    except OSError as error:
        reason = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
        # Click is silent on a closed pipe, but knows it by a number that Polars' error does not carry.
        if os.strerror(errno.EPIPE) not in reason:
            say(f"Error: {reason}.")
        return _FAILED
    return 0
