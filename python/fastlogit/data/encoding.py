"""What a model remembers of its predictors, in order to read new rows as it read the first."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastlogit.common import Array, listing
from fastlogit.data.arrays import as_matrix
from fastlogit.data.columns import Categories, Column, as_categories, require_complete
from fastlogit.data.design import Design
from fastlogit.data.effects import Effect, Levels, Value, assemble
from fastlogit.data.sparse import is_sparse, sparse_design
from fastlogit.data.table import Table, is_table, numbers_of


def matrix_design(X: Any, intercept: bool) -> Design:
    if type(X) is not np.ndarray and is_sparse(X):
        return sparse_design(X, intercept)
    if is_table(X):
        if (table := Table.of(X)).matrix is None:
            return Design(table.rows, intercept, columns=tuple(map(table.numbers, table.names)))
        X = table.matrix
    matrix = as_matrix(X)
    return Design(len(matrix), intercept, matrix)


@dataclass(frozen=True)
class MatrixEncoding:
    """Columns known by their position."""

    width: int
    intercept: bool

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return ("Intercept",) * self.intercept + tuple(f"x{j}" for j in range(self.width))

    def design(self, X: Any) -> Design:
        design = matrix_design(X, self.intercept)
        if (width := design.size - 1) != self.width:
            hint = "; write a single row as [[...]]" if width == 1 else ""
            raise ValueError(f"X has {width} columns, not {self.width} as fitted{hint}")
        return design


class Variable(NamedTuple):
    """A column, or an expression of columns."""

    name: str
    sources: tuple[str, ...]
    expression: str | None = None
    levels: tuple[Any, ...] | None = None  # Of a categorical.


class Evaluator(Protocol):
    def __call__(self, variable: Variable, table: Table) -> Column | Mapping[Any, Array]: ...


@dataclass(frozen=True)
class TableEncoding:
    """Columns known by name, and the terms made of them."""

    intercept: bool
    variables: tuple[Variable, ...]
    effects: tuple[Effect, ...]
    evaluator: Evaluator | None = None  # Needed only if a variable has an expression.

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return ("Intercept",) * self.intercept + tuple(t for e in self.effects for t in e.terms)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for v in self.variables for name in v.sources))

    @cached_property
    def _is_plain(self) -> bool:
        """Whether the terms are the source columns as they stand."""
        numeric = not any(v.expression or v.levels for v in self.variables)
        return numeric and self.terms[self.intercept :] == self.sources

    def table(self, X: Any) -> Table:
        """An array will do where the terms are plain numeric columns, in their order."""
        if is_table(X):
            return Table.of(X)
        if not is_sparse(X) and self._is_plain:
            matrix = as_matrix(X)
            if matrix.shape[1] == len(self.sources):
                return Table.of_matrix(matrix, self.sources)
        raise ValueError(f"X must be a data frame with the columns {listing(self.sources, 20)}")

    def design(self, X: Any) -> Design:
        table = self.table(X)
        if table.matrix is not None and self._is_plain and tuple(table.names) == self.sources:
            return Design(table.rows, self.intercept, table.matrix)
        return self.design_of([self._evaluate(v, table) for v in self.variables], table.rows)

    def design_of(self, raw: list[Any], rows: int) -> Design:
        """From each variable's column, or mapping of columns."""
        return assemble(
            self.effects, list(map(_value, self.variables, raw, strict=True)), rows, self.intercept
        )

    def _evaluate(self, variable: Variable, table: Table) -> Any:
        if variable.expression and self.evaluator:
            return self.evaluator(variable, table)
        return table.column(variable.sources[0])


Encoding = MatrixEncoding | TableEncoding


def label_of(variable: Variable) -> str:
    return repr(variable.name) if variable.expression else f"column {variable.sources[0]!r}"


def categories_of(variable: Variable, column: Column) -> Categories:
    require_complete(column, label_of(variable))
    return as_categories(column, label_of(variable))


def _value(variable: Variable, raw: Any) -> Value:
    if variable.levels is None:
        columns = raw.values() if isinstance(raw, Mapping) else [raw]
        return [numbers_of(column, label_of(variable)) for column in columns]
    found = categories_of(variable, raw)
    known = {level: k for k, level in enumerate(variable.levels)}
    positions = np.array([known.get(level, -1) for level in found.levels], np.intp)
    if (positions < 0).any() and (unseen := np.flatnonzero(found.used() & (positions < 0))).size:
        raise ValueError(
            f"{label_of(variable)} has a level that the model does not know: "
            f"{listing(found.levels[k] for k in unseen)}. It knows {listing(variable.levels)}"
        )
    return Levels(found.codes, np.maximum(positions, 0))


def terms_of(label: object, encoding: Encoding) -> list[str]:
    """A term, an effect as the formula writes it, or the main effects of a column."""
    if (name := str(label)) in encoding.terms:
        return [name]
    if isinstance(encoding, TableEncoding):

        def sources(effect: Any) -> set[str]:
            return {s for c in effect.codings for s in encoding.variables[c.variable].sources}

        effects = [effect for effect in encoding.effects if effect.name == name]
        effects = effects or [e for e in encoding.effects if sources(e) == set(name.split(":"))]
        if effects:
            return [term for effect in effects for term in effect.terms]
    raise ValueError(
        f"the model has no term or factor {name!r}. It has {listing(encoding.terms, 20)}"
    )
