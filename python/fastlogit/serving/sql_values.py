"""An expression tree as SQL. Numbers and booleans are doubles, and what is undefined is NULL."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlogit.data.expressions.tree import Apply, Constant, Node, Source
from fastlogit.data.kinds import NARROW, TEXT
from fastlogit.serving.dialect import Dialect, case, number
from fastlogit.serving.pieces import Piecewise

_TESTS = {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_AS_NUMBER = "CAST(CAST({} AS INT) AS DOUBLE)"
# A column that held booleans may now hold numbers, and only a cast to text takes both everywhere.
_BOOLEAN = (
    "CASE CAST(_a AS TEXT) WHEN 'true' THEN 1 WHEN 'false' THEN 0 "
    "ELSE TRY_CAST(CAST(_a AS TEXT) AS DOUBLE) END"
)
# Engines raise an error where NumPy gives NaN, and some do so for an underflow.
_LOG = "LN(CASE WHEN _a > 0 THEN _a END)"
_EXP = "CASE WHEN _a < -300 THEN 0 WHEN _a > 300 THEN EXP(3e2) ELSE EXP(_a) END"
_UNIT = "CASE WHEN ABS(_a) <= 1 THEN _a END"
_TEMPLATES = {
    "add": "_a + _b",
    "subtract": "_a - _b",
    "multiply": "_a * _b",
    "divide": "_a / NULLIF(_b, 0)",
    "power": "CASE WHEN _a > 0 OR (_a = 0 AND _b >= 0) OR (_a < 0 AND _b = FLOOR(_b)) "
    "THEN POWER(_a, _b) END",
    "negative": "-_a",
    "positive": "_a",
    "absolute": "ABS(_a)",
    "maximum": "CASE WHEN _a >= _b THEN _a WHEN _a < _b THEN _b END",
    "minimum": "CASE WHEN _a <= _b THEN _a WHEN _a > _b THEN _b END",
    "square": "POWER(_a, 2)",
    "reciprocal": "1e0 / NULLIF(_a, 0)",
    "sqrt": "SQRT(CASE WHEN _a >= 0 THEN _a END)",
    "cbrt": "SIGN(_a) * POWER(ABS(_a), 0.3333333333333333e0)",
    "hypot": "SQRT(_a * _a + _b * _b)",
    "exp": _EXP,
    "expm1": f"CASE WHEN ABS(_a) < 1e-5 THEN _a + _a * _a / 2 ELSE {_EXP} - 1 END",
    "exp2": "CASE WHEN _a < -400 THEN 0 WHEN _a > 400 THEN POWER(2e0, 400) ELSE POWER(2e0, _a) END",
    "log": _LOG,
    "log1p": "CASE WHEN ABS(_a) < 1e-5 THEN _a - _a * _a / 2 WHEN _a > -1 THEN LN(1 + _a) END",
    "log2": f"{_LOG} / LN(CAST(2 AS DOUBLE))",
    "log10": f"{_LOG} / LN(CAST(10 AS DOUBLE))",
    "arcsin": f"ASIN({_UNIT})",
    "arccos": f"ACOS({_UNIT})",
    "arctan": "ATAN(_a)",
    "arcsinh": "ASINH(_a)",
    "arctanh": "ATANH(CASE WHEN ABS(_a) < 1 THEN _a END)",
    "trunc": "SIGN(_a) * FLOOR(ABS(_a))",
    "sign": "CAST(SIGN(_a) AS DOUBLE)",
    "rint": "CASE WHEN _a - FLOOR(_a) = 0.5 THEN 2 * FLOOR(_a / 2 + 0.5) ELSE FLOOR(_a + 0.5) END",
    "not": "1 - _a",
    "and": _AS_NUMBER.format("_a <> 0 AND _b <> 0"),
    "or": _AS_NUMBER.format("_a <> 0 OR _b <> 0"),
    "isna": _AS_NUMBER.format("_a IS NULL"),
    "where": "CASE WHEN _a <> 0 THEN _b WHEN _a = 0 THEN _c END",
    "fillna": "COALESCE(_a, _b)",
} | {name: f"{name}(_a)" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil")}
# Their value is one of their last operands', or that with another sign.
_CHOOSING = {
    "negative": 1,
    "positive": 1,
    "absolute": 1,
    "maximum": 2,
    "minimum": 2,
    "where": 2,
    "fillna": 2,
}


class Value(NamedTuple):
    sql: str
    type: str = "f8"  # As a column's kind has it.
    column: str = ""  # Its name, if it is one. A long whole number is exact only there.
    zoned: bool = False


class Values:
    def __init__(self, dialect: Dialect, optional: Collection[str]) -> None:
        """Only an `optional` column can be missing here: the others are checked beforehand."""
        self._dialect, self._optional, self._fill = dialect, optional, dialect.fill

    def of(self, node: Node) -> Value:
        match node:
            case Source(name):
                found = self._column(node)
                if name in self._optional:
                    return Value(
                        case([(self.present(node), found.sql)]), found.type, "", found.zoned
                    )
                return found
            case Constant(value):
                return Value(self._dialect.literal(value), TEXT if isinstance(value, str) else "")
            case Piecewise():
                return Value(self._piecewise(node))
        assert isinstance(node, Apply)
        if node.function in _TESTS or node.function == "isin":
            return Value(self._test(node))
        given = list(map(self.of, node.inputs))
        if node.function == "round":
            digits = getattr(node.inputs[-1], "value", 0)
            power, there, back = number(10.0 ** abs(digits)), *"*/"[:: 1 if digits >= 0 else -1]
            whole = self._fill(_TEMPLATES["rint"], f"({given[0].sql} {there} {power})")
            return Value(f"({whole} {back} {power})")
        if node.function in ("floor_divide", "remainder"):
            return Value(self._divided(node, *given))
        sql = self._fill(_TEMPLATES[node.function], *(value.sql for value in given))
        if node.function not in _CHOOSING:
            return Value(sql)
        types = {value.type for value in given[-_CHOOSING[node.function] :]} - {""}
        if TEXT in types:
            if any(value.type != TEXT for value in given[-2:]):
                raise ValueError("it mixes text and numbers in one column")
            return Value(sql, TEXT)
        narrow = len(types) == 1 and types <= set(NARROW)
        return Value(self._fill("CAST(_a AS DOUBLE)", sql), types.pop() if narrow else "f8")

    def present(self, source: Source) -> str:
        """Neither NULL nor NaN, which engines rank above every number, nor blank."""
        value = self._column(source)
        if value.type == TEXT:
            return self._fill("TRIM(_a) <> ''", value.sql)
        if value.type[0] == "M":
            return f"{value.sql} IS NOT NULL"
        finite = (
            f"{value.sql} BETWEEN 0 AND 1" if value.type == "b1" else f"ABS({value.sql}) < 1e308"
        )
        if self._dialect.name == "sqlite":  # Any text would count as zero.
            return f"{finite} AND CAST({value.column} AS NUMERIC) = {value.column}"
        return finite

    def beside(self, value: Value, constants: Sequence[Any]) -> tuple[str, list[str]]:
        """The two sides of a comparison."""
        if value.type == TEXT:
            return value.sql, [self._dialect.literal(str(own)) for own in constants]
        if value.type[0] == "M":
            times = (str(np.datetime64(own, "us")).replace("T", " ") for own in constants)
            zone = "+00:00" * value.zoned
            return value.sql, [
                self._time(self._dialect.literal(t + zone), value.zoned) for t in times
            ]
        if value.column and any(type(own) is int and abs(own) >= 2**53 for own in constants):
            return value.column, list(map(str, constants))
        if value.type not in NARROW:  # The table may hold as float32 what the fit saw wider.
            wide = [
                own for own in constants if value.column and type(own) is float and abs(own) < 1e38
            ]
            pairs = ((float(np.float32(own)), own) for own in wide)
            near = (
                (f"{value.sql} = {number(a)}", number(b))
                for a, b in pairs
                if a != b and a not in constants
            )
            return case(near, value.sql), list(map(number, constants))
        # Whatever rounds to a constant in the column's precision equals it.
        narrow = np.array(constants, value.type)
        low, high = (
            (narrow.astype(float) + np.nextafter(narrow, side)) / 2
            for side in (-math.inf, math.inf)
        )
        literals = list(map(number, narrow.tolist()))
        tests = (
            f"{value.sql} BETWEEN {number(a)} AND {number(b)}"
            for a, b in zip(low, high, strict=True)
        )
        return case(zip(tests, literals, strict=True), value.sql), literals

    def _column(self, source: Source) -> Value:
        name, kind = self._dialect.column(source.name), source.kind.type if source.kind else "f8"
        if kind[0] == "m":
            raise ValueError("durations have no one form in SQL")
        if kind[0] == "M":
            zoned = bool(source.kind and source.kind.zone)
            return Value(self._time(name, zoned), kind, name, zoned)
        template = {TEXT: "CAST(_a AS TEXT)", "b1": _BOOLEAN}.get(kind, "TRY_CAST(_a AS DOUBLE)")
        return Value(self._fill(template, name)[1:-1], kind, name)

    def _time(self, sql: str, zoned: bool) -> str:
        if self._dialect.name == "sqlite":  # It holds times as text.
            return f"JULIANDAY({sql})"
        return self._fill(f"CAST(_a AS TIMESTAMP{'TZ' * zoned})", sql)

    def _test(self, node: Apply) -> str:
        first, second, *known = node.inputs
        value, test = self.of(first), _TESTS.get(node.function)
        if value.type == TEXT and test not in ("=", "<>", None):
            raise ValueError("each engine puts text in an order of its own")
        if not isinstance(second, Constant):
            return self._fill(_AS_NUMBER.format(f"_a {test} _b"), value.sql, self.of(second).sql)
        if test:
            left, [right] = self.beside(value, [second.value])
            return self._fill(_AS_NUMBER.format(f"_a {test} _b"), left, right)
        branches = [(self.among(value, second.value), "1")] * bool(second.value)
        others = self.among(value, known[0].value) if known else f"{value.sql} IS NOT NULL"  # type: ignore[attr-defined]
        return self._fill("CAST(_a AS DOUBLE)", case([*branches, (others, "0")]))

    def among(self, value: Value, constants: Sequence[Any]) -> str:
        left, literals = self.beside(value, constants)
        return f"{left} IN ({', '.join(literals)})"

    def _divided(self, node: Apply, a: Value, b: Value) -> str:
        """As Python does it: 1 // 0.1 is 9, although 1 / 0.1 rounds to 10."""
        fill, divisor = self._fill, getattr(node.inputs[1], "value", None)
        times = fill("FLOOR(_a / NULLIF(_b, 0))", a.sql, b.sql)
        if type(divisor) is int:
            rest = fill("_a - _c * _b", a.sql, b.sql, times)
        else:  # With the divisor in two halves, the products are exact.
            half = fill("_a * 134217729 - (_a * 134217729 - _a)", fill("CAST(_a AS DOUBLE)", b.sql))
            rest = f"({a.sql} - {times} * {half} - {times} * ({b.sql} - {half}))"
            over = fill(_AS_NUMBER.format("_a * _b < 0"), rest, b.sql)
            times, rest = f"({times} - {over})", f"({rest} + {over} * {b.sql})"
        if a.column and a.type in ("i8", "u8") and type(divisor) is int and divisor > 0:
            exact = fill("(CAST(_a AS BIGINT) % _b + _b) % _b", a.column, str(divisor))
            rest = case([(f"ABS({a.sql}) < 9e15", rest)], exact)
        return rest if node.function == "remainder" else times

    def _piecewise(self, node: Piecewise) -> str:
        x, pieces = self.of(node.inputs[0]).sql, []
        for centre, coefficients in zip(node.centres, node.coefficients, strict=True):
            first, *rest = np.trim_zeros(coefficients, "f") or [0]
            total = number(first)
            for coefficient in rest:
                total = f"({total} * ({x} - {number(centre)}) + {number(coefficient)})"
            pieces.append(total)
        tests = [*(f"{x} < {number(end)}" for end in node.breaks), f"{x} IS NOT NULL"]
        changes = (k for k, piece in enumerate(pieces) if [piece] != pieces[k + 1 : k + 2])
        return self._fill("CAST(_a AS DOUBLE)", case((tests[k], pieces[k]) for k in changes))
