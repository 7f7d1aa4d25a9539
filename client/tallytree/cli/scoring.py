"""Commands that use a finished tree."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

import tallytree
from tallytree._progress import announce_compiling
from tallytree.cli.exports import Exports
from tallytree.cli.options import FILE, JSON, OUTPUT, WHERE, Filters, Place, Reading, data_in, dataset_in
from tallytree.cli.output import emit, emit_file
from tallytree.cli.signatures import argument, option
from tallytree.cli.tables import emit_table, table_format, write_table
from tallytree.cli.words import read_filter
from tallytree_schemas.errors import InvalidRequest, LimitExceeded
from tallytree_schemas.names import is_name

if TYPE_CHECKING:
    from tallytree import Tree
    from tallytree._remote import Remote

_TREE = argument("TREE", "A tree saved as JSON, or - for standard input. With --url or --data-dir, also an id.")


def predict(
    *,
    tree: str = _TREE,
    file: str = FILE,
    where: list[str] | None = WHERE,
    format: Literal["csv", "json", "parquet", "arrow"] | None = option(
        None, "By default, what -o's suffix names, or csv."
    ),
    output: Path | None = OUTPUT,
    as_json: bool = JSON,
    place: Place,
    reading: Reading,
) -> None:
    """Score a table's rows with a tree.

    A file comes back with its own columns, then the node, the prediction, each class's probability, and whether a value
    was unseen in training. A stored dataset, and JSON, give the predictions alone.

    \b
    Examples:
      tallytree predict tree.json customers.csv -o scored.csv
      tallytree predict 5f3a9c0e12b4 customers --url http://127.0.0.1:8000 --where plan=basic
    """
    chosen = table_format(output, "json" if as_json else format)
    if where and not place.named:
        raise InvalidRequest("--where picks rows of a stored dataset. A file is scored whole.")
    if place.url is not None and _is_id(tree):
        # If that is too much for one answer, only the leaves are sent, and the rest is worked out here.
        with suppress(LimitExceeded), dataset_in(file, place, reading) as dataset:
            request = {"dataset": file, "where": read_filter(where or (), dataset)}
            scored = cast("Remote", dataset._transport).predictions_file(tree, request, chosen)
            return emit_table(scored, chosen, output)
    model = _tree_in(tree, place, file)
    if place.named:
        with dataset_in(file, place, reading) as dataset:
            predictions = model.predict(dataset, read_filter(where or (), dataset))
    else:
        announce_compiling()
        if chosen == "csv":
            return emit_file(model.score_csv(data_in(file), **reading.options()), output)
        if chosen != "json":
            return write_table(model.score(data_in(file), **reading.options()), chosen, output)
        predictions = model.predict(data_in(file), **reading.options())
    if chosen == "json":
        return emit(predictions.to_json(), output)
    return write_table(predictions.to_polars(), chosen, output)


def evaluate(
    *,
    tree: str = _TREE,
    file: str = FILE,
    filters: Filters,
    since_version: int | None = option("N", "Use only the rows appended to a stored dataset after this version."),
    category: str | None = option("VALUE", "Show rates and gains for this class.", "--class"),
    as_json: bool = JSON,
    place: Place,
    reading: Reading,
) -> None:
    """Rank a tree's segments on any rows, with gains and drift.

    \b
    Examples:
      tallytree evaluate tree.json customers.csv region=north
      tallytree evaluate 5f3a9c0e12b4 customers --url http://127.0.0.1:8000 --since-version 1
    """
    from tallytree.cli import reports

    model, words = _tree_in(tree, place, file), filters.words
    if place.named or words:
        with dataset_in(file, place, reading, words) as dataset:
            found = model.evaluate(dataset, read_filter(words, dataset), since_version=since_version)
    else:
        announce_compiling()
        found = model.evaluate(data_in(file), since_version=since_version, **reading.options())
    emit(found.model_dump_json() if as_json else reports.evaluation(model, found, category))


def export(*, tree: str = _TREE, exports: Exports, place: Place) -> None:
    """Write a tree in another format.

    \b
    Examples:
      tallytree export tree.json -o tree.svg
      tallytree export tree.json --format sql --dialect postgres --table customers
      tallytree export 5f3a9c0e12b4 --url http://127.0.0.1:8000 -o tree.json
    """
    exports.write(_tree_in(tree, place))


def _is_id(tree: str) -> bool:
    return is_name(tree) and not Path(tree).exists()


def _tree_in(tree: str, place: Place, file: str | None = None) -> "Tree":
    if tree == file == "-":
        raise InvalidRequest("The tree and the table cannot both come from standard input.")
    if place.named and _is_id(tree):
        with place.client() as client:
            return client.tree(tree)
    return tallytree.load_tree(data_in(tree))
