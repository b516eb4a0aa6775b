"""What a model remembers of its predictors, in order to read new rows as it read the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array, listing
from fastlogit.data.arrays import as_array, as_matrix, as_numbers
from fastlogit.data.columns import Column, Scattered, storable
from fastlogit.data.design import Design
from fastlogit.data.effects import Effect, Levels, Value, assemble, itself
from fastlogit.data.expressions.tree import Columns, Node, Source, evaluate
from fastlogit.data.sparse import is_sparse, sparse_design
from fastlogit.data.table import Table, is_table


def matrix_design(X: Any, intercept: bool) -> Design:
    if type(X) is not np.ndarray and is_sparse(X):
        return sparse_design(X, intercept)
    if is_table(X):
        if (table := Table.of(X)).matrix is None:
            effects = [itself(k, name) for k, name in enumerate(table.names)]
            values = [numeric_value(table.stored(name)) for name in table.names]
            return assemble(effects, values, table.rows, intercept)
        X = table.matrix
    matrix = as_matrix(X)
    return Design(len(matrix), intercept, matrix)


@dataclass(frozen=True)
class MatrixEncoding:
    """Columns known by their position."""

    width: int
    intercept: bool
    flags: tuple[int, ...] | None = None  # The columns that held only 0 and 1, if that is known.

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return ("Intercept",) * self.intercept + tuple(f"x{j}" for j in range(self.width))

    def design(self, X: Any) -> Design:
        design = matrix_design(X, self.intercept)
        if (width := design.size - 1) != self.width:
            hint = "; write a single row as [[...]]" if width == 1 else ""
            raise ValueError(f"X has {width} columns, not {self.width} as fitted{hint}")
        return design

    def as_table(self) -> TableEncoding:
        """For a table whose columns are named as the terms are."""
        names = self.terms[self.intercept :]
        variables = tuple(Variable(name, (name,), Source(name, None)) for name in names)
        effects = tuple(itself(k, name) for k, name in enumerate(names))
        return TableEncoding(self.intercept, variables, effects, self.flags)


class Variable(NamedTuple):
    """A column, or an expression of columns."""

    name: str
    sources: tuple[str, ...]
    expression: Node
    levels: tuple[Any, ...] | None = None  # Of a categorical.
    optional: tuple[str, ...] = ()  # The sources whose missing values it fills in, or tests for.

    @property
    def is_column(self) -> bool:
        return isinstance(self.expression, Source)

    def evaluate(self, table: Table) -> Column | Columns | Scattered:
        if isinstance(self.expression, Source):
            return self.expression.read(table)
        return evaluate(self.expression, table, repr(self.name))


@dataclass(frozen=True)
class TableEncoding:
    """Columns known by name, and the terms made of them."""

    intercept: bool
    variables: tuple[Variable, ...]
    effects: tuple[Effect, ...]
    flags: tuple[int, ...] | None = None  # The sources that held only 0 and 1, if that is known.
    keeps_blanks: bool = False  # In format version 1, blank text was a level like any other.

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return ("Intercept",) * self.intercept + tuple(t for e in self.effects for t in e.terms)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for v in self.variables for name in v.sources))

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The sources in which a missing value makes the row missing."""
        names = (name for v in self.variables for name in v.sources if name not in v.optional)
        return tuple(dict.fromkeys(names))

    @cached_property
    def is_plain(self) -> bool:
        """Whether the terms are the source columns as they stand."""
        numeric = all(v.is_column and v.levels is None for v in self.variables)
        return numeric and self.terms[self.intercept :] == self.sources

    def table(self, X: Any) -> Table:
        """An array will do where the terms are plain numeric columns, in their order."""
        if is_table(X):
            may_be_row = hasattr(type(X), "iloc") and X.ndim == 1 and X.name not in self.sources
            if may_be_row and any(name in X.index for name in self.sources):
                X = X.to_dict()  # One row, as from frame.iloc[0].
            return Table.of(X, self.keeps_blanks)
        if not is_sparse(X) and self.is_plain:
            matrix = as_matrix(X)
            if matrix.shape[1] == len(self.sources):
                return Table.of_matrix(matrix, self.sources)
        raise ValueError(f"X must be a data frame with the columns {listing(self.sources, 20)}")

    def in_one_piece(self, table: Table) -> Design | None:
        """The table's own matrix, if the terms are its columns."""
        if table.matrix is None or not self.is_plain or tuple(table.names) != self.sources:
            return None
        if self.had_booleans:  # The numbers in their place must be checked.
            return None
        return Design(table.rows, self.intercept, table.matrix)

    @cached_property
    def had_booleans(self) -> bool:
        kinds = (getattr(v.expression, "kind", None) for v in self.variables)
        return any(kind and kind.type == "b1" for kind in kinds)

    def design(self, values: Sequence[Any], rows: int) -> Design:
        """From the value of each variable."""
        coded = list(map(value_of, self.variables, values, strict=True))
        return assemble(self.effects, coded, rows, self.intercept)

    def reference(self, variable: int) -> int:
        """The position of the level that a coding gives no value, or else of the first."""
        codings = (c for effect in self.effects for c in effect.codings if c.variable == variable)
        return max(
            (int(c.values.any(axis=1).argmin()) for c in codings if c.values is not None), default=0
        )

    def effects_of(self, source: str) -> list[Effect]:
        return self._by_source[source][1]

    def variables_of(self, source: str) -> list[Variable]:
        return self._by_source[source][0]

    @cached_property
    def _by_source(self) -> dict[str, tuple[list[Variable], list[Effect]]]:
        found: dict[str, tuple[list[Variable], list[Effect]]] = {
            name: ([], []) for name in self.sources
        }
        for variable in self.variables:
            for name in variable.sources:
                found[name][0].append(variable)
        for effect in self.effects:
            for name in {s for c in effect.codings for s in self.variables[c.variable].sources}:
                found[name][1].append(effect)
        return found


type Encoding = MatrixEncoding | TableEncoding


def numeric_value(value: Column | Columns | Scattered) -> Value:
    if isinstance(value, Column):
        return [value.numbers()]
    return value if isinstance(value, Scattered) else [c.numbers() for c in value.by_field.values()]


def as_levels(value: Column | Scattered) -> Column:
    column = value.dense() if isinstance(value, Scattered) else value
    column.require_complete()
    column = column.coded()
    if set(map(type, column.levels or ())) <= {str, int, float, bool}:
        return column
    return column._replace(levels=list(map(storable, column.levels or ())))


def value_of(variable: Variable, value: Any) -> Value:
    if variable.levels is None:
        return numeric_value(value)
    found, positions = level_positions(variable, value)
    if positions.min(initial=0) < 0 and not set(found.used()) <= set(
        compress(found.levels or (), positions >= 0)
    ):
        found.require_among(dict.fromkeys(variable.levels))
    return Levels(found.values, np.maximum(positions, 0))


def level_positions(variable: Variable, value: Any) -> tuple[Column, Array]:
    """The value as levels, and the position of each among the variable's, or -1."""
    found, levels = as_levels(value), variable.levels or ()
    if value.values.dtype in (np.float16, np.float32):  # 0.1 is another number in each precision.
        narrow = value.values.dtype.type
        levels = tuple(float(narrow(v)) if isinstance(v, float) else v for v in levels)
    known = {level: k for k, level in enumerate(levels)}
    return found, np.array([known.get(level, -1) for level in found.levels or ()], np.intp)


def terms_of(label: object, encoding: Encoding) -> list[str]:
    """A term, an effect as the formula writes it, or the main effects of a column."""
    if (name := str(label)) in encoding.terms:
        return [name]
    if isinstance(encoding, TableEncoding):

        def sources(effect: Any) -> set[str]:
            return {s for c in effect.codings for s in encoding.variables[c.variable].sources}

        effects = [effect for effect in encoding.effects if effect.name == name]
        for wanted in {name}, set(name.split(":")):
            effects = effects or [e for e in encoding.effects if sources(e) == wanted]
        if effects:
            return [term for effect in effects for term in effect.terms]
    raise ValueError(
        f"the design has no term or factor {name!r}. It has {listing(encoding.terms, 20)}"
    )


def by_term(given: Any, encoding: Encoding, name: str, default: float) -> Array:
    """An option's number for each term but the intercept. It may be given for each term or each
    effect, or for some of them by name, in a mapping or a pandas series."""
    terms, effects = encoding.terms[encoding.intercept :], getattr(encoding, "effects", ())
    if isinstance(given, Mapping) or (hasattr(given, "iloc") and given.index.dtype.kind == "O"):
        named = {term: value for key, value in given.items() for term in terms_of(key, encoding)}
        if encoding.intercept and named.get("Intercept"):
            raise ValueError(f"{name} names the intercept, which it does not cover")
        given = [named.get(term, default) for term in terms]
    if (values := as_array(given, name)).dtype == object:
        values = np.array([default if value is None else value for value in values.flat]).reshape(
            values.shape
        )
    values = as_numbers(values, name).astype(float)
    if effects and values.shape == (len(effects),):
        return values.repeat([len(effect.terms) for effect in effects])
    if values.shape != (len(terms),):
        raise ValueError(f"{name} needs {len(terms)} numbers, one for each of {listing(terms)}")
    return values
