"""The covariance of the coefficients, as a root R with cov = R R'.

Lengths computed from a root lose half as many digits as from the matrix itself, which matters for
columns far from zero.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.inference import blind_spots
from fastlogit.model.evaluator import Evaluator, Part
from fastlogit.solvers.cholesky import inverse_root
from fastlogit.solvers.objective import Objective
from fastlogit.solvers.penalty import Penalty
from fastlogit.solvers.steps.exact import is_lopsided
from fastlogit.solvers.steps.quadratic import Quadratic
from fastlogit.solvers.task import Settings

KINDS = ("model", "hc0", "hc1", "hc3", "cluster")
_GROUP_SUMS_AT_ONCE, _ROWS_AT_ONCE = 2**20, 2**16


class Estimate(NamedTuple):
    root: Array  # In the standard coordinates of the rows as given.
    clusters: int | None = None
    blind: Sequence[int] = ()  # The terms whose error the rows or clusters cannot show.
    absorbs_clusters: bool = False  # Whether those are an effect for each cluster, among others.
    is_drowned: bool = False  # Whether outlying rows leave a sandwich no digits, so that it is NaN.


def estimate_covariance(
    problem: Problem, optimum: Optimum, kind: str, rank: int, firth: bool
) -> Estimate:
    basis, coef, sample = optimum.basis, optimum.solution.coef, problem.rows.sample
    model = inverse_root(hessian := optimum.hessian(), basis.held)
    if (
        optimum.converged
        and not firth
        and is_lopsided(hessian.diagonal())
        and not _inflation(hessian, model) < 1e9
    ):
        if kind != "model" and not _inflation(hessian, model) < 1e12:
            return Estimate(np.nan * basis.to_source(model), is_drowned=True)
        model = _root_beside_outliers(problem, optimum)
    if kind == "model":
        return Estimate(basis.to_source(model))
    groups, clusters = _number_clusters(sample) if kind == "cluster" else (None, 0)
    with serial_blas(len(model)):
        if groups is None:
            meat = _row_meat(problem, basis.rows, coef, kind, model, rank)
        else:
            meat = _cluster_meat(basis.rows.sample, coef, groups) * (clusters / (clusters - 1))
        values, vectors = np.linalg.eigh(np.nan_to_num(model.T @ meat @ model))
        root = basis.to_source(model @ (vectors * np.sqrt(np.maximum(values, 0))))
        if clusters == 2:  # One difference is all that they give.
            return Estimate(root, clusters, range(len(problem.data.encoding.terms)))
        # A residual of zero leaves the meat singular, but Firth's penalty moves the residuals.
        suspect = firth or values.min(initial=1) < 1e-5 * values.max(initial=1)
        if not (suspect and np.isfinite(model).all()) or (groups is None and sample.equations > 1):
            return Estimate(root, clusters or None)
        if groups is None:
            lone, whole = blind_spots.of_single_rows(basis.rows, coef, model), model
        else:
            lone, whole = blind_spots.of_single_clusters(basis.rows.sample, groups, basis.left_out)
    lone_sizes, sizes = (
        np.hypot.reduce(sample.to_user(basis.to_source(m)), 1, initial=0) for m in (lone, whole)
    )
    blind = np.flatnonzero(lone_sizes > 1e-4 * sizes).tolist()
    if groups is None:
        return Estimate(root, None, blind)
    weights = basis.rows.sample.outcome.weights  # A separated cluster has none left.
    left = np.count_nonzero(np.bincount(groups.astype(np.intp), weights))
    return Estimate(root, clusters, blind, left <= lone.shape[1] < whole.shape[1])


def _inflation(hessian: Array, root: Array) -> float:
    """The largest variance inflation factor: the inverse loses as many digits as this has."""
    return float((hessian.diagonal() * (root * root).sum(axis=1)).max())


def _root_beside_outliers(problem: Problem, optimum: Optimum) -> Array:
    held = optimum.basis.held
    objective = Objective(
        optimum.basis.rows, Settings(penalty=Penalty(held=held)), problem.totals.weight
    )
    model, regular = Quadratic.with_outlying_rows_apart(objective, optimum.solution.coef)
    root = np.linalg.inv(model.root) if regular else np.nan * model.root
    root[list(held)] = 0
    return np.delete(root, held, axis=1)


def _cluster_meat(part: Part, coef: Array, groups: Array) -> Array:
    """The variance of the gradient, as the clusters show it."""
    design, scores = part.design, _scores(part, coef)
    # A sparse product pays for the pairs of entries in a cluster, and a dense one for all terms.
    if design.entries < (int(groups.max()) + 1) * design.size / 20:
        return _sparse_cluster_meat(part, scores, groups)
    sums = map(np.vstack, zip(*(_cluster_sums(part, own, groups) for own in scores), strict=True))
    return np.asarray(sum(block @ block.T for block in sums))


def _sparse_cluster_meat(part: Part, scores: Array, groups: Array) -> Array:
    order = np.argsort(groups, kind="stable")
    ordered, meat = groups[order].astype(np.intp), np.zeros((part.size, part.size))
    edges = np.unique(np.searchsorted(ordered, ordered[::_ROWS_AT_ONCE])).tolist()
    for begin, end in itertools.pairwise([*edges, len(order)]):  # Of whole clusters.
        rows = order[begin:end]
        starts = np.flatnonzero(np.diff(ordered[begin:end], prepend=-1, append=-1))
        X = part.take(rows).sparse_matrix()
        sums = hstack(
            [csr_array((own[rows], np.arange(len(rows)), starts)) @ X for own in scores], "csr"
        )
        product = (sums.T.tocsr() @ sums).tocoo()
        meat[product.coords] += product.data
    return meat


def _row_meat(
    problem: Problem, rows: Evaluator, coef: Array, kind: str, root: Array, rank: int
) -> Array:
    """The variance of the gradient, as the rows themselves show it."""
    inverse = root @ root.T if kind == "hc3" else None
    sampling = problem.weight_type == "sampling"
    if rows.sample.equations > 1:
        meat = rows.total(partial(_crossed_scores, coef, sampling))
    else:
        meat = rows.total(partial(_squared_scores, coef, sampling, inverse))
    if kind == "hc1":
        if (spare := problem.n_obs - rank) <= 0:
            raise ValueError("cov='hc1' needs more observations than terms")
        meat *= problem.n_obs / spare
    return meat


def _scores(part: Part, coef: Array) -> Array:
    """Each row's weighted residuals, blocks by rows."""
    scores = np.atleast_2d(part.probabilities(coef).T)
    y = part.outcome.y
    scores -= y == np.arange(part.equations)[:, None] if part.outcome.classes else y
    if part.outcome.weights is not None:
        scores *= part.outcome.weights
    return scores


def _crossed_scores(coef: Array, sampling: bool, part: Part) -> Array:
    """For several classes. The Gram kernel takes no negative weights, so each sign has a pass."""
    scores = _scores(part, coef)
    weights = part.outcome.weights
    size = part.design.size
    meat = np.zeros((part.equations, size, part.equations, size))
    for k, m in itertools.combinations_with_replacement(range(1, part.equations), 2):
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
        squares /= np.where(leverage > blind_spots.FULL_LEVERAGE, np.inf, 1 - leverage)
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
