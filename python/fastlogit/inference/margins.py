"""Average marginal effects, each with its gradient in the coefficients for the delta method."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.columns import Categories, is_text
from fastlogit.data.dataset import Dataset
from fastlogit.data.design import Design
from fastlogit.data.encoding import TableEncoding, Variable, categories_of
from fastlogit.data.table import Table
from fastlogit.inference.predictor import Predictor


class Margins:
    """Each effect is a vector: its value, then its gradient."""

    def __init__(self, predictor: Predictor, data: Dataset) -> None:
        self._predictor, self._data = predictor, data
        weights = data.outcome.weights
        weights = np.ones(data.design.rows) if weights is None else weights
        self._shares = weights / weights.sum(dtype=float)

    def __iter__(self) -> Iterator[tuple[str, Array]]:
        encoding = self._predictor.encoding
        coef = self._predictor.coef
        table = self._data.table
        density, bend = self._derivatives()

        def linear(j: int) -> Array:
            return np.concatenate(
                [[coef[j] * density], coef[j] * bend + density * (np.arange(len(coef)) == j)]
            )

        if not isinstance(encoding, TableEncoding):
            yield from (
                (encoding.terms[j], linear(j)) for j in range(encoding.intercept, len(coef))
            )
            return
        assert table is not None
        for name in encoding.sources:
            variables = [v for v in encoding.variables if name in v.sources]
            effects = [
                e
                for e in encoding.effects
                if any(encoding.variables[c.variable] in variables for c in e.codings)
            ]
            if levels := _levels(table, name, variables):
                reference, *others = _reference_first(levels, encoding, variables)
                base = self._at_level(table, name, reference)
                for level in others:
                    yield f"{name}[T.{level}]", self._at_level(table, name, level) - base
            elif [effect.terms for effect in effects] == [(name,)]:
                yield name, linear(encoding.terms.index(name))
            else:
                yield name, self._slope(table, name, encoding, variables)

    def _derivatives(self) -> tuple[float, Array]:
        """The mean of dp/dz, and of its gradient."""
        part = self._predictor.part(self._data.design, self._data.outcome.offset)
        p = self._predictor.outputs(part, probability=True)
        density = self._shares * p * (1 - p)
        return float(density.sum()), part.transposed(density * (1 - 2 * p))[part.design.slots]

    def _at_level(self, table: Table, name: str, level: Any) -> Array:
        column: Any = np.broadcast_to(level, table.rows)
        if isinstance(level, str):
            column = Categories(np.broadcast_to(np.int8(0), table.rows), [level])
        return self._mean(table, name, column, self._shares)

    def _slope(
        self, table: Table, name: str, encoding: TableEncoding, variables: list[Variable]
    ) -> Array:
        """By central differences, kept within the column's range, where its transforms are defined.
        NaN if the column is cut into groups or steps, since it then has no slope."""
        x = table.numbers(name).astype(float)
        unit = np.minimum(x, x.std()) if x.min() > 0 else x.std()
        slopes = []
        for nudge in 1e-5 * unit, 2e-5 * unit:
            low = np.maximum(x - nudge, x.min())
            high = np.minimum(x + nudge, x.max())
            with np.errstate(divide="ignore", invalid="ignore"):
                shares = self._shares / (high - low)
            if (
                any(_is_stepped(encoding, v, table) for v in variables)
                or not np.isfinite(shares).all()
            ):
                return np.full(1 + len(encoding.terms), np.nan)
            slopes.append(
                self._mean(table, name, high, shares) - self._mean(table, name, low, shares)
            )
        smooth = abs(slopes[0][0] - slopes[1][0]) <= 1e-3 * abs(slopes[0][0]) + 1e-7 / x.std()
        return slopes[0] if smooth else slopes[0] * np.nan

    def _mean(self, table: Table, name: str, column: Any, shares: Array) -> Array:
        """The sum of shares * p and its gradient, with one column replaced."""
        encoding: Any = self._predictor.encoding
        changed = Table(
            {
                s: table.column(s) if is_text(table.column(s)) else table.series(s)
                for s in encoding.sources
            }
            | {name: column},
            table.rows,
        )
        design: Design = encoding.design(changed)
        part = self._predictor.part(design, self._data.outcome.offset)
        p = self._predictor.outputs(part, probability=True)
        weighted = shares * p
        return np.concatenate([[weighted.sum()], part.transposed(weighted * (1 - p))[design.slots]])


def _levels(table: Table, name: str, variables: list[Variable]) -> list[Any]:
    """Those of a column that is not a quantity."""
    column = table.column(name)
    if known := next((v.levels for v in variables if v.levels and not v.expression), None):
        return list(known)
    if is_text(column):
        return categories_of(Variable(name, (name,)), column).sorted_levels(name)
    return [False, True] if not isinstance(column, Categories) and column.dtype == bool else []


def _reference_first(
    levels: list[Any], encoding: TableEncoding, variables: list[Variable]
) -> list[Any]:
    """The reference is the level that a coding gives no value."""
    for coding in (coding for effect in encoding.effects for coding in effect.codings):
        variable = encoding.variables[coding.variable]
        if variable in variables and not variable.expression and coding.values is not None:
            first = int(coding.values.any(axis=1).argmin())
            return [levels[first], *levels[:first], *levels[first + 1 :]]
    return levels


def _is_stepped(encoding: TableEncoding, variable: Variable, table: Table) -> bool:
    if variable.levels or not (variable.expression and encoding.evaluator):
        return bool(variable.levels)
    return getattr(encoding.evaluator(variable, table), "dtype", None) == np.bool_
