"""From an expression's syntax to its tree, learning from the rows whatever it must remember."""

import ast
import copy
import inspect
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from formulaic.transforms import TRANSFORMS

from fastlogit.common import listing, repeated
from fastlogit.data.columns import Column, storable
from fastlogit.data.expressions.bases import BASES, learn_basis
from fastlogit.data.expressions.functions import ELEMENTWISE, floats, is_text
from fastlogit.data.expressions.learning import Learner
from fastlogit.data.expressions.names import GUARDS, Names, called
from fastlogit.data.expressions.opaque import Opaque
from fastlogit.data.expressions.operations import Built, Operations, constant, is_boolean
from fastlogit.data.expressions.summaries import SUMMARIES, summary
from fastlogit.data.expressions.syntax import caret_error
from fastlogit.data.expressions.tree import Columns, Constant, Node, Source, named, nodes
from fastlogit.data.kinds import NARROW, Kind
from fastlogit.data.table import Table

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "not",
    ast.Not: "not",
    ast.BitAnd: "and",
    ast.And: "and",
    ast.BitOr: "or",
    ast.Or: "or",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.In: "in",
    ast.NotIn: "not in",
}
_METHODS = {"abs", "add", "round", "clip", "between", "isin", "astype"} | GUARDS
_SCALINGS = ("center", "scale", "standardize")


class Marks(NamedTuple):
    """The options of `C(...)`."""

    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


class Builder:
    """Works from the leaves up, so each node is chosen knowing the types of its inputs."""

    def __init__(self, names: Names, table: Table, learner: Learner) -> None:
        self._names, self._table, self._learner = names, table, learner
        self.text = names.expression.text()
        self._make = Operations(self.text)
        self._built: dict[ast.AST, Built | None] = {}
        self._trials: dict[int, tuple[list[Any], Any]] = {}  # Each opaque node's inputs and value.

    @np.errstate(all="ignore")
    def build(self) -> tuple[Built, Marks | None]:
        body, marks = self._names.expression.body, None
        while (function := self._function(body)) in ("I", "C") and body.args:  # type: ignore[attr-defined]
            call: Any = body
            if function == "C":
                marks = self._call_with(_marks, call.args[1:], call.keywords)
            elif len(call.args) > 1 or call.keywords:
                break
            body = call.args[0]
        built = self._any(body)
        if not isinstance(built.value, (Column, Columns)):
            raise ValueError(
                f"{self.text!r} does not give each row a value from the data's columns. Values "
                "from context= cannot be matched with rows: make them a column of the data"
            )
        return built, marks

    @np.errstate(all="ignore")
    def require_row_by_row(self, tree: Node) -> None:
        for node in nodes(tree):
            if isinstance(node, Opaque) and not node.is_row_by_row(*self._trials[id(node)]):
                raise self._not_row_by_row(node)

    def _not_row_by_row(self, node: Opaque) -> ValueError:
        return ValueError(
            f"in {self.text!r}, a row's value depends on the other rows, or on its position, so it "
            f"would change with the rows at hand. Compute {node.text!r} as a column of the data "
            "first, with any values that it takes from context=. Or use a transform that "
            "remembers, such as center(x), scale(x) or bs(x)"
        )

    def _any(self, node: ast.expr) -> Built:
        return self._known(node) or self._opaque(node)

    def _known(self, node: ast.expr) -> Built | None:
        """None where the tree has no node for this syntax, or for these types."""
        if node not in self._built:
            self._built[node] = self._choose(node)
        return self._built[node]

    def _choose(self, node: ast.expr) -> Built | None:
        if node not in self._names.with_columns:
            return constant(self._names.value(node))
        if (name := self._names.columns.get(node)) is not None:
            column = self._table.column(name)
            return Built(Source(name, Kind.of(column)), column)
        match node:
            case ast.BinOp(left, ast.BitXor(), right):
                sides = self._any(left), self._any(right)
                if not all(is_boolean(side.value) for side in sides):
                    raise caret_error(self.text)
                return self._make.apply("ne", *sides)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self._make.numeric(_OPERATORS[type(op)], self._any(left), self._any(right))
            case ast.UnaryOp(op, operand):
                return self._make.numeric(_OPERATORS[type(op)], self._any(operand))
            case ast.BoolOp(op, operands):
                return self._make.chained(_OPERATORS[type(op)], list(map(self._any, operands)))
            case ast.Compare(left, ops, rest) if all(type(op) in _OPERATORS for op in ops):
                sides = tuple(map(self._any, [left, *rest]))  # type: ignore[assignment]
                tests = zip((_OPERATORS[type(op)] for op in ops), sides, sides[1:], strict=False)
                return self._make.chained("and", [self._make.compare(*test) for test in tests])
            case ast.IfExp(condition, a, b):
                return self._make.call("where", list(map(self._any, (condition, a, b))), {})
            case ast.Call():
                return self._call(node)
        return None

    def _function(self, node: ast.AST) -> str | None:
        """Our name for what a call calls, whatever the formula's."""
        if not isinstance(node, ast.Call) or node in self._names.columns:
            return None
        if node.func in self._names.with_columns:
            is_method = isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS
            return called(node) if is_method else None
        return _by_identity().get(id(self._names.value(node.func)))

    def _call(self, call: ast.Call) -> Built | None:
        function, arguments = self._function(call), call.args
        if call.func in self._names.with_columns and function:
            arguments = [call.func.value, *arguments]  # type: ignore[attr-defined]
        if len(arguments) > 1 and call.func not in self._names.with_columns:
            self._require_no_output(call)
        starred = any(isinstance(a, ast.Starred) for a in arguments)
        if not function or not arguments or starred or not all(k.arg for k in call.keywords):
            return None
        if function in BASES or function in _SCALINGS:
            first = self._any(arguments[0])
            if not isinstance(first.value, Column):
                return None
            given = self._call_with(_signature(function).bind, arguments, call.keywords)
            stated = set(given.arguments)
            given.apply_defaults()
            options = dict(list(given.arguments.items())[1:])
            if function in _SCALINGS:
                return self._scaled(first, function, options)
            return self._basis(first, function, options, stated)
        keywords = {str(k.arg): self._any(k.value) for k in call.keywords}
        return self._make.call(function, list(map(self._any, arguments)), keywords)

    def _require_no_output(self, call: ast.Call) -> None:
        """NumPy would take one argument too many for the place to put its result."""
        function = self._names.value(call.func)
        if isinstance(function, np.ufunc) and len(call.args) > function.nin:
            name = f"np.{function.__name__}"
            takes = f"two arguments. For more, nest it: {name}({name}(a, b), c)"
            if function.nin == 1:
                base = ". For another base, divide by its log" if function is np.log else ""
                takes = f"one argument{base}"
            raise ValueError(f"in {self.text!r}, {name} takes {takes}")

    def _call_with(self, function: Any, arguments: list[ast.expr], keywords: list[Any]) -> Any:
        """Calls it with the values of these settings."""
        values = [self._any(argument).value for argument in arguments]
        options: Any = {keyword.arg: self._any(keyword.value).value for keyword in keywords}
        try:
            return function(*values, **options)
        except TypeError as error:
            reason = str(error).removeprefix("_marks() ")
            raise ValueError(f"cannot evaluate {self.text!r}: {reason}") from None

    def _scaled(self, built: Built, function: str, options: dict[str, Any]) -> Built | None:
        """As arithmetic on constants that it learned."""
        found: Any = (
            self._make.apply("multiply", built, constant(1.0)) if is_text(built.value) else built
        )
        centre, scale = options.get("center", True), options.get("scale", options.get("rescale"))
        mean = 0 if centre is False else centre
        if centre is True or scale is True:
            moments = self._learner.moments(floats(found.value))
            mean = moments.mean if centre is True else mean
        if centre is not False:
            found = self._make.numeric("subtract", found, constant(mean, learned=centre is True))
        if scale is True and found:
            if not (spread := np.sqrt(moments.variance(options["ddof"], mean))) > 0:
                raise ValueError(f"cannot evaluate {self.text!r}: its column has one value only")
            return self._make.numeric("divide", found, constant(spread, learned=True))
        return self._make.numeric("divide", found, constant(scale)) if scale else found

    def _basis(self, built: Built, function: str, options: Any, stated: set[str]) -> Built:
        floats(built.value)  # Refuses text and times in its own words.
        try:
            node, value = learn_basis(function, options, stated, *built, self._learner)
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(f"cannot evaluate {self.text!r}: {error}") from error
        return Built(node, named(value, repr(self.text)))

    def _opaque(self, syntax: ast.expr) -> Built:
        """A result that is not one value a row, such as a mean or some quantiles, is remembered."""
        inputs: dict[str, Built] = {}
        code = self._with_inputs(syntax, inputs, inner=False)
        used = {name.id for name in ast.walk(code) if isinstance(name, ast.Name)}
        context = {name: value for name, value in self._names.context.items() if name in used}
        modules = {name: v.__name__ for name, v in context.items() if isinstance(v, ModuleType)}
        values = [built.value for built in inputs.values()]
        kinds = tuple(
            Kind.of(v, with_levels=True) if isinstance(v, Column) else None for v in values
        )
        node = Opaque(
            self._names.expression.text(syntax),
            ast.unparse(code),
            tuple(inputs),
            tuple(Kind("f8") if kind and kind.type in NARROW else kind for kind in kinds),
            {name: value for name, value in context.items() if name not in modules},
            modules,
            {},
            tuple(built.node for built in inputs.values()),
            called(syntax) in GUARDS,
        )
        result = node.run(values, node.state)
        # In a short part, a list of quantiles may happen to be as long as the columns.
        if self._learner.in_parts and (found := self._of_all_parts(syntax, result)) is not None:
            return constant(found, learned=True)
        is_per_row = node.is_per_row(result, values)
        has_columns = any(isinstance(value, Column) for value in values)
        if self._learner.in_parts and (node.learned or (has_columns and not is_per_row)):
            raise ValueError(
                f"{node.text!r} learns from all the rows at once, in code that cannot be run part "
                "by part. State its value, or use mean, std, min, max, median or quantile"
            )
        if not is_per_row:
            return constant(result, learned=True)
        value = node.read(result, values)
        if node.kinds != kinds and isinstance(value, Column) and value.values.dtype.kind != "f":
            # It sorts the rows into groups, so it meets its constants in the column's precision.
            value = (node := replace(node, kinds=kinds)).compute(values)
        self._trials[id(node)] = values, (value := named(value, repr(self.text)))
        return Built(node, value)

    def _of_all_parts(self, call: ast.expr, own: Any) -> Any:
        """A summary such as `x.mean()` or `np.quantile(x, q)`, if that is what it is."""
        if not isinstance(call, ast.Call):
            return None
        function, arguments = call.func, call.args
        if is_method := function in self._names.with_columns:
            name, arguments = called(call), [getattr(function, "value", function), *arguments]
        else:
            name = _summaries().get(id(self._names.value(function)))
        if name not in SUMMARIES or not arguments:
            return None
        try:
            column = self._any(arguments[0]).value
        except ValueError, TypeError:  # It may be anything, such as a groupby.
            return None
        if not isinstance(column, Column):
            return None
        of_column = partial(summary, self._learner, name, is_method, column, own)
        return self._call_with(of_column, arguments[1:], call.keywords)

    def _with_inputs(self, node: Any, inputs: dict[str, Built], inner: bool) -> Any:
        """A copy of the syntax in which each part that the tree can hold has become a name."""

        def child(part: Any, is_argument: bool) -> Any:
            if part not in self._names.with_columns:
                return part
            built = None
            if part in self._names.columns or (isinstance(part, ast.expr) and not inner):
                built = self._known(part)
                if not built and is_argument and isinstance(part, (ast.Call, ast.Subscript)):
                    with suppress(ValueError):  # It may be anything, such as a groupby.
                        built = (
                            found
                            if isinstance((found := self._opaque(part)).node, Constant)
                            else None
                        )
            if not built or isinstance(built.value, Columns):
                return self._with_inputs(part, inputs, inner)
            inputs[name := f"_input{len(inputs)}"] = built
            return ast.Name(name)

        inner |= isinstance(node, (ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.DictComp))
        changed = copy.copy(node)
        for field, part in ast.iter_fields(node):
            is_argument = not isinstance(node, (ast.Attribute, ast.Subscript)) and field != "func"
            if isinstance(part, list):
                setattr(changed, field, [child(item, is_argument) for item in part])
            elif isinstance(part, ast.AST):
                setattr(changed, field, child(part, is_argument))
        return changed


def _marks(contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True) -> Marks:
    if isinstance(contrasts, (str, int, float, Column)):
        raise TypeError("C takes one column. For a reference level write C(x, Treatment(level))")
    if isinstance(levels, (set, frozenset)):
        raise TypeError("a set of levels has no order. Write a list")
    if levels is not None and (twice := repeated(levels := tuple(map(storable, levels)))):
        raise TypeError(f"levels= repeats {listing(twice)}. List each level once")
    return Marks(contrasts, levels, spans_intercept)


@cache
def _signature(transform: str) -> inspect.Signature:
    """Without the parameters through which formulaic passes its own state."""
    whole = inspect.signature(TRANSFORMS[transform])
    kept = [p for name, p in whole.parameters.items() if name not in ("_state", "cyclic")]
    return whole.replace(parameters=kept)


@cache
def _summaries() -> dict[int, str]:
    numpys = (
        (getattr(np, prefix + name, None), name) for name in SUMMARIES for prefix in ("", "nan")
    )
    return {id(function): name for function, name in numpys if function} | {
        id(own): own.__name__ for own in (min, max, sum)
    }


@cache
def _by_identity() -> dict[int, str]:
    """A function is known by what it is, since `context` may give its name to another."""
    numpys = (*ELEMENTWISE, "round", "clip", "isin", "where", "isnan", "nan_to_num", "invert")
    others = {abs: "abs", round: "round", pow: "power", pd.isna: "isna", pd.notna: "notna"}
    known = {getattr(np, name): name for name in numpys} | others
    known |= {TRANSFORMS[name]: name for name in ("I", "C", "exp10", *BASES, *_SCALINGS)}
    return {id(function): name for function, name in known.items()}
