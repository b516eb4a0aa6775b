"""Predictions of the ordinal, conditional and absorbed models."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.special import expit

from fastlogit.common import Array
from fastlogit.data.groups import Groups, Levels
from fastlogit.data.structures import Members
from fastlogit.fitting.separation import Boundary
from fastlogit.inference.predictor import Predictor
from fastlogit.model.evaluator import Part


@dataclass(frozen=True)
class OrdinalPredictor(Predictor):
    """Its own coefficients are the cuts after the first, which is zero."""

    levels: tuple[Any, ...] = ()
    kind = "ordinal"

    @cached_property
    def terms(self) -> tuple[str, ...]:
        names = (str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in self.levels)
        return *map("|".join, itertools.pairwise(names)), *self.encoding.terms[1:]

    @property
    def outcomes(self) -> tuple[int, ...]:
        return (len(self.levels),)

    def reported(self, coef: Array) -> Array:
        return np.concatenate([-coef[:1], coef[self._width :] - coef[:1], coef[1 : self._width]])

    def moved(self, direction: Array) -> Array:
        found, cuts = self.reported(direction), len(self.levels) - 1
        found[:cuts] *= np.abs(found[:cuts]) > 1e-8 * abs(direction[0])
        return found

    def above_cuts(self, part: Part) -> Array:
        """Rows by cuts: the log-odds of lying above each."""
        z = self._at_cuts(part, self.coef, part.outcome.offset)
        for direction, tolerance in reversed(self.boundaries):
            side = self._at_cuts(part, direction)
            z = np.where(np.abs(side) > tolerance, np.copysign(np.inf, side), z)
        return self._where_determined(part, z)

    def outputs(self, part: Part, probability: bool) -> Array:
        if not probability:
            return super().outputs(part, probability)
        z = np.pad(self.above_cuts(part), ((0, 0), (1, 1)), constant_values=(np.inf, -np.inf))
        gaps = np.diff(np.r_[-np.inf, 0, self.coef[self._width :], np.inf])
        apart = np.where(np.isinf(z[:, 1:]) | np.isinf(z[:, :-1]), 1, -np.expm1(-np.abs(gaps)))
        return np.asarray(expit(z[:, :-1]) * expit(-z[:, 1:]) * apart)

    def _linear(
        self, part: Part, coef: Array, offset: Array | None = None, probability: bool = False
    ) -> Array:
        return super()._linear(part, np.append(0, coef[1:]), offset, probability)

    def _at_cuts(self, part: Part, coef: Array, offset: Array | None = None) -> Array:
        return np.asarray(
            super()._linear(part, coef, offset)[:, None] - np.append(0, coef[self._width :])
        )

    def _departure(self, part: Part, direction: Array) -> Array:
        return super()._linear(part, direction)


@dataclass(frozen=True)
class _Grouped(Predictor):
    """A model in which grouping columns take the intercept's place."""

    columns: tuple[str | None, ...] = ()  # Their names, where they were given by name.

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return self.encoding.terms[self.encoding.intercept :]

    def reported(self, coef: Array) -> Array:
        return coef[self.encoding.intercept : self._width].copy()


@dataclass(frozen=True)
class ConditionalPredictor(_Grouped):
    kind, option = "conditional", "conditional"

    def members(self, columns: list[tuple[str, Groups]]) -> Members:
        return Members((columns[0][1].codes,))

    def outputs(self, part: Part, probability: bool) -> Array:
        if not probability:
            return super().outputs(part, probability)
        codes, z = (
            part.outcome.structure.codes[0],
            self._linear(part, self.coef, part.outcome.offset),
        )
        for direction, tolerance in self.boundaries:  # Each rules out some of the rows left.
            side = np.where(np.isneginf(z), -np.inf, self._linear(part, direction))
            z[side < _largest(codes, side) - tolerance] = -np.inf
        odds = np.exp(z - _largest(codes, z))
        if self.undetermined:
            side = self._linear(part, self.undetermined.direction)
            odds[side < _largest(codes, side) - 2 * self.undetermined.tolerance] = np.nan
        return np.asarray(odds / np.bincount(codes, odds)[codes])

    def _affected(self, unseen: Array | None, members: Members | None) -> Array | None:
        if unseen is None or members is None:
            return unseen
        return np.isin(members.codes[0], members.codes[0][unseen])

    def _departure(self, part: Part, direction: Array) -> Array:
        """Only differences within a set mean anything, and x'b knows no sets."""
        return np.zeros(part.design.rows)


def _largest(codes: Array, values: Array) -> Array:
    """In each row's set."""
    found = np.full(codes.max(initial=0) + 1, -np.inf)
    np.maximum.at(found, codes, values)
    return found[codes]


@dataclass(frozen=True)
class AbsorbedPredictor(_Grouped):
    """Its own coefficients are the effects, one factor after another."""

    labels: dict[str, Array] = field(default_factory=dict)  # Each factor's levels.
    without_rows: Array = field(default_factory=lambda: np.zeros(0, int))  # Effects, by position.
    # Beyond it lie the rows that those in use leave undetermined, unless they are separated.
    unlinked: Boundary | None = None
    kind, option = "absorbed", "absorb"

    @property
    def may_give_nan(self) -> bool:
        return super().may_give_nan or self.unlinked is not None

    @cached_property
    def effects(self) -> dict[str, Levels]:
        values, signs = self.coef[self._width :].copy(), np.zeros(len(self.without_rows))
        for direction, _ in reversed(self.boundaries):
            own = direction[self._width + self.without_rows]
            signs = np.where(own, np.sign(own), signs)
        values[self.without_rows] = np.where(signs, np.copysign(np.inf, signs), np.nan)
        values.flags.writeable = False
        pieces = np.split(values, np.cumsum([len(own) for own in self.labels.values()])[:-1])
        return {
            name: Levels(own, piece)
            for (name, own), piece in zip(self.labels.items(), pieces, strict=True)
        }

    def members(self, columns: list[tuple[str, Groups]]) -> Members:
        codes, first = [], 0
        for levels, (name, groups) in zip(self.effects.values(), columns, strict=True):
            places = levels.of_rows(
                groups, name, strict=self.unseen != "nan"
            )  # None is a reference.
            codes.append(np.where(places < 0, -1, first + places))
            first += len(levels)
        return Members(tuple(codes))

    @property
    def group_names(self) -> tuple[str | None, ...]:
        return tuple(self.labels)

    def _linear(
        self, part: Part, coef: Array, offset: Array | None = None, probability: bool = False
    ) -> Array:
        total = sum(coef[self._width :].take(codes) for codes in part.outcome.structure.codes)
        if coef is self.coef and self.unlinked:
            direction, tolerance = self.unlinked
            total[np.abs(self._linear(part, direction)) > tolerance] = np.nan  # type: ignore[index]
        z = super()._linear(part, coef, offset) + total
        return np.asarray(expit(z) if probability else z)
