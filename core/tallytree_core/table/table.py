"""One version of a dataset: typed columns over immutable shards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, takewhile
from operator import eq
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table.dictionary import MISSING, Dictionary, count_distinct
from tallytree_core.table.lazy import lazy
from tallytree_core.table.numbering import recode
from tallytree_core.table.numerals import Numerals
from tallytree_core.table.shard import Codes, Shard, code_type
from tallytree_core.table.types.convert import null_places
from tallytree_core.table.values import NUMBERS, PLAIN, Spelling, parse
from tallytree_schemas.base import Answer
from tallytree_schemas.datasets import ColumnInfo, ColumnSpec
from tallytree_schemas.errors import InvalidRequest, UnknownColumn

_VAST = 1 << 16
"""Values, in all of a column's shards together."""
_LONG = 1 << 14
"""Rows, in a piece that repays the test for a shift."""


class Site(Answer, frozen=True):
    """Where a part's rows are, when they stay at a site. Its shard here is an outline: values and counts, no codes."""

    dataset: str
    name: str
    fingerprint: str
    """Of the site's files."""
    part: int = 0
    """The part's number at the site."""

    @property
    def whole(self) -> "Site":
        """The same for all of a site's parts."""
        return self.model_copy(update={"part": 0})


@dataclass(eq=False)
class Piece:
    """One column of one shard, typed: row r holds `values[codes[r]]`.

    `values` is in no order, and may repeat itself or hold several nulls, since "1" and "1.0" are read alike.
    """

    shard: Shard
    spec: ColumnSpec
    spelling: Spelling

    @lazy
    def values(self) -> pl.Series:
        column, spelling = self.shard.columns[self.spec.name], self.spelling
        stored, spec = column.stored, self.spec
        if isinstance(stored, Numerals) and spec.type in NUMBERS and spelling.decimal == "." and not spec.labels:
            return stored.completed(parse(stored.numbers(), spec, spelling), parse(stored.others, spec, spelling))
        return parse(column.written, spec, spelling)

    @lazy
    def codes(self) -> Codes:
        codes = self.shard.columns[self.spec.name].codes
        if codes.size != self.shard.rows:
            raise InvalidRequest("This dataset's rows stay at their sites. It can only be counted and trained on.")
        return codes

    @lazy
    def address(self) -> int:
        """Of `codes`, which stay there for as long as the piece is held."""
        return self.codes.ctypes.data

    @lazy
    def counts(self) -> NDArray[np.int64]:
        """Rows for each of `values`."""
        return self.shard.columns[self.spec.name].counts

    @lazy
    def physical(self) -> pl.Series:
        """`values`, with dates as the numbers that they are stored as."""
        return self.values.to_physical() if self.values.dtype.is_temporal() else self.values

    @lazy
    def floats(self) -> NDArray[np.float64]:
        """`physical`, with NaN for missing."""
        return self.physical.cast(pl.Float64).to_numpy()

    @lazy
    def plain(self) -> tuple[Any, ...]:
        """`physical` as Python objects. Meant for small dictionaries."""
        return tuple(self.physical.to_list())

    @lazy
    def ascending(self) -> slice | None:
        """The codes of the values that are not missing, if those are in ascending order."""
        nulls = self.values.null_count()
        first = nulls if nulls and self.values[0] is None else 0
        stretch = self.values.slice(first, len(self.values) - nulls)
        return slice(first, first + len(stretch)) if not stretch.has_nulls() and stretch.is_sorted() else None

    @lazy
    def repeats(self) -> bool:
        """Whether it spells some value in two ways."""
        return count_distinct([self.values]) < len(self.values) - self.values.null_count()

    @lazy
    def nulls(self) -> NDArray[np.intp]:
        """The codes that mean missing."""
        return null_places(self.values)

    @lazy
    def missing(self) -> int:
        return int(self.counts[self.nulls].sum()) if self.values.has_nulls() else 0


@dataclass(frozen=True)
class Part:
    """A shard, and how its file spelled numbers and dates. Parts are equal if they hold the same shard."""

    shard: Shard
    spellings: Mapping[str, Spelling] = field(default_factory=dict, compare=False)
    site: Site | None = field(default=None, compare=False)
    _pieces: dict[str, Piece] = field(default_factory=dict, repr=False, compare=False)

    @property
    def rows(self) -> int:
        return self.shard.rows

    def spelling(self, name: str) -> Spelling:
        return self.spellings.get(name, PLAIN)

    def spelled(self, name: str, **changes: object) -> "Part":
        """The same rows, with one column read another way."""
        new = self.spelling(name).model_copy(update=changes)
        return self if new == self.spelling(name) else Part(self.shard, {**self.spellings, name: new}, self.site)

    def piece(self, spec: ColumnSpec) -> Piece:
        """The column that `spec` names, read as its type."""
        piece = self._pieces.get(spec.name)
        if piece is None or (piece.spec is not spec and piece.spec != spec):
            piece = self._pieces[spec.name] = Piece(self.shard, spec, self.spelling(spec.name))
        return piece


_Coding: TypeAlias = tuple[Dictionary, list[Codes]]


class Column:
    """A column across all shards, under one dictionary. Nothing is read until it is needed."""

    def __init__(self, spec: ColumnSpec, parts: Sequence[Part], inherited: _Coding | None = None) -> None:
        """`inherited` is the dictionary before an append, whose codes stay, and the recodes of the first parts."""
        self.spec = spec
        self.name = spec.name
        self._parts = parts
        self._inherited = inherited

    @lazy
    def pieces(self) -> list[Piece]:
        return [part.piece(self.spec) for part in self._parts]

    @lazy
    def _coding(self) -> _Coding:
        earlier, recodes = self._inherited or (None, [])
        fresh = [piece.values for piece in self.pieces[len(recodes) :]]
        if earlier and not fresh:
            return earlier, recodes
        values = pl.concat(fresh, rechunk=True) if len(fresh) > 1 else fresh[0]
        dictionary, codes = earlier.extended(values) if earlier else Dictionary.numbering(values)
        bounds = pairwise(accumulate(map(len, fresh), initial=0))
        return dictionary, recodes + [codes[start:end] for start, end in bounds]

    @property
    def dictionary(self) -> Dictionary:
        return self._coding[0]

    @property
    def recodes(self) -> list[Codes]:
        """For each piece, the dictionary's code for each of the piece's own."""
        return self._coding[1]

    @lazy
    def counts(self) -> NDArray[np.int64]:
        """Rows for each code."""
        weights = np.concatenate([piece.counts for piece in self.pieces])
        return np.bincount(np.concatenate(self.recodes), weights, len(self.dictionary)).astype(np.int64)

    @lazy
    def order(self) -> NDArray[np.uint32]:
        """The codes from first category to last: in the declared order, else ascending, and missing last of all."""
        order = np.append(self.dictionary.ascending, MISSING).astype(np.uint32)
        if self.spec.order is None:
            return order
        declared = self.dictionary.values[order].cast(pl.Enum(self.spec.order), strict=False).to_physical()
        return order[declared.cast(pl.Float64).to_numpy().argsort(kind="stable")]

    @lazy
    def ranks(self) -> Codes:
        """Each code's place in `order`."""
        ranks = np.empty(self.order.size, code_type(self.order.size))
        ranks[self.order] = np.arange(self.order.size)
        return ranks

    def read_codes(self, start: int = 0) -> Codes:
        """The dictionary's code for each row from `start` on, in a new array."""
        dtype = code_type(len(self.dictionary))
        codes = np.empty(sum(part.rows for part in self._parts) - start, dtype)
        at = -start
        for piece, new_codes in zip(self.pieces, self.recodes, strict=True):
            end = at + piece.shard.rows
            if end > 0:
                _recode(piece.codes[max(-at, 0) :], new_codes.astype(dtype, copy=False), codes[max(at, 0) : end])
            at = end
        return codes

    def info(self) -> ColumnInfo:
        missing = sum(piece.missing for piece in self.pieces)
        return ColumnInfo(**self.spec.__dict__, distinct=self._distinct(), missing=missing)

    def _distinct(self) -> int:
        """A vast dictionary is not built for this alone: training needs none, and counts seldom do."""
        if self._inherited or self.spec.type == "text" or sum(len(piece.counts) for piece in self.pieces) <= _VAST:
            return len(self.dictionary) - 1
        return count_distinct([piece.values for piece in self.pieces])


def _recode(codes: Codes, new_codes: Codes, out: Codes) -> None:
    """Sorted values often keep their order and only shift, and adding is many times faster than looking up."""
    if len(codes) > _LONG and (np.diff(new_codes.astype(np.int64)) == 1).all():
        np.add(codes, new_codes[0], out=out, casting="unsafe")
    else:
        recode(codes, new_codes, out)


class Table:
    """Rows are those of `parts`, in order; there is always a part, if only an empty one. Immutable."""

    def __init__(self, specs: Sequence[ColumnSpec], parts: Sequence[Part], earlier: "Table | None" = None) -> None:
        self.specs = list(specs)
        self.parts = list(parts)
        self.rows = sum(part.rows for part in parts)
        inherited = earlier._codings(specs, parts) if earlier else {}
        self.columns = {spec.name: Column(spec, self.parts, inherited.get(spec.name)) for spec in specs}

    @lazy
    def sites(self) -> list[Site]:
        """The sites that hold the rows; none if they are stored here."""
        return [part.site for part in self.parts if part.site and part.site.part == 0]

    def column(self, name: str) -> Column:
        try:
            return self.columns[name]
        except KeyError:
            raise UnknownColumn.among(name, self.columns) from None

    def with_parts(self, parts: Sequence[Part], specs: Sequence[ColumnSpec] | None = None) -> "Table":
        """The next version: these rows and perhaps more. A column whose spec is unchanged keeps its codes."""
        return Table(self.specs if specs is None else specs, parts, self)

    def shards(self) -> list[tuple[int, "Table"]]:
        """Each part as a table of its own, after the number of its first row."""
        return self._shards if len(self.parts) > 1 else [(0, self)]

    @lazy
    def _shards(self) -> list[tuple[int, "Table"]]:
        starts = accumulate((part.rows for part in self.parts), initial=0)
        return [(start, Table(self.specs, [part])) for start, part in zip(starts, self.parts, strict=False)]

    def _codings(self, specs: Sequence[ColumnSpec], parts: Sequence[Part]) -> dict[str, _Coding]:
        """Of the columns that `specs` leaves unchanged, for the parts with which both tables start."""
        shared = sum(takewhile(bool, map(eq, parts, self.parts)))
        olds = ((self.columns.get(spec.name), spec) for spec in specs)
        same = (old for old, spec in olds if old and (old.spec is spec or old.spec == spec))
        return {column.name: (column.dictionary, column.recodes[:shared]) for column in same}
