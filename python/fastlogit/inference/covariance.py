"""The covariance of the coefficients, as a root R with cov = R R'.

Lengths computed from a root lose half as many digits as from the matrix itself, which matters for
columns far from zero.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.data.arrays import NoCovariance
from fastlogit.data.groups import combined, of_option
from fastlogit.fitting.basis import Basis
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.inference import blind_spots
from fastlogit.inference import meat as meats
from fastlogit.model.evaluator import Part
from fastlogit.model.family import Scores
from fastlogit.solvers.cholesky import inverse_root
from fastlogit.solvers.objective import Objective
from fastlogit.solvers.penalty import Penalty
from fastlogit.solvers.steps.exact import is_lopsided
from fastlogit.solvers.steps.quadratic import Quadratic
from fastlogit.solvers.task import Settings

KINDS = ("model", "hc0", "hc1", "hc3", "cluster")


class Estimate(NamedTuple):
    root: Array  # In the standard coordinates of the rows as given.
    clusters: int | None = None
    blind: Sequence[int] = ()  # The terms whose error the rows or clusters cannot show.
    absorbs_clusters: bool = False  # Whether those are an effect for each cluster, among others.
    is_drowned: bool = False  # Whether outlying rows leave a sandwich no digits, so that it is NaN.
    df: int | None = None  # A survey's residual degrees of freedom.
    negative: Array | None = None  # The columns of the root whose squares count against it, if any.


def estimate_covariance(
    problem: Problem, optimum: Optimum, kind: str, rank: int, firth: bool
) -> Estimate:
    basis, coef, sample = optimum.basis, optimum.solution.coef, problem.rows.sample
    model = inverse_root(hessian := optimum.hessian(), basis.held)
    if (
        optimum.converged
        and not firth
        and sample.family.has_least_squares
        and is_lopsided(hessian.diagonal())
        and not _inflation(hessian, model) < 1e9
    ):
        if kind != "model" and not _inflation(hessian, model) < 1e12:
            return Estimate(np.nan * basis.to_source(model), is_drowned=True)
        model = _root_beside_outliers(problem, optimum)
    if kind == "model":
        return Estimate(basis.to_source(model))
    part, data = basis.rows.sample, problem.data
    by_row = kind.startswith("hc") and not part.outcome.structure
    with serial_blas(len(model)):
        scores = [] if by_row else part.family.scores(part, coef)
        groupings, clusters, df = [], None, None
        if by_row:
            meat = meats.of_rows(
                basis.rows,
                coef,
                problem.weight_type == "sampling",
                model @ model.T if kind == "hc3" else None,
            )
        elif data.survey:
            groupings, meat = [data.survey.units], meats.of_survey(scores, data.survey)
            clusters = _count(data.survey.units, sample.outcome.weights)
            df = (
                clusters
                - _count(data.survey.strata[data.survey.units], sample.outcome.weights)
                + 1
                - rank
            )
        elif kind == "cluster":
            groupings = [
                _numbered(sample.outcome.cluster),
                *(g.codes for g in of_option("cluster", data.groups)),
            ]
            counts = [_count(groups, sample.outcome.weights) for groups in groupings]
            if (clusters := min(counts)) < 2:
                raise NoCovariance(
                    "cluster has only one group, and clustered errors need at least two"
                )
            meat = sum(
                meats.of_groups(scores, g) * (n / (n - 1))
                for g, n in zip(groupings, counts, strict=True)
            )  # type: ignore[assignment]
            if len(groupings) == 2:  # Rows that share both clusters have been counted twice.
                count = _count(both := combined(groupings), sample.outcome.weights)
                meat = meat - meats.of_groups(scores, both) * (count / (count - 1))
        else:
            groupings = [part.family.units(part)]
            meat = meats.of_groups(_of_one_copy(problem, scores), groupings[0])
        if kind == "hc1":
            meat *= _hc1_factor(problem, groupings, rank)
        estimate = Estimate(model, clusters, df=df)
        if len(groupings) == 2:
            return _without_negative_variances(estimate, meat, basis, groupings, scores)
        values, vectors = np.linalg.eigh(np.nan_to_num(model.T @ meat @ model))
        estimate = estimate._replace(
            root=basis.to_source(model @ (vectors * np.sqrt(np.maximum(values, 0))))
        )
        if clusters == 2:  # One difference is all that they give.
            return estimate._replace(blind=range(len(data.encoding.terms)))
        # A residual of zero leaves the meat singular, but Firth's penalty moves the residuals.
        suspect = firth or values.min(initial=1) < 1e-5 * values.max(initial=1)
        if not (suspect and np.isfinite(model).all()) or (by_row and sample.equations > 1):
            return estimate
        if by_row:
            return estimate._replace(
                blind=_terms_in(blind_spots.of_single_rows(basis.rows, coef, model), model, basis)
            )
        return _with_blind_spots(estimate, basis, scores[0].part, groupings[0])


def _terms_in(lone: Array, whole: Array, basis: Basis) -> list[int]:
    lone_sizes, sizes = (
        np.hypot.reduce(basis.source.sample.to_user(basis.to_source(m)), 1, initial=0)
        for m in (lone, whole)
    )
    return np.flatnonzero(lone_sizes > 1e-4 * sizes).tolist()


def _with_blind_spots(estimate: Estimate, basis: Basis, part: Part, groups: Array) -> Estimate:
    lone, whole = blind_spots.of_single_clusters(part, groups, basis.left_out)
    left = _count(groups, part.outcome.weights)  # A separated cluster has no weight left.
    blind = sorted({*estimate.blind, *_terms_in(lone, whole, basis)})
    return estimate._replace(blind=blind, absorbs_clusters=left <= lone.shape[1] < whole.shape[1])


def _without_negative_variances(
    estimate: Estimate, meat: Array, basis: Basis, groupings: list[Array], scores: list[Scores]
) -> Estimate:
    """A difference of sandwiches may have negative eigenvalues. Which matrix results from setting
    them to zero depends on the units, so where there are any that is done in the user's."""
    model = estimate.root
    values, vectors = np.linalg.eigh(np.nan_to_num(model.T @ meat @ model))
    root = basis.to_source(model @ (vectors * np.sqrt(np.abs(values))))
    negative = values < -1e-10 * values.max(initial=0)
    estimate = estimate._replace(root=root, negative=negative if negative.any() else None)
    for groups in groupings if np.isfinite(model).all() else ():
        estimate = _with_blind_spots(estimate, basis, scores[0].part, groups)
    return estimate


def _of_one_copy(problem: Problem, scores: list[Scores]) -> list[Scores]:
    """A frequency weight is so many observations, whose squares add up."""
    copies = problem.data.outcome.row_weights
    if copies is None or problem.weight_type == "sampling":
        return scores
    root = np.sqrt(np.where(copies > 0, copies, 1.0))
    return [own._replace(residuals=own.residuals / root) for own in scores]


def _hc1_factor(problem: Problem, groupings: list[Array], rank: int) -> float:
    units = problem.n_obs
    if "sets" in problem.data.counts:
        weights = problem.rows.sample.weights
        copies = weights if problem.weight_type == "frequency" else weights > 0
        units = (np.bincount(groupings[0], copies) / np.bincount(groupings[0])).sum()
    if units <= rank:
        raise NoCovariance("cov='hc1' needs more observations than terms")
    return units / (units - rank)


def _numbered(groups: Any) -> Array:
    """Below the count of rows."""
    if groups.min() < 0 or groups.max() >= len(groups):
        return np.unique(groups, return_inverse=True)[1]
    return np.asarray(groups)


def _count(groups: Array, weights: Array | None) -> int:
    """Of those that have weight."""
    return int(np.count_nonzero(np.bincount(groups.astype(np.intp, copy=False), weights)))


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
