"""From the exact sums in a cross-table's cells to the floats that the tests take.

A sum of squares about the mean is a small difference of huge sums. So the sums are first moved, without rounding, to an
origin next to the mean.
"""

from operator import truediv
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Floats, Layout, Sums
from tallytree_core.chaid.reducing.statistics import COUNT, MEAN, SQUARES, WEIGHT
from tallytree_core.intrinsics import fma
from tallytree_core.kernel import inlined, kernel

Expansion: TypeAlias = Floats
"""A number as a sum of floats whose bits do not overlap, least first (Shewchuk, 1997). Callers keep its length."""

_MOST_PARTS = 1025  # Each is whole, and has a bit of its own.


def as_floats(cells: NDArray[np.int64], starts: NDArray[np.int64], layout: Layout) -> Floats:
    """Cells, categories by nodes by classes by lanes, as the tables of `group_categories`."""
    if not layout.grids:
        return cells[..., 0].astype(np.float64)
    weight = "fw" if "w" in layout.grids else "f"
    sizes = {product: _size(cells, layout, product) for product in ("f", weight)}
    if "y" not in layout.grids:
        return np.concatenate(list(sizes.values()), axis=-1)
    tables = np.zeros((*cells.shape[:2], 4))
    tables[..., COUNT], tables[..., WEIGHT] = sizes["f"][..., 0], sizes[weight][..., 0]
    sums = np.array([layout.sums[weight + power][1:] for power in ("", "y", "yy")])
    # The target stays in steps, since F ignores its scale.
    _centre(np.require(cells[:, :, 0], np.int64, ["C", "W"]), starts, sums, truediv(*layout.step(weight)), tables)
    return tables


def _size(cells: NDArray[np.int64], layout: Layout, product: str) -> Floats:
    """Weights are positive, so their limbs hardly cancel."""
    _, lane, limbs, width = layout.sums[product]
    total = cells[..., lane].astype(np.float64)
    for limb in range(1, limbs):
        total += cells[..., lane + limb] * 2.0 ** (limb * width)
    return np.asarray(total * truediv(*layout.step(product)))


@kernel
def _centre(cells: Sums, starts: NDArray[np.int64], sums: NDArray[np.int64], step: float, tables: Floats) -> None:
    """Write each category's mean and centred squares. `sums` has the lane, limbs and width of w, w y and w y²."""
    work, wholes = np.empty((3, _MOST_PARTS)), np.empty(len(cells))
    for predictor in range(len(starts) - 1):
        first, end = starts[predictor], starts[predictor + 1]
        for node in range(cells.shape[1]):
            present = 0
            for row in range(first, end):
                if tables[row, node, COUNT] > 0:
                    wholes[present], rest, squares = _moments(cells[row, node], sums, work)
                    tables[row, node, MEAN], tables[row, node, SQUARES] = rest, squares * step
                    present += 1
            # F ignores a shift, and means taken from a middling one keep their digits even beside 1e9 or an outlier.
            origin, present = _median(wholes[0], wholes[present // 2], wholes[present - 1]), 0
            for row in range(first, end):
                if tables[row, node, COUNT] > 0:
                    tables[row, node, MEAN] += wholes[present] - origin
                    present += 1


@inlined
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inlined
def _moments(cell: Sums, sums: NDArray[np.int64], work: Floats) -> tuple[float, float, float]:
    """The mean as a whole number and a remainder, and the centred sum of squares."""
    weight, total, squares = work[0], work[1], work[2]
    weights, totals, length = _read(cell, sums[0], weight), _read(cell, sums[1], total), _read(cell, sums[2], squares)
    size = weight[:weights].sum()
    origin, rest = 0.0, total[:totals].sum() / size
    for _ in range(2):  # The second round makes the mean exact wherever a float can hold it.
        shift = (origin + np.rint(rest)) - origin
        if shift == 0:
            break
        length = _add_multiple(squares, length, total, totals, -shift)
        totals = _add_multiple(total, totals, weight, weights, -shift)
        length = _add_multiple(squares, length, total, totals, -shift)
        origin, rest = origin + shift, total[:totals].sum() / size
    # No value is nearer the mean than the origin is, so this takes off half at most.
    return origin, rest, squares[:length].sum() - rest * rest * size


@inlined
def _read(cell: Sums, where: NDArray[np.int64], number: Expansion) -> int:
    length, worth = 0, 1.0
    for limb in cell[where[0] : where[0] + where[1]]:
        low = np.fmod(limb, 1 << 52)
        length = _add(number, _add(number, length, low * worth), (limb - low) * worth)
        worth *= 1 << where[2]
    return length


@inlined
def _add_multiple(number: Expansion, length: int, other: Expansion, others: int, factor: float) -> int:
    for part in other[:others]:
        product = part * factor
        length = _add(number, _add(number, length, fma(part, factor, -product)), product)
    return length


@inlined
def _add(number: Expansion, length: int, term: float) -> int:
    if term == 0:
        return length
    kept = 0
    for part in number[:length]:
        total = term + part
        taken = total - term
        number[kept] = lost = (term - (total - taken)) + (part - taken)
        term, kept = total, kept + (lost != 0)
    number[kept] = term
    return kept + 1
