"""The covariance of the coefficients, as a root R with cov = R R'.

Lengths computed from a root lose half as many digits as from the matrix itself, which matters for
columns far from zero.
"""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.solvers.cholesky import inverse_root
from fastlogit.solvers.optimum import Optimum
from fastlogit.solvers.problem import Problem
from fastlogit.solvers.rows import Part

KINDS = ("model", "hc0", "hc1", "hc3", "cluster")
_GROUP_SUMS_AT_ONCE = 2**20


def covariance_root(
    problem: Problem, optimum: Optimum, kind: str, rank: int
) -> tuple[Array, int | None]:
    """The root, in the standard coordinates of the rows as given, and the number of clusters."""
    root = inverse_root(optimum.hessian(), optimum.basis.held)
    clusters = None
    if kind != "model":
        with serial_blas(len(root)):
            meat, clusters = _meat(problem, optimum, kind, root, rank)
            values, vectors = np.linalg.eigh(np.nan_to_num(root.T @ meat @ root))
            root = root @ (vectors * np.sqrt(np.maximum(values, 0)))
    return optimum.basis.to_source(root), clusters


def _meat(
    problem: Problem, optimum: Optimum, kind: str, root: Array, rank: int
) -> tuple[Array, int | None]:
    """The variance of the gradient, as the rows themselves show it."""
    rows, coef = optimum.basis.rows, optimum.summary.coef
    if kind == "cluster":
        assert isinstance(rows, Part)
        groups, clusters = _number_clusters(problem.rows.sample)
        by_class = [_cluster_sums(rows, scores, groups) for scores in _scores(rows, coef)]
        sums = map(np.vstack, zip(*by_class, strict=True))
        return np.multiply(
            sum(block @ block.T for block in sums), clusters / (clusters - 1)
        ), clusters
    inverse = root @ root.T if kind == "hc3" else None
    sampling = problem.weight_type == "sampling"
    if rows.sample.blocks > 1:
        meat = rows.total(partial(_crossed_scores, coef, sampling))
    else:
        meat = rows.total(partial(_squared_scores, coef, sampling, inverse))
    if kind == "hc1":
        if (spare := problem.n_obs - rank) <= 0:
            raise ValueError("cov='hc1' needs more observations than terms")
        meat *= problem.n_obs / spare
    return meat, None


def _scores(part: Part, coef: Array) -> Array:
    """Each row's weighted residuals, blocks by rows."""
    scores = np.atleast_2d(part.probabilities(coef).T)
    y = part.outcome.y
    scores -= y == np.arange(part.blocks)[:, None] if part.outcome.classes else y
    if part.outcome.weights is not None:
        scores *= part.outcome.weights
    return scores


def _crossed_scores(coef: Array, sampling: bool, part: Part) -> Array:
    """For several classes. The Gram kernel takes no negative weights, so each sign has a pass."""
    scores = _scores(part, coef)
    weights = part.outcome.weights
    size = part.design.size
    meat = np.zeros((part.blocks, size, part.blocks, size))
    for k, m in itertools.combinations_with_replacement(range(1, part.blocks), 2):
        product = scores[k] * scores[m]
        if weights is not None and not sampling:
            np.divide(product, weights, out=product, where=weights > 0)
        meat[k, :, m] = meat[m, :, k] = part.gram(product.clip(0)) - part.gram((-product).clip(0))
    return meat.reshape(part.size, part.size)


def _squared_scores(coef: Array, sampling: bool, inverse: Array | None, part: Part) -> Array:
    """A frequency weight is so many observations; any other weight is the size of one."""
    outcome, squares = part.outcome, part.probabilities(coef)
    size = outcome.weights if sampling else outcome.trials
    if inverse is not None:
        leverage = part.kernel.quadratic_forms(inverse)
        leverage *= squares
        leverage *= 1 - squares
        if size is not None:
            leverage *= size
    squares -= outcome.y
    if inverse is not None:
        leverage -= 1
        np.divide(squares, leverage, out=squares, where=leverage < 0)
    squares *= squares
    for factor in outcome.weights, size:
        if factor is not None:
            squares *= factor
    return part.gram(squares)


def _number_clusters(part: Part) -> tuple[Array, int]:
    """Each row's cluster as a number below the count of rows, and how many have weight."""
    groups = np.asarray(part.outcome.cluster)
    weights = part.outcome.weights
    if groups.min() < 0 or groups.max() >= len(groups):
        groups = np.unique(groups, return_inverse=True)[1]
    count = np.count_nonzero(np.bincount(groups.astype(np.intp, copy=False), weights))
    if count < 2:
        raise ValueError("cluster has only one group, and clustered errors need at least two")
    return groups, int(count)


def _cluster_sums(part: Part, scores: Array, groups: Array) -> Iterator[Array]:
    """Terms by clusters, in pieces if there are many clusters."""
    count = int(groups.max()) + 1
    at_once = max(_GROUP_SUMS_AT_ONCE // part.design.size, 1)
    if count <= 4 * at_once:
        yield part.kernel.group_sums(scores, groups, count)
        return
    order = None if (groups[1:] >= groups[:-1]).all() else np.argsort(groups, kind="stable")
    firsts = np.arange(0, count, at_once)
    edges = np.searchsorted(groups, firsts.astype(groups.dtype), sorter=order).tolist()
    for first, begin, end in zip(firsts, edges, [*edges[1:], len(groups)], strict=True):
        sums = np.zeros((part.design.size, at_once))
        for at in range(begin, end, 4 * at_once):  # Bounds the copy of scattered rows.
            span = slice(at, min(at + 4 * at_once, end))
            rows = span if order is None else order[span]
            sums += part.take(rows).kernel.group_sums(
                scores[rows], groups[rows].astype(int) - first, at_once
            )
        yield sums
