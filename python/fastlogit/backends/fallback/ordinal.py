"""The ordinal likelihood: two logistic outcomes a row, and a term for the gap between its cuts."""

from typing import Any

import numpy as np
from scipy.special import expit, log_expit

from fastlogit.common import Array
from fastlogit.data.outcome import Outcome
lazy from fastlogit.backends.fallback import Kernel

_SIGNS = np.array([1, -1])


def evaluate(
    kernel: Kernel, outcome: Outcome, coef: Array, hessian: bool
) -> tuple[float, Array, Any]:
    levels = outcome.classes
    cuts, weights, z = _sides(kernel, outcome, coef, outcome.offset)
    counts, gaps = _between(outcome, cuts, weights), np.diff(_at_cuts(kernel, coef))
    u = 1 / np.expm1(np.where(counts > 0, gaps.clip(max=700), np.inf))
    loss = -(weights * log_expit(_SIGNS * z)).sum() + (
        counts @ np.log1p(u) if (u >= 0).all() else np.inf
    )
    residuals = weights * _SIGNS * expit(-_SIGNS * z)
    by_cut = np.bincount(cuts.ravel(), residuals.ravel(), levels) + np.diff(
        counts * u, prepend=0, append=0
    )
    gradient = np.append(-kernel.transposed(residuals.sum(axis=1)), by_cut[2:])
    if not hessian:
        return float(loss), gradient, None
    curvature, stiffness = weights * expit(z) * expit(-z), counts * u * (1 + u)
    border = sum(kernel.group_sums(curvature[:, k], cuts[:, k], levels) for k in range(2))[:, 2:]  # type: ignore[index]
    own = np.diag(border[0] + (stiffness + np.append(stiffness[1:], 0))[1:])
    upper = np.arange(1, levels - 2)
    own[upper, upper - 1] = own[upper - 1, upper] = -stiffness[2:]
    terms = kernel.gram(curvature.sum(axis=1))
    return float(loss), gradient, np.block([[terms, -border], [-border.T, own]])


def largest_move(
    kernel: Kernel, outcome: Outcome, coef: Array, step: Array, saturation: float
) -> float:
    cuts, weights, z = _sides(kernel, outcome, coef, outcome.offset)
    moves = np.abs(_sides(kernel, outcome, step, None)[2])
    gaps, changes = np.diff(_at_cuts(kernel, coef)), np.abs(np.diff(_at_cuts(kernel, step)))
    live = (_between(outcome, cuts, weights) > 0) & (gaps < saturation)
    of_gaps = (changes[live] * (1 + 2 / np.expm1(gaps[live]))).max(initial=0)
    return float(moves.max(where=(weights > 0) & (np.abs(z) - moves < saturation), initial=of_gaps))


def _at_cuts(kernel: Kernel, coef: Array) -> Array:
    return np.append([0, 0], coef[kernel.design.size :])


def _sides(
    kernel: Kernel, outcome: Outcome, coef: Array, offset: Array | None
) -> tuple[Array, Array, Array]:
    """Rows by 2: the cuts, their weights and their log-odds."""
    cuts = outcome.structure.cuts(outcome.y, outcome.classes)
    weights = (cuts > 0) * (
        1.0 if outcome.weights is None else outcome.weights[:, None].astype(float)
    )
    rows = kernel.predict(coef[: kernel.design.size], offset, False)[0]
    return cuts, weights, rows[:, None] - _at_cuts(kernel, coef)[cuts]


def _between(outcome: Outcome, cuts: Array, weights: Array) -> Array:
    """The weight of the rows between each cut and the next."""
    return np.bincount(cuts[:, 0], weights.min(axis=1), outcome.classes)[:-1]
