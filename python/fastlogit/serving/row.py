"""One row in plain Python, since the general route takes longer to start than this to finish.
Whatever is not an ordinary success, such as a missing value, is left to that route."""

import math
import operator
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.encoding import TableEncoding
from fastlogit.data.expressions.functions import COMPARISONS
from fastlogit.data.expressions.opaque import Opaque
from fastlogit.data.expressions.tree import Apply, Constant, Node, Source, nodes
from fastlogit.data.kinds import NARROW, TEXT
from fastlogit.inference.predictor import Predictor
from fastlogit.serving.pieces import Piecewise
from fastlogit.serving.summands import summands

type Getter = Callable[[dict[str, Any]], Any]

_TRUTH: dict[float, bool] = {0: False, 1: True}
_SCALAR = {"absolute": abs, "maximum": max, "minimum": min, "power": math.pow} | COMPARISONS
_SCALAR |= {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_SCALAR |= {"divide": operator.truediv, "floor_divide": operator.floordiv}
_SCALAR |= {"remainder": operator.mod, "negative": operator.neg, "positive": operator.pos}
_SCALAR |= {
    f"arc{name}": getattr(math, f"a{name}") for name in ("sin", "cos", "tan", "sinh", "tanh")
}
_SCALAR |= {
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "sign": lambda x: (x > 0) - (x < 0),
    "round": lambda x, digits=0: float(np.round(x, digits)),
    "isin": lambda x, choices, known=None: (known and known.index(x), x in choices)[1],
    "not": lambda x: not _TRUTH[x],
    "and": lambda a, b: _TRUTH[a] & _TRUTH[b],
    "or": lambda a, b: _TRUTH[a] | _TRUTH[b],
    "where": lambda condition, a, b: a if condition else b,
    "isna": lambda x: False,
    "fillna": lambda x, other: x,
}
_SMOOTH = {"add", "subtract", "multiply", "divide", "power", "log", "log1p", "sqrt", "square"}
_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}


def is_one_row(X: Any, width: int) -> bool:
    return type(X) is np.ndarray and X.shape == (1, width) and X.dtype.kind in "fiub"


def linear(X: Array, slopes: Array, intercepts: Any) -> list[float] | None:
    """For each equation. Unlike `dot`, `vdot` meets an infinity without a warning."""
    if len(slopes) == 1:
        z = float(np.vdot(slopes, X)) + float(intercepts[0])
        return [z] if math.isfinite(z) else None
    with np.errstate(all="ignore"):
        found = (slopes.dot(X[0]) + intercepts).tolist()
    return found if math.isfinite(sum(found)) else None


def sigmoid(z: float) -> float:
    return 1 / (1 + math.exp(-z)) if z > 0 else (odds := math.exp(z)) / (1 + odds)


def softmax(scores: list[float]) -> Array:
    top = max(scores)
    total = sum(odds := [math.exp(z - top) for z in scores])
    return np.array([[own / total for own in odds]])


class Row:
    """The scores of a binary or multinomial model, for a dict of values or a matrix of one row."""

    def __init__(self, predictor: Predictor) -> None:
        encoding, self._predictor = predictor.encoding, predictor
        guards = [*predictor.boundaries, *filter(None, [predictor.undetermined])]
        # Beside the coefficients go the directions along which a row would be special.
        self._tolerances = [tolerance for _, tolerance in guards]
        self._coef = np.vstack([predictor.coef, *(direction for direction, _ in guards)])
        self._serves = not (predictor.kind or (guards and predictor.outcomes))
        self._slopes = np.ascontiguousarray(self._coef[:, encoding.intercept :])
        self._intercepts = self._coef[:, 0] * encoding.intercept
        self._takes_matrix = not predictor.offset and (
            not isinstance(encoding, TableEncoding)
            or (encoding.is_plain and not encoding.had_booleans)
        )
        self._of_dict: Any = None

    def scores(self, X: Any) -> list[float] | None:
        if not self._serves:
            return None
        if type(X) is dict:
            self._of_dict = self._of_dict or self._compiled()
            try:
                found = self._of_dict(X)
            except LookupError, ArithmeticError, TypeError, ValueError:
                return None
        elif self._takes_matrix and is_one_row(X, self._slopes.shape[1]):
            found = linear(X, self._slopes, self._intercepts)
        else:
            return None
        if found and self._tolerances:
            return (
                None
                if any(map(operator.gt, map(abs, found[1:]), self._tolerances, strict=True))
                else found[:1]
            )
        return found

    def _compiled(self) -> Callable[[dict[str, Any]], list[float] | None]:
        encoding, offset = self._predictor.encoding, self._predictor.offset
        if not isinstance(encoding, TableEncoding) or offset is True or not _is_simple(encoding):
            return lambda row: None
        variables, single = encoding.variables, len(self._coef) == 1
        kinds = {
            n.name: n.kind for v in variables for n in nodes(v.expression) if isinstance(n, Source)
        }
        readers = {name: _READERS.get(kind.type, _number) for name, kind in kinds.items() if kind}
        places = {
            k: (_getter(v.expression), {level: place for place, level in enumerate(v.levels)})
            for k, v in enumerate(variables)
            if v.levels
        }
        parts: list[Any] = [
            (
                table[..., 0].tolist() if single else table,
                [places[k] for k in factors],
                list(map(_getter, numbers)),
            )
            for factors, numbers, table in summands(encoding, self._coef.T)
        ]
        if offset:
            readers[offset] = _number
            parts.append(
                (1.0 if single else np.eye(len(self._coef))[0], [], [operator.itemgetter(offset)])
            )

        def of_dict(given: dict[str, Any]) -> list[float] | None:
            row, z = {name: read(given[name]) for name, read in readers.items()}, 0.0
            for value, factors, numbers in parts:
                for level, place in factors:
                    value = value[place[level(row)]]
                for number in numbers:
                    value = value * number(row)
                z = z + value
            found = [z] if single else z.tolist()  # type: ignore[attr-defined]
            return found if math.isfinite(sum(found)) else None

        return of_dict if single else np.errstate(all="ignore")(of_dict)


def _is_simple(encoding: TableEncoding) -> bool:
    """Without code or times. A narrow float meets a level or a constant in its own precision."""
    for variable in encoding.variables:
        tree = list(nodes(variable.expression))
        kinds = [node.kind for node in tree if isinstance(node, Source)]
        if not all(kinds) or any(isinstance(node, Opaque) for node in tree):
            return False
        types = {kind.type for kind in kinds if kind}
        has_steps = (
            variable.levels or not {n.function for n in tree if isinstance(n, Apply)} <= _SMOOTH
        )
        if any(own[0] in "mM" or (has_steps and own in NARROW) for own in types):
            return False
    return True


def _only(value: Any) -> Any:
    """Of a list with one item."""
    if type(value) is not list or len(value) != 1 or type(value[0]) is list:
        raise TypeError
    return value[0]


def _number(value: Any) -> float:
    if type(value) not in _NUMBERS:
        return _number(_only(value))
    if not -(2.0**53) < (value := float(value)) < 2.0**53:  # Nor is NaN.
        raise ValueError
    return value


def _text(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else _text(_only(value))


_READERS: dict[str, Callable[[Any], Any]] = {
    TEXT: _text,
    "b1": lambda value: _TRUTH[_number(value)],
}


def _getter(node: Node) -> Getter:
    inputs = list(map(_getter, node.inputs))
    match node:
        case Source(name):
            return operator.itemgetter(name)
        case Constant(value):
            if value != value:
                return lambda row: _number(value)  # It raises, since `max` could hide a NaN.
            return lambda row: value
        case Piecewise(breaks, centres, coefficients):
            (argument,) = inputs

            def horner(row: dict[str, Any]) -> float:
                piece = bisect_right(breaks, x := argument(row))
                x, total = x - centres[piece], 0.0
                for coefficient in coefficients[piece]:
                    total = total * x + coefficient
                return total

            return horner
    assert isinstance(node, Apply)
    function: Any = _SCALAR.get(node.function) or getattr(math, node.function)
    match inputs:
        case [a]:
            return lambda row: function(a(row))
        case [a, b]:
            return lambda row: function(a(row), b(row))
    return lambda row: function(*(own(row) for own in inputs))
