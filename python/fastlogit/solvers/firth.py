"""Firth's bias reduction: the likelihood times Jeffreys' prior, sqrt(det X'WX).

Its gradient is that of plain logistic regression after adding to each row half an event and half a
non-event, weighted by its leverage. The Hessian of those rows is close to the true one, and secant
updates supply the rest.
"""

import math
from collections import deque
from functools import partial

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.newton import descend, newton, newton_advance
from fastlogit.solvers.objective import Objective, Point, secant_update
from fastlogit.solvers.rows import Part, Rows, Sums, evaluate
from fastlogit.solvers.task import Baseline, Run, Settings, Stop, Summary


class FirthObjective(Objective):
    unit = 1.0  # The weight of one observation, which sets the strength of the prior.

    def sums(self, coef: Array, hessian: bool) -> Sums:
        loss, gradient, information = evaluate(self.rows, coef, True)
        self.hold(information)
        if not np.isfinite(information).all():
            return Sums(math.nan, gradient, information)
        factor = Cholesky(information, 1e-14)
        inverse = factor.inverse()
        inverse[list(self.settings.held)] = 0
        pull, curvature = self.rows.total(partial(_prior_sums, coef, self.unit * inverse, hessian))
        return Sums(
            loss - self.unit * factor.log_determinant() / 2,
            gradient + pull,
            information + curvature,
        )


def _prior_sums(
    coef: Array, inverse: Array, hessian: bool, part: Part
) -> tuple[Array, Array | float]:
    """The gradient and curvature of the added half rows. Slight curvature is not worth a pass."""
    leverage = part.kernel.quadratic_forms(inverse)
    p = part.probabilities(coef)
    variance = p * (1 - p)
    leverage *= variance
    worth_it = hessian and leverage.max(initial=0) > 0.05
    if part.outcome.weights is not None:
        leverage *= part.outcome.weights
    p -= 0.5
    p *= leverage
    return part.transposed(p), part.gram(variance * leverage) if worth_it else 0.0


def firth(rows: Rows, baseline: Baseline, settings: Settings, unit: float = 1) -> Summary:
    # Asking for the Hessian tightens the test on the last step, as linear convergence needs.
    settings = settings._replace(suspect_below=0, want_hessian=True)
    objective = FirthObjective(rows, settings, baseline.total_weight)
    objective.unit = unit
    run = Run(settings)
    secants: deque[tuple[Array, Array]] = deque(maxlen=4)

    def advance(point: Point, hessian: Cholesky, stretch: bool) -> Point | None:
        if lower := newton_advance(objective, run, point, hessian, stretch):
            secants.append((lower.coef - point.coef, lower.gradient - point.gradient))
            for step, change in secants if np.abs(secants[0][0]).max() < 0.3 else ():
                secant_update(lower.hessian, step, change)
        return lower

    with np.errstate(all="ignore"), serial_blas():
        point = objective.at(_start(rows, baseline, settings, unit), hessian=True)
        run.record(point.coef, point.loss)
        summary = descend(objective, point, run, advance)
    loss, _, information = evaluate(rows, summary.coef, True)
    stop = Stop.STALLED if summary.stop == Stop.FLAT else summary.stop
    return summary._replace(stop=stop, loss=loss, hessian=information)


def _start(rows: Rows, baseline: Baseline, settings: Settings, unit: float) -> Array:
    """A slight ridge is quick to fit, and keeps separated terms near where the prior will."""
    if settings.start is not None:
        return settings.start
    ridge = np.full(len(baseline.coef), 0.1 * unit)
    ridge[0] = 0
    return newton(
        rows, baseline, Settings(l2=ridge, held=settings.held, pivot_floor=0, suspect_below=0)
    ).coef
