"""Contradictions in a tree's settings that show without reading a row."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from tallytree_core.table.values import MOMENTS, NUMBERS
from tallytree_core.table.where import check_where
from tallytree_core.table.wire import read_values
from tallytree_schemas import limits
from tallytree_schemas.base import Value
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import InvalidRequest, LimitExceeded, UnknownColumn
from tallytree_schemas.settings import Size, TreeSettings


def refuse(field: str, reason: str, **extra: Any) -> NoReturn:
    raise InvalidRequest(f"{field}: {reason}", field=field, **extra)


def check_settings(settings: TreeSettings, specs: Sequence[ColumnSpec]) -> None:
    """Raise an InvalidRequest that names the field at fault."""
    columns = {spec.name: spec for spec in specs}
    _check_names(settings, columns)
    _check_roles(settings, columns)
    _check_scales(settings, columns)
    _check_growth(settings)
    with _blaming("where"):
        check_where(columns, settings.where)
    if scale := settings.types.get(settings.target, "ordinal" if settings.target in settings.order else None):
        check_target_options(settings, scale)


def check_target_options(settings: TreeSettings, scale: str) -> None:
    is_scale = f"the target {settings.target!r} is {scale}"
    if scale == "continuous" and settings.statistic:
        refuse("statistic", f"{is_scale}, so it is tested by F. Leave the statistic out, or set the target's type.")
    if scale == "continuous" and settings.costs:
        refuse("costs", f"{is_scale}, so it has no classes.")
    if scale != "ordinal" and settings.scores is not None:
        refuse("scores", f"{is_scale}, and only an ordinal target's classes have scores.")


def stated_values(field: str, values: Sequence[Value], spec: ColumnSpec) -> list[Any]:
    """A column's `order` or `cuts` as the plan holds values."""
    LimitExceeded.check(len(values), limits.CATEGORIES, f"values in the {field} of {spec.name!r}", field=field)
    with _blaming(field):
        typed = read_values(values, spec)
    if typed.has_nulls():
        refuse(field, f"missing has no place among the values of {spec.name!r}.", column=spec.name)
    if typed.is_duplicated().any():
        refuse(
            field,
            f"{values[typed.is_duplicated().arg_max() or 0]!r} is given twice for {spec.name!r}.",
            column=spec.name,
        )
    return typed.to_physical().to_list()


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise type(error)(f"{field}: {error.detail}", **error.extra | {"field": field}) from None


def _check_names(settings: TreeSettings, columns: Mapping[str, ColumnSpec]) -> None:
    single = ("target", "frequency", "influence", "force_first")
    for field in (*single, "predictors", "exclude", "types", "order", "cuts", "where"):
        given = getattr(settings, field)
        names: Iterable[str] = () if given is None else [given] if field in single else given
        for name in names:
            if name not in columns:
                raise UnknownColumn(f"{field}: {UnknownColumn.among(name, columns).detail}", field=field, column=name)


def _check_roles(settings: TreeSettings, columns: Mapping[str, ColumnSpec]) -> None:
    roles = {settings.target: "the target"}
    for field, name in (("frequency", settings.frequency), ("influence", settings.influence)):
        if name in roles:
            refuse(field, f"{name!r} is already {roles[name]}.", column=name)
        if name is not None and columns[name].type not in NUMBERS:
            refuse(field, f"weights are numbers, but column {name!r} is of type {columns[name].type}.", column=name)
        if name is not None:
            roles[name] = f"the {field}"
    if settings.round_frequency and settings.frequency is None:
        refuse("round_frequency", "there is no frequency column to round.")
    if settings.predictors and settings.exclude:
        refuse("exclude", "give either the predictors or the columns to exclude, not both.")
    for name, times in Counter(settings.predictors).items():
        if name in roles or times > 1:
            refuse("predictors", f"{name!r} is {roles.get(name, 'listed twice')}.", column=name)
    for name in roles.keys() & settings.exclude:
        refuse("exclude", f"{name!r} is {roles[name]}.", column=name)
    predictors = set(settings.predictors or columns) - roles.keys() - set(settings.exclude)
    if not predictors:
        refuse("predictors", "no column is left to predict the target from.")
    for field, names in (("force_first", [settings.force_first]), ("cuts", settings.cuts)):
        for name in names:
            if name is not None and name not in predictors:
                refuse(field, f"{name!r} is {roles.get(name, 'not among the predictors')}.", column=name)


def _check_scales(settings: TreeSettings, columns: Mapping[str, ColumnSpec]) -> None:
    for name, scale in settings.types.items():
        if scale == "continuous" and columns[name].type not in NUMBERS + MOMENTS:
            refuse(
                "types", f"column {name!r} is of type {columns[name].type}, so it cannot be continuous.", column=name
            )
    for name, order in settings.order.items():
        if settings.types.get(name, "ordinal") != "ordinal" or name in settings.cuts:
            refuse(
                "order", f"an order makes {name!r} ordinal, but it is {settings.types.get(name, 'cut')}.", column=name
            )
        stated_values("order", order, columns[name])
    for name, cuts in settings.cuts.items():
        if settings.types.get(name, "continuous") != "continuous" or columns[name].type not in NUMBERS + MOMENTS:
            refuse("cuts", f"only a continuous predictor has cut points, and {name!r} is not one.", column=name)
        points = stated_values("cuts", cuts, columns[name])
        if not points or points != sorted(points):
            refuse("cuts", f"give one or more cut points for {name!r}, in ascending order.", column=name)


def _check_growth(settings: TreeSettings) -> None:
    parent, child = settings.min_parent, settings.min_child
    for field, size in (("min_parent", parent), ("min_child", child)):
        if not size_limit(size, 100):
            refuse(field, "must be above 0.")
    if isinstance(parent, str) == isinstance(child, str) and size_limit(parent, 100) <= size_limit(child, 100):
        field = "min_parent" if "min_child" not in settings.model_fields_set else "min_child"
        refuse(field, f"min_parent ({parent}) must be greater than min_child ({child}). Set them both.")
    if settings.resplit and settings.method == "exhaustive":
        refuse("resplit", "Exhaustive CHAID never divides merged categories again.")
    if settings.force_first is not None and not settings.max_depth:
        refuse("force_first", "a tree of max_depth 0 has no split.")


def size_limit(size: Size, total: float) -> float:
    """A limit on sizes, as a sum of frequencies."""
    return float(size[:-1]) * total / 100 if isinstance(size, str) else float(size)
