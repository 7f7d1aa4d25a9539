"""The command that grows a tree."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from tallytree._sources import open_file
from tallytree.cli.exports import Exports
from tallytree.cli.options import FILE, Filters, Place, Reading, dataset_in
from tallytree.cli.output import say
from tallytree.cli.signatures import flag, given, option
from tallytree.cli.steering import Steering
from tallytree.cli.words import listed, read_columns, read_filter, read_json, read_number, read_pairs
from tallytree_schemas.errors import InvalidRequest


@dataclass(frozen=True)
class Settings:
    """The fields of TreeSettings, as a shell can write them."""

    heading: ClassVar = "Settings"
    target: str | None = option("COLUMN", "What to predict.", "--target", "-t")
    predictors: list[str] | None = option(
        "COLUMNS", "In tie-breaking order. By default all but weights, constants and identifiers."
    )
    exclude: list[str] | None = option("COLUMNS", "Leave these out of the predictors.")
    types: list[str] | None = option("COLUMN=SCALE", "nominal, ordinal or continuous.", "--types", "--type")
    order: list[str] | None = option("COLUMN=A,B,C", "A column's categories in order; makes it ordinal.")
    cuts: list[str] | None = option("COLUMN=X,Y", "The upper ends of a predictor's bins.")
    scores: str | None = option("X,Y,Z", "The scores of an ordinal target's classes.")
    frequency: str | None = option("COLUMN", "How many cases a row stands for. A survey's weight goes here.")
    round_frequency: bool | None = flag("Round frequencies, as SPSS does.")
    influence: str | None = option("COLUMN", "SPSS's case weight; changes no rate.")
    weight: str | None = option(None, "", hidden=True)  # So that the refusal can explain the two above.
    costs: list[str] | None = option(
        "ACTUAL,PREDICTED=COST", "The cost of a mistake; 1 unless given.", "--costs", "--cost"
    )
    method: Literal["chaid", "exhaustive"] | None = option(None, "How categories are merged.")
    statistic: Literal["pearson", "likelihood_ratio"] | None = option("NAME", "pearson or likelihood_ratio.")
    alpha_merge: float | None = option("P", "Merge categories above this p (0.05).")
    alpha_split: float | None = option("P", "Split at or below this adjusted p (0.05).")
    resplit: bool | None = flag("Let merged categories be divided again.")
    max_depth: int | None = option("N", "The most levels below the root (3).")
    min_parent: str | None = option("N|N%", "The smallest node that may split (100).")
    min_child: str | None = option("N|N%", "The smallest child (50).")
    bins: int | None = option("N", "Bins for each continuous predictor (10).")
    bonferroni: bool | None = flag("Adjust p for the ways to merge (on).", "--bonferroni/--no-bonferroni")
    force_first: str | None = option("COLUMN", "Split the root by this predictor.")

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
    holdout: float | None = option("SHARE", "Test on this share of the rows, held out.")
    folds: int | None = option("N", "Cross-validate on N folds.")
    seed: int | None = option("N", "Seeds the choice of those rows (0).")


def train(
    *,
    file: str = FILE,
    filters: Filters,
    settings: Settings,
    validation: Validation,
    settings_file: Path | None = option("FILE", "Settings as a JSON object. Options override them.", "--settings"),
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
