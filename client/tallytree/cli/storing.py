"""Commands that look after a store: by default, that of the service at TALLYTREE_URL or the usual address."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import orjson

from tallytree._transport import fields_of
from tallytree._views import dataset_size
from tallytree.cli.options import DATE_ORDER, DECIMAL_MARK, FILE, JSON, NAME, Place, Reading, data_in, dataset_in
from tallytree.cli.output import emit, tell_notes
from tallytree.cli.signatures import argument, flag, option
from tallytree.cli.words import read_pairs
from tallytree_core.prose import counted

_TABLE = argument("FILE", "A table, or - for standard input.")


def describe(*, file: str = FILE, as_json: bool = JSON, place: Place, reading: Reading) -> None:
    """Show a table's columns and how it was read.

    \b
    Examples:
      tallytree describe customers.csv
      tallytree describe customers --url http://127.0.0.1:8000
    """
    with dataset_in(file, place, reading, about=()) as dataset:
        emit(orjson.dumps(dataset._fields()).decode() if as_json else str(dataset))


def upload(
    *,
    name: str = NAME,
    file: str = _TABLE,
    replace: bool = flag("Overwrite a dataset of this name."),
    as_json: bool = JSON,
    place: Place,
    reading: Reading,
) -> None:
    """Store a file as a dataset.

    \b
    Examples:
      tallytree upload customers customers.csv
      tallytree upload customers customers.csv --replace --data-dir store
    """
    data = data_in(file)
    with place.client(create=True) as client:
        _stored(client.upload(name, data, replace=replace, **reading.options())._fields(), as_json)


def append(
    *,
    name: str = NAME,
    file: str = _TABLE,
    idempotency_key: str | None = option("TEXT", "A second append with the same text adds nothing."),
    as_json: bool = JSON,
    place: Place,
    reading: Reading,
) -> None:
    """Add a file's rows to a dataset, all or none.

    \b
    Example:
      tallytree append customers june.csv --idempotency-key june
    """
    data = data_in(file)
    with place.client() as client:
        _stored(fields_of(client.dataset(name)._append(data, idempotency_key, reading.options())), as_json)


def retype(
    *,
    name: str = NAME,
    types: list[str] = argument("COLUMN=TYPE...", "text, integer, number, boolean, date or datetime."),
    decimal: str | None = DECIMAL_MARK,
    date_order: str | None = DATE_ORDER,
    as_json: bool = JSON,
    place: Place,
) -> None:
    """Read a dataset's columns again as other types.

    \b
    Example:
      tallytree retype customers satisfaction=text
    """
    with place.client() as client:
        dataset = client.dataset(name)
        pairs: dict[str, Any] = read_pairs(types, "retype", "COLUMN=TYPE", dataset.types)
        _stored(fields_of(dataset.retype(pairs, decimal=decimal, date_order=date_order)), as_json)


def _listing(noun: str) -> Callable[..., None]:
    """The command that lists what the Client's method of this name gives."""

    def command(*, as_json: bool = JSON, place: Place) -> None:
        from tallytree.cli import reports

        with place.client() as client:
            found = getattr(client, noun)()
        items = ",".join(each.model_dump_json() for each in found)
        emit(f'{{"{noun}":[{items}]}}' if as_json else reports.listing(noun, found))

    command.__doc__ = f"List a service's {noun}.\n\n\b\nExample:\n  tallytree {noun} --url http://127.0.0.1:8000"
    return command


datasets, trees, trainings, workers = map(_listing, ("datasets", "trees", "trainings", "workers"))


def cancel(*, id: str = argument("ID", "The training's id."), as_json: bool = JSON, place: Place) -> None:
    """Stop a training.

    \b
    Example:
      tallytree cancel 5f3a9c0e12b4
    """
    with place.client() as client:
        info = client.training(id).cancel()
    emit(info.model_dump_json() if as_json else f"{info.id}: {info.status}")


def delete(
    *,
    kind: Literal["dataset", "tree", "training"] = argument("dataset|tree|training", "What to delete."),
    name: str = argument("NAME", "The dataset's name, or the id."),
    place: Place,
) -> None:
    """Delete a dataset, a tree or a training that has ended.

    A dataset's trees outlive it.

    \b
    Examples:
      tallytree delete dataset customers
      tallytree delete tree 5f3a9c0e12b4
    """
    with place.client() as client:
        getattr(client, kind)(name).delete()


def backup(
    store: Path = argument("STORE", "The store's folder. A service may be using it."),
    copy: Path = argument("COPY", "A new folder."),
) -> None:
    """Copy a store and check the copy.

    The copy is itself a store: to restore it, serve it.

    \b
    Example:
      tallytree backup tallytree-data backups/monday
    """
    from tallytree_service.store.backup import back_up

    emit(f"Copied and checked the catalogue and {counted(back_up(store, copy), 'shard')}.")


def _stored(info: dict[str, Any], as_json: bool) -> None:
    tell_notes(info)
    emit(orjson.dumps(info).decode() if as_json else dataset_size(info))
