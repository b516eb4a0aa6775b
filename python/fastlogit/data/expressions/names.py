"""Which names in an expression are columns, and what the others stand for."""

import ast
import builtins
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
lazy from formulaic.transforms import TRANSFORMS

from fastlogit.data.expressions.syntax import Expression
from fastlogit.data.table import Table

# The functions and methods through which a missing value does not make its row missing.
GUARDS = frozenset(["fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"])

_FACTOR = "C(x)"
_SPELLINGS = {
    "offset": "offset='column' as an argument of fit",
    "cbind": "'successes ~ ...' with trials='column' as an argument of fit",
    "factor": _FACTOR,
    "as.factor": _FACTOR,
    "ordered": "C(x, Poly)",
    "relevel": "C(x, Treatment('reference'))",
    "ns": "cr(x, df=k + 1) for ns(x, k)",
    "rcs": "cr(x, df=k) for k knots",
    "s": "cr(x, df=k) or bs(x, df=k)",
    "ifelse": "np.where(condition, a, b)",
    "is.na": "x.isna()",
    "as.numeric": "I(x * 1)",
    "pmax": "np.maximum(a, b)",
    "pmin": "np.minimum(a, b)",
    "sd": "x.std()",
    "pd": "context={'pd': pd} as an argument of fit",
    "c": "a list, as [1, 2]",
    "TRUE": "True",
    "FALSE": "False",
}


class Names:
    """A column comes before a function or a context entry of the same name, except where only
    those make sense: before `(`, as a module, and as the contrasts of `C`."""

    def __init__(self, expression: Expression, table: Table, context: Mapping[str, Any]) -> None:
        self.expression, self.context, self._table = expression, context, table
        self.columns: dict[ast.AST, str] = {}
        self.with_columns: set[ast.AST] = set()  # The nodes that have a column within them.
        self.optional: set[str] = set()  # The columns whose missing values the expression handles.
        self._visit(expression.body, frozenset(), False, False)

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(self.columns.values()))

    def value(self, node: ast.expr) -> Any:
        """Of a part that has no column within it."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name():
                return self._scope(self.expression.name_of(node))[self.expression.name_of(node)]
            case ast.Attribute(owner, name) if isinstance(found := self.value(owner), ModuleType):
                if hasattr(found, name):
                    return getattr(found, name)
        scope = {
            name.id: self.value(name)
            for name in ast.walk(node)
            if isinstance(name, ast.Name) and self._scope(self.expression.name_of(name))
        }
        try:
            return eval(compile(ast.Expression(node), "<formula>", "eval"), scope)
        except Exception as error:
            raise ValueError(f"cannot evaluate {self.expression.text(node)!r}: {error}") from error

    def _scope(self, name: str) -> Mapping[str, Any]:
        return next((s for s in (self.context, TRANSFORMS, vars(builtins)) if name in s), {})

    def _visit(self, node: ast.AST, local: frozenset[str], guarded: bool, setting: bool) -> None:
        """`local` holds a lambda's or a comprehension's own names."""
        if (column := self._column(node, local, setting)) is not None:
            self.columns[node] = column
            self.with_columns.add(node)
            if guarded:
                self.optional.add(column)
            return
        settings: list[ast.AST] = []
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Name(name) if name not in local:
                self._require_known(node)
            case ast.Call(function, arguments):
                if (dotted := self._dotted(function)) in _SPELLINGS:
                    self._require_known(function, dotted)
                if isinstance(function, ast.Name):
                    self._require_known(function)
                    children.remove(function)
                guarded |= called(node) in GUARDS
                if called(node) == "C":
                    settings = [*arguments[1:], *node.keywords]
            case ast.Lambda(parameters):
                local |= {a.arg for a in ast.walk(parameters) if isinstance(a, ast.arg)}
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                targets = (n for loop in node.generators for n in ast.walk(loop.target))
                local |= {n.id for n in targets if isinstance(n, ast.Name)}
        for child in children:
            self._visit(
                child, local, guarded, setting or child in settings or self._is_module(node)
            )
            if child in self.with_columns:
                self.with_columns.add(node)

    def _column(self, node: ast.AST, local: frozenset[str], setting: bool) -> str | None:
        match node:
            case ast.Name(id=name) if name not in local:
                name = self.expression.name_of(node)
                quoted = self.expression.spellings.get(node.id, "").startswith("`")
                if name in self._table and (quoted or not (setting and self._scope(name))):
                    return name
            case ast.Call(ast.Name("Q"), [ast.Constant(name)]) if "Q" not in self.context:
                self._table.require(str(name))
                return str(name)
            case ast.Attribute():  # As R names columns: Sepal.Width
                dotted = self._dotted(node)
                first = dotted.partition(".")[0]
                if dotted in self._table and first not in self._table and not self._scope(first):
                    return dotted
        return None

    def _is_module(self, node: ast.AST) -> bool:
        """Whether it is something like `np.log`."""
        if not (isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)):
            return False
        owner = self._scope(node.value.id).get(node.value.id)
        return isinstance(owner, ModuleType) and hasattr(owner, node.attr)

    def _dotted(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        return self.expression.name_of(node) if isinstance(node, ast.Name) else "?"

    def _require_known(self, node: ast.AST, name: str | None = None) -> None:
        name = name or self._dotted(node)
        if self._scope(name.partition(".")[0]):
            return
        spelling = _SPELLINGS.get(name) or (f"np.{name}" if name in vars(np) else None)
        raise ValueError(
            f"cannot evaluate {self.expression.text()!r}: {name!r} is neither a column nor in "
            f"context=" + (f". Write {spelling}" if spelling else "")
        )


def called(node: ast.AST) -> str | None:
    """The last name before the parentheses of a call."""
    if not isinstance(node, ast.Call):
        return None
    return getattr(node.func, "attr", None) or getattr(node.func, "id", None)
