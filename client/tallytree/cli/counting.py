"""Commands that count."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import orjson

from tallytree._transport import fields_of
from tallytree.cli.options import FILE, JSON, NAME, OUTPUT, WHERE, Filters, Place, Reading, data_in, dataset_in
from tallytree.cli.output import emit
from tallytree.cli.signatures import argument, flag, given, option
from tallytree.cli.tables import emit_table, table_format
from tallytree.cli.words import is_filter, read_columns, read_filter, read_json, read_pairs
from tallytree_core.prose import p_figure
from tallytree_schemas.errors import InvalidRequest

if TYPE_CHECKING:
    from tallytree import Dataset

_NOT_IN_JSON: dict[str, Callable[[str], object]] = {"datetime": datetime.fromisoformat, "number": float}


def count(
    *,
    file: str = FILE,
    filters: Filters,
    queries: str | None = option("FILE", "Count for each row of this table, or for each filter in this .json list."),
    as_json: bool = JSON,
    place: Place,
    reading: Reading,
) -> None:
    """Count the rows that match filters.

    \b
    Filters:
      plan=basic           this value
      plan=basic,plus      any of these; \\, is a comma within a value
      'plan!=basic'        all other rows, missing ones included
      'age>=18' 'age<30'   a range of numbers, dates or ordered categories
      satisfaction=        missing; 'satisfaction!=' is not missing

    \b
    Examples:
      tallytree count customers.csv plan=basic 'age<30'
      tallytree count customers --url http://127.0.0.1:8000 region=north,south
    """
    if queries and filters.words:
        raise InvalidRequest("Give filters or --queries, not both.")
    with dataset_in(file, place, reading, None if queries else filters.words) as dataset:
        if queries is None:
            found = dataset.count(read_filter(filters.words, dataset))
            return emit(json.dumps({"count": found}) if as_json else str(found))
        batch = data_in(queries)
        is_list = queries.lower().endswith(".json")
        counts = dataset.counts(read_json(batch.read_bytes(), queries, list) if is_list else batch)
        return emit(json.dumps({"counts": counts}) if as_json else "\n".join(map(str, counts)))


def crosstab(
    *,
    file: str = FILE,
    words: list[str] = argument("COLUMN... [FILTER]...", "Columns to group by, and filters."),
    where: list[str] | None = WHERE,
    top: int | None = option("N", "Keep only the N largest cells."),
    bins: list[str] | None = option("COLUMN=N", "Group numbers or dates into at most N ranges."),
    format: Literal["text", "csv", "json", "parquet", "arrow"] | None = option(
        None, "By default, what -o's suffix names."
    ),
    output: Path | None = OUTPUT,
    as_json: bool = JSON,
    place: Place,
    reading: Reading,
) -> None:
    """Count the rows for each combination of values.

    \b
    Examples:
      tallytree crosstab customers.csv contract churned
      tallytree crosstab customers.csv region plan churned 'age<30' --top 5
      tallytree crosstab customers.csv age churned --bins age=6 -o cells.csv
    """
    chosen = table_format(output, "json" if as_json else format, default="text")
    with dataset_in(file, place, reading, [*words, *(where or ())]) as dataset:
        columns = dataset.types
        filters = [word for word in words if is_filter(word, columns)]
        if filters == words:
            raise InvalidRequest("Name at least one column to group by.", field="by")
        query: dict[str, Any] = {
            "by": read_columns((word for word in words if word not in filters), columns),
            "where": read_filter([*filters, *(where or ())], dataset),
            "top": top,
            "bins": read_pairs(bins or (), "--bins", "COLUMN=N", columns),
        }
        if chosen == "text":
            emit(_as_text(dataset, query, columns), output)
        else:
            emit_table(dataset._transport.crosstab_file(dataset.name, query, chosen), chosen, output)


def _as_text(dataset: "Dataset", query: dict[str, Any], types: Mapping[str, str]) -> str:
    """From the JSON, since `Dataset.crosstab` would import Polars."""
    from tallytree._crosstab import CrosstabView

    def ask(by: list[str], bins: dict[str, str]) -> Any:
        found = orjson.loads(dataset._transport.crosstab_file(dataset.name, query | {"by": by, "bins": bins}, "json"))
        for name, values in found["columns"].items():
            if read := _NOT_IN_JSON.get(types.get(name, "")):
                values[:] = (read(value) if isinstance(value, str) else value for value in values)
        return found

    def categories(name: str) -> Any:
        return ask([name], {name: query["bins"][name]} if name in query["bins"] else {})["columns"][name]

    found = ask(query["by"], query["bins"])
    cells = list(zip(*found["columns"].values(), found["counts"], strict=True))
    view = CrosstabView(query["by"], cells, len(cells), found["total"], query["bins"])
    return view.grid(None if query["top"] else categories).text()


def independence(
    *,
    file: str = FILE,
    x: str = argument("X", "One column."),
    y: str = argument("Y", "The other."),
    filters: Filters,
    within: list[str] | None = option("COLUMNS", "Test within each combination of these.", "--given"),
    statistic: Literal["pearson", "likelihood_ratio"] = option(None, "The test.", default="pearson"),
    as_json: bool = JSON,
    place: Place,
    reading: Reading,
) -> None:
    """Test whether two columns are independent.

    \b
    Examples:
      tallytree independence customers.csv region churned
      tallytree independence customers.csv payment churned --given contract,plan
    """
    with dataset_in(file, place, reading, [x, y, *(within or ()), *filters.words]) as dataset:
        strata, where = read_columns(within or (), dataset.types), read_filter(filters.words, dataset)
        test = fields_of(dataset._independence(x, y, strata, where, statistic))
    name = "chi-square" if statistic == "pearson" else "G²"
    words = f"{name} {test['statistic']:,.2f}, df {test['df']:,}, p {p_figure(test['log10_p'])}"
    emit(orjson.dumps(test).decode() if as_json else words)


@dataclass(frozen=True)
class Variant:
    """The fields of ADTreeRequest."""

    arity_threshold: str | None = option("N|none", "A Vary node with more values is Complete.")
    mcv_ratio: str | None = option("SHARE|none", "Leave out a most common value above this share even so.")
    clump_ratio: str | None = option("SHARE|none", "Delete a Clump node once this share is expanded.")
    leaf_list: int | None = option("N", "A node with fewer rows keeps a list of them.")
    eager: bool | None = flag("Expand each node on its first visit.")
    depth: int | None = option("N", "Build the tree ahead to this depth.")


def adtree(*, name: str = NAME, variant: Variant, as_json: bool = JSON, place: Place) -> None:
    """Show or rebuild a dataset's ADtree.

    With any of its options, the tree starts afresh, and those not given take their defaults.

    \b
    Examples:
      tallytree adtree customers
      tallytree adtree customers --clump-ratio none --depth 1
    """
    from tallytree.cli import reports

    options = {option: None if value == "none" else value for option, value in given(variant).items()}
    with place.client() as client:
        dataset = client.dataset(name)
        info = dataset.configure_adtree(**options) if options else dataset.adtree()
    emit(info.model_dump_json() if as_json else reports.adtree(name, info))
