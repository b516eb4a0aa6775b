"""The loss plus the penalty, and the search along a step."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.model.evaluator import Evaluator, Sums, evaluate
from fastlogit.solvers.task import Settings


class Point(NamedTuple):
    coef: Array
    value: float
    gradient: Array  # Of the smooth part, and zero for held coefficients.
    hessian: Any  # Likewise, if it was measured.

    @property
    def finite(self) -> bool:
        return math.isfinite(self.value) and bool(np.isfinite(self.gradient).all())

    @property
    def noise(self) -> float:
        """Two values closer than this cannot be told apart."""
        return 1e-13 * abs(self.value)


class Objective:
    is_sum_over_rows = True

    def __init__(self, rows: Evaluator, settings: Settings, total_weight: float) -> None:
        self.rows, self.settings, self.total_weight = rows, settings, total_weight
        self.penalty = settings.penalty

    def at(self, coef: Array, hessian: bool = False) -> Point:
        return self.point(coef, self.sums(coef, hessian))

    def sums(self, coef: Array, hessian: bool) -> Sums:
        return evaluate(self.rows, coef, hessian)

    def point(self, coef: Array, sums: Sums) -> Point:
        """Adds the penalty. It takes over the Hessian."""
        gradient = sums.gradient + self.penalty.pull(coef)
        gradient[list(self.penalty.held)] *= 0  # A NaN in a held column still shows.
        if sums.hessian is not None:
            self.penalty.add_to(sums.hessian, self.total_weight)
        return Point(coef, sums.loss + self.penalty.value(coef), gradient, sums.hessian)

    def slope(self, point: Point, step: Array) -> float:
        """By convexity the objective starts to fall at least this fast along the step."""
        l1, growth = self.penalty.l1, np.abs(point.coef + step) - np.abs(point.coef)
        return float(point.gradient @ step + (0 if l1 is None else l1 @ growth))

    def decrement(self, squared: Any) -> float:
        """From step' H step."""
        return math.sqrt(max(squared, 0.0) / self.total_weight)

    def move_bound(self, step: Array) -> float:
        """On any row's change in log-odds, where that is known without a pass."""
        if self.rows.known is None:
            return math.inf
        return self.rows.sample.family.unit_move * self.rows.known.radius * math.hypot(*step)

    def largest_move(self, coef: Array, step: Array, enough: float = 0) -> float:
        """Or a bound on it, if that is small enough."""
        if (bound := self.move_bound(step)) <= enough:
            return bound
        return self.rows.total(lambda part: part.kernel.largest_move(part.outcome, coef, step), max)


class _Tangent(NamedTuple):
    length: float
    value: float
    slope: float


def line_search(
    objective: Objective, point: Point, step: Array, stretch: bool = False, hessian: bool = True
) -> Point | None:
    """A lower point. The full step is taken if it descends. With `stretch`, the search goes on for
    as long as the objective keeps falling, which crosses a tail in a few passes."""
    penalty = objective.penalty
    first = low = _Tangent(0.0, point.value, objective.slope(point, step))
    high, length, room = None, 1.0, max(penalty.room(point.coef, step).min(), 1)
    for trial in range(60):
        next_ = objective.at(penalty.moved(point.coef, length * step), hessian and trial == 0)
        slopes = next_.gradient + (penalty.l1 is not None and penalty.piece(next_.coef, -step)[2])
        here = _Tangent(length, next_.value, float(slopes @ step))
        # Where the values differ by rounding alone, the slope tells an overshoot.
        allowance = point.noise if here.slope <= -0.5 * first.slope else -point.noise
        lower = next_.finite and (here.slope <= 0 or here.value <= low.value + allowance)
        levelled = here.slope >= (0.01 if stretch else 0.5) * first.slope
        if lower and (levelled or length == room or not (stretch or high)):
            return next_ if trial == 0 or not hessian else objective.at(next_.coef, hessian)
        low, high = (here, high) if lower else (low, here)
        length = _between(low, high) if high else min(4 * length, room)
    return (
        objective.at(penalty.moved(point.coef, low.length * step), hessian) if low.length else None
    )


def _between(low: _Tangent, high: _Tangent) -> float:
    """Where the tangents meet, which is right at the bend that an outlying row makes."""
    width = high.length - low.length
    if abs(high.value - low.value) <= 1e-13 * low.value:
        return low.length + width / 2
    meeting = np.divide(low.value - high.value + high.slope * width, high.slope - low.slope)
    if not math.isfinite(meeting):
        return low.length + 1e-6 * width
    return low.length + min(max(float(meeting), 1e-12 * width), 0.999 * width)
