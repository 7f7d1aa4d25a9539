"""The command line. Its modules import the SDK only inside a command, so that help is instant."""

import atexit
import errno
import gc
import os
import signal
import sys
from importlib import import_module

import click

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
    # Importing numba makes many objects that all stay. Searching them for garbage takes a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Only the command that is named is imported, if one is.
    for name in _HOMES.keys() & sys.argv[1:2] or _HOMES:
        _tallytree.add_command(Command(name, getattr(import_module(f"tallytree.cli.{_HOMES[name]}"), name)))
    status = _run()
    if status:
        # A usual exit would write again what could not be written, and pull LLVM from under a thread that is compiling.
        os._exit(status)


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
