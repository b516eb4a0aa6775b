"""`fit`, the front door."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.common import Array, check_amount, check_choice, check_count
from fastlogit.data.arrays import as_coefficients
from fastlogit.data.dataset import Options, is_in_parts, positional, read_dataset
from fastlogit.data.outcome import UNSTATED
from fastlogit.fitting.problem import Problem
from fastlogit.fitting.strengths import Strengths
from fastlogit.inference.covariance import KINDS
from fastlogit.inference.predictor import Placement, reported
from fastlogit.inference.record import NO_ERRORS_IF_PENALISED, Method
from fastlogit.parts.evaluator import problem_in_parts
from fastlogit.progress import Progress
from fastlogit.results.build import build_fit
from fastlogit.results.fit import Fit
from fastlogit.small import is_small_and_plain, small_fit
from fastlogit.solvers.choice import choose_solver
from fastlogit.solvers.task import Settings

_COVARIANCES = ("auto", *KINDS, None)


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
    bounds: Any = None,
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
    over the rows, with the intercept free. docs/reference.md has the details.

    Data:
        intercept: Whether to add one. A formula decides for itself.
        event: The label to model. By default it is the last in sorted or declared order.
        weights, trials, offset, cluster: A value for each row, or the name of a column.
        weight_type: "frequency" if a weight counts identical rows, "sampling" if it is a survey's.
        multinomial: Fit several classes, each against the first.
        missing: "raise", or "drop" to leave incomplete rows out.
        context: Functions and constants that the formula uses, by name.

    Model:
        l1, l2: The strengths of the lasso and the ridge.
        penalty_factor: Multiplies them, by term or column. 0 leaves one free.
        standardize: Penalise the coefficients of columns scaled to unit variance.
        bounds: Limits on coefficients: `{name: (low, high)}`, or `(low, high)` for every column.
        firth: Use Firth's bias reduction, whose estimates are always finite.
        cov: "model", "hc0", "hc1", "hc3", "cluster", "auto" to choose among them, or None.

    Solver:
        solver: "newton", or the classic "gradient", "bfgs" and "lbfgs".
        learning_rate: A fixed step for "gradient".
        start: Coefficients, or an earlier fit.
        tol, max_iter: The Newton decrement at which to stop, and the most iterations.
        trace: Keep each iteration's coefficients in `history`.
        threads, backend, progress: How it runs. They never change the answer.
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
    if not (l1 or l2) and (standardize or penalty_factor is not None):
        option = "standardize" if standardize else "penalty_factor"
        raise ValueError(
            f"{option} shapes a penalty, and there is none: give l1 or l2, or leave it out"
        )
    if bounds is not None and solver != "newton":
        raise ValueError(f"bounds need the default solver: solver={solver!r} cannot keep to them")
    _check_covariance(cov, bool(l1 or l2), cluster is not None)
    minimize, usual_max_iter = choose_solver(solver, learning_rate, firth)
    max_iter = usual_max_iter if max_iter is None else check_count("max_iter", max_iter, 0)
    engine = choose_engine(backend, threads)
    X, y = positional(X, y, formula, data)
    placement = Placement(backend, threads)
    if (
        is_small_and_plain(X, y)
        and event is weights is weight_type is trials is offset is None
        and cluster is start is bounds is None
        and (intercept, multinomial, missing, solver) == (True, False, "raise", "newton")
        and cov in ("auto", "model", None)
        and not (l1 or l2 or firth or trace or progress)
        and (result := small_fit(X, y, tol, max_iter, cov is not None, engine, placement))
    ):
        return result
    options = Options(
        intercept,
        event,
        weights,
        weight_type,
        trials,
        offset,
        cluster,
        multinomial,
        missing,
        context,
        not (l1 or l2),
    )
    with Progress(progress) as bar:
        if is_in_parts(y if isinstance(X, str) else X):
            problem = problem_in_parts(X, y, options, engine, bar, bounds)
        else:
            problem = Problem(read_dataset(X, y, options), engine, weight_type, bounds=bounds)
        dataset, weight_type = problem.data, problem.weight_type
        method = Method(
            engine.name, solver, l1, l2, bool(firth), weight_type, dataset.named, options.unnamed
        )
        cov = _covariance_kind(cov, method, cluster is not None)
        if firth:
            method.require_weight_type("a Firth fit")
            if weight_type == "sampling":  # Their arbitrary scale must not dilute the prior.
                minimize = partial(minimize, unit=problem.totals.copies / problem.totals.rows)  # type: ignore[call-arg]
        penalty = problem.penalty
        if l1 or l2:
            strengths = Strengths(problem.rows, dataset.encoding, penalty_factor, standardize)
            penalty = strengths.added_to(penalty, l1, l2)
            if penalty_factor is not None:
                problem.free_fit(strengths.factors)
        settings = Settings(
            tol,
            max_iter,
            _start(start, problem),
            penalty,
            want_hessian=cov is not None,
            trace=bool(trace),
            watch=bar.iteration,
        )
        optimum = problem.solve(minimize, settings)
        if firth and optimum.at_bound and optimum.basis.source is not problem.rows:
            raise ValueError("firth=True with bounds needs terms that are not collinear: drop some")
        result = build_fit(problem, optimum, method, cov, placement)
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=2)
    return result


def _check_covariance(cov: str | None, penalised: bool, clustered: bool) -> None:
    check_choice("cov", cov, _COVARIANCES)
    if penalised and (clustered or cov not in ("auto", None)):
        option = "cluster=" if clustered else f"cov={cov!r}"
        raise ValueError(f"{option} does not apply: {NO_ERRORS_IF_PENALISED}")
    if cov == "cluster" and not clustered:
        raise ValueError("cov='cluster' needs cluster=, a group label for each row")
    if clustered and cov not in ("auto", "cluster"):
        raise ValueError(
            f"cov={cov!r} would ignore cluster=. Leave cov out for clustered errors, or cluster "
            "for the others"
        )


def _covariance_kind(cov: str | None, method: Method, clustered: bool) -> str | None:
    if method.penalised or clustered:
        return "cluster" if clustered else None
    if method.weight_type == UNSTATED and cov not in ("model", None):
        return UNSTATED
    return cov if cov != "auto" else "hc0" if method.weight_type == "sampling" else "model"


def _start(start: Any, problem: Problem) -> Array | None:
    if start is None:
        return None
    sample, terms = problem.rows.sample, problem.data.encoding.terms
    reported_equations = sample.equations - sample.family.has_reference
    if isinstance(start, Fit):
        earlier = np.atleast_2d(reported(start._predictor.coef, start._multinomial))
        known = dict(zip(start.terms, earlier.T, strict=True))
        start = np.transpose([known.get(term, np.zeros(len(earlier))) for term in terms])
    coef = as_coefficients(np.ravel(start), "start", problem.size).reshape(reported_equations, -1)
    reference = np.zeros(sample.design.size * sample.family.has_reference)
    return np.concatenate([reference, *map(sample.to_standard, coef)])
