"""Inference that needs the rows again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.common import Array, optional
from fastlogit.data.dataset import Dataset, arranged, positional, read_dataset
from fastlogit.data.encoding import TableEncoding
from fastlogit.data.groups import of_option, regrouped
from fastlogit.data.options import Options
from fastlogit.data.outcome import totals
from fastlogit.data.sparse import is_sparse
from fastlogit.data.structures import Members
from fastlogit.data.table import Table, is_table
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.inference.model import Model
from fastlogit.inference.normal import critical_value
from fastlogit.inference.predictor import Predictor
from fastlogit.inference.profile import profile_intervals
from fastlogit.model.evaluator import Part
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
    problem, optimum = refitted(fit, data, "profile intervals")
    return profile_intervals(problem, optimum, fit.coef, z, method.firth)


def design_matrix(fit: Model, X: Any, y: Any, options: Mapping[str, Any]) -> Any:
    """It needs only the predictors, and gives NaN for a row that the fit would have dropped."""
    options, predictor = dict(options), fit._predictor
    X = options.pop("data", None) if X is None and "formula" not in options else X
    X, y = positional(X, y, options.pop("formula", None), options.pop("data", None))
    _take_settled(fit, options, X if isinstance(X, str) else None)
    drops = (
        Options(**options).missing == "drop" if "missing" in options else predictor.drops_missing
    )
    bare, X = (
        Predictor(predictor.encoding, np.zeros(0), drops_missing=drops),
        y if isinstance(X, str) else X,
    )
    first = int(bool(predictor.kind) and predictor.encoding.intercept)
    if is_sparse(X):
        part = bare.part(bare.encoding.design(X), None)  # type: ignore[call-arg, arg-type]
        return part.sparse_matrix()[:, part.design.slots][:, first:]

    def columns(part: Part) -> Array:
        part.design.require_finite(bare.encoding.terms)
        return part.matrix()[:, part.design.slots][:, first:]

    matrix = bare.by_row(X, None, columns)
    if not isinstance(bare.encoding, TableEncoding):
        return matrix
    index = X.index if hasattr(X, "iloc") and len(X) == len(matrix) else None
    return optional("pandas", "formula").DataFrame(
        matrix, index, bare.encoding.terms[first:], copy=False
    )


def refitted(fit: Model, data: Dataset, purpose: str) -> tuple[Problem, Optimum]:
    """The fit once more, on rows that must be its own."""
    predictor, method = fit._predictor, fit._method
    problem = Problem(arranged(data), choose_engine(*predictor.placement), method.weight_type)
    is_plain = not (fit.separated or predictor.kind or predictor.outcomes)
    start = problem.rows.sample.to_standard(predictor.coef) if is_plain else None
    settings = Settings(start=start, penalty=problem.penalty, want_hessian=True)
    optimum = problem.solve(firth if method.firth else minimize, settings)
    require_same_rows(fit, data, optimum.solution.loss, purpose)
    return problem, optimum


def require_same_rows(fit: Model, data: Dataset, loss: float, purpose: str) -> None:
    reached = (0 if data.outcome.trials is None else totals(data.outcome).log_binomial) - loss
    if not (fit.converged and abs(reached - fit.log_likelihood) <= 1e-9 * (100 + abs(reached))):
        raise ValueError(f"{purpose} need a converged fit, and the very data that it was given")


def members_of(predictor: Predictor, data: Dataset) -> Members | None:
    keys = of_option(predictor.option, {key: key for key in data.groups})
    return predictor.members([(f"column {data.group_names[k]!r}", data.groups[k]) for k in keys])


def read_again(
    fit: Model, X: Any, y: Any, options: Mapping[str, Any], needs_response: bool, by: Any = None
) -> Dataset:
    """The data arguments of `fit`. The formula and any column names may be left out."""
    predictor, options = fit._predictor, dict(options)
    named: dict[str, Any] = dict(fit._method.named)
    formula, response = named.pop("formula", None), named.pop("y", None)
    if X is None and "formula" not in options:
        X = options.pop("data", None)
    X, y = positional(X, y, options.pop("formula", None), options.pop("data", None))
    _take_settled(fit, options, X if isinstance(X, str) else formula)
    named = {
        name: value for name, value in regrouped(named).items() if name not in ("cluster", "strata")
    }
    if predictor.option and None in getattr(predictor, "columns", ()):
        named.pop(predictor.option, None)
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
    if predictor.option:
        predictor.grouping(given := options.setdefault(predictor.option, None))
        options[predictor.option] = list(predictor.columns) if given is None else given  # type: ignore[attr-defined]
    if classes is fit.classes:
        options |= {"multinomial": fit._multinomial, "ordinal": predictor.kind == "ordinal"}
    for name in {"conditional", "absorb"} - {predictor.option}:
        if options.get(name) is not None:
            raise ValueError(f"{name}= does not apply: the model was fitted without it")
    return read_dataset(X, y, Options(**options, _by=by), encoding, classes)


def _take_settled(fit: Model, options: dict[str, Any], formula: str | None) -> None:
    """These may be given again, as they were to `fit`, but can no longer change anything."""
    method = fit._method
    settled = {
        "weight_type": method.weight_type,
        "intercept": fit._predictor.encoding.intercept,
        "event": fit.classes[-1],
        "multinomial": fit._multinomial,
        "ordinal": fit._predictor.kind == "ordinal",
        "bias_correction": "bias correction" in method.route,
    }
    for name, fitted in settled.items():
        if (given := options.pop(name, None)) is not None and given != fitted:
            raise ValueError(f"the model has {name}={fitted!r}: fit again for {name}={given!r}")
    if options.pop("strata", None) is not None and fit.df is None:
        raise ValueError("the model has no strata: give strata= to fit")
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
