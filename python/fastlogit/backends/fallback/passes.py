"""Passes over a range of rows, without the GIL.

They add to arrays that they are given. To return one, numba runs Python code, and a Ctrl-C there
becomes a SystemError.
"""

import math

import numpy as np

from fastlogit.backends.fallback.blocks import (
    BLOCK,
    Views,
    add_gram,
    add_product,
    add_transposed,
    compiled,
    load,
    new_tile,
    read,
)
from fastlogit.common import Array


@compiled()
def _probabilities(z: float) -> tuple[float, float, float]:
    """P(event), P(no event) and exp(-|z|), each to full relative accuracy."""
    t = math.exp(-abs(z))
    likely = 1 / (1 + t)
    return (t * likely, likely, t) if z < 0 else (likely, t * likely, t)


@compiled()
def evaluate(first: int, last: int, views: Views, outcome: Array, coef: Array, sums: Array) -> None:
    """The rows of `sums` are the loss, the gradient and, if there are more, half the Hessian."""
    dense = len(views.dense) + 1
    tile = new_tile(views)
    scratch = np.empty((4, BLOCK))
    gradient, gram = sums[1], sums[2:]
    for start in range(first, last, BLOCK):
        count = min(BLOCK, last - start)
        y, w, z, r = scratch[0, :count], scratch[1, :count], scratch[2, :count], scratch[3, :count]
        sparse = load(views, start, count, tile)
        read(outcome[0], start, y, 0.0)
        read(outcome[1], start, w, 1.0)
        read(outcome[2], start, z, 0.0)
        add_product(tile, dense, sparse, coef, z)
        block_loss = 0.0
        for i in range(count):
            p, q, t = _probabilities(z[i])
            block_loss += w[i] * ((-y[i] if z[i] < 0 else 1 - y[i]) * z[i] + math.log1p(t))
            r[i] = w[i] * ((1 - y[i]) * p - y[i] * q)
            w[i] *= p * q
        sums[0, 0] += block_loss
        add_transposed(tile, dense, sparse, r, gradient)
        if len(gram):
            add_gram(tile, dense, sparse, w, gram)


@compiled()
def predict(
    first: int, last: int, views: Views, offset: Array, coef: Array, probability: bool, out: Array
) -> bool:
    tile, finite = new_tile(views), True
    for start in range(first, last, BLOCK):
        z = out[start : min(start + BLOCK, last)]
        read(offset, start, z, 0.0)
        add_product(tile, len(views.dense) + 1, load(views, start, len(z), tile), coef, z)
        for i in range(len(z)):
            finite &= math.isfinite(z[i])
            if probability:
                z[i] = _probabilities(z[i])[0]
    return finite


@compiled()
def hessian_product(
    first: int, last: int, views: Views, curvature: Array, v: Array, sums: Array
) -> None:
    dense, tile = len(views.dense) + 1, new_tile(views)
    for start in range(first, last, BLOCK):
        z = np.zeros(min(BLOCK, last - start))
        w = np.empty(min(BLOCK, last - start))
        sparse = load(views, start, len(z), tile)
        read(curvature, start, w, 1.0)
        add_product(tile, dense, sparse, v, z)
        add_transposed(tile, dense, sparse, z * w, sums)


@compiled(reorder=True)
def moments(first: int, last: int, views: Views, weights: Array, sums: Array) -> None:
    dense, tile = len(views.dense) + 1, new_tile(views)
    for start in range(first, last, BLOCK):
        w = np.empty(min(BLOCK, last - start))
        starts, terms, values = sparse = load(views, start, len(w), tile)
        read(weights, start, w, 1.0)
        add_transposed(tile, dense, sparse, w, sums[0])
        for j in range(dense):
            for i in range(len(w)):
                sums[1, j] += w[i] * tile[j, i] ** 2
        for i in range(len(w)):
            for e in range(starts[i], starts[i + 1]):
                sums[1, dense + terms[e]] += w[i] * values[e] ** 2


@compiled(reorder=True)
def quadratic_forms(first: int, last: int, views: Views, form: Array, out: Array) -> None:
    dense, tile = len(views.dense) + 1, new_tile(views)
    for start in range(first, last, BLOCK):
        total = out[start : min(start + BLOCK, last)]
        total[:] = 0.0
        starts, terms, values = sparse = load(views, start, len(total), tile)
        for j in range(dense):
            product = np.zeros(len(total))
            add_product(tile, dense, sparse, form[j], product)
            total += product * tile[j, : len(total)]
        for i in range(len(total)):
            for e in range(starts[i], starts[i + 1]):
                line = form[dense + terms[e]]
                for j in range(dense):
                    total[i] += values[e] * line[j] * tile[j, i]
                for other in range(starts[i], starts[i + 1]):
                    total[i] += values[e] * line[dense + terms[other]] * values[other]


@compiled()
def group_sums(first: int, last: int, views: Views, columns: Array, sums: Array) -> None:
    dense, tile = len(views.dense) + 1, new_tile(views)
    for start in range(first, last, BLOCK):
        block = np.empty((2, min(BLOCK, last - start)))
        read(columns[0], start, block[0], 0.0)
        read(columns[1], start, block[1], 0.0)
        starts, terms, values = load(views, start, block.shape[1], tile)
        for i in range(block.shape[1]):
            factor, line = block[0, i], sums[int(block[1, i])]
            for j in range(dense):
                line[j] += factor * tile[j, i]
            for e in range(starts[i], starts[i + 1]):
                line[dense + terms[e]] += factor * values[e]


@compiled()
def perceptron(
    first: int, last: int, views: Views, labels: Array, rate: float, intercept: bool, b: Array
) -> int:
    dense, tile, mistakes = len(views.dense) + 1, new_tile(views), 0
    for start in range(first, last, BLOCK):
        y = np.empty(min(BLOCK, last - start))
        read(labels, start, y, 0.0)
        starts, terms, values = load(views, start, len(y), tile)
        for i in range(len(y)):
            z, sign = 0.0, 2 * y[i] - 1
            for j in range(dense):
                z += tile[j, i] * b[j]
            for e in range(starts[i], starts[i + 1]):
                z += values[e] * b[dense + terms[e]]
            if not math.isfinite(z):
                return -1
            if sign * z <= 0:
                mistakes += 1
                for j in range(0 if intercept else 1, dense):
                    b[j] += rate * sign * tile[j, i]
                for e in range(starts[i], starts[i + 1]):
                    b[dense + terms[e]] += rate * sign * values[e]
    return mistakes


@compiled()
def elementwise(first: int, last: int, column: Array, logarithm: bool, out: Array) -> None:
    for start in range(first, last, BLOCK):
        z = np.empty(min(BLOCK, last - start))
        read(column, start, z, 0.0)
        for i in range(len(z)):
            p, _, t = _probabilities(z[i])
            out[start + i] = (z[i] if z[i] < 0 else 0.0) - math.log1p(t) if logarithm else p


@compiled()
def _portion(share: float, value: float) -> float:
    return 0.0 if share == 0 else share * value


@compiled()
def log_loss(first: int, last: int, outcome: Array, prediction: Array, logits: bool) -> float:
    total = 0.0
    for start in range(first, last, BLOCK):
        block = np.empty((3, min(BLOCK, last - start)))
        read(outcome[0], start, block[0], 0.0)
        read(outcome[1], start, block[1], 1.0)
        read(prediction, start, block[2], 0.0)
        for i in range(block.shape[1]):
            y, x = block[0, i], block[2, i]
            if logits:
                loss = _portion(y if x < 0 else 1 - y, abs(x)) + math.log1p(math.exp(-abs(x)))
            elif 0 <= x <= 1:
                loss = -_portion(y, np.log(x)) - _portion(1 - y, np.log1p(-x))
            else:
                loss = math.nan
            total += _portion(block[1, i], loss)
    return total
