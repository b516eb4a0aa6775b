"""The stored form of a `Fit`: plain values only, so that loading runs no code.

Every later version must open what this one wrote. To change the layout, raise VERSION and have
`load` upgrade the older state step by step; `tests/data/models_v1.json` holds the proof.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit import warnings
from fastlogit.common import Array, listing
from fastlogit.data.effects import Coding, Effect
from fastlogit.data.encoding import Encoding, MatrixEncoding, TableEncoding, Variable
from fastlogit.data.expressions import Expressions
from fastlogit.inference.predictor import Predictor
from fastlogit.results.record import Covariance, Descent, Method, Statistics
from fastlogit.solvers.separation import Boundary

FORMAT, VERSION = "fastlogit.Fit", 1
State = dict[str, Any]


def dump(fit: Any, strict: bool) -> State:
    """Unless `strict`, the state may hold what only a pickle can: labels of any type, and the
    functions and transform state of a formula."""
    predictor = fit._predictor
    covariance = fit._covariance
    descent = fit._descent
    if strict and not all(isinstance(label, (str, int, float)) for label in fit.classes):
        raise ValueError(f"JSON cannot hold the labels {listing(fit.classes)}: pickle the model")
    return {
        "format": FORMAT,
        "version": VERSION,
        "classes": list(fit.classes),
        "encoding": _dump_encoding(predictor.encoding, strict),
        "coef": _listed(predictor.coef),
        "boundaries": [[_listed(d), float(tolerance)] for d, tolerance in predictor.boundaries],
        "offset": predictor.offset,
        "drops_missing": predictor.drops_missing,
        "aliased": list(fit.aliased),
        "separated": fit.separated,
        "warnings": [[type(warning).__name__, str(warning)] for warning in fit.warnings],
        "covariance": covariance and covariance._asdict() | {"root": _listed(covariance.root)},
        "statistics": fit._statistics._asdict(),
        "method": fit._method._asdict() | {"named": dict(fit._method.named)},
        "converged": descent.converged,
        "history": [None if values is None else _listed(values) for values in descent[1:]],
    }


def load(state: Any, strict: bool) -> tuple[Any, ...]:
    """The arguments of `Fit`."""
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise ValueError("this is not a stored fastlogit model, as Fit.to_dict gives")
    if isinstance(version := state.get("version"), int) and version > VERSION:
        raise ValueError(
            f"this model was stored by a newer fastlogit, in format version {version}; this one "
            f"reads up to version {VERSION}. Upgrade fastlogit"
        )
    try:
        _check(version == VERSION, "version")
        return _load(state, strict)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"the stored model is damaged: {fault}") from error


def _load(state: Mapping[str, Any], strict: bool) -> tuple[Any, ...]:
    encoding = _load_encoding(state["encoding"], strict)
    classes = tuple(state["classes"])
    _check(isinstance(state["classes"], list) and len(set(classes)) == len(classes) >= 2, "classes")
    method = _record(Method, state["method"])
    terms = (
        encoding.width + encoding.intercept
        if isinstance(encoding, MatrixEncoding)
        else len(encoding.terms)
    )
    several = np.ndim(state["coef"]) == 2
    _check(several or len(classes) == 2, "classes")
    shape, stored = (
        ((len(classes) - 1, terms), (len(classes), terms)) if several else [(terms,)] * 2
    )
    boundaries = [
        Boundary(_finite(d, shape, "boundaries"), float(t)) for d, t in state["boundaries"]
    ]
    offset, drops = state["offset"], state["drops_missing"]
    _check(isinstance(offset, (str, bool)) and isinstance(drops, bool), "offset or drops_missing")
    predictor = Predictor(
        encoding, _finite(state["coef"], stored, "coef"), tuple(boundaries), offset, drops
    )
    aliased = tuple(state["aliased"])
    separated = dict(state["separated"])
    _check({*aliased, *separated} <= set(encoding.terms), "aliased or separated")
    _check(set(separated.values()) <= {-1, 0, 1}, "separated")
    if (covariance := state["covariance"]) is not None:
        covariance = _record(Covariance, covariance | {"root": np.array(covariance["root"], float)})
        _check(covariance.root.ndim == 2 and len(covariance.root) == math.prod(shape), "covariance")
    loss, seconds, path = state["history"]
    loss = np.array(loss, float)
    seconds = np.array(seconds, float)
    path = path and np.array(path, float)
    _check(np.ndim(loss) == 1 and np.shape(loss) == np.shape(seconds), "history")
    _check(path is None or path.shape == (*np.shape(loss), *shape), "history")
    kinds = {kind.__name__: kind for kind in warnings.FitWarning.__subclasses__()}
    return (
        classes,
        aliased,
        tuple(kinds[kind](message) for kind, message in state["warnings"]),
        separated,
        predictor,
        covariance,
        _record(Statistics, state["statistics"]),
        method,
        _record(
            Descent,
            {"converged": state["converged"], "loss": loss, "seconds": seconds, "path": path},
        ),
    )


def _dump_encoding(encoding: Encoding, strict: bool) -> State:
    if isinstance(encoding, MatrixEncoding):
        return {"intercept": encoding.intercept, "width": encoding.width}
    state: State = {
        "intercept": encoding.intercept,
        "variables": [
            v._asdict() | {"sources": list(v.sources), "levels": v.levels and list(v.levels)}
            for v in encoding.variables
        ],
        "effects": [
            {"name": name, "terms": list(terms), "codings": list(map(_dump_coding, codings))}
            for name, terms, codings in encoding.effects
        ],
    }
    if encoding.evaluator is None:
        return state
    if strict:
        code = listing(v.name for v in encoding.variables if v.expression)
        raise ValueError(
            f"the formula has code to evaluate ({code}), and loading JSON runs none. Pickle the "
            "model, or compute those columns before fitting"
        )
    return state | {"expressions": vars(encoding.evaluator)}


def _dump_coding(coding: Coding) -> State:
    values = None if coding.values is None else coding.values.tolist()
    return coding._asdict() | {"columns": coding.columns.tolist(), "values": values}


def _load_encoding(state: State, strict: bool) -> Encoding:
    _check(isinstance(intercept := state["intercept"], bool), "intercept")
    if "width" in state:
        _check(isinstance(state["width"], int) and state["width"] >= 0, "width")
        return MatrixEncoding(state["width"], intercept)
    variables = tuple(
        Variable(
            v["name"], tuple(v["sources"]), v["expression"], v["levels"] and tuple(v["levels"])
        )
        for v in state["variables"]
    )
    has_code = any(v.expression is not None for v in variables)
    _check(not (strict and has_code), "a formula that needs evaluating")
    _check(all(v.expression or len(v.sources) == 1 for v in variables), "variables")
    effects = []
    for effect in state["effects"]:
        codings = tuple(_load_coding(coding, variables) for coding in effect["codings"])
        _check(
            len(effect["terms"]) == math.prod(c.width for c in codings) and bool(codings), "terms"
        )
        effects.append(Effect(effect["name"], tuple(effect["terms"]), codings))
    evaluator = Expressions(**state["expressions"]) if has_code else None
    return TableEncoding(intercept, variables, tuple(effects), evaluator)


def _load_coding(state: State, variables: tuple[Variable, ...]) -> Coding:
    """The kernels trust these indices."""
    variable, width = variables[state["variable"]], state["width"]
    columns, values = np.array(state["columns"], int), state["values"]
    if variable.levels is None:
        _check(values is None and columns.shape == (width,), "codings")
        _check(bool(variable.expression) or columns.tolist() == [0], "codings")
    else:
        values = _finite(values, (len(variable.levels), columns.shape[1]), "codings")
        in_range = bool(((columns >= 0) & (columns < max(width, 1))).all())
        _check(isinstance(width, int) and in_range and columns.shape == values.shape, "codings")
    return Coding(state["variable"], width, columns, values)


def _record(kind: Any, fields: Mapping[str, Any]) -> Any:
    """A named tuple, with its plain fields checked against their annotations."""
    record = kind(**fields)
    for name, annotation in kind.__annotations__.items():
        if "Array" not in str(annotation):
            expected: Any = {float: (int, float), dict[str, str]: dict}.get(annotation, annotation)
            _check(isinstance(getattr(record, name), expected), name)
    return record


def _listed(array: Array) -> Any:
    """Strict JSON has no NaN, so null stands for it."""
    finite = np.isfinite(array)
    return (array if finite.all() else np.where(finite, array, None)).tolist()  # type: ignore[call-overload]


def _finite(values: Any, shape: tuple[int, ...], name: str) -> Array:
    array = np.array(values, float)
    _check(array.shape == shape and bool(np.isfinite(array).all()), name)
    return array


def _check(good: bool, name: str) -> None:
    if not good:
        raise ValueError(f"it has a bad value for {name}")
