"""`fit`, the front door."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.common import Array, check_amount, check_choice, check_count
from fastlogit.data.arrays import as_coefficients
from fastlogit.data.dataset import is_in_parts, read_dataset
from fastlogit.inference.covariance import KINDS
from fastlogit.inference.predictor import Placement, reported
from fastlogit.parts.rows import problem_in_parts
from fastlogit.progress import Progress
from fastlogit.results.build import build_fit
from fastlogit.results.fit import Fit
from fastlogit.results.record import Method
from fastlogit.small import is_small_and_plain, small_fit
from fastlogit.solvers.choice import choose_solver
from fastlogit.solvers.penalty import Penalty
from fastlogit.solvers.problem import Problem
from fastlogit.solvers.task import Settings


def fit(
    X: Any = None,
    y: Any = None,
    *,
    formula: str | None = None,
    data: Any = None,
    intercept: bool = True,
    event: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    trials: Any = None,
    offset: Any = None,
    l1: float = 0,
    l2: float = 0,
    penalty_factor: Any = None,
    standardize: bool = False,
    firth: bool = False,
    multinomial: bool = False,
    cov: str | None = "auto",
    cluster: Any = None,
    missing: str = "raise",
    solver: str = "newton",
    learning_rate: float | None = None,
    start: Any = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    trace: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    progress: bool | None = None,
    context: Mapping[str, Any] | None = None,
) -> Fit:
    """Fits a logistic regression by maximum likelihood.

    Call it as `fit(X, y)` with an array, a sparse matrix or a data frame, or as
    `fit(formula, data)`. It minimises `-log_likelihood + l1 * sum(|b|) + l2/2 * sum(b**2)`, summed
    over the rows, with the intercept free. docs/reference.md describes every option.
    """
    l1, l2 = check_amount("l1", l1), check_amount("l2", l2)
    tol = check_amount("tol", tol, positive=True)
    check_choice("firth", firth, (True, False))
    if firth and (l1 or l2):
        raise ValueError("firth=True is itself a penalty, and cannot be combined with another")
    if l1 and solver != "newton":
        raise ValueError(f"l1 needs the default solver: solver={solver!r} cannot reach exact zeros")
    if multinomial and (firth or learning_rate is not None or cov == "hc3"):
        option = "firth" if firth else "cov='hc3'" if cov == "hc3" else "learning_rate"
        raise ValueError(f"{option} does not apply with multinomial=True")
    minimize, usual_max_iter = choose_solver(solver, learning_rate, firth)
    max_iter = usual_max_iter if max_iter is None else check_count("max_iter", max_iter, 0)
    engine = choose_engine(backend, threads)
    X = X if formula is None else formula
    y = y if data is None else data
    placement = Placement(backend, threads)
    if (
        is_small_and_plain(X, y)
        and event is weights is weight_type is trials is offset is cluster is start is None
        and (intercept, multinomial, missing, solver) == (True, False, "raise", "newton")
        and cov in ("auto", "model", None)
        and not (l1 or l2 or firth or trace or progress)
        and (result := small_fit(X, y, tol, max_iter, cov is not None, engine, placement))
    ):
        return result
    reading: dict[str, Any] = {
        "intercept": intercept,
        "event": event,
        "weights": weights,
        "trials": trials,
        "offset": offset,
        "cluster": cluster,
        "multinomial": multinomial,
        "missing": missing,
        "context": context,
    }
    with Progress(progress) as bar:
        if is_in_parts(y if isinstance(X, str) else X):
            problem = problem_in_parts(X, y, engine, weight_type, bar, **reading)
        else:
            problem = Problem(read_dataset(X, y, **reading), engine, weight_type)
        dataset = problem.data
        method = Method(
            engine.name, solver, l1, l2, bool(firth), problem.weight_type, dataset.named
        )
        cov = _covariance_kind(cov, method, cluster is not None)
        settings = Settings(
            tol,
            max_iter,
            _start(start, problem),
            held=problem.held,
            want_hessian=cov is not None,
            trace=bool(trace),
            watch=bar.iteration,
        )
        if l1 or l2:
            penalty = Penalty(problem.rows, dataset.encoding, penalty_factor, standardize)
            settings = penalty.applied(settings, l1, l2)
            if penalty_factor is not None:
                problem.free_fit(penalty.factors)
        optimum = problem.solve(minimize, settings)
        result = build_fit(problem, optimum, method, cov, placement)
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=2)
    return result


def _covariance_kind(cov: str | None, method: Method, clustered: bool) -> str | None:
    check_choice("cov", cov, ("auto", *KINDS, None))
    if method.penalised and cov not in ("auto", None):
        raise ValueError(f"cov={cov!r} does not apply: {method.why_no_covariance()}")
    if cov == "cluster" and not clustered:
        raise ValueError("cov='cluster' needs cluster=, a group label for each row")
    if cov != "auto":
        return cov
    if method.penalised:
        return None
    return "cluster" if clustered else "hc0" if method.weight_type == "sampling" else "model"


def _start(start: Any, problem: Problem) -> Array | None:
    if start is None:
        return None
    sample, terms = problem.rows.sample, problem.data.encoding.terms
    blocks = max(sample.blocks - 1, 1)
    if isinstance(start, Fit):
        earlier = np.atleast_2d(reported(start._predictor.coef, start._multinomial))
        known = dict(zip(start.terms, earlier.T, strict=True))
        start = np.transpose([known.get(term, np.zeros(len(earlier))) for term in terms])
    coef = as_coefficients(np.ravel(start), "start", problem.size).reshape(blocks, -1)
    reference = np.zeros(sample.design.size * (sample.blocks > 1))
    return np.concatenate([reference, *map(sample.to_standard, coef)])
