"""Inference that needs the rows again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array, optional
from fastlogit.data.dataset import Dataset, Options, positional, read_dataset
from fastlogit.data.table import Table, is_table
from fastlogit.fitting.problem import Problem
from fastlogit.inference.margins import Margins
from fastlogit.inference.model import Model
from fastlogit.inference.normal import critical_value, wald_columns
from fastlogit.inference.profile import profile_intervals
from fastlogit.solvers.firth import firth
from fastlogit.solvers.minimize import minimize
from fastlogit.solvers.task import Settings


def profile_conf_int(fit: Model, X: Any, y: Any, level: float, options: Mapping[str, Any]) -> Array:
    z, method = critical_value(level), fit._method
    if method.penalised:
        raise ValueError(method.why_no_covariance())
    if method.at_bound is not None:
        raise ValueError("profile intervals do not apply to a fit with bounds. Use conf_int")
    method.require_weight_type("a profile interval")
    if method.weight_type == "sampling" or (fit._covariance and fit._covariance.kind != "model"):
        raise ValueError(
            "profile intervals assume the model's own variance, so they do not hold with sampling "
            "weights or robust or clustered errors. Use conf_int"
        )
    data = read_again(fit, X, y, options, needs_response=True)
    problem = Problem(data, choose_engine(*fit._predictor.placement), method.weight_type)
    start = None if fit.separated else problem.rows.sample.to_standard(fit._predictor.coef)
    settings = Settings(start=start, penalty=problem.penalty, want_hessian=True)
    optimum = problem.solve(firth if method.firth else minimize, settings)
    reached = problem.totals.log_binomial - optimum.solution.loss
    if not fit.converged or abs(reached - fit.log_likelihood) > 1e-7 * (1 + abs(reached)):
        raise ValueError(
            "profile intervals need a converged fit, and the very data that it was given"
        )
    return profile_intervals(problem, optimum, fit.coef, z, method.firth)


def marginal_effects(fit: Model, X: Any, y: Any, level: float, options: Mapping[str, Any]) -> Any:
    pandas, root = optional("pandas", "formula"), fit._covariance and fit._finite_root()
    critical_value(level)
    data = read_again(fit, X, y, options, needs_response=False)
    names, effects, errors = [], [], []
    with serial_blas(len(fit.terms)), np.errstate(all="ignore"):
        for margin in Margins(fit._predictor, data, set(fit.aliased), set(fit.separated)):
            names.append(margin.name)
            effects.append(margin.effect)
            if fit._covariance:
                blind = not set(margin.terms).isdisjoint((*fit._covariance.blind, *fit.at_bound))
                errors.append(np.nan if blind else np.linalg.norm(margin.gradient @ root))
    inference = wald_columns(np.array(effects), np.array(errors), level) if fit._covariance else {}
    return pandas.DataFrame(
        {"effect": np.array(effects)} | inference, index=pandas.Index(names, name="variable")
    )


def read_again(
    fit: Model, X: Any, y: Any, options: Mapping[str, Any], needs_response: bool
) -> Dataset:
    """The data arguments of `fit`. The formula and any column names may be left out."""
    predictor, options = fit._predictor, dict(options)
    named: dict[str, Any] = dict(fit._method.named)
    formula, response = named.pop("formula", None), named.pop("y", None)
    if X is None and "formula" not in options:
        X = options.pop("data", None)
    X, y = positional(X, y, options.pop("formula", None), options.pop("data", None))
    _take_settled(fit, options, X if isinstance(X, str) else formula)
    named.pop("cluster", None)
    encoding, classes = predictor.encoding, fit.classes
    if y is None and formula and needs_response:
        X, y = formula, X
    elif y is None and is_table(X) and response and response in Table.of(X):
        y = response
    elif y is None and not needs_response and X is not None and not isinstance(X, str):
        y = np.broadcast_to(False, Table.of(X).rows if is_table(X) else np.shape(X)[0])
        classes = (0, 1)
    options = (named if isinstance(X, str) or is_table(X) else {}) | options
    for name in "weights", "trials":
        if name not in options and (name in named or name in fit._method.unnamed):
            raise ValueError(
                f"the model was fitted with {name}: pass {name}= for these rows, or {name}=None "
                "to count them equally"
            )
    if predictor.offset and options.get("offset") is None:
        raise ValueError("the model was fitted with an offset: pass offset= for these rows")
    options.setdefault("missing", "drop" if predictor.drops_missing else "raise")
    return read_dataset(X, y, Options(**options), encoding, classes)


def _take_settled(fit: Model, options: dict[str, Any], formula: str | None) -> None:
    """These may be given again, as they were to `fit`, but can no longer change anything."""
    method = fit._method
    settled = {
        "weight_type": method.weight_type,
        "intercept": fit._predictor.encoding.intercept,
        "event": fit.classes[-1],
        "multinomial": False,
    }
    for name, fitted in settled.items():
        if (given := options.pop(name, None)) is not None and given != fitted:
            raise ValueError(f"the model has {name}={fitted!r}: fit again for {name}={given!r}")
    if options.pop("cluster", None) is not None and not (
        fit._covariance and fit._covariance.clusters
    ):
        raise ValueError("the model has no clustered errors: give cluster= to fit")
    if formula and "".join(formula.split()) != "".join(
        method.named.get("formula", formula).split()
    ):
        raise ValueError(
            f"the model's formula is {method.named['formula']!r}: fit again for another"
        )
