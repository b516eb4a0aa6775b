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
from fastlogit.data.dataset import Dataset
from fastlogit.fitting.basis import Basis
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.inference import blind_spots
from fastlogit.inference import meat as meats
from fastlogit.inference.units import (
    BOTH,
    CLUSTER,
    SAMPLING_UNIT,
    SECOND,
    STRATUM,
    InMemory,
    InParts,
    Squares,
)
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
    part, data, sampling = basis.rows.sample, problem.data, problem.weight_type == "sampling"
    by_row = kind.startswith("hc") and not part.outcome.structure
    with serial_blas(len(model)):
        estimate, groupings = Estimate(model), list[Squares]()
        if by_row:
            meat = meats.of_rows(
                basis.rows, coef, sampling, model @ model.T if kind == "hc3" else None
            )
        else:
            source: Any = InMemory if part is basis.rows else InParts
            meat, groupings, df = _of_units(source(data, basis.rows, coef, sampling), kind, data)
            if kind in (
                "cluster",
                "survey",
            ):  # For the df, absorbed effects count as one intercept.
                terms = min(rank, problem.size + part.family.absorbs)
                estimate = Estimate(
                    model, min(own.units for own in groupings), df=df and df - terms
                )
        if kind == "hc1":
            meat *= _hc1_factor(problem, rank)
        if len(groupings) == 2:
            return _without_negative_variances(estimate, meat, basis, groupings)
        values, vectors = np.linalg.eigh(np.nan_to_num(model.T @ meat @ model))
        estimate = estimate._replace(
            root=basis.to_source(model @ (vectors * np.sqrt(np.maximum(values, 0))))
        )
        if estimate.clusters == 2:  # One difference is all that they give.
            return estimate._replace(blind=range(len(data.encoding.terms)))
        # A residual of zero leaves the meat singular, but Firth's penalty moves the residuals.
        suspect = firth or values.min(initial=1) < 1e-5 * values.max(initial=1)
        if not (suspect and np.isfinite(model).all()) or (by_row and sample.equations > 1):
            return estimate
        if by_row:
            return estimate._replace(
                blind=_terms_in(blind_spots.of_single_rows(basis.rows, coef, model), model, basis)
            )
        return _with_blind_spots(estimate, basis, groupings[0])


def _of_units(
    source: InMemory | InParts, kind: str, data: Dataset
) -> tuple[Array, list[Squares], int | None]:
    """The meat, the groupings that it rests on, and a survey's degrees of freedom plus one."""
    if kind == "survey":  # The units' totals are centred in their strata.
        n = source.units_by_stratum()
        own, strata = (
            source.squares(SAMPLING_UNIT, n / (n - 1)),
            source.squares(STRATUM, 1 / (n - 1)),
        )
        return own.meat - strata.meat, [own], own.units - strata.units + 1
    if kind != "cluster":
        return (own := source.squares(())).meat, [own], None
    found = list(
        map(
            source.squares,
            [CLUSTER, SECOND, BOTH] if "cluster 2" in data.group_names else [CLUSTER],
        )
    )
    if min(own.units for own in found) < 2:
        raise NoCovariance("cluster has only one group, and clustered errors need at least two")
    # Rows that share both clusters have been counted twice.
    meat: Any = sum(
        sign * own.meat * (own.units / (own.units - 1))
        for sign, own in zip((1, 1, -1), found, strict=False)
    )
    return meat, found[:2], None


def _terms_in(lone: Array, whole: Array, basis: Basis) -> list[int]:
    lone_sizes, sizes = (
        np.hypot.reduce(basis.source.sample.to_user(basis.to_source(m)), 1, initial=0)
        for m in (lone, whole)
    )
    return np.flatnonzero(lone_sizes > 1e-4 * sizes).tolist()


def _with_blind_spots(estimate: Estimate, basis: Basis, grouping: Squares) -> Estimate:
    lone, whole = blind_spots.of_single_clusters(grouping.total, basis.left_out)
    blind = sorted({*estimate.blind, *_terms_in(lone, whole, basis)})
    return estimate._replace(
        blind=blind, absorbs_clusters=grouping.left <= lone.shape[1] < whole.shape[1]
    )


def _without_negative_variances(
    estimate: Estimate, meat: Array, basis: Basis, groupings: list[Squares]
) -> Estimate:
    """A difference of sandwiches may have negative eigenvalues. Which matrix results from setting
    them to zero depends on the units, so where there are any that is done in the user's."""
    model = estimate.root
    values, vectors = np.linalg.eigh(np.nan_to_num(model.T @ meat @ model))
    root = basis.to_source(model @ (vectors * np.sqrt(np.abs(values))))
    negative = values < -1e-10 * values.max(initial=0)
    estimate = estimate._replace(root=root, negative=negative if negative.any() else None)
    for grouping in groupings if np.isfinite(model).all() else ():
        estimate = _with_blind_spots(estimate, basis, grouping)
    return estimate


def _hc1_factor(problem: Problem, rank: int) -> float:
    units, part = problem.n_obs, problem.rows.sample
    if "sets" in problem.data.counts:
        sets = part.family.units(part)
        copies = part.weights if problem.weight_type == "frequency" else part.weights > 0
        units = (np.bincount(sets, copies) / np.bincount(sets)).sum()
    if units <= rank:
        raise NoCovariance("cov='hc1' needs more observations than terms")
    return units / (units - rank)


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
