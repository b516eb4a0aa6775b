"""The optimum, or its limit. A solver says only why it stopped; this finds the cause, removes it
and carries on."""

import math

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.solvers.basis import Basis, find_basis
from fastlogit.solvers.rows import Rows, evaluate
from fastlogit.solvers.separation import Boundary, find_separation
from fastlogit.solvers.task import Baseline, Settings, Solver, Stop

# An intercept this large may be cancelling a column that is constant but for rounding.
HUGE_INTERCEPT = 1e9


class Optimum:
    """`summary` is the last solver run, in the coordinates of `basis.rows`. A `first` solver makes
    the first run."""

    def __init__(
        self,
        solver: Solver,
        rows: Rows,
        baseline: Baseline,
        settings: Settings,
        first: Solver | None = None,
    ) -> None:
        self._solver, self._baseline = solver, baseline
        several = rows.sample.blocks > 1
        self.basis = Basis(rows, () if rows.sample.design.intercept else (0,))
        self.aliased: tuple[int, ...] = ()
        self.null: list[Array] = []  # For each aliased term, coefficients that change no row.
        self.boundaries: list[Boundary] = []
        self.runs_off = False  # Whether several classes are separated.
        self.penalised = penalised = settings.l2 is not None
        if penalised:
            settings = settings._replace(pivot_floor=0 if several else 1e-11, suspect_below=0)
        self._settings, self.summary = settings, (first or solver)(rows, baseline, settings)
        self.objectives, self.seconds, self.path = self.summary[-3:]
        if self.summary.stop == Stop.SINGULAR or (not penalised and self._huge_intercept()):
            self._remove_collinearity()
        if self.summary.stop in (Stop.DIVERGING, Stop.FLAT) and not penalised:
            self._confirm_divergence() if several else self._remove_separation()

    @property
    def coef(self) -> Array:
        """Finite, in the standard coordinates of the rows as given."""
        return self.basis.to_source(self.summary.coef)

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
        known = self.summary.hessian
        return (
            evaluate(self.basis.rows, self.summary.coef, True).hessian if known is None else known
        )  # type: ignore[no-any-return]

    def _huge_intercept(self) -> bool:
        centre, scale = self.basis.source.sample.scaling
        return bool(abs((centre / scale).dot(self.summary.coef[-len(scale) :])) > HUGE_INTERCEPT)

    @serial_blas()
    def _remove_collinearity(self) -> None:
        reached = self.coef
        basis = find_basis(self.basis.source, self.basis.fixed, self._settings.l2)
        self.basis = basis
        if not basis.null and not basis.replaced:
            return self._resume(reached)
        if self._settings.l2 is None:
            self.aliased, self.null = tuple(basis.null), list(basis.null.values())
        else:
            self._share_out(self._settings.l2)
        self.basis.rows = self.basis.rows.map(lambda part: part)  # Forgets a start that is known.
        self._resume(None)
        # Beside a huge outlier, a null vector can be too inexact to share coefficients out along.
        if self.penalised and basis.null:
            lost = evaluate(basis.source, self.coef).loss - self.summary.loss
            if abs(lost) > 1e-8 * self._baseline.total_weight:
                self.summary = self.summary._replace(stop=Stop.FLAT)

    def _share_out(self, l2: Array) -> None:
        """Among coefficients with the same log-odds, the penalty picks the smallest."""
        basis = self.basis
        matrix = np.eye(len(l2)) if basis.matrix is None else basis.matrix
        if basis.null:
            null = np.column_stack(list(basis.null.values()))
            root = np.sqrt(l2)[:, None]
            norms = np.linalg.norm(root * null, axis=0)
            null = null / np.where(norms > 0, norms, 1)
            matrix = matrix - null @ np.linalg.lstsq(root * null, root * matrix, rcond=None)[0]
        basis.matrix = matrix
        self._settings = self._settings._replace(l2=matrix.T * l2 @ matrix)

    @serial_blas()
    def _remove_separation(self) -> None:
        suspect_below = self._settings.suspect_below
        while self.summary.stop in (Stop.DIVERGING, Stop.FLAT):
            reached, step = self.coef, self.basis.to_source(self.summary.step)
            fixed = (*self._settings.held, *self.aliased)
            found = find_separation(self.basis.source, fixed, reached, step)
            if found:
                self.boundaries.append(found[0])
                self.basis, suspect_below = found[1], self._settings.suspect_below
            elif self.summary.stop == Stop.FLAT:
                return
            else:
                suspect_below = suspect_below / 10 if suspect_below > 1e-12 else 0
            self._resume(self.basis.from_source(reached), suspect_below)
        if self.summary.stop != Stop.CONVERGED and suspect_below < 1e-8:
            self.summary = self.summary._replace(stop=Stop.FLAT)  # More iterations would not help.

    def _confirm_divergence(self) -> None:
        """With several classes no limit is sought. An outlier's tail ends within a few stretched
        steps; if this one does not, the moderate coefficients reached so far are the ones kept."""
        reached = self.summary, self.objectives, self.seconds, self.path
        self._settings = self._settings._replace(
            max_iter=min(self._settings.max_iter, len(self.objectives) + 15)
        )
        self._resume(self.summary.coef, suspect_below=0)
        if self.summary.stop != Stop.CONVERGED:
            self.summary, self.objectives, self.seconds, self.path = reached
            self.runs_off = True

    def _resume(self, start: Array | None, suspect_below: float = math.inf) -> None:
        settings = self._settings._replace(
            start=start,
            held=self.basis.held,
            max_iter=self._settings.max_iter - (len(self.objectives) - 1),
            pivot_floor=0,
            suspect_below=min(suspect_below, self._settings.suspect_below),
        )
        if start is None:
            sample = self.basis.rows.sample
            coef = np.zeros(sample.size)
            coef[:: sample.design.size] = self._baseline.coef.reshape(sample.blocks, -1)[:, 0]
            baseline = self._baseline._replace(coef=coef)
        else:
            baseline = self._baseline._replace(coef=start, loss=math.inf)
        self.summary = self._solver(self.basis.rows, baseline, settings)
        # The new run begins with a start of its own, which is not an iteration.
        self.objectives = self.objectives + self.summary.objectives[1:]
        self.seconds = self.seconds + [self.seconds[-1] + s for s in self.summary.seconds[1:]]
        self.path = self.path + [self.basis.to_source(coef) for coef in self.summary.path[1:]]
