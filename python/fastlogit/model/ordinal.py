"""Proportional odds, as `families/ordinal.hpp` sets it out. A row's contests are its two cuts."""

from typing import Any

import numpy as np
lazy from scipy.special import expit

from fastlogit.common import Array
from fastlogit.data.design import Design, Factor
from fastlogit.data.outcome import Totals
from fastlogit.data.structures import Ordered
from fastlogit.model.family import Curvature, Family, Null, Scores, differenced
lazy from fastlogit.model.evaluator import Part

_SIGNS = np.array([1, -1])  # A row lies above its lower cut, and below its upper one.


class Ordinal(Family):
    has_ties, unit_move = True, np.inf

    def __init__(self, levels: int, order: Ordered) -> None:
        self.own, self._levels, self._order = levels - 2, levels, order

    def null(self, part: Part, totals: Totals) -> Null:
        shares = totals.by_class / totals.weight
        above = np.log(np.cumsum(shares[::-1])[-2::-1] / np.cumsum(shares)[:-1])
        loss = float(-totals.by_class @ np.log(shares))
        return Null(above[:1], loss, 0.5, above[0] - above[1:])

    def curvature(self, part: Part, coef: Array) -> Curvature:
        cuts, z, _, u = self._sides(part, coef)
        weights = (cuts > 0) * expit(z) * expit(-z) * part.weights[:, None]
        by_cut = weights + (part.weights * u * (1 + u))[:, None]
        own = np.bincount(cuts.ravel(), by_cut.ravel(), self._levels)[2:]
        return differenced(part, coef, weights.sum(axis=1), own)

    def scores(self, part: Part, coef: Array) -> list[Scores]:
        cuts, _, residuals, u = self._sides(part, coef)
        found = [Scores(part, -residuals.sum(axis=1) * part.weights)]
        if self.own:
            by_cut = (residuals + _SIGNS * u[:, None]) * part.weights[:, None]
            terms = np.maximum(np.arange(self._levels, dtype=np.int32) - 2, 0)[:, None]
            values = (np.arange(self._levels) >= 2).astype(float)[:, None]
            factors = tuple(Factor(cuts[:, k], terms, values, by_cut[:, k]) for k in range(2))
            design = Design(len(cuts), sparse_terms=self.own, factors=factors)
            found.append(Scores(part.plain(design), np.ones(len(cuts)), has_intercept=False))
        return found

    def contests(self, part: Part, coef: Array, offset: bool = False) -> tuple[Array, Any]:
        rows = part.log_odds(coef) if offset else part.product(coef)
        cuts = self._order.cuts(part.outcome.y, self._levels)
        return (rows[:, None] - self._at_cuts(part, coef)[cuts]) * (cuts > 0), _SIGNS

    def open_contests(self, part: Part) -> Array:
        return np.asarray(
            (self._order.cuts(part.outcome.y, self._levels) > 0) & (part.weights > 0)[:, None]
        )

    def contest_gram(self, part: Part) -> Array:
        """With one side at a time, no row has a gap."""
        sides = (
            self.only(part, np.arange(2) == k).only(self.open_contests(part)[:, k])
            for k in range(2)
        )
        return np.asarray(
            sum(
                side.with_outcome(offset=None).evaluate(np.zeros(part.size), True).hessian
                for side in sides
            )
        )

    def only(self, part: Part, contests: Array) -> Part:
        left = contests & self.open_contests(part)
        decided = (~left @ np.array([1, 2])).astype(np.uint8)
        return part.with_outcome(structure=Ordered(decided))

    def _at_cuts(self, part: Part, coef: Array) -> Array:
        return np.append([0, 0], coef[part.design.size :])

    def _sides(self, part: Part, coef: Array) -> tuple[Array, Array, Array, Array]:
        """The cuts, their log-odds and residuals, and 1 / expm1(gap)."""
        cuts, z = self._order.cuts(part.outcome.y, self._levels), self.contests(part, coef, True)[0]
        gaps = np.diff(self._at_cuts(part, coef)[cuts])[:, 0]
        with np.errstate(over="ignore"):
            u = 1 / np.expm1(np.where((cuts > 0).all(axis=1), gaps, np.inf))
        return cuts, z, (cuts > 0) * _SIGNS * expit(-_SIGNS * z), u
