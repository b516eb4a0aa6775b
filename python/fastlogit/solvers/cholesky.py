"""A factored Hessian, scaled to a unit diagonal, so that pivots measure collinearity alone."""

from contextlib import nullcontext

import numpy as np
lazy from scipy.linalg.blas import dtrsv
lazy from scipy.linalg.lapack import dpotrf, dtrtri

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array


class Cholesky:
    """One that is not `regular` was damped. Its least squared pivot then counts as zero."""

    def __init__(self, hessian: Array) -> None:
        diagonal = hessian.diagonal()
        self._scale = np.where(diagonal > 1e-200, diagonal, 1.0) ** -0.5
        for damping in 0, 1e-12, 1e-9, 1e-6, 1e-3:
            unit = hessian * self._scale * self._scale[:, None]
            unit.flat[:: len(unit) + 1] += damping
            self._lower, failed = dpotrf(unit.T, lower=True, overwrite_a=True)
            if not failed and self._lower.diagonal().min() ** 2 > (damping / 2 or 1e-14):
                break
        self.regular = damping == 0
        self.least_pivot = float(self._lower.diagonal().min() ** 2) if self.regular else 0.0

    def solve(self, gradient: Array) -> Array:
        return self.from_white(self.to_white(gradient))

    def root(self) -> Array:
        """R, with R'R the Hessian."""
        return np.asarray(self._lower.T / self._scale)

    def inverse(self) -> Array:
        root = dtrtri(self._lower, lower=True)[0] * self._scale
        return np.asarray(root.T @ root)

    def log_determinant(self) -> float:
        return 2 * float(np.log(self._lower.diagonal() / self._scale).sum())

    def to_white(self, gradient: Array) -> Array:
        """Into the coordinates in which the Hessian is the identity."""
        return dtrsv(self._lower, self._scale * gradient, lower=True)

    def from_white(self, step: Array) -> Array:
        return self._scale * dtrsv(self._lower, step, lower=True, trans=True)


def inverse_root(hessian: Array, held: tuple[int, ...] = ()) -> Array:
    """R with R R' the inverse of the Hessian, and zero rows for held coefficients. It is all NaN
    if there is no inverse."""
    if held:
        free = np.delete(np.arange(len(hessian)), held)
        root = np.zeros((len(hessian), len(free)))
        if len(free):
            root[free] = inverse_root(hessian[np.ix_(free, free)])
        return root
    # These routines start threads from about 50 terms, and they pay only from about 1,000.
    with serial_blas() if 50 < len(hessian) < 1000 else nullcontext():
        factor, failed = dpotrf(hessian)
        return np.full_like(hessian, np.nan) if failed else np.asarray(dtrtri(factor)[0])
