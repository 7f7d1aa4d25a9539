"""Sums without rounding.

Weights and a continuous target become whole numbers of steps on a grid. Each row's products of them are cut into
limbs, each small enough that an int64 lane holds its sum over all rows. Sums are then the same in any order and on any
shards, one table can be taken from another, and no variance is exactly no variance.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.packing import Record
from tallytree_core.intrinsics import fma
from tallytree_core.kernel import kernel

Ratio = tuple[int, int]
"""A numerator and a denominator."""

_MOST_DECIMALS = 15
_DECIMAL_STEPS = 2.0**50  # Below this, a decimal times its power of ten rounds to the right whole number.
_TERM_ROWS = 256


class Extent(NamedTuple):
    """What it takes to hold some numbers exactly."""

    largest: float = 0.0
    lowest_bit: int = 1024
    decimals: int = 0

    @classmethod
    def of(cls, values: NDArray[np.float64]) -> "Extent":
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

    def steps(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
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
        numerator = denominator = 1
        for factor in self.sums[product].factors:
            each, per = self.grids[factor].step
            numerator, denominator = numerator * each, denominator * per
        return numerator, denominator

    def total(self, cell: Sequence[int], product: str) -> int:
        """One of a cell's sums, in steps."""
        _, lane, limbs, width = self.sums[product]
        return cell[lane] if limbs == 1 else sum(cell[lane + limb] << limb * width for limb in range(limbs))

    def write_terms(self, steps: Mapping[str, NDArray[np.float64]], terms: NDArray[np.int64]) -> None:
        """Fill `terms`, rows by lanes, with what each row adds to its cell. `steps` has each factor for each row."""
        if terms.shape[1] != self.lanes or any(len(steps[factor]) != len(terms) for factor in self.grids):
            raise IndexError("the factors and the terms differ in shape")
        _write_terms(np.stack([steps[factor] for factor in self.grids]), self._recipes, terms)

    @cached_property
    def _recipes(self) -> NDArray[np.int64]:
        """For each sum: its lane, limbs and width, and the number of each factor, padded with -1."""
        names = list(self.grids)
        padded = ([*each[1:], *map(names.index, each.factors), -1, -1, -1, -1][:7] for each in self.sums.values())
        return np.array(list(padded), np.int64)


@kernel
def _measure(values: NDArray[np.float64]) -> tuple[float, int, int]:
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


@kernel
def _write_terms(factors: NDArray[np.float64], recipes: NDArray[np.int64], terms: NDArray[np.int64]) -> None:
    parts = np.empty((8, _TERM_ROWS))
    limbs = np.empty((terms.shape[1], _TERM_ROWS), np.int64)
    for start in range(0, len(terms), _TERM_ROWS):
        rows = min(_TERM_ROWS, len(terms) - start)
        limbs.fill(0)
        for recipe in recipes:
            parts[0].fill(1.0)
            held = 1
            for place in range(3, 7):
                if recipe[place] >= 0:
                    factor = factors[recipe[place]][start : start + rows]
                    for part in range(held):
                        _multiply(parts[part], parts[held + part], factor)
                    held = 1 << (place - 3)
            for part in range(held):
                for limb in range(recipe[1] - 1, -1, -1):
                    _take_limb(parts[part][:rows], math.ldexp(1.0, limb * recipe[2]), limbs[recipe[0] + limb])
        for row in range(rows):
            for lane in range(len(limbs)):
                terms[start + row, lane] = limbs[lane, row]


@kernel
def _multiply(part: NDArray[np.float64], error: NDArray[np.float64], factor: NDArray[np.float64]) -> None:
    """Multiply `part` by `factor`, and keep what rounding lost."""
    for row in range(factor.size):
        product = part[row] * factor[row]
        error[row] = fma(part[row], factor[row], -product)
        part[row] = product


@kernel
def _take_limb(part: NDArray[np.float64], worth: float, limb: NDArray[np.int64]) -> None:
    inverse = 1 / worth
    for row in range(part.size):
        taken = np.rint(part[row] * inverse)
        part[row] -= taken * worth
        limb[row] += np.int64(taken)
