"""The stored form of a `Fit`: plain values only, so that loading runs no code.

Every later version must open what this one wrote. To change the layout, raise VERSION and have
`load` upgrade the older state step by step; the models in `tests/data/` hold the proof.
"""

import copy
import math
import zlib
from collections.abc import Mapping
from typing import Any, get_origin

import numpy as np

from fastlogit import warnings
from fastlogit.common import listing
from fastlogit.inference.record import Covariance, Descent, Method, Statistics
from fastlogit.results import version_1
from fastlogit.results.stored_encoding import (
    State,
    check,
    is_json,
    needs_pickle,
)
from fastlogit.results.stored_predictor import dump_predictor, listed, load_predictor

FORMAT, VERSION = "fastlogit.Fit", 2


def dump(fit: Any, strict: bool) -> State:
    """Unless `strict`, the state may hold what only a pickle can: labels of any type, and the
    code and functions of a formula."""
    predictor, covariance, descent = fit._predictor, fit._covariance, fit._descent
    if strict and not is_json(list(fit.classes)):
        raise ValueError(f"JSON cannot hold the labels {listing(fit.classes)}: pickle the model")
    if strict and (names := needs_pickle(predictor.encoding)):
        raise ValueError(
            f"JSON cannot hold {listing(names)}, and loading it runs no code. Pickle the model, "
            "or compute those columns before fitting"
        )
    state = {
        "format": FORMAT,
        "version": VERSION,
        "classes": list(fit.classes),
        **dump_predictor(predictor),
        "aliased": list(fit.aliased),
        "separated": copy.deepcopy(fit._separated),
        "warnings": [[type(warning).__name__, str(warning)] for warning in fit.warnings],
        "covariance": covariance and _fields(covariance),
        "statistics": _fields(fit._statistics),
        "method": _fields(fit._method),
        "converged": descent.converged,
        "history": [None if values is None else listed(values) for values in descent[1:]],
    }
    return state | {"checksum": _checksum(state)}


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
        check(version in (1, VERSION), "version")
        if version == 1:
            return _load(version_1.upgraded(state), strict)
        arguments = _load(state, strict)
        if state["checksum"] != _checksum({k: v for k, v in state.items() if k != "checksum"}):
            raise ValueError("its checksum shows that it was changed after it was stored")
        return arguments
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"the stored model is damaged: {fault}") from error


def _load(state: Mapping[str, Any], strict: bool) -> tuple[Any, ...]:
    classes = tuple(state["classes"])
    distinct = len(set(classes) - {None}) == len(classes) >= 2
    check(isinstance(state["classes"], list) and distinct, "classes")
    predictor = load_predictor(state, classes, strict)
    shape, offset = predictor.reported(predictor.coef).shape, predictor.offset
    several = len(shape) == 2
    aliased, separated = tuple(state["aliased"]), dict(state["separated"])
    check(all(term in predictor.terms for term in (*aliased, *separated)), "aliased or separated")
    signs = np.array(list(separated.values()), object)
    check(not separated or signs.shape[1:] == shape[:-1], "separated")
    check(set(signs.flat) <= ({-1, 0, 1, None} if several else {-1, 0, 1}), "separated")
    check(
        bool(separated) == bool(predictor.boundaries) or predictor.kind == "absorbed",
        "separated or boundaries",
    )
    method = _record(Method, state["method"])
    check(method.named.get("offset", offset is True) == offset, "offset")
    if (covariance := state["covariance"]) is not None:
        covariance = _record(Covariance, covariance | {"root": np.array(covariance["root"], float)})
        check(covariance.root.ndim == 2 and len(covariance.root) == math.prod(shape), "covariance")
    history: list[Any] = [None if v is None else np.array(v, float) for v in state["history"]]
    loss, seconds, path = history
    check(np.ndim(loss) == 1 and np.shape(loss) == np.shape(seconds), "history")
    check(path is None or path.shape == (*np.shape(loss), *shape), "history")
    kinds = {kind.__name__: kind for kind in warnings.FitWarning.__subclasses__()}
    found = tuple(kinds[kind](message) for kind, message in state["warnings"])
    check(bool(aliased) == (warnings.CollinearityWarning in map(type, found)), "aliased")
    descent = {"converged": state["converged"], "loss": loss, "seconds": seconds, "path": path}
    statistics = _record(Statistics, state["statistics"])
    return (
        classes,
        aliased,
        found,
        separated,
        predictor,
        covariance,
        statistics,
        method,
        _record(Descent, descent),
    )


def _fields(record: Any) -> State:
    copies: Any = {tuple: list, dict: dict, np.ndarray: listed}
    return {k: copies.get(type(v), lambda v: v)(v) for k, v in record._asdict().items()}


def _record(kind: Any, fields: Mapping[str, Any]) -> Any:
    """A named tuple, with its plain fields checked against their annotations."""
    record = kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()})
    for name, annotation in kind.__annotations__.items():
        if "Array" not in str(annotation) and not (name == "at_bound" and record.at_bound is None):
            outer = tuple if name == "at_bound" else get_origin(annotation)
            expected = (
                outer
                if outer in (dict, tuple)
                else {float: int | float}.get(annotation, annotation)
            )
            check(isinstance(getattr(record, name), expected), name)
    return record


def _checksum(value: Any, code: int = 0) -> int:
    """The same after any store for JSON has reordered the keys or written 1.0 as 1. What only a
    pickle can hold does not count."""
    if isinstance(value, Mapping):
        code = zlib.crc32(b"{", code)
        if value.get("node") != "opaque":
            for key in sorted(value, key=str):
                code = _checksum(value[key], _checksum(key, code))
        return code
    if isinstance(value, list):
        code = zlib.crc32(f"[{len(value)}".encode(), code)
        if set(map(type, value)) <= {int, float}:
            return zlib.crc32((np.array(value, float) + 0.0).astype("<f8").data, code)
        for item in value:
            code = _checksum(item, code)
        return code
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return (
            _checksum([value], code)
            if type(value) in (int, float)
            else _checksum(float(value), code)
        )
    text = f"{value!a}" if isinstance(value, str | bool | None) else "?"
    return zlib.crc32(text.encode(), code)
