"""Inference that needs the rows again."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
lazy from scipy.sparse import vstack

from fastlogit.backends import choose_engine
from fastlogit.common import Array, add, listing, optional
from fastlogit.data.dataset import Dataset, arranged, is_in_parts, positional
from fastlogit.data.encoding import TableEncoding
from fastlogit.data.formulas import Formula
from fastlogit.data.groups import of_option, regrouped
from fastlogit.data.options import Options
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
from fastlogit.parts.chunks import Chunks, Rows, read_rows
from fastlogit.parts.evaluator import problem_of
from fastlogit.parts.sources import column_names, source_of
from fastlogit.progress import Progress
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
    if is_in_parts(X):
        each = partial(design_matrix, fit, y=None, options=options)
        return _stacked(
            source_of(X, {}, lambda _: bare.columns_read, Progress(False)).total(
                lambda chunk: [each(chunk.X)], add
            )
        )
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


def _stacked(pieces: Any) -> Any:
    if hasattr(pieces[0], "iloc"):
        return optional("pandas", "formula").concat(pieces, ignore_index=True)
    return vstack(pieces, "csr") if is_sparse(pieces[0]) else np.concatenate(pieces)


def refitted(fit: Model, rows: Rows, purpose: str) -> tuple[Problem, Optimum]:
    """The fit once more, on rows that must be its own."""
    predictor, method = fit._predictor, fit._method
    if predictor.option:
        if isinstance(rows, Chunks):
            raise ValueError(f"{purpose} of an absorbed model need the data in memory")
        rows = arranged(rows)
    problem = problem_of(rows, choose_engine(*predictor.placement), method.weight_type)
    sample, is_plain = (
        problem.rows.sample,
        not (fit.separated or predictor.kind or predictor.outcomes),
    )
    start = sample.to_standard(predictor.coef) if is_plain else None
    settings = Settings(start=start, penalty=problem.penalty, want_hessian=True)
    optimum = problem.solve(firth if method.firth else minimize, settings)
    reached = problem.totals.log_binomial - optimum.solution.loss
    is_same = (
        fit.separated or "bias correction" in method.route or _is_at(predictor, problem, optimum)
    )
    require_same_rows(fit, reached if is_same else np.nan, purpose)
    return problem, optimum


def _is_at(predictor: Predictor, problem: Problem, optimum: Optimum) -> bool:
    """Columns that were swapped, scaled or mixed reach the same likelihood elsewhere."""
    sample, width = problem.rows.sample, len(predictor.encoding.terms)
    apart = np.atleast_2d(problem.coefficients(optimum)[..., :width] - predictor.coef[..., :width])
    apart[:, : bool(predictor.option) and predictor.encoding.intercept] = 0
    moves = (sample.product(sample.to_standard(own)) for own in apart)
    return all(np.abs(own).clip(max=1).mean() < 1e-4 for own in moves)


def require_same_rows(fit: Model, log_likelihood: float, purpose: str) -> None:
    if not (
        fit.converged
        and abs(log_likelihood - fit.log_likelihood) <= 1e-9 * (100 + abs(log_likelihood))
    ):
        raise ValueError(f"{purpose} need a converged fit, and the very data that it was given")


def members_of(predictor: Predictor, data: Dataset) -> Members | None:
    keys = of_option(predictor.option, {key: key for key in data.groups})
    return predictor.members([(f"column {data.group_names[k]!r}", data.groups[k]) for k in keys])


def read_again(
    fit: Model, X: Any, y: Any, options: Mapping[str, Any], needs_response: bool, by: Any = None
) -> Rows:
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
    options.setdefault("missing", "drop" if predictor.drops_missing else "raise")
    has_names = not isinstance(X, str) and X is not None and (is_in_parts(X) or is_table(X))
    if y is None and has_names and (formula or response):
        # Without the response, the rows that the fit dropped for lack of one would come back.
        wanted = needs_response or (options["missing"] == "drop" and _has_response(X, fit, options))
        X, y = (X, y) if not wanted else (formula, X) if formula else (X, response)
    if y is None and not needs_response and X is not None and not isinstance(X, str):
        options["_has_response"], classes = False, (0, 1)
    options = (named if isinstance(X, str) or has_names else {}) | options
    for name in "weights", "trials":
        if name not in options and (name in named or name in fit._method.unnamed):
            raise ValueError(
                f"the model was fitted with {name}: pass {name}= for these rows, or {name}=None "
                "to count them equally"
            )
    if predictor.offset and options.get("offset") is None:
        raise ValueError("the model was fitted with an offset: pass offset= for these rows")
    if predictor.option:
        options[predictor.option] = list(predictor.grouping(options.get(predictor.option)).values())
    if classes is fit.classes:
        options |= {"multinomial": fit._multinomial, "ordinal": predictor.kind == "ordinal"}
    for name in {"conditional", "absorb"} - {predictor.option}:
        if options.get(name) is not None:
            raise ValueError(f"{name}= does not apply: the model was fitted without it")
    engine, bar = choose_engine(*predictor.placement), Progress(False)
    rows = read_rows(X, y, Options(**options, _by=by), engine, bar, encoding, classes)
    if set(rows.sample.classes) != set(classes):
        raise ValueError(
            f"y has labels that the model does not know: {listing(rows.sample.classes)}. "
            f"It knows {listing(classes)}"
        )
    return rows


def _has_response(X: Any, fit: Model, options: dict[str, Any]) -> bool:
    named, schema = fit._method.named, Table.of_columns(column_names(X), {}, 0)
    if "formula" not in named:
        return named["y"] in schema
    try:
        return bool(
            Formula(
                named["formula"], schema, (), options.get("context"), response_only=True
            ).sources
        )
    except ValueError:
        return False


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
    if odd := [name for name in options if name[0] == "_" or name not in Options.__slots__]:
        raise TypeError(
            f"{odd[0]}= is neither an argument of this method nor a data argument of fit"
        )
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
