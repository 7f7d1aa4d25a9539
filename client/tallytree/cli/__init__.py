"""The command line. Its modules import the SDK only inside a command, so that help is instant."""

import atexit
import errno
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import tallytree
from tallytree.cli import counting, running, scoring, storing, training
from tallytree.cli.groups import GroupedCommand, with_groups
from tallytree.cli.output import say
from tallytree_schemas.errors import InvalidRequest, NotFound, TallytreeError

_FAILED, _MISUSED, _SIGNALED = 1, 2, 128

_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": running.demo,
    "count": counting.count,
    "crosstab": counting.crosstab,
    "independence": counting.independence,
    "train": training.train,
    "predict": scoring.predict,
    "evaluate": scoring.evaluate,
    "export": scoring.export,
    "describe": storing.describe,
    "serve": running.serve,
    "worker": running.worker,
    "upload": storing.upload,
    "append": storing.append,
    "retype": storing.retype,
    "adtree": counting.adtree,
    "datasets": storing.listing("datasets"),
    "trees": storing.listing("trees"),
    "trainings": storing.listing("trainings"),
    "workers": storing.listing("workers"),
    "cancel": storing.cancel,
    "delete": storing.delete,
    "backup": storing.backup,
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print("tallytree", tallytree.__version__)
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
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
    # Typer takes a moment to prepare each command, so prepare only the one that is named, if one is.
    for name in _COMMANDS.keys() & sys.argv[1:2] or _COMMANDS:
        app.command(name, cls=GroupedCommand)(with_groups(_COMMANDS[name]))
    status = _run()
    if status:
        # A usual exit would write again what could not be written, and pull LLVM from under a thread that is compiling.
        os._exit(status)


def _run() -> int:
    try:
        app(prog_name="tallytree")
    except SystemExit as ending:
        return int(ending.code or 0)
    except TallytreeError as error:
        say(f"Error: {error.detail}")
        return _MISUSED if isinstance(error, InvalidRequest | NotFound) else _FAILED
    except OSError as error:
        reason = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
        # Typer is silent on a closed pipe, but knows it by a number that Polars' error does not carry.
        if os.strerror(errno.EPIPE) not in reason:
            say(f"Error: {reason}.")
        return _FAILED
    return 0
