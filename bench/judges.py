"""How far an answer is from the truth, computed with NumPy and SciPy alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

Judge = Callable[[Any], float]


def in_standard_errors(X: Any, y: Any) -> Judge:
    """fastlogit only supplies the start: two plain Newton steps from there set the optimum."""
    import fastlogit as fl

    coef = fl.fit(X, y, cov=None).coef.copy()
    for _ in range(2):
        gradient, hessian = np.zeros(len(coef)), np.zeros((len(coef), len(coef)))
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
