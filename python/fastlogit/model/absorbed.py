"""The binomial family with an effect for each level of some factors. Its Hessian is that of the
terms alone, with the effects eliminated."""

from typing import Any

import numpy as np
lazy from scipy.special import expit

from fastlogit.common import Array
from fastlogit.data.design import Design
from fastlogit.data.outcome import Totals
from fastlogit.data.structures import Effects, Sets
from fastlogit.model.binomial import Binomial
from fastlogit.model.family import Null, Scores
lazy from fastlogit.model.evaluator import Part

FINAL_ACCURACY = 1e-7  # As in `families/absorbed.hpp`.
_EXACT = 1e-13


class Absorbed(Binomial):
    cancels_intercept, absorbs, has_least_squares = True, True, False

    def __init__(self, effects: Effects) -> None:
        self.own, self.effects = sum(effects.sizes), effects

    def null(self, part: Part, totals: Totals) -> Null:
        """The loss is that of one intercept. The start gives the first factor's levels about their
        own rates."""
        sets, outcome, own = Sets(self.effects.starts), part.outcome, np.zeros(self.own)
        weights = part.weights * (totals.rows / totals.weight)
        events, all_rows = sets.reduced(np.add, weights * outcome.y), sets.reduced(np.add, weights)
        rate = totals.events / totals.weight
        own[: len(events)] = np.log(
            (events + rate / 2) / (np.maximum(all_rows - events, 0) + (1 - rate) / 2)
        )
        if outcome.offset is not None:
            own[: len(events)] -= sets.reduced(np.add, weights * outcome.offset) / np.maximum(
                all_rows, 1e-300
            )
        return Null(np.zeros(1), super().null(part, totals).loss, rate, own)

    def fitted(self, part: Part, coef: Array) -> tuple[Array, Array, Array]:
        """Each row's probability, weighted residual and curvature."""
        z, y = self.contests(part, coef, True)[0], part.outcome.y
        p, q = expit(z), expit(-z)
        return p, part.weights * (y * q - (1 - y) * p), part.weights * p * q

    def within(
        self,
        part: Part,
        weights: Array,
        target: Array | None = None,
        accuracy: float = FINAL_ACCURACY,
    ) -> tuple[Array, Array]:
        """The factors' effects on each term, and the Gram matrix of what they leave. The `target`
        has the intercept's place."""
        target = np.zeros(len(weights)) if target is None else target
        weights, target = (np.ascontiguousarray(values, float) for values in (weights, target))
        return part.kernel.within(self.effects, weights, target, accuracy)

    def left_of_terms(self, part: Part, curvature: Array) -> Part:
        """A design of what the factors leave of each term."""
        effects, unit = self.within(part, curvature, accuracy=1e-10)[0], np.eye(part.design.size)
        columns = (
            part.product(unit[j]) - self.effects.product(effects[j]) for j in range(1, len(unit))
        )
        return part.plain(Design(part.design.rows, columns=tuple(columns)))

    def scores(self, part: Part, coef: Array) -> list[Scores]:
        _, residuals, curvature = self.fitted(part, coef)
        return [Scores(self.left_of_terms(part, curvature), residuals)]

    def gram(self, part: Part) -> Array:
        return self.within(part, part.weights, accuracy=_EXACT)[1]

    def unexplained(self, part: Part, values: Array) -> Array:
        return np.asarray(values - self.effects.product(self._effects_on(part, values)))

    def completed(self, part: Part, coef: Array) -> Array:
        coef = np.pad(coef, (0, part.size - len(coef)))
        coef[part.design.size :] -= self._effects_on(part, self.contests(part, coef)[0])
        return coef

    def contests(self, part: Part, coef: Array, offset: bool = False) -> tuple[Array, Any]:
        z, signs = super().contests(part, coef, offset)
        return z + self.effects.product(coef[part.design.size :]), signs

    def _effects_on(self, part: Part, values: Array) -> Array:
        bare = part.plain(Design(len(values)))
        return np.asarray(self.within(bare, part.weights, values, _EXACT)[0][0])
