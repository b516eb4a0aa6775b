"""Which node an operation becomes, given the types of its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from fastlogit.common import listing, plain
from fastlogit.data.columns import Column, Declared
from fastlogit.data.expressions.functions import COMPARISONS, ELEMENTWISE, is_text
from fastlogit.data.expressions.tree import Apply, Columns, Constant, Node, named

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


class Built(NamedTuple):
    node: Node
    value: Any  # On the rows at hand: a column, several or a constant.


def constant(value: Any, learned: bool = False) -> Built:
    if np.ndim(value) == 0 and getattr(value, "dtype", np.dtype(object)).kind in "biufU":
        value = value.item()
    return Built(Constant(value, learned), value)


def is_boolean(value: Any) -> bool:
    return value.values.dtype == bool if isinstance(value, Column) else isinstance(value, bool)


def _is_number(value: Any) -> bool:
    if isinstance(value, Column):
        return not (value.is_time or is_text(value))
    return isinstance(value, (int, float))


def _is_plain(value: Any) -> bool:
    return _is_number(value) or is_text(value)


def has_objects(column: Column) -> bool:
    """Such as pandas' periods, which have their own rules of comparison."""
    return not all(isinstance(level, (str, int, float)) for level in column.levels or ())


@dataclass
class Operations:
    """A method gives None where no node suits these types, which leaves them to pandas."""

    text: str  # Of the whole expression, for messages.

    def apply(self, function: str, *inputs: Built) -> Built:
        node = Apply(function, tuple(built.node for built in inputs))
        return Built(node, named(node.compute([built.value for built in inputs]), repr(self.text)))

    def numeric(self, function: str, *inputs: Built | None) -> Built | None:
        if not all(built and _is_number(built.value) for built in inputs):
            return None
        given: Any = inputs
        values = [built.value for built in given]
        if function in ("and", "or") and any(type(value) is int for value in values):
            return None  # A test of bits, as in flags & 4.
        if any(isinstance(value, Column) for value in values):
            return self.apply(function, *given)
        # Constants alone, such as x.mean() + x.std()
        found = self.apply(
            function, Built(given[0].node, Column("", np.array(values[:1]))), *given[1:]
        )
        return constant(found.value.narrowed().values[0], learned=True)

    def chained(self, function: str, inputs: Sequence[Built | None]) -> Built | None:
        return reduce(lambda a, b: self.numeric(function, a, b), inputs)

    def compare(self, test: str, left: Built, right: Built) -> Built | None:
        if test in ("in", "not in"):
            found = self._is_in(left, right.value)
            return found if test == "in" else self.numeric("not", found)
        if not isinstance(left.value, Column):
            test, left, right = _MIRRORED.get(test, test), right, left
        column, other = left.value, right.value
        if not isinstance(column, Column) or isinstance(other, Columns) or has_objects(column):
            return None
        if isinstance(other, Column):
            if column.is_time or other.is_time or (column.levels and other.levels):
                return None
            self._require_comparable(column, other.used()[:1] if other.levels else [0])
        elif column.is_time:
            if column.values.dtype.kind == "m" or np.ndim(other) or _is_number(other):
                return None
            right = constant(self._in_utc(other, column), right.node.learned)
        elif not isinstance(other, (str, int, float)):
            return None
        else:
            self._require_comparable(column, [other])
            if test in _MIRRORED and column.declared >= Declared.LISTED:
                return self._by_rank(test, left, other)
        return self.apply(test, left, right)

    def _by_rank(self, test: str, built: Built, level: Any) -> Built:
        order = built.value.levels
        if level not in order:
            raise ValueError(
                f"in {self.text!r}, {level!r} is not among the levels {listing(order)}"
            )
        rank = order.index(level)
        passing = [other for k, other in enumerate(order) if COMPARISONS[test](k, rank)]
        return self.apply("isin", built, constant(passing), constant(list(order)))

    def _is_in(self, built: Built, choices: Any) -> Built | None:
        column = built.value
        if (
            not isinstance(column, Column)
            or column.is_time
            or has_objects(column)
            or isinstance(choices, (Column, Columns))
        ):
            return None
        if isinstance(choices, str) or not hasattr(choices, "__iter__"):
            return None
        choices = list(map(plain, choices))
        if not all(isinstance(choice, (str, int, float)) for choice in choices):
            return None
        self._require_comparable(column, choices)
        return self.apply("isin", built, constant(choices))

    def _require_comparable(self, column: Column, constants: Sequence[Any]) -> None:
        """pandas would call every row unequal."""
        held = {isinstance(level, str) for level in column.levels or [0]}
        if odd := [value for value in constants if isinstance(value, str) not in held]:
            if column.absent() is not None and column.absent().all():  # type: ignore[union-attr]
                return
            raise ValueError(
                f"in {self.text!r}, {column.name} holds {'text' if True in held else 'numbers'}, "
                f"so it cannot be compared with {listing(odd)}. Convert one of them"
            )

    def _in_utc(self, given: Any, column: Column) -> str:
        """A time without a zone is in the column's."""
        try:
            time = pd.Timestamp(given)
            time = (
                time.tz_localize(column.zone) if time.tz is None else time.tz_convert(column.zone)
            )
        except (TypeError, ValueError) as error:
            raise ValueError(f"in {self.text!r}, {given!r} is not a time: {error}") from None
        if column.zone is None and pd.Timestamp(given).tz is not None:
            raise ValueError(f"in {self.text!r}, {given!r} has a zone, and {column.name} none")
        return str(time.to_datetime64())

    def call(self, name: str, given: list[Built], keywords: dict[str, Built]) -> Built | None:
        for option in {"clip": ("lower", "upper"), "fillna": ("value",)}.get(name, ()):
            if len(given) < 3:
                given.append(keywords.pop(option, constant(None)))
        if name == "nan_to_num":
            if len(given) > 1:  # NumPy would take it for copy=, and fill with 0.
                raise ValueError(f"in {self.text!r}, give the value to fill with as nan=")
            name, given = "fillna", [*given, keywords.pop("nan", constant(0.0))]
        if keywords or (not isinstance(given[0].value, Column) and name not in ELEMENTWISE):
            return None
        values = [built.value for built in given]
        match name, values:
            case "I" | "C", [_]:
                return given[0]
            case "exp10", [_]:
                return self.numeric("power", constant(10.0), *given)
            case "abs", [_]:
                return self.numeric("absolute", *given)
            case "invert", [_]:
                return self.numeric("not", *given)
            case "round", [_] | [_, int()]:
                return self.numeric(name, *given)
            case "astype", [column, kind] if is_boolean(column) and kind in (int, "int"):
                return self.numeric("positive", given[0])
            case "astype", [_, kind] if kind in (float, "float", "float64"):
                return self.numeric("multiply", given[0], constant(1.0))
            case "clip", [_, _, _]:
                found: Built | None = given[0]
                for function, limit in ("maximum", given[1]), ("minimum", given[2]):
                    found = found if limit.value is None else self.numeric(function, found, limit)
                return found
            case "between", [_, _, _]:
                low, high = self.compare("ge", *given[:2]), self.compare("le", *given[::2])
                return self.numeric("and", low, high)
            case "isin", [_, choices]:
                return self._is_in(given[0], choices)
            case "isna" | "isnull" | "isnan", [_]:
                return self.apply("isna", *given)
            case "notna" | "notnull", [_]:
                return self.apply("not", self.apply("isna", *given))
            case "fillna", [_, _] | [_, _, None] if all(map(_is_plain, values[:2])):
                return self.apply(name, *given[:2])
            case "where", [condition, _, _] if _is_number(condition) and all(
                map(_is_plain, values)
            ):
                return self.apply(name, *given)
            case _ if name in ELEMENTWISE and len(given) == getattr(np, name).nin:
                return self.numeric(name, *given)
        return None
