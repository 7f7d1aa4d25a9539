"""From the exact sums in a cross-table's cells to the floats that the tests take.

A sum of squares about the mean is a small difference of huge sums, so it is worked out in long arithmetic first.
"""

from operator import truediv
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Layout
from tallytree_core.kernel import kernel, subkernel

Digits: TypeAlias = NDArray[np.int64]
"""A whole number in base 2 ** _BITS, lowest digit first. Digits are signed, and may await their carries."""

_BITS = 26
_BASE = float(1 << _BITS)


def as_floats(cells: NDArray[np.int64], starts: NDArray[np.int64], layout: Layout) -> NDArray[np.float64]:
    """Cells, categories by classes by lanes, as the tables of `group_categories`. Keys begin at `starts`."""
    if not layout.grids:
        return cells[:, :, 0].astype(np.float64)
    weight = "fw" if "w" in layout.grids else "f"
    sizes = {product: _in_steps(cells, layout, product) * truediv(*layout.step(product)) for product in ("f", weight)}
    if "y" not in layout.grids:
        return np.hstack(list(sizes.values()))
    tables = np.zeros((len(cells), 4))
    tables[:, :1], tables[:, 1:2] = sizes["f"], sizes[weight]
    sums = np.array([layout.sums[weight + power][1:] for power in ("", "y", "yy")])
    _centre(cells[:, 0], starts, sums, tables)
    tables[:, 3] *= truediv(*layout.step(weight))  # The target stays in steps, since F ignores its scale.
    return tables


def _in_steps(cells: NDArray[np.int64], layout: Layout, product: str) -> NDArray[np.float64]:
    _, lane, limbs, width = layout.sums[product]
    total = cells[:, :, lane].astype(np.float64)
    if limbs > 1:
        _sum_limbs(cells.reshape(-1, layout.lanes), np.array([lane, limbs, width]), total.reshape(-1))
    return total


@kernel
def _sum_limbs(cells: NDArray[np.int64], where: NDArray[np.int64], totals: NDArray[np.float64]) -> None:
    digits = np.empty(_digits_for(where), np.int64)
    for row in range(len(cells)):
        totals[row] = _rounded(digits, _read(cells[row], where, digits))


@kernel
def _centre(
    cells: NDArray[np.int64], starts: NDArray[np.int64], sums: NDArray[np.int64], tables: NDArray[np.float64]
) -> None:
    """Write each category's mean and centred sum of squares. `sums` locates the sums of w, w y and w y²."""
    work = np.empty((5, _digits_for(sums[0]) + 2 * _digits_for(sums[2])), np.int64)
    wholes = np.zeros(len(cells))
    for row in range(len(cells)):
        if tables[row, 0] > 0:
            wholes[row], tables[row, 2], tables[row, 3] = _moments(cells[row], sums, work)
    for key in range(len(starts) - 1):
        # F ignores a shift, and means taken from a middling one keep their digits even beside 1e9 or an outlier.
        origin = _middling(wholes[starts[key] : starts[key + 1]], tables[starts[key] : starts[key + 1]])
        for row in range(starts[key], starts[key + 1]):
            if tables[row, 0] > 0:
                tables[row, 2] += wholes[row] - origin


@subkernel
def _middling(means: NDArray[np.float64], table: NDArray[np.float64]) -> float:
    """The median of three of the categories that are present: the first and the last two."""
    first, middle, last, present = 0.0, 0.0, 0.0, 0
    for row in range(len(means)):
        if table[row, 0] > 0:
            first, middle = (first if present else means[row]), (last if present else means[row])
            last, present = means[row], present + 1
    return max(min(first, middle), min(max(first, middle), last))


@subkernel
def _moments(cell: NDArray[np.int64], sums: NDArray[np.int64], work: NDArray[np.int64]) -> tuple[float, float, float]:
    """The mean as a whole number and a remainder, and the centred sum of squares."""
    weight = work[0][: _read(cell, sums[0], work[0])]
    total = work[1][: _read(cell, sums[1], work[1])]
    squares = work[2][: _read(cell, sums[2], work[2])]
    size, rest = _rounded(weight, len(weight)), work[3]
    length = _clear(rest, max(len(weight) + len(squares), 2 * len(total)))
    _add_product(rest, weight, squares, 1)
    _add_product(rest, total, total, -1)
    centred = _rounded(rest, _carry(rest, length)) / size

    mean, remainder = 0.0, _rounded(total, len(total)) / size
    for _ in range(2):  # The second round makes the mean exact wherever a float can hold it.
        mean += np.rint(remainder)
        whole = work[4][: _spell(mean, work[4])]
        length = _clear(rest, max(len(total), len(whole) + len(weight)))
        for place in range(len(total)):
            rest[place] = total[place]
        _add_product(rest, whole, weight, -1)
        remainder = _rounded(rest, _carry(rest, length)) / size
    return mean, remainder, centred


@subkernel
def _digits_for(where: NDArray[np.int64]) -> int:
    return int((where[1] - 1) * where[2] // _BITS + 5)


@subkernel
def _read(cell: NDArray[np.int64], where: NDArray[np.int64], digits: Digits) -> int:
    """Spell the sum whose lane, limbs and width are `where`, and give its length."""
    length = _clear(digits, _digits_for(where) - 1)
    for limb in range(where[1]):
        value, bit = cell[where[0] + limb], limb * where[2]
        place, shift = bit // _BITS, bit % _BITS
        digits[place] += (value & (1 << _BITS) - 1) << shift
        digits[place + 1] += (value >> _BITS & (1 << _BITS) - 1) << shift
        digits[place + 2] += value >> 2 * _BITS << shift
    return _carry(digits, length)


@subkernel
def _spell(whole: float, digits: Digits) -> int:
    length = 0
    while whole:
        above = np.rint(whole * (1 / _BASE))
        digits[length] = np.int64(whole - above * _BASE)
        whole, length = above, length + 1
    return length


@subkernel
def _clear(digits: Digits, length: int) -> int:
    """Zero `length` digits and one more, for a carry."""
    for place in range(length + 1):
        digits[place] = 0
    return length + 1


@subkernel
def _add_product(total: Digits, a: Digits, b: Digits, sign: int) -> None:
    for i in range(len(a)):
        for j in range(len(b)):
            total[i + j] += sign * a[i] * b[j]


@subkernel
def _carry(digits: Digits, length: int) -> int:
    """Bring each digit within half the base of 0, which spells a number one way only. Gives its true length."""
    carry, used = 0, 0
    for place in range(length):
        value = digits[place] + carry
        carry = (value + (1 << _BITS - 1)) >> _BITS
        digits[place] = value - (carry << _BITS)
        used = place + 1 if digits[place] else used
    return used


@subkernel
def _rounded(digits: Digits, length: int) -> float:
    value = 0.0
    for place in range(length - 1, -1, -1):
        value = value * _BASE + digits[place]
    return value
