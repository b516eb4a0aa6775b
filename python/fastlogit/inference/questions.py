"""Which effect each column has: a slope, or a change from one value to another."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import listing, plain
from fastlogit.data.columns import Column, Scattered
from fastlogit.data.dataset import Dataset
from fastlogit.data.encoding import TableEncoding, as_levels
from fastlogit.data.expressions.operations import has_objects
from fastlogit.data.expressions.tree import Source, nodes
from fastlogit.data.flags import is_flag
from fastlogit.data.kinds import Kind
from fastlogit.data.table import Table
from fastlogit.inference.model import Model

NO_SLOPE = (
    "it has no slope: the formula cuts it into steps or groups, its slope is infinite in some "
    "row, or it has no unit"
)
NO_ESTIMATE = "it rests on a term that is aliased or separated"


class Question(NamedTuple):
    label: str
    column: str
    terms: list[str]  # Those that the column is in.
    change: tuple[Any, Any] | None = None  # Unless it asks for the slope.
    term: int | None = None  # If the column is this term, and nothing else.
    unknown: str = ""  # Why it has no answer, if that is known beforehand.


def as_value(value: Any) -> Any:
    """NumPy would turn a time in nanoseconds into an integer."""
    return value if isinstance(value, (np.datetime64, np.timedelta64)) else plain(value)


def as_table(fit: Model, data: Dataset) -> tuple[TableEncoding, Table]:
    """A model of a matrix is one of a table whose columns are its terms."""
    encoding, design = fit._predictor.encoding, data.design
    if isinstance(encoding, TableEncoding):
        assert data.table
        return encoding, data.table
    names = encoding.terms[encoding.intercept :]
    stored: list[Column | Scattered] = [Column("", values) for values in design.dense_columns()]
    if design.csr:
        by_column = design.csr.matrix(design.sparse_terms).tocsc(copy=True)
        by_column.sum_duplicates()
        entries = map(slice, by_column.indptr[:-1], by_column.indptr[1:], strict=True)
        stored += [
            Scattered("", design.rows, by_column.indices[s], by_column.data[s]) for s in entries
        ]
    slots = np.arange(design.size)[design.slots][encoding.intercept :]
    columns = {name: stored[slot - 1] for name, slot in zip(names, slots.tolist(), strict=True)}
    return encoding.as_table(), Table.of_columns(names, columns, design.rows)


class Questions:
    def __init__(self, fit: Model, encoding: TableEncoding, table: Table, offset: Any) -> None:
        """`offset` names its column, if that is known."""
        self._encoding, self._table, self._offset = encoding, table, offset
        self._aliased, self._separated = set(fit.aliased), set(fit.separated)
        self._place = {term: j for j, term in enumerate(encoding.terms)}
        self._position = {name: k for k, name in enumerate(encoding.sources)}

    def require_column(self, option: str, name: Any, or_offset: bool = False) -> None:
        if name not in self._position and not (or_offset and name == self._offset):
            raise ValueError(
                f"{option} names {name!r}, which is no column of the model. "
                f"It has {listing(self._position, 20)}"
            )

    def asked(self, variables: Any, left_out: set[str | None]) -> list[Question]:
        if variables is None:
            variables = [name for name in self._encoding.sources if name not in left_out]
        if not isinstance(variables, Mapping):
            variables = dict.fromkeys([variables] if isinstance(variables, str) else variables)
        found: list[Question] = []
        for name, pair in variables.items():
            self.require_column("variables", name)
            if pair is None:
                found += self._of_column(name)
            elif isinstance(pair, str) or np.shape(pair) != (2,):
                raise ValueError(
                    f"variables[{name!r}] must be two values to compare, as (from, to)"
                )
            else:
                change: Any = tuple(map(as_value, pair))
                usual = next(self._of_column(name), None)
                are_numbers = all(isinstance(own, (int, float)) for own in change)
                term = (
                    usual.term
                    if usual and are_numbers and not usual.unknown and name not in self._aliased
                    else None
                )
                found.append(Question(name, name, self._terms(name), change, term))
        return found

    def _terms(self, name: str) -> list[str]:
        return [term for effect in self._encoding.effects_of(name) for term in effect.terms]

    def _of_column(self, name: str) -> Iterator[Question]:
        encoding, terms = self._encoding, self._terms(name)
        variables = encoding.variables_of(name)
        tree = nodes(variables[0].expression)
        source = next(node for node in tree if isinstance(node, Source) and node.name == name)
        column, question = source.read(self._table), Question(name, name, terms)
        kind = source.kind or Kind.of(column)
        is_plain = terms == [name] and self._offset != name and name not in self._separated
        question = question._replace(term=self._place[name]) if is_plain else question
        # Code may see values that levels, which hold them as text, cannot stand for.
        if (
            isinstance(column, Column)
            and not all(v.is_column for v in variables)
            and has_objects(column)
        ):
            yield question._replace(unknown=NO_SLOPE)
        elif levels := self._levels(name, column, kind):
            for level in levels[1:]:
                yield Question(f"{name}[T.{level}]", name, terms, (levels[0], level))
        elif kind.type[0] in "mM":
            yield question._replace(unknown=NO_SLOPE)
        elif is_plain and name in self._aliased:
            yield question._replace(unknown=NO_ESTIMATE)
        elif self._is_flag(name, column):
            yield question._replace(change=(0, 1))
        else:
            effects = encoding.effects_of(name)
            numeric = {
                t for e in effects if all(c.values is None for c in e.codings) for t in e.terms
            }
            lost = self._aliased.intersection(terms) or self._separated & numeric
            yield question._replace(unknown=NO_ESTIMATE) if lost else question

    def _is_flag(self, name: str, column: Column | Scattered) -> bool:
        """Where the fit did not record it, the rows at hand must show both values."""
        if (flags := self._encoding.flags) is not None:
            return self._position[name] in flags and is_flag(column)
        return is_flag(column) and 0 < int(np.count_nonzero(column.values)) < column.rows

    def _levels(self, name: str, column: Any, kind: Kind) -> list[Any]:
        """Those of a column that is not a quantity, with the reference first."""
        for variable in self._encoding.variables_of(name):
            if (levels := variable.levels) and variable.is_column:
                names = [own.name for own in self._encoding.variables]
                first = self._encoding.reference(names.index(variable.name))
                return [levels[first], *levels[:first], *levels[first + 1 :]]
        if isinstance(column, Column) and column.levels is not None:
            return as_levels(column.take(column.values >= 0)).sorted_levels()
        return [False, True] if kind.type == "b1" else []
