"""Several classes, with an equation for each. A row's contests are a row of a matrix by class.

The outcome's offset, if it has one, is float32 and rows by classes. It rules classes out.
"""

import itertools
from functools import partial
from typing import Any

import numpy as np
lazy from scipy.special import softmax

from fastlogit.common import Array
from fastlogit.data.outcome import Totals
from fastlogit.model.family import Curvature, Family, Null, Scores
lazy from fastlogit.model.evaluator import Part

_RULED_OUT = np.float32(-1e30)  # An infinity would make NaN of a row without weight.


class Softmax(Family):
    has_reference = has_ties = has_least_squares = True
    unit_move = 4.0

    def __init__(self, classes: int) -> None:
        self.equations = classes

    def null(self, part: Part, totals: Totals) -> Null:
        shares = totals.by_class / totals.weight
        fitted = shares if part.design.intercept else np.full(len(shares), 1 / len(shares))
        loss = float(-totals.by_class @ np.log(fitted))
        return Null(np.log(fitted / fitted[0]), loss, shares.min())

    def probabilities(self, part: Part, coef: Array) -> Array:
        if (offset := part.outcome.offset) is None:
            return part.kernel.predict_classes(coef, True)[0]
        return np.asarray(softmax(part.kernel.predict_classes(coef, False)[0] + offset, axis=1))

    def curvature(self, part: Part, coef: Array) -> Curvature:
        p = self.probabilities(part, coef)
        times = partial(part.kernel.softmax_product, p, part.outcome.weights)
        return Curvature(times, (p * (1 - p)).T * part.weights)

    def scores(self, part: Part, coef: Array) -> list[Scores]:
        by_class = enumerate(self.probabilities(part, coef).T)
        return [Scores(part, (p - (part.outcome.y == k)) * part.weights) for k, p in by_class]

    def least_squares(self, part: Part, coef: Array) -> tuple[Array, Array]:
        """The Hessian is a sum over pairs of classes, and the gradient over those with the
        label."""
        p, y, X = self.probabilities(part, coef).T, part.outcome.y, part.matrix()
        unit, blocks, residuals = np.eye(self.equations), [], []
        for k, m in itertools.combinations(range(self.equations), 2):
            residual = part.weights * ((y == m) * p[k] - (y == k) * p[m])
            root = np.sqrt(np.maximum(part.weights * p[k] * p[m], 1e-16 * abs(residual) + 1e-300))
            blocks.append(np.kron(unit[k] - unit[m], root[:, None] * X))
            residuals.append(residual / root)
        return np.vstack(blocks), np.concatenate(residuals)

    def contests(self, part: Part, coef: Array, offset: bool = False) -> tuple[Array, Any]:
        scores = part.kernel.predict_classes(coef, False)[0]
        return np.take_along_axis(scores, part.outcome.y[:, None].astype(int), 1) - scores, 1

    def open_contests(self, part: Part) -> Array:
        y, offset = part.outcome.y, part.outcome.offset
        rivals = (y[:, None] != np.arange(self.equations)) & (part.weights > 0)[:, None]
        return np.asarray(rivals if offset is None else rivals & (offset == 0))

    def only(self, part: Part, contests: Array) -> Part:
        allowed = contests & self.open_contests(part)
        allowed[np.arange(len(allowed)), part.outcome.y.astype(int)] = True
        return part.with_outcome(offset=np.where(allowed, np.float32(0), _RULED_OUT))
