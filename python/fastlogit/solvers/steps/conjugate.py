"""Newton's step from Hessian-vector products, by SciPy's conjugate gradients. It moves the
coefficients that are off their kinks or want to be, and stops each at the next kink."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, cg

from fastlogit.common import Array
from fastlogit.model.evaluator import Evaluator, Part
from fastlogit.model.family import Curvature
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.loop import Proposal, Step
from fastlogit.solvers.objective import Objective, Point
from fastlogit.solvers.task import Run

type Linear = Callable[[Array], Array]

_MOST_WHITENED = 200  # Dense terms, which tend to be the nearly collinear ones.
_MANY_STEPS, _MANY_PRODUCTS, _MOST_PRODUCTS = 20, 100, 1000


class Conjugate(Step):
    """Unless `patient`, it hands over after many steps, or after a step of many products."""

    name = "conjugate gradients"

    def __init__(self, objective: Objective, run: Run, patient: bool) -> None:
        super().__init__(objective, run)
        self._patient, self._steps, self._products, self._last_decrement = patient, 0, 0, math.inf
        dense = objective.rows.sample.design.dense_size
        self._whitened = dense if dense <= _MOST_WHITENED else 1
        self._ridge = objective.penalty.pull(np.ones(objective.rows.sample.size))

    def propose(self, point: Point) -> Proposal | None:
        if not self._patient and (self._steps > _MANY_STEPS or self._products > _MANY_PRODUCTS):
            return None
        objective, penalty, tol = (
            self.objective,
            self.objective.penalty,
            self.objective.settings.tol,
        )
        total = _with_curvature(objective.rows, point.coef)
        of_data = total(_diagonal) + 1e-300
        pull = penalty.subgradient(point.coef, point.gradient)
        # A truncated step understates the decrement, so the gradient after it has to agree.
        bound = objective.decrement(pull @ (pull / self._sure_curvature(of_data)))
        if max(self._last_decrement / 10, bound) <= tol:
            return Proposal(0 * pull, 0, bound, settled=True)

        diagonal = of_data.ravel() + self._ridge
        size = objective.decrement(pull @ (pull / diagonal))
        # Under a lasso there may be more free terms than the rows can tell apart.
        damping = self._ridge + (penalty.l1 is not None) * min(size, 0.1) * diagonal
        free = (pull != 0) | ~penalty.at_kink(point.coef)
        free[list(penalty.held)] = False
        low, high, _ = penalty.piece(point.coef, -pull)
        self._steps, self._products = self._steps + 1, 0
        grams = total(_dense_grams) if self._whitened > 1 else ()
        step, left = np.zeros(len(pull)), pull  # The model's gradient at the end of the step.

        def times(v: Array) -> Array:
            self._products += 1
            return np.asarray(total(lambda _, curvature: curvature.times(v)) + damping * v)

        # Solve only as well as the quadratic model deserves, and no better than `tol` needs.
        accuracy = min(max(math.sqrt(size), 0.3 * tol / (bound or 1)), 0.25)
        for _ in range(4):
            root = self._root(grams, of_data.ravel() + damping, free)
            onward = _solve(times, -left, accuracy, *root)
            # Stopping many at their kinks can undo the gain. A shorter way stops fewer.
            for length in 0.25 ** np.arange(16):
                trial = (wanted := step + length * onward).clip(low - point.coef, high - point.coef)
                if trial @ (pull + (slope := pull + times(trial))) <= step @ (pull + left):
                    step, left, free = trial, slope, free & (trial == wanted)
                    break
            if length == 1 and (trial == wanted).all():
                break
        if not pull @ step < 0:
            step = (-pull / diagonal).clip(low - point.coef, high - point.coef)
        self._last_decrement = objective.decrement(-pull @ step)
        return Proposal(step, self._last_decrement)

    def _sure_curvature(self, of_data: Array) -> Array:
        """Iterative steps are slow to notice terms that are nearly collinear, which leaves them
        only the penalty's curvature. And what exceeds the intercept's may come from an outlying
        row."""
        trusted = np.where(np.arange(of_data.shape[1]) < self._whitened, 1, 1e-8) * of_data
        least = np.maximum(np.minimum(trusted, of_data[:, :1]), 1e-16 * of_data)
        return np.maximum(least.ravel(), self._ridge)

    def _root(self, grams: Any, diagonal: Array, free: Array) -> tuple[Linear, Linear]:
        """R' and R, where R' H R is about the identity on the free coefficients."""
        part, level = self.objective.rows.sample, self.objective.penalty.level
        scale, blocks = free / np.sqrt(diagonal), []
        for k, gram in enumerate(grams):
            at = k * part.design.size + np.arange(self._whitened)
            block = gram * scale[at] * scale[at, None]
            np.fill_diagonal(block, 1 + 1e-12)
            blocks.append((at, Cholesky(block)))

        def to_white(gradient: Array) -> Array:
            white: Array = scale * level(gradient)
            for at, factor in blocks:
                white[at] = factor.to_white(white[at])
            return white

        def from_white(white: Array) -> Array:
            step = white.copy()
            for at, factor in blocks:
                step[at] = factor.from_white(white[at])
            return level(scale * step)

        return to_white, from_white


def _with_curvature(
    rows: Evaluator, coef: Array
) -> Callable[[Callable[[Part, Curvature], Any]], Any]:
    """It totals a function of each part and its curvature, which only rows in memory can keep."""
    if rows is (sample := rows.sample):
        curvature = sample.family.curvature(sample, coef)
        return lambda function: function(sample, curvature)
    return lambda function: rows.total(
        lambda part: function(part, part.family.curvature(part, coef))
    )


def _diagonal(part: Part, curvature: Curvature) -> Array:
    return np.array(
        [np.append(part.kernel.moments(w)[1], curvature.own) for w in curvature.weights]
    )


def _dense_grams(part: Part, curvature: Curvature) -> Array:
    return np.array(list(map(part.dense().gram, curvature.weights)))


def _solve(
    times: Linear, goal: Array, accuracy: float, to_white: Linear, from_white: Linear
) -> Array:
    whitened = LinearOperator(
        (len(goal),) * 2, lambda v: to_white(times(from_white(v))), dtype=float
    )
    return from_white(cg(whitened, to_white(goal), rtol=accuracy, maxiter=_MOST_PRODUCTS)[0])
