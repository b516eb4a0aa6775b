"""A model's probabilities as SQL."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlogit.common import Array, listing, repeated
from fastlogit.data.encoding import TableEncoding, Variable
from fastlogit.data.expressions.bases import Basis
from fastlogit.data.expressions.opaque import Opaque
from fastlogit.data.expressions.tree import Node, Source, nodes
from fastlogit.data.kinds import TEXT, Kind
from fastlogit.inference.model import Model
from fastlogit.inference.predictor import Predictor
from fastlogit.serving.dialect import Dialect, case, joined, number, require_room
from fastlogit.serving.pieces import columns_of
from fastlogit.serving.sql_values import Values
from fastlogit.serving.summands import summands


def to_sql(fit: Model, dialect: str) -> str | dict[Any, str]:
    predictor = fit._predictor
    if predictor.option:
        raise ValueError(
            f"to_sql does not apply to {predictor.kind} models, whose probabilities need "
            + (
                "the other rows of a set"
                if predictor.kind == "conditional"
                else "a table of fixed_effects"
            )
        )
    if predictor.offset is True:
        raise ValueError("the offset was an array, which SQL cannot name: fit with offset='column'")
    query = _Query(predictor, Dialect(dialect))
    if not predictor.outcomes:
        return query.guarded(
            query.event(predictor.coef, [b.direction for b in predictor.boundaries])
        )
    found, size = {}, 0
    for label, sql in zip(
        fit.classes, query.levels() if predictor.kind else query.classes(), strict=True
    ):
        found[label] = query.guarded(sql)
        require_room(size := size + len(found[label]))
    return found


class _Query:
    def __init__(self, predictor: Predictor, dialect: Dialect) -> None:
        self._predictor, self._dialect = predictor, dialect
        encoding = predictor.encoding
        encoding = encoding if isinstance(encoding, TableEncoding) else encoding.as_table()
        if code := [
            v.name
            for v in encoding.variables
            if any(isinstance(n, Opaque) for n in nodes(v.expression))
        ]:
            raise ValueError(
                f"these terms run Python code, which has no form in SQL: {listing(code)}. Make "
                "each a column of the data"
            )
        if dialect.ignores_case and (alike := repeated(map(str.lower, encoding.sources))):
            raise ValueError(
                f"{dialect.name} cannot tell apart names that differ only in case: {listing(alike)}"
            )
        self._encoding, self._width = encoding, len(encoding.terms)
        self._values = Values(dialect, set(encoding.sources) - set(encoding.required))
        self._sources: dict[str, Source] = {}
        self._levels: dict[int, tuple[str, list[str]]] = {}
        self._defined: list[str] = []
        self._written: dict[int, tuple[Node, str]] = {}
        for k, variable in enumerate(encoding.variables):
            try:
                self._take_in(k, variable)
            except ValueError as error:
                raise ValueError(f"{variable.name!r} has no form in SQL: {error}") from None
        self._offset = [Source(predictor.offset, None)] if isinstance(predictor.offset, str) else []
        needed = [*map(self._sources.__getitem__, encoding.required), *self._offset]
        self._present = list(map(self._values.present, needed))

    def _take_in(self, k: int, variable: Variable) -> None:
        tree, levels = variable.expression, variable.levels
        if (
            isinstance(tree, Source)
            and not tree.kind
            and any(isinstance(v, str) for v in levels or ())
        ):
            tree = Source(tree.name, Kind(TEXT))
        self._sources |= {node.name: node for node in nodes(tree) if isinstance(node, Source)}
        value = self._values.of(columns_of(tree)[0] if isinstance(tree, Basis) else tree)
        if levels:
            self._levels[k] = self._values.beside(value, levels)
            self._defined.append(self._values.among(value, levels))
        elif not variable.is_column:
            self._defined.append(f"{value.sql} IS NOT NULL")

    def guarded(self, sql: str) -> str:
        """Nested, since only CASE promises an order of evaluation."""
        if undetermined := self._predictor.undetermined:
            sides = map(self._linear, np.atleast_2d(undetermined.direction))
            sql = case(
                [
                    (
                        joined(
                            "AND", (f"ABS({z}) <= {number(undetermined.tolerance)}" for z in sides)
                        ),
                        sql,
                    )
                ]
            )
        for tests in filter(None, (self._defined, self._present)):
            sql = case([(joined("AND", tests), sql)])
        return sql

    def event(self, coef: Array, directions: list[Array], sign: int = 1) -> str:
        """The sigmoid, unless the row lies on a separated side. The first boundary prevails."""
        branches = []
        for direction, boundary in zip(directions, self._predictor.boundaries, strict=True):
            side, tolerance = self._linear(sign * direction), number(boundary.tolerance)
            branches += [(f"{side} > {tolerance}", "1e0"), (f"{side} < -{tolerance}", "0e0")]
        return case(branches, f"(1e0 / (1e0 + {self._odds(-sign * coef, -sign)}))")

    def levels(self) -> Iterator[str]:
        """As a product, which loses no digits where both cuts are far below."""
        coef, boundaries = self._predictor.coef, self._predictor.boundaries

        def at_cut(vector: Array, k: int) -> Array:
            return np.append(
                vector[0] - np.append(0, vector[self._width :])[k], vector[1 : self._width]
            )

        def side(k: int, sign: int) -> str:
            return self.event(at_cut(coef, k), [at_cut(b.direction, k) for b in boundaries], sign)

        yield side(0, -1)
        for k, gap in enumerate(gaps := np.diff(np.append(0, coef[self._width :]))):
            if boundaries:
                yield f"({side(k, 1)} - {side(k + 1, 1)})"
            else:
                yield f"({side(k, 1)} * {side(k + 1, -1)} * {number(-math.expm1(-abs(gap)))})"
        yield side(len(gaps), 1)

    def classes(self) -> Iterator[str]:
        coef = self._predictor.coef
        allowed: list[list[str]] = [[] for _ in coef]  # Each boundary rules out some of those left.
        for direction, tolerance in self._predictor.boundaries:
            beaten = [
                joined(
                    "OR",
                    (
                        joined(
                            "AND", [*tests, f"{self._linear(other - own)} > {number(tolerance)}"]
                        )
                        for tests, other in zip(allowed, direction, strict=True)
                    ),
                )
                for own in direction
            ]
            allowed = [[*tests, f"NOT {out}"] for tests, out in zip(allowed, beaten, strict=True)]

        def if_allowed(k: int, sql: str) -> str:
            return case([(joined("AND", allowed[k]), sql)], "0e0") if allowed[k] else sql

        for k, own in enumerate(coef):
            others = (if_allowed(m, self._odds(coef[m] - own)) for m in range(len(coef)) if m != k)
            yield if_allowed(k, f"(1e0 / (1e0 + {joined('+', others)}))")

    def _odds(self, coef: Array, offset: int = 0) -> str:
        """Within limits, since some engines raise an error for an overflow or an underflow."""
        return self._dialect.fill(
            "EXP(GREATEST(LEAST(_a, 5e2), -5e2))", self._linear(coef, offset), as_written=True
        )

    def _linear(self, coef: Array, offset: int = 0) -> str:
        constant, *rest = summands(self._encoding, coef[: self._width, None])
        parts = [self._dialect.fill("CAST(_a AS DOUBLE)", number(constant.table[0]))[1:-1]]
        parts += [
            " * ".join([self._looked_up(factors, table), *map(self._number, numbers)])
            for factors, numbers, table in rest
            if table.any()
        ]
        if offset:
            parts += [f"{number(offset)} * {self._number(source)}" for source in self._offset]
        return f"({joined('+', parts)})"

    def _number(self, node: Node) -> str:
        if id(node) not in self._written:  # It keeps the node, so that no other gets its id.
            self._written[id(node)] = node, self._values.of(node).sql
        return self._written[id(node)][1]

    def _looked_up(self, factors: tuple[int, ...], table: Array) -> str:
        if not factors:
            return number(table[0])
        subject, levels = self._levels[factors[0]]
        pairs = zip(levels, table, strict=True)
        return case(
            ((level, self._looked_up(factors[1:], own)) for level, own in pairs if own.any()),
            "0e0",
            subject,
        )
