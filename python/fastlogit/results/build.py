"""From an optimum to a `Fit`."""

import itertools

import numpy as np

from fastlogit.data.outcome import UNSTATED
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.inference.covariance import estimate_covariance
from fastlogit.inference.predictor import Placement
from fastlogit.inference.record import NO_DF, Covariance, Descent, Method, Statistics
from fastlogit.results.diagnosis import Diagnosis, diagnose
from fastlogit.results.fit import Fit
from fastlogit.results.prediction import build_predictor
from fastlogit.warnings import CovarianceWarning

_DROWNED = (
    "X has values so far from the rest that robust errors are lost in rounding, and are NaN. If "
    "they are codes for missing values, replace them."
)


def build_fit(
    problem: Problem, optimum: Optimum, method: Method, cov: str | None, placement: Placement
) -> Fit:
    data = problem.data
    sums = problem.totals
    to_user = problem.rows.sample.to_user
    converged = optimum.converged
    loss = optimum.solution.loss
    ordinary = converged and not optimum.aliased and not optimum.boundaries
    predictor, effects = build_predictor(problem, optimum, placement)
    found = Diagnosis() if ordinary else diagnose(optimum, predictor)
    coef, covariance, at_bound = predictor.coef, None, None
    several = coef.ndim == 2
    if problem.limits:
        design = problem.data.design
        pressing = np.isin(np.arange(design.size)[design.slots], optimum.at_bound)
        at_bound = tuple(itertools.compress(data.encoding.terms, pressing))
    method = Method(*method[:-2], tuple(optimum.solution.route), at_bound)
    rank = (
        problem.size
        + effects
        - len(found.aliased) * (len(coef) - 1 if several else 1)
        - len(optimum.at_bound)
    )
    if cov == UNSTATED:
        covariance = Covariance(cov, np.zeros((problem.size, 0)), None)
    elif cov is not None:
        estimate = estimate_covariance(problem, optimum, cov, rank, method.firth)
        root = to_user(estimate.root)
        root = root[coef.shape[-1] :] if several else predictor.reported(root)
        terms = (data.encoding.terms[j] for j in estimate.blind)
        blind = tuple(
            t
            for t in terms
            if t in predictor.terms and t not in found.aliased and t not in found.separated
        )
        if estimate.negative is not None:
            values, vectors = np.linalg.eigh(root * np.where(estimate.negative, -1, 1) @ root.T)
            root = vectors * np.sqrt(np.maximum(values, 0))
        cov = "two-way cluster" if "cluster 2" in data.group_names else cov
        covariance = Covariance(
            cov, root, estimate.clusters, blind, estimate.df, estimate.negative is not None
        )
        # With a dummy for every cluster, nobody expects errors for those.
        if (blind and not estimate.absorbs_clusters) or estimate.is_drowned:
            warning = CovarianceWarning(covariance.why_blind() if blind else _DROWNED)
            found = found._replace(warnings=(*found.warnings, warning))
        if estimate.df is not None and estimate.df <= 0:
            found = found._replace(warnings=(*found.warnings, CovarianceWarning(NO_DF)))
    statistics = Statistics(
        problem.n_obs,
        data.dropped or 0,
        min(rank, int(np.count_nonzero(coef))) if method.l1 else rank,
        sums.log_binomial - loss,
        max(2 * (loss - sums.saturated_loss), 0.0),
        max(2 * (problem.baseline.loss - sums.saturated_loss), 0.0),
        *problem.fingerprint,
        data.counts,
    )
    descent = Descent(
        converged,
        np.array(optimum.solution.objectives) / sums.weight,
        np.array(optimum.solution.seconds),
        np.array([predictor.reported(to_user(step).reshape(coef.shape)) for step in path])
        if (path := optimum.solution.path)
        else None,
    )
    return Fit(
        data.classes,
        found.aliased,
        found.warnings,
        found.separated,
        predictor,
        covariance,
        statistics,
        method,
        descent,
    )
