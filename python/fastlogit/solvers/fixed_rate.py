"""The textbook gradient step, `b += rate * X'(y - p) / sum(w)`, on the columns as given."""

import math

import numpy as np

from fastlogit.model.evaluator import Evaluator
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.loop import FINITE_MOVE
from fastlogit.solvers.objective import Objective, Point
from fastlogit.solvers.task import Baseline, Run, Settings, Solution, Stop

# A rate that is too large seldom overflows: the loss jumps about. This many steps without a new
# lowest loss end the attempt.
_PATIENCE = 100


def fixed_rate(rate: float, rows: Evaluator, baseline: Baseline, settings: Settings) -> Solution:
    objective = Objective(rows, settings, baseline.total_weight)
    run = Run(settings)
    run.took("gradient descent at a fixed rate")
    centre, scale = rows.sample.scaling

    def stop(reason: Stop) -> Solution:
        return run.stop(reason, point.coef, point.value - objective.penalty.value(point.coef))

    with np.errstate(all="ignore"):
        point = objective.at(0 * baseline.coef if settings.start is None else settings.start, True)
        run.record(point.coef, point.value)
        if not (point.finite and np.isfinite(point.hessian).all()):
            return stop(Stop.NOT_FINITE)
        hessian = Cholesky(point.hessian)
        lowest = math.inf
        since_lowest = 0
        while True:
            if _is_small(objective, point, hessian):  # By an old Hessian, so look again.
                hessian = Cholesky(objective.at(point.coef, True).hessian)
                if _is_small(objective, point, hessian):
                    if not hessian.regular:
                        return stop(Stop.SINGULAR if settings.pivot_floor else Stop.STALLED)
                    if (
                        objective.largest_move(point.coef, hessian.solve(point.gradient))
                        < FINITE_MOVE
                    ):
                        return stop(Stop.CONVERGED)
            if run.exhausted or since_lowest == _PATIENCE:
                rose = np.diff(run.objectives[-10:]).max(initial=0) > 1000 * point.noise
                return stop(
                    Stop.RATE if rose else Stop.ITERATIONS if run.exhausted else Stop.STALLED
                )
            # The step in the user's units, and then in standard coordinates.
            step = (
                -rate
                * (point.gradient * scale + centre * point.gradient[0])
                / baseline.total_weight
            )
            step[list(settings.penalty.held)] = 0
            step[0] += centre @ step
            next_ = objective.at(point.coef + step * scale)
            if not next_.finite:
                return stop(Stop.RATE)
            point = next_
            run.record(point.coef, point.value)
            lowest, since_lowest = (
                (point.value, 0) if point.value < lowest else (lowest, since_lowest + 1)
            )


def _is_small(objective: Objective, point: Point, hessian: Cholesky) -> bool:
    """With no exact step to end on, it takes a fifth of `tol` to be as close as other solvers."""
    return (
        objective.decrement(point.gradient @ hessian.solve(point.gradient))
        <= objective.settings.tol / 5
    )
