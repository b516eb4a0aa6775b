"""The stored form of a predictor."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.columns import storable
from fastlogit.data.encoding import MatrixEncoding
from fastlogit.fitting.separation import Boundary
from fastlogit.inference.predictor import Predictor
from fastlogit.inference.predictors import AbsorbedPredictor, ConditionalPredictor, OrdinalPredictor
from fastlogit.results.stored_encoding import State, check, dump_encoding, finite, load_encoding


def dump_predictor(predictor: Predictor) -> State:
    return {
        "encoding": dump_encoding(predictor.encoding),
        "coef": listed(predictor.coef),
        "boundaries": list(map(_dump_boundary, predictor.boundaries)),
        "undetermined": predictor.undetermined and _dump_boundary(predictor.undetermined),
        "offset": predictor.offset,
        "drops_missing": predictor.drops_missing,
    } | ({"model": _dump_model(predictor)} if predictor.kind else {})


def load_predictor(state: Mapping[str, Any], classes: tuple[Any, ...], strict: bool) -> Predictor:
    encoding = load_encoding(state["encoding"], strict)
    is_matrix = isinstance(encoding, MatrixEncoding)  # Millions of names would be slow to make.
    terms = encoding.width + encoding.intercept if is_matrix else len(encoding.terms)  # type: ignore[union-attr]
    several = np.ndim(state["coef"]) == 2
    kind, more, own = _load_model(state.get("model"), classes, terms)
    check(several or len(classes) == 2 or kind is OrdinalPredictor, "classes")
    shape = (len(classes), terms) if several else (terms + own,)
    offset, drops = state["offset"], state["drops_missing"]
    check(isinstance(offset, (str, bool)) and isinstance(drops, bool), "offset or drops_missing")
    return kind(
        encoding,
        finite(state["coef"], shape, "coef"),
        tuple(_load_boundary(boundary, shape) for boundary in state["boundaries"]),
        state["undetermined"] and _load_boundary(state["undetermined"], (terms + own,)),
        offset,
        drops,
        **more,
    )


def _dump_model(predictor: Any) -> State:
    state = {"kind": predictor.kind, "columns": list(getattr(predictor, "columns", ()))}
    if isinstance(predictor, AbsorbedPredictor):
        state["labels"] = [
            [name, list(map(storable, labels)) if labels.dtype == object else labels.tolist()]
            for name, labels in predictor.labels.items()
        ]
        state["without_rows"] = predictor.without_rows.tolist()
        state["unlinked"] = predictor.unlinked and _dump_boundary(predictor.unlinked)
    return state


def _load_model(state: Any, classes: tuple[Any, ...], terms: int) -> tuple[Any, State, int]:
    """The predictor's class, its further fields, and how many coefficients are the family's own."""
    if state is None:
        return Predictor, {}, 0
    if state["kind"] == "ordinal":
        return OrdinalPredictor, {"levels": classes}, len(classes) - 2
    fields: State = {"columns": tuple(state["columns"])}
    if state["kind"] == "conditional":
        return ConditionalPredictor, fields, 0
    check(state["kind"] == "absorbed", "model")
    fields["labels"] = {name: _labels(values) for name, values in state["labels"]}
    own = sum(map(len, fields["labels"].values()))
    fields["without_rows"] = np.array(state["without_rows"], int)
    fields["unlinked"] = state["unlinked"] and _load_boundary(state["unlinked"], (terms + own,))
    return AbsorbedPredictor, fields, own


def _labels(values: list[Any]) -> Array:
    """Only sorted numbers can be searched as an array."""
    if set(map(type, values)) in ({int}, {float}):
        numbers = np.array(values)
        if numbers.tolist() == values and (numbers[1:] > numbers[:-1]).all():
            return numbers
    return np.fromiter(values, object)


def _dump_boundary(boundary: Boundary) -> list[Any]:
    return [listed(boundary.direction), float(boundary.tolerance)]


def _load_boundary(state: Any, shape: tuple[int, ...]) -> Boundary:
    direction, tolerance = state
    return Boundary(finite(direction, shape, "boundaries"), float(tolerance))


def listed(array: Array) -> Any:
    """Strict JSON has no NaN, so null stands for it."""
    finite = np.isfinite(array)
    return (array if finite.all() else np.where(finite, array, None)).tolist()  # type: ignore[call-overload]
