"""From an optimum to a `Fit`."""

import numpy as np

from fastlogit.data.outcome import UNSTATED
from fastlogit.inference.covariance import estimate_covariance
from fastlogit.inference.predictor import Placement, Predictor, reported
from fastlogit.results.diagnosis import Diagnosis, diagnose
from fastlogit.results.fit import Fit
from fastlogit.results.record import Covariance, Descent, Method, Statistics
from fastlogit.solvers.basis import outside_the_rows
from fastlogit.solvers.optimum import Optimum
from fastlogit.solvers.problem import Problem
from fastlogit.solvers.separation import Boundary
from fastlogit.solvers.task import Stop
from fastlogit.warnings import CovarianceWarning


def build_fit(
    problem: Problem, optimum: Optimum, method: Method, cov: str | None, placement: Placement
) -> Fit:
    data = problem.data
    sums = problem.totals
    to_user = problem.rows.sample.to_user
    converged = optimum.summary.stop == Stop.CONVERGED
    loss = optimum.summary.loss
    ordinary = converged and not optimum.aliased and not optimum.boundaries
    found = Diagnosis() if ordinary else diagnose(optimum, data.encoding.terms)
    coef = to_user(optimum.coef)
    covariance = None
    blocks = problem.rows.sample.blocks
    if blocks > 1:
        coef = coef.reshape(blocks, -1)
    rank = problem.size - len(found.aliased) * max(blocks - 1, 1)
    if cov == UNSTATED:
        covariance = Covariance(cov, np.zeros((problem.size, 0)), None)
    elif cov is not None:
        estimate = estimate_covariance(problem, optimum, cov, rank, method.firth)
        root = to_user(estimate.root)[coef.shape[-1] * (blocks > 1) :]
        terms = (data.encoding.terms[j] for j in estimate.blind)
        blind = tuple(t for t in terms if t not in found.aliased and t not in found.separated)
        covariance = Covariance(cov, root, estimate.clusters, blind)
        # With a dummy for every cluster, nobody expects errors for those.
        if blind and not estimate.absorbs_clusters:
            warning = CovarianceWarning(covariance.why_blind())
            found = found._replace(warnings=(*found.warnings, warning))
    statistics = Statistics(
        problem.n_obs,
        data.dropped or 0,
        min(rank, int(np.count_nonzero(coef))) if method.l1 else rank,
        sums.log_binomial - loss,
        max(2 * (loss - sums.saturated_loss), 0.0),
        max(2 * (problem.baseline.loss - sums.saturated_loss), 0.0),
        *problem.fingerprint,
    )
    descent = Descent(
        converged,
        np.array(optimum.objectives) / sums.weight,
        np.array(optimum.seconds),
        reported(to_user(np.array(optimum.path).T).T.reshape(-1, *coef.shape), blocks > 1)
        if optimum.path
        else None,
    )
    offset = data.named.get("offset", data.outcome.offset is not None)
    undetermined = None
    if optimum.null:
        direction, tolerance = outside_the_rows(problem.rows, optimum.null)
        undetermined = Boundary(to_user(direction), tolerance)
    drops = data.dropped is not None
    predictor = Predictor(
        data.encoding, coef, found.boundaries, undetermined, offset, drops, placement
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
