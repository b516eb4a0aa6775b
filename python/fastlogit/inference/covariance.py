"""The covariance of the coefficients, as a root R with cov = R R'.

Lengths computed from a root lose half as many digits as from the matrix itself, which matters for
columns far from zero.
"""

from functools import partial

import numpy as np

from fastlogit.common import Array
from fastlogit.solvers.optimum import Optimum
from fastlogit.solvers.rows import Part


def covariance_root(optimum: Optimum, kind: str, sampling: bool) -> Array:
    """In the standard coordinates of the rows as given."""
    rows, coef = optimum.basis.rows, optimum.summary.coef
    root = inverse_root(optimum.hessian(), optimum.basis.held)
    if kind != "model":
        meat = root.T @ rows.total(partial(_squared_scores, coef, sampling)) @ root
        values, vectors = np.linalg.eigh(meat)
        root = root @ (vectors * np.sqrt(np.maximum(values, 0)))
    return optimum.basis.to_source(root)


def inverse_root(hessian: Array, held: tuple[int, ...]) -> Array:
    """R with R R' the inverse of the Hessian, and zero rows for held coefficients."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    if held:
        free = np.delete(np.arange(len(hessian)), held)
        root = np.zeros((len(hessian), len(free)))
        if len(free):
            root[free] = inverse_root(hessian[np.ix_(free, free)], ())
        return root
    factor, failed = dpotrf(hessian)
    return np.full_like(hessian, np.nan) if failed else np.asarray(dtrtri(factor)[0])


def _squared_scores(coef: Array, sampling: bool, part: Part) -> Array:
    outcome, scores = part.outcome, part.probabilities(coef)
    scores -= outcome.y
    scores *= scores
    if outcome.weights is not None:
        scores *= outcome.weights
        if (again := outcome.weights if sampling else outcome.trials) is not None:
            scores *= again
    return part.gram(scores)
