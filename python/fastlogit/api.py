"""`fit`, the front door."""

import warnings
from collections.abc import Mapping
from typing import Any

from fastlogit.common import check_amount, check_choice, check_count
from fastlogit.data.dataset import read_dataset
from fastlogit.problem import Problem
from fastlogit.progress import Progress
from fastlogit.results.fit import Fit
from fastlogit.results.predictor import Placement
from fastlogit.solvers.choice import choose_solver
from fastlogit.solvers.optimum import Optimum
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
    cov: str | None = "auto",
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
    minimize, usual_max_iter = choose_solver(solver, learning_rate)
    max_iter = usual_max_iter if max_iter is None else check_count("max_iter", max_iter, 0)
    check_choice("cov", cov, ("auto", "model", "hc0", None))
    dataset = read_dataset(
        X if formula is None else formula,
        y if data is None else data,
        intercept=intercept,
        event=event,
        weights=weights,
        trials=trials,
        offset=offset,
        missing=missing,
        context=context,
    )
    problem = Problem(dataset, Placement(backend, threads), weight_type)
    problem.require_room(penalised=l2 > 0)
    if cov == "auto":
        cov = None if l2 else "hc0" if problem.weight_type == "sampling" else "model"
    with Progress(progress) as bar:
        settings = Settings(
            tol,
            max_iter,
            problem.start(start),
            problem.penalty(l2),
            problem.held,
            want_hessian=cov is not None,
            trace=bool(trace),
            watch=bar.iteration,
        )
        optimum = Optimum(minimize, problem.rows, problem.baseline, settings)
    result = problem.result(optimum, solver, l2, cov)
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=2)
    return result
