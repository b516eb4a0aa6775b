"""`fit`, the front door."""

import warnings
from collections.abc import Mapping
from typing import Any

from fastlogit.data.dataset import positional
from fastlogit.data.options import Options
from fastlogit.parts.chunks import read_rows
from fastlogit.parts.evaluator import problem_of
from fastlogit.progress import Progress
from fastlogit.request import Request
from fastlogit.results.fit import Fit
from fastlogit.small import is_small_and_plain, small_fit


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
    ordinal: bool = False,
    conditional: Any = None,
    absorb: Any = None,
    bias_correction: bool = False,
    cov: str | None = "auto",
    cluster: Any = None,
    strata: Any = None,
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
        weights, trials, offset: A value for each row, or the name of a column.
        cluster: Likewise, a label for clustered errors. A list of two gives two-way clustering.
        strata: Likewise, a survey's strata. `cluster` then gives its sampling units.
        weight_type: "frequency" if a weight counts identical rows, "sampling" if it is a survey's.
        missing: "raise", or "drop" to leave incomplete rows out.
        context: Functions and constants that the formula uses, by name.

    Model:
        multinomial: Fit several classes, each against the first.
        ordinal: Fit proportional odds to numbers or to an ordered categorical.
        conditional: Each row's matched set, choice set or panel, for the conditional logit.
        absorb: One factor or a list of them, whose levels each get a fixed effect.
        bias_correction: Remove most of the bias that one or two absorbed factors cause.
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
    request = Request(
        l1,
        l2,
        penalty_factor,
        standardize,
        bounds,
        firth,
        bias_correction,
        cov,
        solver,
        learning_rate,
        start,
        tol,
        max_iter,
        trace,
        threads,
        backend,
    )
    X, y = positional(X, y, formula, data)
    if (
        is_small_and_plain(X, y)
        and event is weights is weight_type is trials is offset is None
        and cluster is strata is conditional is absorb is start is bounds is None
        and (intercept, multinomial, ordinal, missing, solver)
        == (True, False, False, "raise", "newton")
        and cov in ("auto", "model", None)
        and not (l1 or l2 or firth or bias_correction or trace or progress)
        and (result := small_fit(X, y, request))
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
        ordinal,
        conditional,
        absorb,
        strata,
        not (l1 or l2),
    )
    request.check_against(options)
    with Progress(progress) as bar:
        rows = read_rows(X, y, options, request.engine, bar)
        problem = problem_of(rows, request.engine, options.weight_type, bounds)
        result = request.fit(problem, options.unnamed, bar.iteration)
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=2)
    return result
