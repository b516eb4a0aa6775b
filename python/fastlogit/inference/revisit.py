"""Inference that needs the rows again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array, optional
from fastlogit.data.dataset import Dataset, read_dataset
from fastlogit.data.encoding import TableEncoding
from fastlogit.data.table import Table, is_table
from fastlogit.inference.margins import Margins
from fastlogit.inference.profile import profile_intervals
from fastlogit.inference.wald import critical_value, wald_columns
from fastlogit.solvers.firth import firth
from fastlogit.solvers.newton import newton
from fastlogit.solvers.problem import Problem
from fastlogit.solvers.task import Settings
lazy from fastlogit.results.fit import Fit


def profile_conf_int(fit: Fit, X: Any, y: Any, level: float, options: Mapping[str, Any]) -> Array:
    z, method = critical_value(level), fit._method
    if method.penalised:
        raise ValueError(method.why_no_covariance())
    if method.weight_type == "sampling" or (fit._covariance and fit._covariance.kind != "model"):
        raise ValueError(
            "profile intervals assume the model's own variance, so they do not hold with sampling "
            "weights or robust or clustered errors. Use conf_int"
        )
    data = read_again(fit, X, y, options, needs_response=True)
    problem = Problem(data, choose_engine(*fit._predictor.placement), method.weight_type)
    start = None if fit.separated else problem.rows.sample.to_standard(fit._predictor.coef)
    settings = Settings(start=start, held=problem.held, want_hessian=True)
    optimum = problem.solve(firth if method.firth else newton, settings)
    reached = problem.totals.log_binomial - optimum.summary.loss
    if not fit.converged or abs(reached - fit.log_likelihood) > 1e-7 * (1 + abs(reached)):
        raise ValueError(
            "profile intervals need a converged fit, and the very data that it was given"
        )
    return profile_intervals(problem, optimum, fit.coef, z, method.firth)


def marginal_effects(fit: Fit, X: Any, y: Any, level: float, options: Mapping[str, Any]) -> Any:
    pandas = optional("pandas", "formula")
    data = read_again(fit, X, y, options, needs_response=False)
    names, effects, errors = [], [], []
    with serial_blas(len(fit.terms)):
        for name, effect in Margins(fit._predictor, data):
            # A plain term that is aliased or separated has no slope of its own.
            if (name in fit.aliased or name in fit._separated) and "[T." not in name:
                effect *= np.nan
            names.append(name)
            effects.append(effect[0])
            if fit._covariance:
                errors.append(np.linalg.norm(effect[1:] @ fit._covariance.root))
    inference = wald_columns(np.array(effects), np.array(errors), level) if fit._covariance else {}
    return pandas.DataFrame(
        {"effect": np.array(effects)} | inference, index=pandas.Index(names, name="variable")
    )


def read_again(
    fit: Fit, X: Any, y: Any, options: Mapping[str, Any], needs_response: bool
) -> Dataset:
    """The data arguments of `fit`. The formula and any column names may be left out."""
    predictor, options = fit._predictor, dict(options)
    named: dict[str, Any] = dict(fit._method.named)
    X, y = options.pop("formula", X), options.pop("data", y)
    X, y = (y, None) if X is None else (X, y)
    formula, response = named.pop("formula", None), named.pop("y", None)
    encoding = predictor.encoding
    if y is None and formula and needs_response:
        X, y = formula, X
    elif y is None and is_table(X) and response and response in Table.of(X):
        y = response
    elif y is None and not needs_response:
        y = np.broadcast_to(False, Table.of(X).rows if is_table(X) else np.shape(X)[0])
        named.pop("trials", None)
    elif "trials" not in options | named and fit.classes not in ((0, 1),):
        options.setdefault("event", fit.classes[-1])
    if isinstance(encoding, TableEncoding) and not isinstance(X, str) and not is_table(X):
        X = encoding.table(X)
    options = (named if isinstance(X, str) or is_table(X) else {}) | options
    if predictor.offset and options.get("offset") is None:
        raise ValueError("the model was fitted with an offset: pass offset= for these rows")
    options.setdefault("missing", "drop" if predictor.drops_missing else "raise")
    for name in "weight_type", "intercept", "cluster":  # The fit has settled these.
        options.pop(name, None)
    return read_dataset(X, y, known=encoding, **options)
