"""The nodes of an expression, and the two walks over them: for values and for slopes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.data.arrays import either
from fastlogit.data.columns import Column, Scattered
from fastlogit.data.expressions.functions import FUNCTIONS
from fastlogit.data.kinds import Kind
from fastlogit.data.table import Table


class Columns(NamedTuple):
    """The value of an expression with several columns, such as a spline."""

    by_field: dict[Any, Column]
    # The one to leave out beside an intercept, if together they can make a constant.
    spare: Any = None
    pattern: str = "{name}[{field}]"  # Of their terms' names.

    def absent(self) -> Array | None:
        return either(*(column.absent() for column in self.by_field.values()))

    def take(self, rows: Array) -> Columns:
        return self._replace(by_field={k: v.take(rows) for k, v in self.by_field.items()})


class Node:
    """Its value in a row depends on that row alone."""

    __slots__ = ()
    inputs: tuple[Node, ...] = ()
    learned: bool = False  # Whether it holds something that it took from the rows of the fit.

    def compute(self, values: Sequence[Any]) -> Any:
        """From the values of its inputs."""
        raise NotImplementedError

    def slope(self, values: Sequence[Any], slopes: Sequence[Any]) -> Any:
        """By the chain rule. Several columns have a list of slopes."""
        return None


@dataclass(frozen=True, slots=True)
class Source(Node):
    """A column of the data."""

    name: str
    kind: Kind | None  # Format version 1 did not store it.

    def read(self, table: Table) -> Column | Scattered:
        return self.kind.conform(table.stored(self.name)) if self.kind else table.column(self.name)


@dataclass(frozen=True)
class Constant(Node):
    value: Any
    learned: bool = False

    def compute(self, values: Sequence[Any]) -> Any:
        return self.value


@dataclass(frozen=True)
class Apply(Node):
    function: str
    inputs: tuple[Node, ...]

    def compute(self, values: Sequence[Any]) -> Any:
        return FUNCTIONS[self.function].compute(*values)

    def slope(self, values: Sequence[Any], slopes: Sequence[Any]) -> Any:
        return FUNCTIONS[self.function].slope(values, slopes)


def nodes(tree: Node) -> Iterator[Node]:
    yield tree
    for node in tree.inputs:
        yield from nodes(node)


def sources(tree: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.name for node in nodes(tree) if isinstance(node, Source)))


def evaluate(tree: Node, table: Table, label: str) -> Any:
    """`label` is what a message should call the expression."""
    return differentiate(tree, table, label, None)[0]


@np.errstate(all="ignore")  # A NaN that results is reported with its row, or dropped.
def differentiate(tree: Node, table: Table, label: str, column: str | None) -> tuple[Any, Any]:
    """The value, and its slope in a column of the data."""

    def visit(node: Node) -> tuple[Any, Any]:
        if isinstance(node, Source):
            found = node.read(table)
            found = found.dense() if isinstance(found, Scattered) else found
            return found, 1.0 if node.name == column else None
        values, slopes = zip(*map(visit, node.inputs), strict=True) if node.inputs else ((), ())
        moves = any(slope is not None for slope in slopes)
        return named(node.compute(values), label), node.slope(values, slopes) if moves else None

    return visit(tree)


def named(value: Any, label: str) -> Any:
    if isinstance(value, Columns):
        return value._replace(by_field={k: named(v, label) for k, v in value.by_field.items()})
    return Column(label, *value[1:]) if isinstance(value, Column) else value


def undefined_before_learning(tree: Node, table: Table, label: str) -> Array | None:
    """The rows that have no value in the parts of the tree that learned nothing."""
    if any(node.learned for node in nodes(tree)):
        return either(*(undefined_before_learning(node, table, label) for node in tree.inputs))
    return None if isinstance(tree, Constant) else evaluate(tree, table, label).absent()
