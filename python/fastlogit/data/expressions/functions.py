"""The functions that a tree can hold. Each works row by row on columns and constants, and a
missing value stays missing unless the function is there to replace it."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.data.arrays import either, if_any, require
from fastlogit.data.columns import Column
from fastlogit.data.kinds import holds_text
from fastlogit.data.libraries import with_gaps

type Operand = Any  # A column or a constant.
type Slope = Array | float | None  # None where the value does not move, or moves only in steps.

_WHOLE = np.dtype(np.int64)


class Function(NamedTuple):
    compute: Callable[..., Column]
    slope: Callable[[Sequence[Operand], Sequence[Slope]], Slope] = lambda operands, slopes: None


def floats(operand: Operand) -> Any:
    """float64, with booleans as 0 and 1, so that nothing wraps round."""
    if not isinstance(operand, Column):
        return np.float64(operand)
    return operand.numbers().astype(float, copy=False)


def _type(operand: Operand) -> np.dtype[Any]:
    if not isinstance(operand, Column):
        return _WHOLE if isinstance(operand, int) else np.dtype(float)
    if operand.levels is not None:
        return _WHOLE if all(isinstance(v, int) for v in operand.levels) else np.dtype(float)
    return operand.values.dtype if operand.origin is None else operand.origin


def _whole(*operands: Operand) -> Any:
    """The origin of a result that is an integer whenever its operands are."""
    return _WHOLE if all(_type(operand).kind in "biu" for operand in operands) else None


def _chosen(*operands: Operand) -> Any:
    """The origin of a result that is one of its operands, or that with another sign."""
    types = {_type(operand) for operand in operands if isinstance(operand, Column)}
    narrow = len(types) == 1 and (only := types.pop()).kind == "f" and only.itemsize < 8
    return only if narrow else _whole(*operands)


def _numeric(
    function: Callable[..., Any],
    *partials: Callable[..., Any] | None,
    origin: Callable[..., Any] = lambda *operands: None,
) -> Function:
    """`partials` are its derivatives in each operand. A step function has none."""

    def compute(*operands: Operand) -> Column:
        return Column("", function(*map(floats, operands)), origin=origin(*operands))

    def slope(operands: Sequence[Operand], slopes: Sequence[Slope]) -> Slope:
        at = list(map(floats, operands))
        pairs = zip(partials, slopes, strict=False)
        # A row where the operand is flat adds nothing, even if the derivative is infinite there.
        terms = [np.where(s == 0, 0, d(*at) * s) for d, s in pairs if d and s is not None]
        return sum(terms) if terms else None

    return Function(compute, slope)


def _exact_on_integers(ufunc: np.ufunc, usual: Function) -> Function:
    """float64 would lose the last digits of a long identifier or a count of nanoseconds."""

    def compute(left: Operand, right: Operand) -> Column:
        long = isinstance(left, Column) and left.levels is None and left.values.itemsize == 8
        if long and left.values.dtype.kind in "iu" and type(right) is int and 0 < right < 2**63:
            return Column("", ufunc(left.values, right), gaps=left.gaps)
        return usual.compute(left, right)

    return usual._replace(compute=compute)


def _power(base: Any, exponent: Any) -> Any:
    """NumPy makes 1 of a missing value to the power 0, and of 1 to a missing power."""
    if np.ndim(exponent) == 0 and exponent != 0:
        return base**exponent
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, base**exponent)


def _power_origin(base: Operand, exponent: Operand) -> Any:
    return _whole(base, exponent) if not np.any(floats(exponent) < 0) else None


def _above(a: Any, b: Any) -> Any:
    """A half at a tie: the mean of the slopes on either side."""
    return (np.sign(a - b) + 1) / 2


def _absent(operand: Operand) -> Array | None:
    return operand.absent() if isinstance(operand, Column) else None


def _compare(test: Callable[[Any, Any], Any], left: Operand, right: Operand) -> Column:
    """The left operand is a column. It meets a constant in its own precision, as in pandas."""
    gaps = either(left.absent(), _absent(right))
    if isinstance(right, Column):
        found = test(left.numbers(), right.numbers())
    elif left.levels is not None:
        found = np.array([*(test(level, right) for level in left.levels), False])[left.values]
    elif left.is_time:
        found = test(left.values, np.datetime64(right))
    else:
        found = test(_in_own_precision(left), right)
    return Column("", found, gaps=gaps)


def _in_own_precision(column: Column) -> Array:
    return column.narrowed().values if _type(column).kind == "f" else column.values


def _is_in(column: Column, choices: Sequence[Any], known: Sequence[Any] | None = None) -> Column:
    """With `known`, the levels of an order, any other value has no answer."""
    if known is not None:
        with_gaps(column.coded(), column.absent()).require_among(known)
    if column.levels is not None:
        wanted = set(choices)
        found = np.array([*(level in wanted for level in column.levels), False])[column.values]
    else:
        values = _in_own_precision(column)
        found = np.isin(
            values, np.array(choices, values.dtype if values.dtype.kind == "f" else None)
        )
    return Column("", found, gaps=column.absent())


def _truth(operand: Operand) -> tuple[Any, Array | None]:
    """Where it is true, and where it is missing."""
    if not isinstance(operand, Column):
        return bool(operand), None
    if operand.values.dtype == bool:
        return operand.values, operand.gaps
    values = operand.numbers()
    fault = "is used as true or false, so compare it with something. It is neither 0 nor 1"
    require((values == 0) | (values == 1) | np.isnan(values), values, operand.name, fault)
    return values == 1, operand.absent()


def _not(operand: Column) -> Column:
    """Of a column of 0 and 1, such a column."""
    true, gaps = _truth(operand)
    return Column("", ~true if operand.values.dtype == bool else 1 - true, gaps=gaps)


def _connect(decisive: bool, left: Operand, right: Operand) -> Column:
    """One false side decides "and", and one true side "or", even if the other is missing."""
    sides = _truth(left), _truth(right)
    first, second = (
        (true == decisive) if gaps is None else (true == decisive) & ~gaps for true, gaps in sides
    )
    decided, gaps = first | second, either(sides[0][1], sides[1][1])
    found = decided if decisive else ~decided
    return Column("", found, gaps=None if gaps is None else if_any(gaps & ~decided))


def is_text(operand: Operand) -> bool:
    return holds_text(operand) if isinstance(operand, Column) else isinstance(operand, str)


def _pick(first: Array, a: Operand, b: Operand) -> Column:
    """`a` in the rows of the mask, and `b` in the others."""
    if any(is_text(side) or (isinstance(side, Column) and side.declared) for side in (a, b)):
        return _pick_levels(first, a, b)
    picked = Column("", np.where(first, floats(a), floats(b)), origin=_chosen(a, b))
    if all(_type(side).kind == "b" or isinstance(side, bool) for side in (a, b)):
        return Column("", picked.values == 1, gaps=picked.absent())
    return picked


def _pick_levels(first: Array, a: Operand, b: Operand) -> Column:
    def coded(side: Operand) -> Column:
        if not isinstance(side, Column):
            return Column("", np.zeros(1, np.int8), [side])
        return with_gaps(side.coded(), side.absent())

    a, b = coded(a), coded(b)
    levels = [level for level in dict.fromkeys(a.levels + b.levels) if level == level]
    codes = np.where(first, a.recoded(levels).values, b.recoded(levels).values)
    return Column("", codes, levels, a.declared)


def _pick_slope(first: Array, slopes: Sequence[Slope]) -> Slope:
    if all(slope is None for slope in slopes):
        return None
    a, b = (0 if slope is None else slope for slope in slopes)
    return np.where(first, a, b)


def _nonzero(condition: Column) -> Array:
    return np.asarray(condition.numbers() != 0)


def _where(condition: Column, a: Operand, b: Operand) -> Column:
    picked = _pick(_nonzero(condition), a, b)
    return with_gaps(picked, either(condition.absent(), picked.gaps))


def _present(column: Column) -> Array:
    return np.ones(column.rows, bool) if (absent := column.absent()) is None else ~absent


def _round(column: Column, digits: int = 0) -> Column:
    return Column("", np.round(floats(column), digits), origin=_whole(column))


def _one(*at: Any) -> float:
    return 1.0


COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

# Under NumPy's names.
ELEMENTWISE = {
    "add": _numeric(np.add, _one, _one, origin=_whole),
    "subtract": _numeric(np.subtract, _one, lambda a, b: -1.0, origin=_whole),
    "multiply": _numeric(np.multiply, lambda a, b: b, lambda a, b: a, origin=_whole),
    "divide": _numeric(np.divide, lambda a, b: 1 / b, lambda a, b: -a / b / b),
    "power": _numeric(
        _power,
        lambda a, b: np.where(b == 0, 0, b * a ** (b - 1)),
        lambda a, b: np.where(a == 0, 0, a**b * np.log(a)),
        origin=_power_origin,
    ),
    "floor_divide": _exact_on_integers(np.floor_divide, _numeric(np.floor_divide, origin=_whole)),
    "remainder": _exact_on_integers(
        np.remainder, _numeric(np.remainder, _one, lambda a, b: -(a // b), origin=_whole)
    ),
    "negative": _numeric(np.negative, lambda x: -1.0, origin=_chosen),
    "positive": _numeric(np.positive, _one, origin=_chosen),
    "absolute": _numeric(np.absolute, np.sign, origin=_chosen),
    "maximum": _numeric(np.maximum, _above, lambda a, b: _above(b, a), origin=_chosen),
    "minimum": _numeric(np.minimum, lambda a, b: _above(b, a), _above, origin=_chosen),
    "square": _numeric(np.square, lambda x: 2 * x, origin=_whole),
    "reciprocal": _numeric(np.reciprocal, lambda x: -1 / x / x),
    "sqrt": _numeric(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "cbrt": _numeric(np.cbrt, lambda x: 1 / (3 * np.cbrt(x) ** 2)),
    "hypot": _numeric(np.hypot, lambda a, b: a / np.hypot(a, b), lambda a, b: b / np.hypot(a, b)),
    "exp": _numeric(np.exp, np.exp),
    "expm1": _numeric(np.expm1, np.exp),
    "exp2": _numeric(np.exp2, lambda x: np.exp2(x) * math.log(2)),
    "log": _numeric(np.log, lambda x: 1 / x),
    "log1p": _numeric(np.log1p, lambda x: 1 / (1 + x)),
    "log2": _numeric(np.log2, lambda x: 1 / (x * math.log(2))),
    "log10": _numeric(np.log10, lambda x: 1 / (x * math.log(10))),
    "sin": _numeric(np.sin, np.cos),
    "cos": _numeric(np.cos, lambda x: -np.sin(x)),
    "tan": _numeric(np.tan, lambda x: np.cos(x) ** -2),
    "arcsin": _numeric(np.arcsin, lambda x: (1 - x * x) ** -0.5),
    "arccos": _numeric(np.arccos, lambda x: -((1 - x * x) ** -0.5)),
    "arctan": _numeric(np.arctan, lambda x: 1 / (1 + x * x)),
    "sinh": _numeric(np.sinh, np.cosh),
    "cosh": _numeric(np.cosh, np.sinh),
    "tanh": _numeric(np.tanh, lambda x: np.cosh(x) ** -2),
    "arcsinh": _numeric(np.arcsinh, lambda x: 1 / np.hypot(1, x)),
    "arctanh": _numeric(np.arctanh, lambda x: 1 / (1 - x * x)),
} | {
    name: _numeric(getattr(np, name), origin=_whole) for name in ("floor", "ceil", "trunc", "sign")
}

FUNCTIONS = (
    ELEMENTWISE
    | {name: Function(partial(_compare, test)) for name, test in COMPARISONS.items()}
    | {
        "round": Function(_round),
        "isin": Function(_is_in),
        "not": Function(_not, lambda at, slopes: -np.asarray(slopes[0])),
        "and": Function(partial(_connect, False)),
        "or": Function(partial(_connect, True)),
        "where": Function(_where, lambda at, slopes: _pick_slope(_nonzero(at[0]), slopes[1:])),
        "isna": Function(lambda column: Column("", ~_present(column)), lambda at, slopes: 0.0),
        "fillna": Function(
            lambda column, other: _pick(_present(column), column, other),
            lambda at, slopes: _pick_slope(_present(at[0]), slopes),
        ),
    }
)
