"""The command that grows a tree."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from tallytree._sources import open_file
from tallytree.cli.exports import Exports
from tallytree.cli.options import File, Filters, Place, Reading, dataset_in
from tallytree.cli.output import say
from tallytree.cli.signatures import Option, given
from tallytree.cli.steering import Steering
from tallytree.cli.words import listed, read_columns, read_filter, read_json, read_number, read_pairs
from tallytree_schemas.errors import InvalidRequest


@dataclass(frozen=True)
class Settings:
    """The fields of TreeSettings, as a shell can write them."""

    heading: ClassVar = "Settings"
    target: Annotated[str | None, Option("--target", "-t", metavar="COLUMN", help="What to predict.")] = None
    predictors: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="In tie-breaking order. By default all but weights, constants and identifiers."),
    ] = None
    exclude: Annotated[list[str] | None, Option(metavar="COLUMNS", help="Leave these out of the predictors.")] = None
    types: Annotated[
        list[str] | None, Option("--types", "--type", metavar="COLUMN=SCALE", help="nominal, ordinal or continuous.")
    ] = None
    order: Annotated[
        list[str] | None, Option(metavar="COLUMN=A,B,C", help="A column's categories in order; makes it ordinal.")
    ] = None
    cuts: Annotated[list[str] | None, Option(metavar="COLUMN=X,Y", help="The upper ends of a predictor's bins.")] = None
    scores: Annotated[str | None, Option(metavar="X,Y,Z", help="The scores of an ordinal target's classes.")] = None
    frequency: Annotated[
        str | None, Option(metavar="COLUMN", help="How many cases a row stands for. A survey's weight goes here.")
    ] = None
    round_frequency: Annotated[bool | None, Option("--round-frequency", help="Round frequencies, as SPSS does.")] = None
    influence: Annotated[str | None, Option(metavar="COLUMN", help="SPSS's case weight; changes no rate.")] = None
    weight: Annotated[str | None, Option(hidden=True)] = None  # So that the refusal can explain the two above.
    costs: Annotated[
        list[str] | None,
        Option("--costs", "--cost", metavar="ACTUAL,PREDICTED=COST", help="The cost of a mistake; 1 unless given."),
    ] = None
    method: Annotated[Literal["chaid", "exhaustive"] | None, Option(help="How categories are merged.")] = None
    statistic: Annotated[
        Literal["pearson", "likelihood_ratio"] | None, Option(metavar="NAME", help="pearson or likelihood_ratio.")
    ] = None
    alpha_merge: Annotated[float | None, Option(metavar="P", help="Merge categories above this p (0.05).")] = None
    alpha_split: Annotated[float | None, Option(metavar="P", help="Split at or below this adjusted p (0.05).")] = None
    resplit: Annotated[bool | None, Option("--resplit", help="Let merged categories be divided again.")] = None
    max_depth: Annotated[int | None, Option(metavar="N", help="The most levels below the root (3).")] = None
    min_parent: Annotated[str | None, Option(metavar="N|N%", help="The smallest node that may split (100).")] = None
    min_child: Annotated[str | None, Option(metavar="N|N%", help="The smallest child (50).")] = None
    bins: Annotated[int | None, Option(metavar="N", help="Bins for each continuous predictor (10).")] = None
    bonferroni: Annotated[
        bool | None, Option("--bonferroni/--no-bonferroni", help="Adjust p for the ways to merge (on).")
    ] = None
    force_first: Annotated[str | None, Option(metavar="COLUMN", help="Split the root by this predictor.")] = None

    def fields(self, columns: Collection[str]) -> dict[str, Any]:
        def lists(words: list[str], option: str) -> dict[str, list[str]]:
            return {name: listed(text) for name, text in read_pairs(words, option, "COLUMN=A,B,C", columns).items()}

        readers: dict[str, Any] = {
            "predictors": lambda words: read_columns(words, columns),
            "exclude": lambda words: read_columns(words, columns),
            "types": lambda words: read_pairs(words, "--types", "COLUMN=SCALE", columns),
            "order": lambda words: lists(words, "--order"),
            "cuts": lambda words: lists(words, "--cuts"),
            "scores": listed,
            "costs": _read_costs,
            "min_parent": read_number,
            "min_child": read_number,
        }
        return {name: readers[name](value) if name in readers else value for name, value in given(self).items()}


@dataclass(frozen=True)
class Validation:
    """The fields of Validation."""

    heading: ClassVar = "Validation"
    holdout: Annotated[float | None, Option(metavar="SHARE", help="Test on this share of the rows, held out.")] = None
    folds: Annotated[int | None, Option(metavar="N", help="Cross-validate on N folds.")] = None
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the choice of those rows (0).")] = None


def train(
    file: File,
    filters: Filters,
    *,
    settings: Settings,
    validation: Validation,
    settings_file: Annotated[
        Path | None, Option("--settings", metavar="FILE", help="Settings as a JSON object. Options override them.")
    ] = None,
    steering: Steering,
    exports: Exports,
    place: Place,
    reading: Reading,
) -> None:
    """Grow a CHAID tree.

    The defaults, in brackets, are those of SPSS. Options that name one column may be repeated.

    \b
    Examples:
      tallytree train customers.csv --target churned
      tallytree train customers.csv -t churned --folds 5 -o tree.json -o tree.svg
      tallytree train customers.csv -t churned 'age<40' --order plan=basic,plus,premium --min-child 2%
      tallytree train customers.csv -t churned --step
      tallytree train customers --url http://127.0.0.1:8000 -t monthly_spend --format rules
    """
    fields = _read_settings(settings_file) if settings_file else {}
    if settings.target is None and "target" not in fields:
        raise InvalidRequest("Name the column to predict with --target.", field="target")
    if steering.step and file == "-":
        raise InvalidRequest("--step reads your choices from standard input, so the table cannot come from there.")
    with dataset_in(file, place, reading) as dataset:
        fields |= settings.fields(dataset.types)
        if filters.words:
            fields["where"] = read_filter(filters.words, dataset)
        if given(validation):
            fields["validation"] = given(validation)
        tree = steering.train(dataset, fields)
    if place.named:
        say(f"Stored as tree {tree.id}")
    exports.write(tree)


def _read_settings(path: Path) -> dict[str, Any]:
    with open_file(path) as file:
        fields: dict[str, Any] = read_json(file.read(), "--settings")
    return fields


def _read_costs(words: list[str]) -> dict[str, dict[str, str]]:
    costs: dict[str, dict[str, str]] = {}
    for word in words:
        classes, _, cost = word.rpartition("=")
        if len(listed(classes)) != 2:
            raise InvalidRequest(f"--costs takes ACTUAL,PREDICTED=COST, not {word!r}.", field="costs")
        actual, predicted = listed(classes)
        costs.setdefault(actual, {})[predicted] = cost
    return costs
