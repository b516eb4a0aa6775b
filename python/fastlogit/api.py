"""`fit`, the front door."""

import warnings
from collections.abc import Mapping
from typing import Any

from fastlogit.backends import choose_engine
from fastlogit.common import Array, check_amount, check_choice, check_count
from fastlogit.data.arrays import as_coefficients
from fastlogit.data.dataset import read_dataset
from fastlogit.inference.covariance import KINDS
from fastlogit.progress import Progress
from fastlogit.results.build import build_fit
from fastlogit.results.fit import Fit
from fastlogit.results.predictor import Placement
from fastlogit.results.record import Method
from fastlogit.solvers.choice import choose_solver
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
    l2: float = 0,
    firth: bool = False,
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
    """Fits a logistic regression by minimising `-log_likelihood + l2/2 * sum(b**2)`."""
    l2, tol = check_amount("l2", l2), check_amount("tol", tol, positive=True)
    check_choice("firth", firth, (True, False))
    if firth and l2:
        raise ValueError("firth=True is itself a penalty, and cannot be combined with another")
    minimize, usual_max_iter = choose_solver(solver, learning_rate, firth)
    max_iter = usual_max_iter if max_iter is None else check_count("max_iter", max_iter, 0)
    engine = choose_engine(backend, threads)
    dataset = read_dataset(
        X if formula is None else formula,
        y if data is None else data,
        intercept=intercept,
        event=event,
        weights=weights,
        trials=trials,
        offset=offset,
        cluster=cluster,
        missing=missing,
        context=context,
    )
    problem = Problem(dataset, engine, weight_type)
    method = Method(engine.name, solver, l2, bool(firth), problem.weight_type, dataset.named)
    cov = _covariance_kind(cov, method, cluster is not None)
    with Progress(progress) as bar:
        settings = Settings(
            tol,
            max_iter,
            _start(start, problem),
            problem.penalty(l2),
            problem.held,
            want_hessian=cov is not None,
            trace=bool(trace),
            watch=bar.iteration,
        )
        optimum = problem.solve(minimize, settings)
    result = build_fit(problem, optimum, method, cov, Placement(backend, threads))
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
    if isinstance(start, Fit):
        known = dict(zip(start.terms, start._predictor.coef, strict=True))
        start = [known.get(term, 0.0) for term in problem.data.encoding.terms]
    return problem.rows.sample.to_standard(as_coefficients(start, "start", problem.size))
