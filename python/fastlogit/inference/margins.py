"""Average marginal effects, each with its gradient in the coefficients for the delta method."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.data.columns import Column, Scattered
from fastlogit.data.dataset import Dataset
from fastlogit.data.effects import Value, assemble
from fastlogit.data.encoding import TableEncoding, as_levels, value_of
from fastlogit.data.expressions.operations import has_objects
from fastlogit.data.expressions.tree import Source, differentiate, nodes
from fastlogit.data.flags import is_flag
from fastlogit.data.kinds import Kind
from fastlogit.inference.predictor import Predictor
from fastlogit.model.evaluator import Part


class Margin(NamedTuple):
    name: str
    effect: float
    gradient: Array  # NaN if the effect has no standard error.
    terms: list[str]  # Those of the column that it rests on.


class _Mean(NamedTuple):
    """The average probability, with one column set to one value."""

    value: float
    gradient: Array
    certain: Array  # The log-odds of the rows on a separated side, and 0 for the rest.


class Margins:
    def __init__(
        self, predictor: Predictor, data: Dataset, aliased: set[str], separated: set[str]
    ) -> None:
        self._predictor, self._data = predictor, data
        self._table: Any = data.table  # A model of a matrix has none, and asks for none.
        self._offset = data.named.get("offset", predictor.offset)  # Its column, if that is known.
        self._aliased, self._separated = aliased, separated
        self._terms, weights = predictor.encoding.terms, data.outcome.weights
        weights = np.ones(data.design.rows) if weights is None else weights
        self._shares = weights / weights.sum(dtype=float)
        self._part = predictor.part(data.design, data.outcome.offset)
        self._log_odds = predictor.outputs(self._part, probability=False)
        p = self._sigmoid(self._log_odds)
        self._density = self._shares * p * (1 - p)  # Each row's share of the mean of dp/dz.
        self._bend = self._density * (1 - 2 * p)  # And of its derivative.

    def __iter__(self) -> Iterator[Margin]:
        encoding, design = self._predictor.encoding, self._data.design
        if isinstance(encoding, TableEncoding):
            for k, name in enumerate(encoding.sources):
                yield from self._of_source(encoding, k, name)
            return
        sparse: Any = design.csr and design.csr.matrix(design.sparse_terms).tocsc()
        dense = [Column("", values) for values in design.dense_columns()]
        for k, slot in enumerate(np.arange(design.size)[design.slots][encoding.intercept :]):
            column: Column | Scattered
            if slot < design.dense_size:
                column = dense[slot - 1]
            else:
                entries = slice(*sparse.indptr[slot - design.dense_size :][:2])
                column = Scattered("", design.rows, sparse.indices[entries], sparse.data[entries])
            yield self._of_term(k + encoding.intercept, column, self._is_flag(k, column))

    def _of_source(self, encoding: TableEncoding, k: int, name: str) -> Iterator[Margin]:
        source = next(
            node
            for variable in encoding.variables
            for node in nodes(variable.expression)
            if isinstance(node, Source) and node.name == name
        )
        column = source.read(self._table)
        terms = [term for effect in encoding.effects_of(name) for term in effect.terms]
        is_plain = terms == [name] and self._offset != name
        kind = source.kind or Kind.of(column)
        if _is_used_as_objects(encoding, name, column):  # Such as periods, which are times too.
            yield self._unknown(name)
        elif levels := _levels(encoding, name, column, kind):
            base = self._mean(encoding, name, levels[0])
            for level in levels[1:]:
                changed = self._mean(encoding, name, level)
                yield self._change(f"{name}[T.{level}]", base, changed, terms)
        elif kind.type[0] in "mM":  # A time has no unit to take a slope in.
            yield self._unknown(name)
        elif (flag := self._is_flag(k, column)) and not (is_plain and name not in self._separated):
            off, on = (self._mean(encoding, name, value) for value in (0, 1))
            yield self._change(name, off, on, terms)
        elif is_plain:
            yield self._of_term(self._terms.index(name), column, flag)
        else:
            yield self._slope(encoding, name, terms)

    def _is_flag(self, k: int, column: Column | Scattered) -> bool:
        """Where the fit did not record it, the rows at hand must show both values."""
        if (flags := self._predictor.encoding.flags) is not None:
            return k in flags and is_flag(column)
        return is_flag(column) and 0 < int(np.count_nonzero(column.values)) < column.rows

    def _of_term(self, j: int, column: Column | Scattered, flag: bool) -> Margin:
        """Of a column that is one term, and nothing else."""
        name, coef = self._terms[j], self._predictor.coef[j]
        if name in self._aliased or name in self._separated:
            return self._unknown(name)
        if not flag:
            density, gradient = self._density.sum(), coef * self._bend_gradient
            gradient[j] += density
            return Margin(name, coef * density, gradient, [name])
        x = (column.dense() if isinstance(column, Scattered) else column).numbers()
        off, on = (self._sigmoid(self._log_odds + coef * np.subtract(v, x)) for v in (0.0, 1.0))
        density = self._shares * on * (1 - on)
        gradient = self._sums(self._part, density - self._shares * off * (1 - off))
        gradient[j] = density.sum()
        return Margin(name, self._shares @ (on - off), gradient, [name])

    def _change(self, name: str, base: _Mean, changed: _Mean, terms: list[str]) -> Margin:
        gradient = changed.gradient - base.gradient
        moved = {term for term, slope in zip(self._terms, gradient, strict=True) if slope}
        if not np.array_equal(base.certain, changed.certain):  # It rests on an infinite estimate.
            gradient *= np.nan
        return Margin(name, changed.value - base.value, gradient, [t for t in terms if t in moved])

    def _mean(self, encoding: TableEncoding, name: str, level: Any) -> _Mean:
        rows, offset = self._data.design.rows, self._data.outcome.offset
        column = Column(f"column {name!r}", np.broadcast_to(np.int8(0), rows), [level])
        number = Column(column.name, np.broadcast_to(level, rows))
        table = self._table.replaced(name, column if isinstance(level, str) else number)
        values = [
            value_of(v, column if v.is_column and v.levels else v.evaluate(table))
            if name in v.sources
            else value
            for v, value in zip(encoding.variables, self._values, strict=True)
        ]
        design = assemble(encoding.effects, values, rows, encoding.intercept)
        part = self._predictor.part(design, number.numbers() if self._offset == name else offset)
        log_odds = self._predictor.outputs(part, probability=False)
        p = self._sigmoid(log_odds)
        certain = np.where(np.isinf(log_odds), log_odds, 0) if self._separated else np.zeros(0)
        return _Mean(self._shares @ p, self._sums(part, self._shares * p * (1 - p)), certain)

    def _slope(self, encoding: TableEncoding, name: str, terms: list[str]) -> Margin:
        """By the product rule: for each variable that moves, a design with its slope instead."""
        rows, coef = self._data.design.rows, self._predictor.coef
        numeric = {
            term
            for effect in encoding.effects_of(name)
            for term in effect.terms
            if all(coding.values is None for coding in effect.codings)
        }
        if self._aliased.intersection(terms) or self._separated & numeric:
            return self._unknown(name)
        moves = np.full(rows, float(self._offset == name))  # The log-odds' slope.
        gradient = np.zeros(len(coef))
        for k, variable in enumerate(encoding.variables):
            if name not in variable.sources:
                continue
            _, slope = differentiate(variable.expression, self._table, repr(variable.name), name)
            if slope is None or variable.levels:  # The column is cut into steps or groups.
                return self._unknown(name)
            values = list(self._values)
            values[k] = [
                np.broadcast_to(s, rows) for s in (slope if isinstance(slope, list) else [slope])
            ]
            part = self._predictor.part(
                assemble(encoding.effects, values, rows, encoding.intercept), None
            )
            has_it = [False] * encoding.intercept + [
                any(coding.variable == k for coding in effect.codings)
                for effect in encoding.effects
                for _ in effect.terms
            ]
            moves += part.product(part.design.in_slots(coef * has_it))
            gradient += np.where(has_it, self._sums(part, self._density), 0)
        if not np.isfinite(moves).all():
            return self._unknown(name)
        gradient += self._sums(self._part, self._bend * moves)
        if self._separated.intersection(terms):
            gradient *= np.nan
        return Margin(name, self._density @ moves, gradient, terms)

    @cached_property
    def _values(self) -> list[Value]:
        encoding: Any = self._predictor.encoding
        return [value_of(v, v.evaluate(self._table)) for v in encoding.variables]

    @cached_property
    def _bend_gradient(self) -> Array:
        return self._sums(self._part, self._bend)

    def _unknown(self, name: str) -> Margin:
        return Margin(name, np.nan, np.full(len(self._terms), np.nan), [])

    def _sums(self, part: Part, values: Array) -> Array:
        """X' v, by term."""
        return part.transposed(values)[part.design.slots]

    def _sigmoid(self, log_odds: Array) -> Array:
        engine, out = self._part.engine, np.empty(len(log_odds))
        engine.module.sigmoid(log_odds, out, engine.threads)
        return out


def _is_used_as_objects(encoding: TableEncoding, name: str, column: Any) -> bool:
    """Whether code sees values that levels, which hold them as text, cannot stand for."""
    in_code = any(name in v.sources and not v.is_column for v in encoding.variables)
    return in_code and isinstance(column, Column) and has_objects(column)


def _levels(encoding: TableEncoding, name: str, column: Any, kind: Kind) -> list[Any]:
    """Those of a column that is not a quantity. The first is the reference: the level that a
    coding gives no value."""
    for coding in (coding for effect in encoding.effects_of(name) for coding in effect.codings):
        variable = encoding.variables[coding.variable]
        if variable.is_column and variable.sources == (name,) and coding.values is not None:
            levels, first = variable.levels or (), int(coding.values.any(axis=1).argmin())
            return [levels[first], *levels[:first], *levels[first + 1 :]]
    if isinstance(column, Column) and column.levels is not None:
        return as_levels(column.take(column.values >= 0)).sorted_levels()
    return [False, True] if kind.type == "b1" else []
