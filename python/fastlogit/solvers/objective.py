"""The penalised objective, and the search along a step."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.solvers.rows import Rows, Sums, evaluate
from fastlogit.solvers.task import Settings


class Point(NamedTuple):
    coef: Array
    loss: float
    gradient: Array
    hessian: Any

    @property
    def finite(self) -> bool:
        return math.isfinite(self.loss) and bool(np.isfinite(self.gradient).all())

    @property
    def noise(self) -> float:
        """Two losses closer than this cannot be told apart."""
        return 1e-13 * abs(self.loss)


class Objective:
    """`settings.l2` holds one strength a coefficient or, after a change of basis, a matrix.
    Rows that are a sample bear their `share` of it."""

    def __init__(
        self, rows: Rows, settings: Settings, total_weight: float, share: float = 1
    ) -> None:
        if settings.l2 is not None:
            settings = settings._replace(l2=settings.l2 * share)
        self.rows, self.settings, self.total_weight = rows, settings, total_weight

    @property
    def free(self) -> Array:
        """Which coefficients may move."""
        free = np.ones(self.rows.sample.size, bool)
        free[list(self.settings.held)] = False
        return free

    def penalty(self, coef: Array, pull: Array | None = None) -> float:
        l1, l2 = self.settings.l1, self.settings.l2
        smooth = (
            0.0 if l2 is None else float(coef.dot(self.pull(coef) if pull is None else pull)) / 2
        )
        return smooth if l1 is None else smooth + float(l1.dot(np.abs(coef)))

    def pull(self, coef: Array) -> Array:
        """The gradient of the penalty's smooth part, which is linear."""
        l2, gauge = self.settings.l2, self.settings.gauge
        pull = 0 * coef if l2 is None else l2 * coef if l2.ndim == 1 else l2 @ coef
        if gauge is not None:
            pull += np.resize(gauge * coef.reshape(-1, len(gauge)).sum(axis=0), len(coef))
        return np.asarray(pull)

    def diagonal(self) -> Any:
        """Of the penalty's Hessian."""
        l2, gauge = self.settings.l2, self.settings.gauge
        return 0 if l2 is None else l2 if gauge is None else l2 + np.resize(gauge, len(l2))

    def at(self, coef: Array, hessian: bool = False) -> Point:
        return self.point(coef, self.sums(coef, hessian))

    def sums(self, coef: Array, hessian: bool) -> Sums:
        return evaluate(self.rows, coef, hessian)

    def point(self, coef: Array, sums: Sums) -> Point:
        """Adds the penalty. It takes over the Hessian."""
        l2 = self.settings.l2
        gauge = self.settings.gauge
        hessian = sums.hessian
        gradient = sums.gradient + (pull := self.pull(coef))
        if held := self.settings.held:
            gradient[list(held)] *= 0  # A NaN in a held column still shows.
        if hessian is not None:
            if l2 is not None and l2.ndim == 1:
                hessian[np.diag_indices(len(l2))] += l2
            elif l2 is not None:
                hessian += l2
            if gauge is not None:  # Raised as in `Objective::add_gauge`.
                least = hessian.diagonal().reshape(-1, len(gauge)).min(axis=0)
                gauge = np.maximum(gauge, 1e-3 * least * (gauge > 0))
                hessian += np.tile(np.diag(gauge), [len(coef) // len(gauge)] * 2)
            self.hold(hessian)
        return Point(coef, sums.loss + self.penalty(coef, pull), gradient, hessian)

    def hold(self, hessian: Array) -> None:
        if held := list(self.settings.held):
            hessian[held] = hessian[:, held] = 0
            hessian[held, held] = self.total_weight

    def decrement(self, point: Point, step: Array) -> float:
        return math.sqrt(max(-float(point.gradient @ step) / self.total_weight, 0.0))


class _Tangent(NamedTuple):
    length: float
    loss: float
    slope: float


def line_search(
    objective: Objective, point: Point, step: Array, stretch: bool, hessian: bool = True
) -> Point | None:
    """A lower point with its Hessian. The full step is taken if it descends. With `stretch`, the
    search goes on while the loss keeps falling, to cross the exponential tail of one row's loss."""
    first = low = _Tangent(0.0, point.loss, float(point.gradient @ step))
    high, length = None, 1.0
    for trial in range(60):
        next_ = objective.at(point.coef + length * step, hessian and trial == 0)
        here = _Tangent(length, next_.loss, float(next_.gradient @ step))
        # Where the losses differ by rounding alone, the slope tells an overshoot.
        allowance = point.noise if here.slope <= -0.5 * first.slope else -point.noise
        lower = next_.finite and (here.slope <= 0 or here.loss <= low.loss + allowance)
        if lower and here.slope >= (0.01 if stretch else 0.5 if high else 1) * first.slope:
            return next_ if trial == 0 or not hessian else objective.at(next_.coef, hessian)
        low, high = (here, high) if lower else (low, here)
        length = _between(low, high) if high else 4 * length
    return objective.at(point.coef + low.length * step, hessian) if low.length else None


def _between(low: _Tangent, high: _Tangent) -> float:
    """Where the tangents meet, which is right at the kink that an outlying row makes."""
    width = high.length - low.length
    if abs(high.loss - low.loss) <= 1e-13 * low.loss:
        return low.length + width / 2
    meeting = np.divide(low.loss - high.loss + high.slope * width, high.slope - low.slope)
    if not math.isfinite(meeting):
        return low.length + 1e-6 * width
    return low.length + min(max(float(meeting), 1e-12 * width), 0.999 * width)


def secant_update(hessian: Array, step: Array, change: Array) -> None:
    """BFGS, in place: makes the Hessian agree with how a step changed the gradient."""
    pull = hessian @ step
    if step @ change > 1e-3 * (step @ pull) > 0:
        hessian += np.stack([change, pull], 1) @ np.stack(
            [change / (step @ change), -pull / (step @ pull)]
        )
