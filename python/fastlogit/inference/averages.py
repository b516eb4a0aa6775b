"""Any family's average probabilities and slopes, with their gradients in the coefficients.

A link turns a row's scores into components: the event's probability, each class's, or that of lying
above each cut. All that follows is linear in those.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import softmax

from fastlogit.common import Array
from fastlogit.data.columns import Column, Scattered
from fastlogit.data.design import Design
from fastlogit.data.effects import Value, assemble
from fastlogit.data.encoding import TableEncoding, value_of
from fastlogit.data.expressions.tree import differentiate
from fastlogit.data.libraries import read_column
from fastlogit.data.structures import Members
from fastlogit.data.table import Table
from fastlogit.inference.predictor import Predictor
from fastlogit.inference.predictors import OrdinalPredictor
from fastlogit.model.evaluator import Part

# For one component: its value in each row, and for each score that it depends on, that score's
# number and the value's derivatives in the score and in the score's slope.
type Component = tuple[Array, list[tuple[int, Array, Array | None]]]


class Link:
    """The sigmoid of the one score."""

    def __init__(self, predictor: Any) -> None:
        self.predictor, self.width, self.size = (
            predictor,
            len(predictor.encoding.terms),
            len(predictor.terms),
        )
        self.slopes = np.atleast_2d(predictor.coef[..., : self.width])  # Equations by terms.

    @staticmethod
    def of(predictor: Predictor) -> Link:
        kind = (
            _Cuts
            if isinstance(predictor, OrdinalPredictor)
            else _Classes
            if predictor.outcomes
            else Link
        )
        return kind(predictor)

    def scores(self, part: Part) -> Array:
        """Scores by rows."""
        return np.atleast_2d(self.predictor.outputs(part, probability=False).T)

    def components(self, part: Part, scores: Array, moves: Array | None) -> Iterator[Component]:
        """Their values or, given the equations' slopes in some column, their slopes in it."""
        for k, z in enumerate(scores):
            part.engine.module.sigmoid(z, p := np.empty(len(z)), part.engine.threads)
            density = p * (1 - p)
            if moves is None:
                yield p, [(k, density, None)]
            else:
                yield (slope := density * moves[0]), [(k, slope * (1 - 2 * p), density)]

    def add(self, gradient: Array, score: int, by_term: Array) -> None:
        """From a gradient in one score's terms, to that in the reported coefficients."""
        gradient += by_term[:, self.width - self.size :]

    def outcomes(self, components: Array, total: Array | float) -> Array:
        """Along the second axis. `total` is what they add up to."""
        return components


class _Cuts(Link):
    def scores(self, part: Part) -> Array:
        return np.ascontiguousarray(self.predictor.above_cuts(part).T)

    def add(self, gradient: Array, score: int, by_term: Array) -> None:
        gradient[:, self.size - self.width + 1 :] += by_term[:, 1:]
        gradient[:, score] -= by_term[:, 0]

    def outcomes(self, components: Array, total: Array | float) -> Array:
        return -np.diff(components, axis=1, prepend=total, append=0)


class _Classes(Link):
    def __init__(self, predictor: Any) -> None:
        super().__init__(predictor)
        self.size *= len(self.slopes) - 1

    def components(self, part: Part, scores: Array, moves: Array | None) -> Iterator[Component]:
        p = softmax(scores, axis=0)
        lead: Any = None if moves is None else moves - (p * moves).sum(axis=0)
        for k, own in enumerate(p):
            pulls = [(e, own * ((e == k) - p[e])) for e in range(1, len(p))]
            if moves is None:
                yield own, [(e, pull, None) for e, pull in pulls]
            else:
                yield (
                    own * lead[k],
                    [(e, pull * lead[k] - own * p[e] * lead[e], pull) for e, pull in pulls],
                )

    def add(self, gradient: Array, score: int, by_term: Array) -> None:
        gradient[:, (score - 1) * self.width :][:, : self.width] += by_term


class Average(NamedTuple):
    """Groups by components. It is a weighted sum over rows, until the last has been added."""

    value: Array
    gradient: Array  # With a last axis of coefficients, unless no errors are wanted.


class Rows(NamedTuple):
    table: Table
    design: Design | None  # Unless it must be made from the table.
    offset: Array | None
    members: Members | None
    weights: Array
    groups: Array | None


class Scene:
    """A block of rows, as they are or with some columns set to one value."""

    def __init__(
        self,
        link: Link,
        encoding: TableEncoding,
        rows: Rows,
        groups: int,
        offset: Any,
        errors: bool,
    ) -> None:
        """`offset` names its column, if that is known."""
        self.link, self.encoding, self.rows = link, encoding, rows
        self._groups, self._offset, self._errors = groups, offset, errors

    def at(self, settings: Mapping[str, Any]) -> Scene:
        if not settings:
            return self
        rows, count = self.rows, len(self.rows.weights)
        table, offset, columns = rows.table, rows.offset, {}
        for name, value in settings.items():
            columns[name] = level = Column(
                f"column {name!r}", np.broadcast_to(np.int8(0), count), [value]
            )
            number = read_column([value], level.name, 1)
            number = number._replace(values=np.broadcast_to(number.values, count))
            table = table.replaced(name, level if isinstance(value, str) else number)
            offset = table.column(name).numbers() if self._offset == name else offset
        scene = Scene(
            self.link,
            self.encoding,
            rows._replace(table=table, design=None, offset=offset),
            self._groups,
            self._offset,
            self._errors,
        )
        scene.values = [
            value
            if columns.keys().isdisjoint(v.sources)
            else value_of(
                v, columns[v.sources[0]] if v.is_column and v.levels else v.evaluate(table)
            )
            for v, value in zip(self.encoding.variables, self.values, strict=True)
        ]
        return scene

    @cached_property
    def values(self) -> list[Value]:
        return [value_of(v, v.evaluate(self.rows.table)) for v in self.encoding.variables]

    @cached_property
    def part(self) -> Part:
        rows = self.rows
        return self.link.predictor.part(
            rows.design or self._assembled(self.values), rows.offset, rows.members
        )

    @cached_property
    def scores(self) -> Array:
        return self.link.scores(self.part)

    @cached_property
    def certain(self) -> Array:
        """The scores of the rows on a separated side, and 0 for the rest."""
        return np.where(np.isinf(self.scores), self.scores, 0)

    def mean(self) -> Average:
        return self._average(self.scores)

    def mean_with_term(self, j: int, column: Column | Scattered, value: float) -> Average:
        """With a column that is term `j`, and nothing else, set to a value. It makes no design."""
        change = value - (
            column.dense() if isinstance(column, Scattered) else column
        ).numbers().astype(float)

        def of_terms(values: Array) -> Array:
            sums = self._by_term(self.part, values)
            sums[:, j] = value * self._total(values)
            return sums

        return self._average(self.scores + self.link.slopes[:, j, None] * change, of_terms=of_terms)

    def slope_of_term(self, j: int) -> Average:
        """In such a column. With one equation, all of those are multiples of one average."""
        if len(slopes := self.link.slopes[:, j]) > 1:
            return self._average(
                self.scores, slopes[:, None], lambda values: self._in_term(j, self._total(values))
            )
        unit = self._unit_slope
        gradient = slopes[0] * unit.gradient
        if self._errors:
            gradient[..., j + self.link.size - self.link.width] += unit.value
        return Average(slopes[0] * unit.value, gradient)

    def slope(self, name: str) -> Average | None:
        """By the product rule: for each variable that moves, a design with its slope instead. None
        if the column is cut into steps or groups."""
        encoding, count, designs = self.encoding, len(self.rows.weights), []
        moves = np.full((len(self.link.slopes), count), float(self._offset == name))
        for k, variable in enumerate(encoding.variables):
            if name not in variable.sources:
                continue
            _, slope = differentiate(
                variable.expression, self.rows.table, repr(variable.name), name
            )
            if slope is None or variable.levels:
                return None
            values = list(self.values)
            values[k] = [
                np.broadcast_to(s, count) for s in (slope if isinstance(slope, list) else [slope])
            ]
            part = self.link.predictor.part(self._assembled(values), None)
            has_it = [False] * encoding.intercept + [
                any(coding.variable == k for coding in effect.codings)
                for effect in encoding.effects
                for _ in effect.terms
            ]
            designs.append((part, has_it))
            for own, coef in zip(moves, self.link.slopes, strict=True):
                own += part.product(part.design.in_slots(coef * has_it))

        def of_slopes(values: Array) -> Any:
            return sum(np.where(has_it, self._by_term(part, values), 0) for part, has_it in designs)

        return self._average(self.scores, moves, of_slopes) if np.isfinite(moves).all() else None

    def total(self, values: Array) -> Array:
        """Each group's weighted sum."""
        return self._total(self.rows.weights * values)

    @cached_property
    def _unit_slope(self) -> Average:
        return self._average(self.scores, np.ones((1, 1)), lambda _: 0)

    def _average(
        self, scores: Array, moves: Array | None = None, of_slopes: Any = None, of_terms: Any = None
    ) -> Average:
        """The last two give the sums over the rows of the terms' slopes, and of the terms."""
        link, weights = self.link, self.rows.weights
        shape = self._groups, len(scores)
        found = Average(np.empty(shape), np.zeros((*shape, link.size * self._errors)))
        for k, (values, pulls) in enumerate(link.components(self.part, scores, moves)):
            found.value[:, k] = self.total(values)
            for score, on_score, on_slope in pulls if self._errors else ():
                by_term = (
                    of_terms(weights * on_score)
                    if of_terms
                    else self._by_term(self.part, weights * on_score)
                )
                if on_slope is not None:
                    by_term += of_slopes(weights * on_slope)
                link.add(found.gradient[:, k], score, by_term)
        return found

    def _assembled(self, values: list[Value]) -> Design:
        return assemble(
            self.encoding.effects, values, len(self.rows.weights), self.encoding.intercept
        )

    def _total(self, values: Array) -> Array:
        groups = self.rows.groups
        return (
            values.sum(keepdims=True)
            if groups is None
            else np.bincount(groups, values, self._groups)
        )

    def _by_term(self, part: Part, values: Array) -> Array:
        """X' v, groups by terms."""
        groups = self.rows.groups
        sums = (
            part.kernel.transposed(values)[:, None]
            if groups is None
            else part.kernel.group_sums(values, groups, self._groups)
        )
        return np.asarray(sums[part.design.slots].T)

    def _in_term(self, j: int, by_group: Array) -> Array:
        return by_group[:, None] * (np.arange(self.link.width) == j)
