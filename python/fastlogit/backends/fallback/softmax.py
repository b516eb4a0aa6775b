"""Passes for several classes, each with an equation of its own."""

import math
from typing import Any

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
def _scores(views: Views, start: int, count: int, tile: Array, coef: Array) -> tuple[Array, Any]:
    """Classes by rows, and the block's sparse rows."""
    sparse = load(views, start, count, tile)
    by_class = coef.reshape(-1, len(views.centre))
    z = np.zeros((len(by_class), count))
    for k in range(len(z)):
        add_product(tile, len(views.dense) + 1, sparse, by_class[k], z[k])
    return z, sparse


@compiled()
def _softmax(z: Array, i: int) -> float:
    """Turns a row's scores into probabilities, and returns log(sum(exp(score)))."""
    top, total = z[:, i].max(), 0.0
    for k in range(len(z)):
        z[k, i] = math.exp(z[k, i] - top)
        total += z[k, i]
    for k in range(len(z)):
        z[k, i] /= total
    return top + math.log(total)


@compiled()
def evaluate(first: int, last: int, views: Views, outcome: Array, coef: Array, sums: Array) -> None:
    size = len(views.centre)
    dense = len(views.dense) + 1
    tile = new_tile(views)
    classes, loss, hessian = len(coef) // size, 0.0, len(sums) > 2
    gradient = sums[1].reshape(classes, size)
    pairs = np.zeros((classes * (classes - 1) // 2 if hessian else 0, size, size))
    for start in range(first, last, BLOCK):
        y = np.empty(min(BLOCK, last - start))
        w = np.empty(min(BLOCK, last - start))
        read(outcome[0], start, y, 0.0)
        read(outcome[1], start, w, 1.0)
        p, sparse = _scores(views, start, len(y), tile, coef)
        residual = np.empty_like(p)
        for k in range(classes if len(outcome) > 3 else 0):  # An offset for each class.
            read(outcome[2 + k], start, residual[k], 0.0)
            for i in range(len(y)):
                p[k, i] += residual[k, i]
        for i in range(len(y)):
            label, own, others = int(y[i]), p[int(y[i]), i], 0.0
            loss += w[i] * (_softmax(p, i) - own)
            for k in range(classes):
                residual[k, i] = w[i] * p[k, i]
                others += 0.0 if k == label else residual[k, i]
            residual[label, i] = -others
        for k in range(classes):
            add_transposed(tile, dense, sparse, residual[k], gradient[k])
            for m in range(k if hessian else 0):
                add_gram(tile, dense, sparse, w * p[k] * p[m], pairs[k * (k - 1) // 2 + m])
    sums[0, 0] += loss
    if hessian:
        _add_half_hessian(pairs, sums[2:].reshape(classes, size, classes, size))


@compiled()
def _add_half_hessian(pairs: Array, half: Array) -> None:
    classes, size = half.shape[:2]
    for k in range(classes):
        for m in range(k):
            for i, j in np.ndindex(size, size):
                value = pairs[k * (k - 1) // 2 + m, i, j]
                half[k, i, k, j] += value
                half[m, i, m, j] += value
                half[k, i, m, j] = half[m, i, k, j] = -value


@compiled()
def predict(
    first: int, last: int, views: Views, coef: Array, probability: bool, out: Array
) -> bool:
    tile, finite = new_tile(views), True
    for start in range(first, last, BLOCK):
        z, _ = _scores(views, start, min(BLOCK, last - start), tile, coef)
        for i in range(z.shape[1]):
            finite &= math.isfinite(z[-1, i])
            if probability:
                _softmax(z, i)
            for k in range(len(z)):
                out[start + i, k] = z[k, i]
    return finite


@compiled()
def product(
    first: int, last: int, views: Views, p: Array, weights: Array, v: Array, out: Array
) -> None:
    tile = new_tile(views)
    sums = out.reshape(p.shape[1], len(views.centre))
    for start in range(first, last, BLOCK):
        w = np.empty(min(BLOCK, last - start))
        read(weights, start, w, 1.0)
        z, sparse = _scores(views, start, len(w), tile, v)
        for i in range(len(w)):
            mean = 0.0
            for k in range(len(z)):
                mean += p[start + i, k] * z[k, i]
            for k in range(len(z)):
                z[k, i] = w[i] * p[start + i, k] * (z[k, i] - mean)
        for k in range(len(z)):
            add_transposed(tile, len(views.dense) + 1, sparse, z[k], sums[k])
