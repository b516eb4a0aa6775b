"""How far an answer is from the truth, computed with NumPy and SciPy alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp

Judge = Callable[[Any], float]
NEAR_LOWEST = 1e-7  # The excess at which a penalised fit counts as accurate.


def in_standard_errors(X: Any, y: Any) -> Judge:
    """fastlogit only supplies the start: two plain Newton steps from there set the optimum."""
    import fastlogit as fl

    coef = fl.fit(X, y, cov=None).coef.copy()
    for _ in range(2):
        gradient = np.zeros(len(coef))
        hessian = np.zeros((len(coef), len(coef)))
        for first in range(0, len(y), 20_000):
            rows = slice(first, first + 20_000)
            block = np.column_stack([np.ones(len(y[rows])), X[rows]])
            p = expit(block @ coef)
            gradient += (y[rows] - p) @ block
            block *= np.sqrt(p * (1 - p))[:, None]
            hessian += block.T @ block
        coef += np.linalg.solve(hessian, gradient)
    return partial(distance, coef, np.sqrt(np.diag(np.linalg.inv(hessian))))


def relative_to(truth: Any) -> Judge:
    return partial(distance, truth, np.abs(truth))


def distance(truth: Any, unit: Any, answer: Any) -> float:
    return float(np.nan_to_num(np.max(np.abs(answer - truth) / unit), nan=np.inf))


def objective(X: Any, y: Any, l1: Any, l2: float, coef: Any) -> Any:
    """Of one fit, or of a path of them with an `l1` for each."""
    coef = np.atleast_2d(coef).astype(float)
    z, slopes = X @ coef[:, 1:].T + coef[:, 0], coef[:, 1:]
    loss = np.logaddexp(0, z).sum(axis=0) - y @ z
    return loss + l1 * np.abs(slopes).sum(axis=1) + l2 / 2 * (slopes**2).sum(axis=1)


def class_objective(X: Any, y: Any, l2: float, coef: Any) -> float:
    """Under a ridge, from coefficients against the first class."""
    coef = np.vstack([0 * coef[0], coef]).astype(float)
    coef -= coef.mean(axis=0)
    z = X @ coef[:, 1:].T + coef[:, 0]
    loss = logsumexp(z, axis=1).sum() - z[np.arange(len(y)), y].sum()
    return float(loss + l2 / 2 * (coef[:, 1:] ** 2).sum())


def class_excess(X: Any, y: Any, l2: float, lowest: float, coef: Any) -> float:
    return class_objective(X, y, l2, coef) / lowest - 1


def excess(X: Any, y: Any, l1: Any, l2: float, lowest: Any, coef: Any) -> float:
    """How far above the lowest objective, relative to it."""
    return float(np.max(objective(X, y, l1, l2, coef) / lowest - 1))
