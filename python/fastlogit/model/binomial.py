"""Two outcomes: each row has a share of events, and is one contest."""

import math
from functools import partial
from typing import Any

import numpy as np
lazy from scipy.special import expit

from fastlogit.common import Array
from fastlogit.data.outcome import Totals
from fastlogit.model.family import Curvature, Family, Null, Scores
lazy from fastlogit.model.evaluator import Part


class Binomial(Family):
    has_least_squares = True

    def null(self, part: Part, totals: Totals) -> Null:
        events, others, rate = totals.events, totals.non_events, totals.events / totals.weight
        if not part.design.intercept:
            return Null(np.zeros(1), totals.weight * math.log(2), rate)
        loss = events * math.log1p(others / events) + others * math.log1p(events / others)
        return Null(np.array([math.log(events) - math.log(others)]), loss, rate)

    def probabilities(self, part: Part, coef: Array) -> Array:
        return part.kernel.predict(coef, part.outcome.offset, True)[0]

    def curvature(self, part: Part, coef: Array) -> Curvature:
        p = self.probabilities(part, coef)
        weights = p * (1 - p) * part.weights
        return Curvature(partial(part.kernel.hessian_product, weights), weights[None])

    def scores(self, part: Part, coef: Array) -> list[Scores]:
        return [Scores(part, (self.probabilities(part, coef) - part.outcome.y) * part.weights)]

    def least_squares(self, part: Part, coef: Array) -> tuple[Array, Array]:
        z, y = part.log_odds(coef), part.outcome.y
        p, q = expit(z), expit(-z)
        # A row far on the wrong side has a gradient, and a curvature that would underflow.
        residual = part.weights * ((1 - y) * p - y * q)
        root = np.sqrt(np.maximum(part.weights * p * q, 1e-16 * np.abs(residual) + 1e-300))
        return root[:, None] * part.matrix(), residual / root

    def contests(self, part: Part, coef: Array, offset: bool = False) -> tuple[Array, Any]:
        y = part.outcome.y
        signs = (y == 1).view(np.int8) - (y == 0).view(np.int8)
        return part.log_odds(coef) if offset else part.product(coef), signs
