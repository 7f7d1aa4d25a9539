"""Commands that count."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from tallytree.cli.options import File, Filters, Json, Name, Output, Place, Reading, Where, data_in, dataset_in
from tallytree.cli.output import emit
from tallytree.cli.signatures import Argument, Option, given
from tallytree.cli.tables import emit_table, table_format
from tallytree.cli.words import is_filter, read_columns, read_filter, read_json, read_pairs
from tallytree_schemas.errors import InvalidRequest


def count(
    file: File,
    filters: Filters,
    *,
    queries: Annotated[
        str | None,
        Option(metavar="FILE", help="Count for each row of this table, or for each filter in this .json list."),
    ] = None,
    as_json: Json = False,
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
        counts = dataset.counts(read_json(batch.read_bytes(), queries, list) if queries.endswith(".json") else batch)
        return emit(json.dumps({"counts": counts}) if as_json else "\n".join(map(str, counts)))


def crosstab(
    file: File,
    words: Annotated[list[str], Argument(metavar="COLUMN... [FILTER]...", help="Columns to group by, and filters.")],
    *,
    where: Where = None,
    top: Annotated[int | None, Option(metavar="N", help="Keep only the N largest cells.")] = None,
    bins: Annotated[
        list[str] | None, Option(metavar="COLUMN=N", help="Group numbers or dates into at most N ranges.")
    ] = None,
    format: Annotated[
        Literal["text", "csv", "json", "parquet", "arrow"] | None, Option(help="By default, what -o's suffix names.")
    ] = None,
    output: Output = None,
    as_json: Json = False,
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
            emit(dataset.crosstab(**query).to_text(), output)
        else:
            emit_table(dataset._transport.crosstab_file(dataset.name, query, chosen), chosen, output)


def independence(
    file: File,
    x: Annotated[str, Argument(metavar="X", help="One column.")],
    y: Annotated[str, Argument(metavar="Y", help="The other.")],
    filters: Filters,
    *,
    within: Annotated[
        list[str] | None, Option("--given", metavar="COLUMNS", help="Test within each combination of these.")
    ] = None,
    statistic: Annotated[Literal["pearson", "likelihood_ratio"], Option(help="The test.")] = "pearson",
    as_json: Json = False,
    place: Place,
    reading: Reading,
) -> None:
    """Test whether two columns are independent.

    \b
    Examples:
      tallytree independence customers.csv region churned
      tallytree independence customers.csv payment churned --given contract,plan
    """
    from tallytree.cli import reports

    with dataset_in(file, place, reading, [x, y, *(within or ()), *filters.words]) as dataset:
        strata = read_columns(within or (), dataset.types)
        test = dataset.independence(x, y, strata, read_filter(filters.words, dataset), statistic=statistic)
    emit(test.model_dump_json() if as_json else reports.independence(test, statistic))


@dataclass(frozen=True)
class Variant:
    """The fields of ADTreeRequest."""

    heading: ClassVar = "Options"
    arity_threshold: Annotated[
        str | None, Option(metavar="N|none", help="A Vary node with more values is Complete.")
    ] = None
    mcv_ratio: Annotated[
        str | None, Option(metavar="SHARE|none", help="Leave out a most common value above this share even so.")
    ] = None
    clump_ratio: Annotated[
        str | None, Option(metavar="SHARE|none", help="Delete a Clump node once this share is expanded.")
    ] = None
    leaf_list: Annotated[int | None, Option(metavar="N", help="A node with fewer rows keeps a list of them.")] = None
    eager: Annotated[bool | None, Option("--eager", help="Expand each node on its first visit.")] = None
    depth: Annotated[int | None, Option(metavar="N", help="Build the tree ahead to this depth.")] = None


def adtree(name: Name, *, variant: Variant, as_json: Json = False, place: Place) -> None:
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
