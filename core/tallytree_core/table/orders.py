"""One order of a column's categories, from those that its files or batches declare."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise

from tallytree_core.table.types import scalars


def merged_order(orders: Sequence[Sequence[str]], labels: Mapping[str, str] | None = None) -> tuple[list[str], bool]:
    """An order that keeps each of `orders`, and whether it is the only one. If they clash, that of first appearance.

    What they leave open in a column with `labels`, the categories' codes decide.
    """
    values = list(dict.fromkeys(chain(*orders)))
    if all(list(order) == values for order in orders if order):  # As most are, and sorting many categories is slow.
        return values, True
    steps = dict.fromkeys(chain(*map(pairwise, orders)))
    sorter = TopologicalSorter[str](dict.fromkeys(values, ()))
    for lower, higher in steps:
        sorter.add(higher, lower)
    try:
        order = list(sorter.static_order())
    except CycleError:
        return values, False
    settled = all(step in steps for step in pairwise(order))
    if not settled and labels and (by_code := merged_order([*orders, _by_code(values, labels)]))[1]:
        return by_code
    return order, settled


def _by_code(values: list[str], labels: Mapping[str, str]) -> list[str]:
    codes = {value: value for value in values} | {label: code for code, label in labels.items()}
    numbers = {value: number for value in values if (number := scalars.read_float(codes[value])) is not None}
    return sorted(values, key=numbers.__getitem__ if len(numbers) == len(values) else codes.__getitem__)
