"""The conditional likelihood, by the recursion that `math/draws.hpp` explains."""

import itertools
import math
from typing import Any

import numpy as np

from fastlogit.backends.fallback.blocks import compiled
from fastlogit.common import Array
from fastlogit.data.outcome import Outcome
lazy from fastlogit.backends.fallback import Kernel

_FAR = 150.0  # A row this far from the last likely event is as good as certain.
_VALUES_AT_ONCE = 2**18


def evaluate(
    kernel: Kernel, outcome: Outcome, coef: Array, hessian: bool
) -> tuple[float, Array, Any]:
    loss, residuals, variances, half = _solved(kernel, outcome, coef, hessian)
    if hessian:
        half[0, 0] = variances.sum() / 2
    return loss, -kernel.transposed(residuals), half + half.T if hessian else None


def set_residuals(kernel: Kernel, outcome: Outcome, coef: Array) -> tuple[Array, Array]:
    return _solved(kernel, outcome, coef, False)[1:3]


def largest_move(
    kernel: Kernel, outcome: Outcome, coef: Array, step: Array, saturation: float
) -> float:
    z, y, weights = _rows(kernel, outcome, coef)
    moves = kernel.predict(step, None, False)[0]
    return 2 * _largest_move(outcome.structure.starts, z, y, weights, moves, saturation)


def _rows(kernel: Kernel, outcome: Outcome, coef: Array) -> tuple[Array, Array, Array]:
    z = kernel.predict(coef, outcome.offset, False)[0]
    weights = np.ones(len(z)) if outcome.weights is None else outcome.weights.astype(float)
    return z, outcome.y.astype(float), weights


def _solved(
    kernel: Kernel, outcome: Outcome, coef: Array, hessian: bool
) -> tuple[float, Array, Array, Array]:
    starts, size = outcome.structure.starts, kernel.design.size
    z, y, weights = _rows(kernel, outcome, coef)
    residuals, variances, loss = np.zeros(len(z)), np.zeros(len(z)), 0.0
    half = np.zeros((size * hessian, size * hessian))
    marks = np.arange(0, len(z), 1 + _VALUES_AT_ONCE // (size if hessian else 1))
    edges = np.unique([*np.searchsorted(starts, marks), len(starts) - 1])
    for first, last in itertools.pairwise(edges):
        rows = slice(starts[first], starts[last])
        X = kernel.matrix(rows) if hessian else np.zeros((rows.stop - rows.start, 0))
        paired, own = np.zeros_like(X), starts[first : last + 1] - rows.start
        loss += _sets(
            own, z[rows], y[rows], weights[rows], X, paired, residuals[rows], variances[rows]
        )
        half += X.T @ paired
    return loss, residuals, variances, half


@compiled()
def _live(first: int, last: int, y: Array, weights: Array) -> tuple[Array, int, float]:
    """A set's rows, and the count of its rarer outcome, with 1 if that is the event or else -1."""
    rows = first + np.flatnonzero(weights[first:last] > 0)
    events = int(y[rows].sum())
    return (rows, events, 1.0) if 2 * events <= len(rows) else (rows, len(rows) - events, -1.0)


@compiled()
def _sets(
    starts: Array,
    z: Array,
    y: Array,
    weights: Array,
    X: Array,
    paired: Array,
    residuals: Array,
    variances: Array,
) -> float:
    """Leaves each set's rows of X as differences from its first."""
    loss, width = 0.0, X.shape[1]
    for k in range(len(starts) - 1):
        rows, events, sign = _live(starts[k], starts[k + 1], y, weights)
        if events == 0:
            continue
        count, weight, own = len(rows), weights[rows[0]], sign * z[rows]
        pivot, yes, no = (
            np.sort(own)[count - events],
            np.zeros((count, events + 1)),
            np.ones((count, events + 1)),
        )
        ratios = np.zeros(events + 1)
        for i in range(count - 1, -1, -1):
            odds = math.exp(min(max(own[i] - pivot, -_FAR), _FAR))
            for s in range(max(events - i, 1), min(events, count - i) + 1):
                total = odds + ratios[s]
                yes[i, s], no[i, s] = odds / total, ratios[s] / total
                ratios[s] = total * no[i, s - 1]
            for j in range(width):
                X[rows[i], j] -= X[rows[0], j]
        reach, drift, left = np.zeros(events + 1), np.zeros((events + 1, width)), events
        reach[events] = 1.0
        for i in range(count):
            row, low, high, p, q = rows[i], max(events - i, 0), min(events, count - i), 0.0, 0.0
            is_event = (y[row] > 0) == (sign > 0)
            against = no[i, left] / yes[i, left] if is_event else yes[i, left] / no[i, left]
            excess = (pivot - own[i] if is_event else own[i] - pivot) - _FAR
            loss += weight * (math.log1p(against) + (0.0 if excess < 0 else excess))
            left -= is_event
            for s in range(low, high + 1):
                p, q = p + reach[s] * yes[i, s], q + reach[s] * no[i, s]
            residuals[row], variances[row] = sign * weight * (q if is_event else -p), weight * p * q
            for s in range(low, high + 1):
                for j in range(width):
                    paired[row, j] += weight * (yes[i, s] if p < q else -no[i, s]) * drift[s, j]
                    if s > 0:
                        drift[s - 1, j] += yes[i, s] * (drift[s, j] + reach[s] * q * X[row, j])
                    drift[s, j] = no[i, s] * (drift[s, j] - reach[s] * p * X[row, j])
                if s > 0:
                    reach[s - 1] += reach[s] * yes[i, s]
                reach[s] *= no[i, s]
            for j in range(width):
                paired[row, j] += weight * p * q * X[row, j] / 2
    return loss


@compiled()
def _largest_move(
    starts: Array, z: Array, y: Array, weights: Array, moves: Array, saturation: float
) -> float:
    largest = 0.0
    for k in range(len(starts) - 1):
        rows, events, sign = _live(starts[k], starts[k + 1], y, weights)
        if events == 0:
            continue
        own = sign * z[rows]
        middle, pivot = rows[0], np.sort(own)[len(rows) - events]
        for row in rows:
            middle = row if sign * z[row] == pivot else middle
        for row in rows:
            move = abs(moves[row] - moves[middle])
            if abs(z[row] - z[middle]) - move < saturation:
                largest = max(largest, move)
    return largest
