"""Sums without rounding.

Weights and a continuous target become whole numbers of steps on a grid. Each row's products of them are cut into
limbs, each small enough that an int64 lane holds its sum over all rows. Sums are then the same in any order and on any
shards, one table can be taken from another, and no variance is exactly no variance.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.intrinsics import array_at, fma
from tallytree_core.kernel import kernel, subkernel
from tallytree_core.packing import Record

Floats = NDArray[np.float64]
Sums = NDArray[np.int64]
Ratio = tuple[int, int]
"""A numerator and a denominator."""

_MOST_DECIMALS = 15
_DECIMAL_STEPS = 2.0**50  # Below this, a decimal times its power of ten rounds to the right whole number.
_FACTORS, _PARTS = 3, 8
WORK_ROWS = _FACTORS + _PARTS + 1


class Extent(NamedTuple):
    """What it takes to hold some numbers exactly."""

    largest: float = 0.0
    lowest_bit: int = 1024
    decimals: int = 0

    @classmethod
    def of(cls, values: Floats) -> "Extent":
        return cls(*_measure(np.require(values, np.float64, ["C", "W", "A"])))

    def joined(self, other: "Extent") -> "Extent":
        return Extent(
            max(self.largest, other.largest), min(self.lowest_bit, other.lowest_bit), max(self.decimals, other.decimals)
        )


class Grid(NamedTuple):
    """Whole multiples, under 2 ** bits, of the step 2 ** exponent / 10 ** decimals."""

    exponent: int
    decimals: int
    bits: int

    @classmethod
    def holding(cls, extent: Extent, most_bits: int) -> "Grid":
        """A decimal grid where the numbers were written as decimals, so that ten times 0.1 is 1; else a binary one."""
        steps = extent.largest * 10.0**extent.decimals
        if extent.decimals <= _MOST_DECIMALS and steps < min(_DECIMAL_STEPS, 2.0**most_bits):
            return cls(0, extent.decimals, round(steps).bit_length())
        top = math.frexp(extent.largest)[1]
        exponent = max(extent.lowest_bit, top - most_bits)
        return cls(exponent, 0, top - exponent + (exponent > extent.lowest_bit))

    @property
    def step(self) -> Ratio:
        return 1 << max(self.exponent, 0), 10**self.decimals << max(-self.exponent, 0)

    def steps(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):  # The values of rows that are left out may lie off the grid.
            return np.asarray(np.rint(np.ldexp(values, -self.exponent) * 10.0**self.decimals))


class Sum(NamedTuple):
    """The sum of a product of factors, in `limbs` lanes from `lane` on, each worth 2 ** width times the one before."""

    factors: str
    lane: int
    limbs: int
    width: int


class Layout(Record):
    """The lanes of a cell of a cross-table. The factors are f, the frequency; w, the case weight; y, the target."""

    grids: dict[str, Grid]
    """A factor that has none is 1."""
    rows: int
    """No sum is over more rows."""

    @cached_property
    def sums(self) -> dict[str, Sum]:
        weights = ["f", "fw"] if "w" in self.grids else ["f"]
        powers = ["", "y", "yy"] if "y" in self.grids else [""]
        sums, lane = {}, 0
        for product in (weight + power for weight in weights for power in powers):
            factors = "".join(factor for factor in product if factor in self.grids)
            bits = sum(self.grids[factor].bits for factor in factors)
            # A product of k factors is held in 2 ** (k - 1) floats, and each adds a signed limb to every lane.
            width = min(56, 64 - self.rows.bit_length() - max(len(factors) - 1, 0))
            sums[product] = Sum(factors, lane, bits // width + 1, width)
            lane += sums[product].limbs
        return sums

    @cached_property
    def lanes(self) -> int:
        """Rounded up to a length that vector instructions add."""
        used = sum(each.limbs for each in self.sums.values())
        return 1 << (used - 1).bit_length() if used <= 8 else used + -used % 8

    def step(self, product: str) -> Ratio:
        steps = [self.grids[factor].step for factor in self.sums[product].factors]
        return math.prod(rise for rise, _ in steps), math.prod(run for _, run in steps)

    def totals(self, cells: Sums, product: str) -> Any:
        """One of each cell's sums, in steps, as lists of Python's integers. The last axis of `cells` is the lanes."""
        _, lane, limbs, width = self.sums[product]
        totals = cells[..., lane]
        for limb in range(1, limbs):
            totals = totals + (cells[..., lane + limb].astype(object) << limb * width)
        return totals.tolist()

    @cached_property
    def recipes(self) -> NDArray[np.int64]:
        """For each sum: its lane, limbs and width, the floats that its product takes, and its factors' numbers."""
        names = list(self.grids)
        recipes = np.full((len(self.sums), 8), -1)
        for recipe, (factors, *where) in zip(recipes, self.sums.values(), strict=True):
            exact = sum(self.grids[factor].bits for factor in factors) <= 53
            recipe[: 4 + len(factors)] = *where, 1 if exact else _PARTS, *map(names.index, factors)
        return recipes

    def terms(self, steps: Floats) -> Sums:
        """What rows add to their cells' lanes. `steps` is factors by rows."""
        rows = steps.shape[1]
        terms, work = np.zeros((rows, self.lanes), np.int64), np.empty((WORK_ROWS, rows))
        work[: len(self.grids)] = steps
        _write_terms(self.recipes, work, rows, terms.reshape(-1), self.lanes)
        return terms


@kernel
def _measure(values: Floats) -> tuple[float, int, int]:
    largest, least_bit, decimals, power = 0.0, math.inf, 0, 1.0
    patterns = values.view(np.int64)
    for i in range(values.size):
        size = abs(values[i])
        if size > 0:
            largest = max(largest, size)
            without_bit = abs(np.int64(patterns[i] & (patterns[i] - 1)).view(np.float64))
            least_bit = min(least_bit, size - without_bit if patterns[i] << 12 else size)
            while decimals <= _MOST_DECIMALS and np.rint(size * power) / power != size:
                decimals, power = decimals + 1, power * 10
    return largest, math.frexp(least_bit)[1] - 1 if largest else 1024, decimals


@subkernel
def write_terms(recipes: NDArray[np.int64], work: Floats, rows: int, terms: NDArray[np.int64], lanes: int) -> None:
    """Write what each of `rows` rows adds to its cell's `lanes`. The first rows of `work` hold the factors, in steps.

    A product is held exactly as a sum of floats, its parts, and each gives up a share of each limb. Spare lanes are
    left as they are.
    """
    limb = array_at(work[-1].ctypes.data, rows, np.int64)
    for recipe in recipes:
        product, parts = work[_FACTORS][:rows], 1
        first = work[max(recipe[4], 0)]
        for row in range(rows):
            product[row] = first[row] if recipe[4] >= 0 else 1.0
        for factor in recipe[5:]:
            if factor >= 0:
                for part in range(parts):
                    _multiply(work[_FACTORS + part][:rows], work[_FACTORS + parts + part], work[factor])
                parts = min(2 * parts, recipe[3])
        for number in range(recipe[1] - 1, -1, -1):
            for part in range(parts):
                _take_limb(work[_FACTORS + part], math.ldexp(1.0, number * recipe[2]), limb, part > 0)
            lane = terms[recipe[0] + number :]
            for row in range(rows):
                lane[np.uint64(row * lanes)] = limb[row]


_write_terms = kernel(write_terms)


@subkernel
def _multiply(part: Floats, error: Floats, factor: Floats) -> None:
    """Multiply `part` by `factor`, and keep what rounding lost."""
    for row in range(part.size):
        product = part[row] * factor[row]
        error[row] = fma(part[row], factor[row], -product)
        part[row] = product


@subkernel
def _take_limb(part: Floats, worth: float, limb: NDArray[np.int64], begun: bool) -> None:
    inverse = 1 / worth
    for row in range(limb.size):
        taken = np.rint(part[row] * inverse)
        part[row] -= taken * worth
        limb[row] = limb[row] * begun + np.int64(taken)
