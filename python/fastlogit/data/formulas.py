"""A formula on a table: the columns that it needs, their values, and its effects."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from fastlogit.common import optional
from fastlogit.data.columns import Column, Declared, Scattered
from fastlogit.data.contrasts import coded, crossed, reference_first, spans_intercept
from fastlogit.data.effects import Effect
from fastlogit.data.encoding import Variable, as_levels
from fastlogit.data.expressions.builder import Builder, Marks
from fastlogit.data.expressions.learning import Learner, Lessons, Unlearned
from fastlogit.data.expressions.names import Names
from fastlogit.data.expressions.syntax import read_expression
from fastlogit.data.expressions.tree import Columns, Source, nodes, sources
from fastlogit.data.grammar import Atom, outline, read_terms, structure
from fastlogit.data.kinds import TEXT
from fastlogit.data.table import Table
from fastlogit.data.text import require_no_marker
from fastlogit.data.variables import Evaluated


class Formula:
    def __init__(
        self,
        text: str,
        table: Table,
        reserved: Collection[str],
        context: Mapping[str, Any] | None,
        response_only: bool = False,
        has_response: bool = True,
    ) -> None:
        """A dot stands for every column but the response's and the `reserved` ones."""
        optional("formulaic", "formula")
        self._table, self._context = table, context or {}
        self._names: dict[int, Names] = {}
        shape, atoms, left, has_dot = outline(text)
        if not has_response:  # The grammar gets one that is never read.
            if left:
                raise ValueError("outcomes= gives the responses, so write the formula as '~ x + z'")
            shape, atoms = f"v{len(atoms)} {'~' * ('~' not in shape)}{shape}", (*atoms, Atom(""))
        self._atoms, dot = atoms, list[int]()
        if has_dot:
            taken = {*reserved, *(name for k in left for name in self._sources(k))}
            position = {atom: k for k, atom in enumerate(atoms)}
            others = (Atom(name) for name in table.names if name not in taken)
            dot = [position.setdefault(atom, len(position)) for atom in others]
            self._atoms = tuple(position)
        self._response, self._products, removed = read_terms(text, shape, self._atoms, tuple(dot))
        used = dict.fromkeys(k for product in self._products for k in product)
        self._used = [] if response_only else list(used)
        for k, was_present in () if response_only else removed:
            if not was_present and (self._atoms[k].code or self._atoms[k].name not in table):
                raise ValueError(
                    f"the formula removes {self._atoms[k].name!r}, which is neither a column nor "
                    "one of its terms"
                )
        read = [
            (name, k)
            for k in [self._response] * has_response + self._used
            for name in self._sources(k)
        ]
        self.sources = list(dict.fromkeys(name for name, _ in read))
        self.required = list(dict.fromkeys(n for n, k in read if n not in self._optional(k)))

    def evaluate(self, table: Table, lessons: Lessons | None) -> list[Evaluated]:
        found, requests = [], dict[str, Any]()
        for k in self._used:
            try:
                found.append(self._evaluate(k, table, lessons, row_by_row=True))
            except Unlearned as error:  # One pass can answer them all.
                requests |= error.requests
        if requests:
            raise Unlearned(requests)
        return found

    def response(self, table: Table, has_every_row: bool, lessons: Lessons | None) -> Evaluated:
        """It is never predicted from, so given every row it may look at the others."""
        return self._evaluate(
            self._response, table, lessons, lessons is not None or not has_every_row
        )

    def effects(
        self, variables: list[Evaluated], check_size: Callable[[int], None]
    ) -> tuple[bool, list[Effect]]:
        """Whether there is an intercept, and the rest. The count of terms is checked first."""
        position = {k: place for place, k in enumerate(self._used)}
        spanning = frozenset(k for k in self._used if spans_intercept(variables[position[k]]))
        found = structure(self._products, spanning)
        parts = [
            [coded(position[k], variables[position[k]], reduced) for k, reduced in factors]
            for _, factors in found
        ]
        check_size(sum(math.prod(coding.width for coding, _ in part) for part in parts))
        effects = [
            crossed(":".join(self._atoms[k].name for k in product), part)
            for (product, _), part in zip(found, parts, strict=True)
            if part
        ]
        return len(effects) < len(found), effects

    def _sources(self, k: int) -> list[str]:
        name, code = self._atoms[k]
        if code is None:
            if name not in self._table and name.partition(".")[0] in self._table:
                raise ValueError(f"the data has no column {name!r}. If it is code, write I({name})")
            self._table.require(name)
            return [name]
        if k not in self._names:
            self._names[k] = Names(read_expression(code), self._table, self._context)
        return self._names[k].sources

    def _optional(self, k: int) -> set[str]:
        return self._names[k].optional if k in self._names else set()

    def _evaluate(
        self, k: int, table: Table, lessons: Lessons | None, row_by_row: bool
    ) -> Evaluated:
        name, code = self._atoms[k]
        if code is None:
            return Evaluated.of_column(name, table)
        builder = Builder(self._names[k], table, Learner(name, lessons))
        (tree, value), marks = builder.build()
        if row_by_row:
            builder.require_row_by_row(tree)
        if marks and isinstance(value, Columns):
            raise ValueError(f"in {name!r}, C(...) needs a single column")
        for node in () if marks else nodes(tree):
            if (
                isinstance(node, Source)
                and node.kind
                and node.kind[::3] == (TEXT, Declared.NOTHING)
            ):
                column = table.column(node.name)  # A marker that the expression names is meant.
                require_no_marker((v for v in column.used() if repr(v) not in name), column.name)
        used = sources(tree)
        optional = tuple(source for source in used if source in self._optional(k))
        return Evaluated(Variable(name, used, tree, None, optional), value, marks)


def response_column(item: Evaluated) -> Column:
    name, marks = f"y ({item.variable.name!r})", item.marks
    if isinstance(item.value, Columns):
        raise ValueError(f"{name} must be a single column")
    column = item.value.dense() if isinstance(item.value, Scattered) else item.value
    column = column._replace(name=name)
    if marks is None:
        return column if column.absent() is not None else column.narrowed()
    return as_levels(column)._replace(declared=column.declared or Declared.CATEGORICAL)


def in_stated_order(column: Column, marks: Marks | None, event: Any) -> Column:
    """A response with its classes in the order that `C(...)` gives. It must have every class."""
    if marks is None or (marks.levels is None and marks.contrasts is None):
        return column
    name = column.name
    column.require_among(order := list(marks.levels or column.sorted_levels()))
    order = reference_first(name, order, marks.contrasts)
    if event is not None and event == order[0]:
        raise ValueError(f"event={event!r} is the reference class of {name}. Give only one of them")
    return column.recoded(order)._replace(declared=Declared.ORDERED)
