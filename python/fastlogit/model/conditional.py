"""The conditional logit. A row's contest is with the closest row of the other outcome in its set.
Once that is decided the row leaves the set, and takes its event with it."""

from typing import Any

import numpy as np
lazy from scipy.special import gammaln

from fastlogit.common import Array
from fastlogit.data.outcome import Totals
from fastlogit.data.structures import Sets
from fastlogit.model.family import Curvature, Family, Null, Scores, differenced
lazy from fastlogit.model.evaluator import Part


class Conditional(Family):
    cancels_intercept, unit_move = True, 4.0

    def __init__(self, sets: Sets) -> None:
        self._sets = sets

    def null(self, part: Part, totals: Totals) -> Null:
        """Without an offset, every choice of a set's events is as likely as another."""
        sets, outcome = self._sets, part.outcome
        if outcome.offset is not None:
            return Null(np.zeros(1), None, 0.5)
        weights: Any = 1
        rows, present = np.diff(sets.starts), outcome.y
        if outcome.weights is not None:
            used, weights = outcome.weights > 0, sets.reduced(np.maximum, outcome.weights)
            rows, present = np.add.reduceat(used, sets.starts[:-1], dtype=np.intp), present & used
        events = np.add.reduceat(present, sets.starts[:-1], dtype=np.intp)
        logs = gammaln(1 + np.arange(rows.max() + 1))
        return Null(
            np.zeros(1),
            float(np.sum(weights * (logs[rows] - logs[events] - logs[rows - events]))),
            0.5,
        )

    def curvature(self, part: Part, coef: Array) -> Curvature:
        return differenced(part, coef, part.kernel.set_residuals(part.outcome, coef)[1])

    def scores(self, part: Part, coef: Array) -> list[Scores]:
        return [Scores(part, part.kernel.set_residuals(part.outcome, coef)[0])]

    def units(self, part: Part) -> Array:
        return self._sets.of_rows(np.arange(len(self._sets.starts) - 1))

    def gram(self, part: Part) -> Array:
        hessian = part.with_outcome(offset=None).evaluate(np.zeros(part.size), True).hessian
        return np.asarray(hessian * (part.weight / (hessian[0, 0] or 1)))

    def unexplained(self, part: Part, values: Array) -> Array:
        sets, used = self._sets, self.open_contests(part)
        means = sets.reduced(np.add, values * used) / np.maximum(sets.reduced(np.add, 1 * used), 1)
        return np.asarray((values - sets.of_rows(means)) * used)

    def contests(self, part: Part, coef: Array, offset: bool = False) -> tuple[Array, Any]:
        z = part.log_odds(coef) if offset else part.product(coef)
        sets, y, used = self._sets, part.outcome.y, self.open_contests(part)
        lowest_event = sets.of_rows(sets.reduced(np.minimum, np.where(used & y, z, np.inf)))
        highest_other = sets.of_rows(sets.reduced(np.maximum, np.where(used & ~y, z, -np.inf)))
        return np.where(used, np.where(y, z - highest_other, lowest_event - z), 0), 1

    def open_contests(self, part: Part) -> Array:
        sets, y, present = self._sets, part.outcome.y, part.weights > 0
        both = sets.reduced(np.logical_or, present & y) & sets.reduced(np.logical_or, present & ~y)
        return np.asarray(present & sets.of_rows(both))
