"""The logistic likelihood with absorbed effects, and least squares on their factors."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from fastlogit.common import Array
from fastlogit.data.outcome import Outcome
from fastlogit.data.structures import Effects, Sets
lazy from fastlogit.backends.fallback import Kernel


def evaluate(
    kernel: Kernel, outcome: Outcome, coef: Array, hessian: bool
) -> tuple[float, Array, Any]:
    size, effects, plain = kernel.design.size, outcome.structure, _plain(kernel, outcome, coef)
    loss, gradient, _ = kernel.evaluate(plain, coef[:size], False)
    z, weights = (
        kernel.predict(coef[:size], plain.offset, False)[0],
        1 if outcome.weights is None else outcome.weights,
    )
    p, q = expit(z), expit(-z)
    gradient = np.append(
        gradient, effects.transposed(weights * ((1 - outcome.y) * p - outcome.y * q))
    )
    if not hessian:
        return loss, gradient, None
    gram = within(kernel, effects, weights * p * q, np.zeros(len(z)), 1e-7)[1]
    gram[0, 0] = (weights * p * q).sum()
    return loss, gradient, gram


def largest_move(
    kernel: Kernel, outcome: Outcome, coef: Array, step: Array, saturation: float
) -> float:
    z, moves = (
        np.abs(kernel.predict(b[: kernel.design.size], _plain(kernel, rows, b).offset, False)[0])
        for rows, b in ((outcome, coef), (outcome._replace(offset=None), step))
    )
    live = (z - moves < saturation) & (outcome.weights is None or outcome.weights > 0)
    return float(moves.max(where=live, initial=0))


def _plain(kernel: Kernel, outcome: Outcome, coef: Array) -> Outcome:
    """With the effects as an offset."""
    offset = outcome.structure.product(coef[kernel.design.size :])
    return outcome._replace(
        offset=offset if outcome.offset is None else offset + outcome.offset, structure=None
    )


def within(
    kernel: Kernel, effects: Effects, weights: Array, target: Array, accuracy: float
) -> tuple[Array, Array]:
    """The first factor is eliminated exactly, and the others by conjugate gradients."""
    size, first, later = kernel.design.size, effects.sizes[0], effects.later_levels
    sets = Sets(effects.starts)
    inverse = _inverse(sets.reduced(np.add, weights))
    # The weight that each level of the first factor shares with each later one.
    shared = sum(
        (
            csr_array((weights, codes, effects.starts), (first, later), copy=True)
            for codes in effects.later
        ),
        csr_array((first, later)),
    )
    shared.sum_duplicates()
    totals = shared.sum(axis=0)
    diagonal = totals - inverse @ shared.power(2)
    root = np.sqrt(_inverse(np.where(diagonal > 1e-14 * totals, diagonal, 0)))

    def left(values: Array, of_later: Array) -> tuple[Array, Array]:
        values = values - effects.product(np.append(np.zeros(first), of_later))
        means = inverse * sets.reduced(np.add, weights * values)
        return values - sets.of_rows(means), means

    def pull(values: Array, of_later: Array) -> Array:
        return np.asarray(root * effects.transposed(weights * left(values, of_later)[0])[first:])

    reduced = LinearOperator(
        (later, later), lambda v: -pull(np.zeros(len(weights)), root * v), dtype=float
    )
    found, gram = np.zeros((size, first + later)), np.zeros((size, size))
    for j, unit in enumerate(np.eye(size)):
        values = kernel.predict(unit, None, False)[0] if j else target
        if later:
            rounding = 3e-14 * np.sqrt(weights @ (1 + values * values))
            goal = pull(values, np.zeros(later))
            found[j, first:] = (
                root * cg(reduced, goal, rtol=accuracy, atol=rounding, maxiter=1000 + 10 * later)[0]
            )
        rest, found[j, :first] = left(values, found[j, first:])
        rest *= weights
        # What is left of this term, times what is left of each one so far.
        products = np.append(target @ rest, kernel.transposed(rest)[1 : j + 1])
        gram[j, : j + 1] = gram[: j + 1, j] = products - found[: j + 1] @ effects.transposed(rest)
        gram[j, j] = rest @ (rest * _inverse(weights))
    return found, gram


def _inverse(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 1e-300)
