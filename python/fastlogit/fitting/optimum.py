"""The optimum, or its limit. A solver says only why it stopped; this finds the cause, removes it
and carries on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.fitting.basis import Basis, find_basis
from fastlogit.fitting.separation import Boundary, find_separation
from fastlogit.model.evaluator import Evaluator, evaluate
from fastlogit.solvers.task import Baseline, Settings, Solution, Solver, Stop

# An intercept this large may be cancelling a column that is constant but for rounding.
HUGE_INTERCEPT = 1e9


@dataclass(slots=True)
class Optimum:
    # In the coordinates of `basis.rows`, but for its path. The history covers every run.
    solution: Solution
    basis: Basis
    coef: Array  # Finite, in the standard coordinates of the rows as given.
    aliased: tuple[int, ...] = ()
    null: tuple[Array, ...] = ()  # For each aliased term, coefficients that change no row.
    boundaries: tuple[Boundary, ...] = ()
    at_bound: tuple[int, ...] = ()

    @property
    def converged(self) -> bool:
        return self.solution.stop == Stop.CONVERGED

    @property
    def direction(self) -> Array:
        """One that separates, with earlier boundaries weighing more."""
        direction = np.zeros(len(self.coef))
        for boundary in self.boundaries:
            direction = 10 * direction + boundary.direction
        return direction

    def far_along(self, log_odds: float) -> Array:
        """Finite coefficients that give separated rows about these log-odds, or more."""
        return self.coef + log_odds * self.direction

    def hessian(self) -> Array:
        """Of the loss, in the coordinates of `basis.rows`."""
        known = self.solution.hessian
        return (
            evaluate(self.basis.rows, self.solution.coef, True).hessian if known is None else known
        )

    def stopped(self, why: Stop) -> Optimum:
        return replace(self, solution=self.solution._replace(stop=why))


def find_optimum(
    solver: Solver,
    rows: Evaluator,
    baseline: Baseline,
    settings: Settings,
    first: Solver | None = None,
) -> Optimum:
    """A `first` solver makes the first run."""
    solution = (first or solver)(rows, baseline, settings)
    centre, scale = rows.sample.scaling
    last_equation = (rows.sample.equations - 1) * len(scale)
    fixed = tuple(j - last_equation for j in settings.penalty.held if j >= last_equation)
    optimum = Optimum(solution, Basis(rows, fixed), solution.coef)
    is_free = not settings.penalty.shrinks
    huge = (
        is_free
        and abs((centre / scale).dot(solution.coef[last_equation:][: len(scale)])) > HUGE_INTERCEPT
    )
    if solution.stop == Stop.SINGULAR or huge:
        optimum = _Search(solver, baseline, settings).without_collinearity(optimum)
    if optimum.solution.stop in (Stop.DIVERGING, Stop.FLAT) and is_free:
        optimum = _Search(solver, baseline, settings).without_separation(optimum)
    return optimum


@dataclass(frozen=True)
class _Search:
    solver: Solver
    baseline: Baseline
    settings: Settings

    @serial_blas()
    def without_collinearity(self, optimum: Optimum) -> Optimum:
        l2 = self.settings.penalty.l2
        basis = find_basis(optimum.basis.source, optimum.basis.fixed, l2)
        optimum = _noted(optimum, "search for collinearity")
        if not basis.null and not basis.replaced:
            return self._resumed(optimum, basis, optimum.coef)
        basis.rows = basis.rows.map(lambda part: part)  # Forgets a start that is known.
        if l2 is None:
            optimum = replace(optimum, aliased=tuple(basis.null), null=tuple(basis.null.values()))
            return self._resumed(optimum, basis, None)
        basis.matrix = matrix = _shared_out(basis, l2)
        penalty = self.settings.penalty._replace(l2=matrix.T * l2 @ matrix)
        optimum = replace(self, settings=self.settings._replace(penalty=penalty))._resumed(
            optimum, basis, None
        )
        # Beside a huge outlier, a null vector can be too inexact to share coefficients out along.
        lost = basis.null and evaluate(basis.source, optimum.coef).loss - optimum.solution.loss
        return (
            optimum.stopped(Stop.FLAT)
            if abs(lost or 0) > 1e-8 * self.baseline.total_weight
            else optimum
        )

    @serial_blas()
    def without_separation(self, optimum: Optimum) -> Optimum:
        """Where none is found, the descent may be on an outlier's tail, which ends. It goes on, and
        is slower to suspect again."""
        suspect_below, fixed = self.settings.suspect_below, (*optimum.basis.fixed, *optimum.aliased)
        while optimum.solution.stop in (Stop.DIVERGING, Stop.FLAT):
            basis, step = optimum.basis, optimum.basis.to_source(optimum.solution.step)
            optimum = _noted(optimum, "search for separation")
            if found := find_separation(basis.source, fixed, optimum.coef, step):
                optimum = replace(optimum, boundaries=(*optimum.boundaries, found[0]))
                basis, suspect_below = found[1], self.settings.suspect_below
            elif optimum.solution.stop == Stop.FLAT:
                return optimum
            else:
                suspect_below = suspect_below / 10 if suspect_below > 1e-12 else 0
            optimum = self._resumed(optimum, basis, basis.from_source(optimum.coef), suspect_below)
        hopeless = not optimum.converged and suspect_below < 1e-8  # More iterations would not help.
        return optimum.stopped(Stop.FLAT) if hopeless else optimum

    def _resumed(
        self, optimum: Optimum, basis: Basis, start: Array | None, suspect_below: float = math.inf
    ) -> Optimum:
        settings = self.settings._replace(
            start=start,
            penalty=self.settings.penalty._replace(held=basis.held),
            max_iter=self.settings.max_iter - optimum.solution.iterations,
            pivot_floor=0,
            suspect_below=min(suspect_below, self.settings.suspect_below),
        )
        if start is None:
            baseline = self.baseline._replace(coef=basis.rows.sample.with_null(self.baseline.coef))
        else:
            baseline = self.baseline._replace(coef=start, loss=math.inf)
        later = self.solver(basis.rows, baseline, settings)
        solution = optimum.solution.followed_by(
            later._replace(path=list(map(basis.to_source, later.path)))
        )
        return replace(optimum, solution=solution, basis=basis, coef=basis.to_source(later.coef))


def _noted(optimum: Optimum, search: str) -> Optimum:
    return replace(
        optimum, solution=optimum.solution._replace(route=[*optimum.solution.route, search])
    )


def _shared_out(basis: Basis, l2: Array) -> Array:
    """The basis's matrix, such that among coefficients with the same log-odds it gives those that
    the ridge finds smallest."""
    matrix = np.eye(len(l2)) if basis.matrix is None else basis.matrix
    if not basis.null:
        return matrix
    null, root = np.column_stack(basis.flat), np.sqrt(l2)[:, None]
    norms = np.linalg.norm(root * null, axis=0)
    null = null / np.where(norms > 0, norms, 1)
    return np.asarray(matrix - null @ np.linalg.lstsq(root * null, root * matrix, rcond=None)[0])
