"""The tree as one SELECT that adds `node` and `predicted` to a table's columns."""

import math
import sys
from collections.abc import Callable, Iterator
from typing import get_args

from sqlglot import exp

from tallytree_core.export.branches import missing_numbers, missing_ranges, native, tests_then_default, widened
from tallytree_core.scoring.regions import Listed, Region
from tallytree_core.scoring.structure import children_of, free_names
from tallytree_core.table.labels import has_code_as_label
from tallytree_schemas.base import Value
from tallytree_schemas.errors import InvalidRequest
from tallytree_schemas.trees import Dialect, Node, Tree, Variable

_ALIAS = "t"
_DEEPEST_CASE = 10  # SQLite's parser gives up not far beyond.
_EXACT_DIGITS = 15
_TINY, _HUGE = 1e-30, 1e30  # SQLite may misread the digits of a number beyond these.
_AS_JSON = {"postgres": "TO_JSON", "bigquery": "TO_JSON_STRING", "snowflake": "ARRAY_CONSTRUCT"}


def write(tree: Tree, dialect: str = "postgres", table: str | None = None) -> str:
    if dialect not in get_args(Dialect):
        raise InvalidRequest(f"dialect: choose one of {', '.join(get_args(Dialect))}.", field="dialect")
    return _Query(tree, dialect).select(table).sql(dialect, pretty=True, copy=False) + "\n"


class _Query:
    """Names and values enter only as sqlglot's identifiers and literals, which it quotes for the dialect."""

    def __init__(self, tree: Tree, dialect: str) -> None:
        self._tree = tree
        self._dialect = dialect
        self._children = children_of(tree.nodes)
        self._predictors = {predictor.name: predictor for predictor in tree.predictors}
        self._levels_per_case = math.ceil(max(node.depth for node in tree.nodes) / _DEEPEST_CASE)

    def select(self, table: str | None) -> exp.Select:
        tree = self._tree
        known = [tree.target.name, *self._predictors, *(decision.column for decision in tree.decisions)]
        names = free_names(["node", "predicted"], known)
        # Two CASEs, not one in a subquery, where `node` might turn out to be a column of the table's own.
        cases = [
            self._case(tree.nodes[0], lambda leaf: exp.Literal.number(leaf.id)),
            self._case(tree.nodes[0], self._prediction),
        ]
        added = [exp.Alias(this=case, alias=exp.to_identifier(name)) for case, name in zip(cases, names, strict=True)]
        return exp.Select(expressions=[exp.Star(), *added]).from_(self._table(table), copy=False)

    def _table(self, table: str | None) -> exp.Table:
        parts = [self._tree.dataset or "data"] if table is None else table.rsplit(".", 2)
        if not all(parts):
            raise InvalidRequest("table: give a name, schema.name or catalogue.schema.name.", field="table")
        named = dict(zip(("this", "db", "catalog"), map(self._identifier, reversed(parts)), strict=False))
        return exp.Table(**named, alias=exp.TableAlias(this=exp.to_identifier(_ALIAS)))

    def _identifier(self, name: str) -> exp.Identifier:
        if set(name) & set("\0`\\\n" if self._dialect == "bigquery" else "\0"):
            raise InvalidRequest(f"{name!r} cannot be a name in {self._dialect}.", field="dialect")
        return exp.Identifier(this=name, quoted=True)

    def _case(self, node: Node, result: Callable[[Node], exp.Expr]) -> exp.Expr:
        if node.split_predictor is None:
            return result(node)
        *arms, (_, otherwise) = (
            (tests, self._case(below, result)) for tests, below in self._arms(node, self._levels_per_case)
        )
        if not isinstance(otherwise, exp.Case) and all(then == otherwise for _, then in arms):
            return otherwise
        ifs = [exp.If(this=exp.and_(*tests, copy=False), true=then) for tests, then in arms]
        return exp.Case(ifs=ifs, default=otherwise)

    def _arms(self, node: Node, levels: int) -> Iterator[tuple[list[exp.Expr], Node]]:
        """The nodes so many levels below, each after the tests that lead to it. The first to pass is the right one."""
        if node.split_predictor is None or not levels:
            yield [], node
            return
        predictor = self._predictors[node.split_predictor]
        for region, child in tests_then_default(self._children[node.id], predictor):
            for tests, below in self._arms(child, levels - 1):
                yield [self._test(region, predictor), *tests] if region else tests, below

    def _test(self, region: Region, predictor: Variable) -> exp.Expr:
        tests: list[exp.Expr] = []
        if isinstance(region, Listed):
            blank = [""] if region.missing and predictor.column.type == "text" else []
            # DuckDB gives a list one type, so one double in it would widen a 4-byte column for all the others.
            apart = self._dialect == "duckdb" and predictor.column.type == "number"
            lists: dict[bool, list[exp.Expr]] = {}
            for operand in (self._operand(value, predictor) for value in (*region.values, *blank)):
                lists.setdefault(apart and "e" in operand.sql(), []).append(operand)
            for values in lists.values():
                column = self._comparable(predictor)
                tests.append(exp.In(this=column, expressions=values) if values[1:] else column.eq(values[0]))
        else:
            ends = [
                compare(this=self._comparable(predictor), expression=self._operand(end, predictor))
                for compare, end in ((exp.GT, region.gt), (exp.LTE, region.le))
                if end is not None
            ]
            tests.append(exp.and_(*ends, copy=False) if ends else self._column(predictor).is_(exp.null()).not_())
        if region.missing:
            tests.append(self._column(predictor).is_(exp.null()))
        return exp.or_(*tests, copy=False)

    def _stored(self, predictor: Variable) -> exp.Expr:
        # Unless it is qualified, SQLite takes the quoted name of an absent column for a string.
        return exp.Column(this=self._identifier(predictor.name), table=exp.to_identifier(_ALIAS))

    def _column(self, predictor: Variable) -> exp.Expr:
        column = self._stored(predictor)
        for marker in missing_numbers(predictor.column):
            column = exp.Nullif(this=column, expression=self._operand(marker, predictor))
        for low, high in missing_ranges(predictor.column):
            within = self._stored(predictor).between(self._operand(low, predictor), self._operand(high, predictor))
            column = exp.Case(ifs=[exp.If(this=within, true=exp.null())], default=column)
        return column

    def _comparable(self, predictor: Variable) -> exp.Expr:
        """The column in a form that compares exactly, whatever its collation or its spelling of dates."""
        column, kind = self._column(predictor), predictor.column.type
        if kind == "text" and predictor.column.labels:  # It may hold codes.
            column = self._codes_as_floats(column) if has_code_as_label(predictor.column) else exp.cast(column, "TEXT")
        if kind == "text" and self._dialect == "mysql":
            return exp.cast(exp.cast(column, exp.DataType.build("CHAR CHARACTER SET utf8mb4", "mysql")), "BINARY")
        if kind == "text" and self._dialect == "sqlite":
            return exp.Collate(this=column, expression=exp.var("BINARY"))
        return self._on_time_line(column) if kind in ("date", "datetime") else column

    def _codes_as_floats(self, column: exp.Expr) -> exp.Expr:
        """The number 1 as '1.0', since '1' may be another code's label. In JSON, only text has quotes."""
        json = exp.Anonymous(this=_AS_JSON.get(self._dialect, "JSON_ARRAY"), expressions=[column.copy()])
        text = exp.cast(column, "TEXT")
        is_done = exp.cast(json, "TEXT").like('%"%').or_(text.like("%.%"))
        return exp.case().when(is_done, text).else_(exp.DPipe(this=text, expression=exp.convert(".0")))

    def _operand(self, value: Value, predictor: Variable) -> exp.Expr:
        if predictor.column.type in ("date", "datetime"):
            # Bare text takes on the column's type in every dialect, be that a date, a time stamp or a zoned one.
            return self._on_time_line(self._literal(str(value).replace("T", " ")))
        literal = self._literal(value := native(value, predictor))
        if predictor.column.type != "number" or predictor.column.float32 or widened(value) == value:
            return literal
        return self._as_precise_as(self._stored(predictor), literal, widened(value))

    def _as_precise_as(self, column: exp.Expr, literal: exp.Expr, single: float) -> exp.Expr:
        """A database may widen a 4-byte column's 0.1 to compare it, and then find it greater than the literal 0.1."""
        if self._dialect == "postgres":
            return exp.Coalesce(this=literal, expressions=[column])  # It takes the column's type, if that is a float.
        if self._dialect == "mysql" or (self._dialect == "duckdb" and "e" in literal.name):
            is_double = exp.cast(exp.cast(column, "TEXT"), "DOUBLE").eq(column)
            return exp.Case(ifs=[exp.If(this=is_double, true=literal)], default=self._literal(single))
        return literal

    def _on_time_line(self, moment: exp.Expr) -> exp.Expr:
        return exp.Anonymous(this="JULIANDAY", expressions=[moment]) if self._dialect == "sqlite" else moment

    def _prediction(self, leaf: Node) -> exp.Expr:
        target = self._tree.target
        if target.categories is None:
            return self._float(leaf.mean or 0.0, as_double=True)
        if target.column.type in ("date", "datetime") and self._dialect != "sqlite":
            kind = "DATE" if target.column.type == "date" else "TIMESTAMP"
            return exp.cast(self._operand(leaf.predicted, target), kind)
        return self._literal(native(leaf.predicted, target))

    def _literal(self, value: Value) -> exp.Expr:
        if isinstance(value, float):
            return self._float(value, as_double=sum(map(str.isdigit, repr(value))) > _EXACT_DIGITS)
        if isinstance(value, str) and "\0" in value:
            raise InvalidRequest(f"SQL cannot hold the value {value!r}.", field="format")
        return exp.convert(value)

    def _float(self, value: float, as_double: bool) -> exp.Expr:
        """Without an exponent a literal is a decimal, and a long decimal may not convert to the nearest double."""
        if math.isinf(value) and self._dialect not in ("sqlite", "mysql"):
            return exp.cast(exp.Literal.string(repr(value)), "DOUBLE")
        if self._dialect == "sqlite" and 0 < abs(value) < math.inf and not _TINY <= abs(value) <= _HUGE:
            scale = 2.0**-64 if abs(value) < _TINY else 2.0**64  # A power of two changes no digit of a double.
            return exp.Mul(this=self._float(value / scale, True), expression=self._float(scale, True))
        # SQLite may read the shortest form one bit off, and spells infinity as too large a number. MySQL has none.
        form, infinity = (".17", "9e999") if self._dialect == "sqlite" else ("", repr(sys.float_info.max))
        digits = format(value, form).replace("inf", infinity)
        return exp.Literal(this=f"{digits}e0" if as_double and "e" not in digits else digits, is_string=False)
