"""Evaluating the Python expressions in a formula, with formulaic's stateful transforms."""

import ast
import copy
import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import optional
from fastlogit.data.columns import Categories, as_series, require_complete
from fastlogit.data.encoding import Variable
from fastlogit.data.table import Table, per_row


class Marked(NamedTuple):
    """What `C(...)` gives. It stands in for formulaic's, which would make dense dummies."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


class Parsed(NamedTuple):
    values: list[str]  # Names that may be columns.
    functions: list[str]
    marked_column: str | None  # x, if the expression is C(x, ...).


def parse(expression: str) -> Parsed:
    aliases: dict[str, str] = {}
    code = optional("formulaic.utils.code", "formula").sanitize_variable_names(
        expression, {}, aliases
    )
    body = ast.parse(code.strip(), mode="eval").body
    calls = [node for node in ast.walk(body) if isinstance(node, ast.Call)]
    called = {id(call.func) for call in calls}
    values, functions = list[str](), list[str]()
    for node in ast.walk(body):
        if isinstance(node, ast.Name):
            (functions if id(node) in called else values).append(aliases.get(node.id, node.id))
        elif _is_call(node, "Q") and isinstance(quoted := node.args[0], ast.Constant):  # type: ignore[attr-defined]
            values.append(str(quoted.value))
    first = body.args[0] if _is_call(body, "C") else None  # type: ignore[attr-defined]
    marked = aliases.get(first.id, first.id) if isinstance(first, ast.Name) else None
    return Parsed(list(dict.fromkeys(values)), functions, marked)


def _is_call(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == name and bool(node.args)


@dataclass
class Expressions:
    """The user's functions and what the transforms learned, such as a spline's knots."""

    context: dict[str, Any] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)  # By name, since they do not pickle.
    state: dict[str, Any] = field(default_factory=dict)

    def remember(self, names: list[str], context: Mapping[str, Any]) -> None:
        for name in filter(context.__contains__, names):
            if isinstance(value := context[name], ModuleType):
                self.modules[name] = value.__name__
            else:
                self.context[name] = value

    def __call__(self, variable: Variable, table: Table) -> Any:
        return as_columns(
            self.evaluate(variable, table, copy.deepcopy(self.state)), variable, table
        )

    def evaluate(self, variable: Variable, table: Table, state: dict[str, Any]) -> Any:
        for name in variable.sources:  # A comparison would turn a missing value into "no".
            require_complete(table.column(name), f"column {name!r}")
        return self.run(variable, {name: _pandas(table, name) for name in variable.sources}, state)

    def run(self, variable: Variable, columns: dict[str, Any], state: dict[str, Any]) -> Any:
        transforms = optional("formulaic.transforms", "formula").TRANSFORMS
        from formulaic.utils.layered_mapping import LayeredMapping
        from formulaic.utils.stateful_transforms import stateful_eval

        modules = {name: importlib.import_module(path) for name, path in self.modules.items()}
        data = LayeredMapping(columns, name="data")
        scope = LayeredMapping(data, self.context, modules, {"C": Marked}, transforms)
        try:
            with np.errstate(all="ignore"):  # A NaN that results is reported with its row.
                return stateful_eval(variable.expression or "", scope, None, state, None)
        except Exception as error:
            hint = (
                ": it is neither a column nor in context=" if isinstance(error, NameError) else ""
            )
            raise ValueError(f"cannot evaluate {variable.name!r}: {error}{hint}") from error


def as_columns(value: Any, variable: Variable, table: Table) -> Any:
    """An expression's value as a column, or as a mapping of columns."""
    from formulaic.utils import cast

    def unwrapped(value: Any) -> Any:
        return getattr(value, "__wrapped__", value)

    def column(values: Any) -> Any:
        name = repr(variable.name)
        return per_row(as_series(unwrapped(values), name), name, table.rows)

    columns = unwrapped(cast.as_columns(value.data if isinstance(value, Marked) else value))
    if isinstance(columns, Mapping):
        return {key: column(v) for key, v in columns.items() if not str(key).startswith("__")}
    return column(columns)


def _pandas(table: Table, name: str) -> Any:
    """Numbers are widened, so that the square of an int16 year does not wrap round."""
    import pandas as pd

    column, series = table.column(name), table.series(name)
    if isinstance(column, Categories):
        values = pd.Categorical.from_codes(column.codes, column.levels, ordered=column.ordered)
        return pd.Series(values if column.declared else np.asarray(values, object))
    if column.dtype.kind in "mM" and not isinstance(series, np.ndarray):
        return series.to_pandas().reset_index(drop=True)  # Keeps the time zone.
    wide = {"i": np.int64, "u": np.int64, "f": np.float64}.get(column.dtype.kind, column.dtype)
    return pd.Series(column.astype(wide), copy=False).infer_objects()
