"""Which of the rows given are used, and what the variables are on them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.arrays import BadRow, either, if_any
from fastlogit.data.columns import Column
from fastlogit.data.design import Design, take
from fastlogit.data.effects import assemble
from fastlogit.data.encoding import TableEncoding
from fastlogit.data.expressions.tree import nodes, undefined_before_learning
from fastlogit.data.table import Table
from fastlogit.data.unseen import as_lowest, as_reference
from fastlogit.data.variables import Evaluated


class Selection:
    """Leaves rows out of the predictors and of the columns beside them together."""

    def __init__(self, rows: int, beside: dict[str, Column], drop: bool) -> None:
        self.given, self.beside, self.drop = rows, beside, drop
        self.kept: Array | None = None  # The positions of the rows in use, unless all are.
        self.dropped = 0  # For a missing value.
        self.learned_again = False
        self.unseen: Array | None = None  # Which rows in use have a level that the model lacks.

    @property
    def rows(self) -> int:
        return self.given if self.kept is None else len(self.kept)

    def of_matrix(self, design: Design) -> Design:
        if not self.drop:
            return design
        kept = self._leave_out(either(if_any(design.incomplete_rows()), self._absent_beside()))
        return design if kept is None else design.take(kept)

    def of_table(self, table: Table, sources: Sequence[str], required: Iterable[str]) -> Table:
        if not self.drop:
            return table
        kept = self._leave_out(either(table.absent(required), self._absent_beside()))
        return table if kept is None else table.take(sources, kept)

    def with_weight(self, table: Table, sources: Sequence[str]) -> Table:
        """A row without weight must not bring a level, or move a knot."""
        counts = (self.beside[name] for name in ("weights", "trials") if name in self.beside)
        weightless = either(*(if_any(column.numbers() == 0) for column in counts))
        if "trials" in self.beside and weightless is not None and weightless.all():
            return table  # Its message comes with the other checks of the counts.
        kept = self._leave_out(weightless, counted=False)
        return table if kept is None else table.take(sources, kept)

    def evaluated(
        self, table: Table, sources: Sequence[str], evaluate: Callable[[Table], list[Evaluated]]
    ) -> tuple[Table, list[Evaluated]]:
        """An expression can be undefined where its columns are not, as the log of a negative is."""
        found = evaluate(table)
        if not self.drop:
            _require_complete(table, found)
        if not self.drop or (undefined := _undefined(found)) is None:
            return table, found
        if (fewer := self.fit_to_learn_from(table, sources, found)) is not table:
            self.learned_again, table = True, fewer
            undefined = _undefined(found := evaluate(table))
        if (kept := self._leave_out(undefined)) is None:
            return table, found
        found = [item._replace(value=item.value.take(kept)) for item in found]
        return table.take(sources, kept), found

    def fit_to_learn_from(
        self, table: Table, sources: Sequence[str], found: list[Evaluated]
    ) -> Table:
        """Means and knots are learned without the undefined rows that they did not cause to go."""
        trees = [item.variable.expression for item in found if not item.variable.is_column]
        if not any(node.learned for tree in trees for node in nodes(tree)):
            return table
        early = either(*(undefined_before_learning(tree, table, "") for tree in trees))
        if early is None or (undefined := _undefined(found)) is None:
            return table
        kept = self._leave_out(if_any(early & undefined))
        return table if kept is None else table.take(sources, kept)

    def design(self, encoding: TableEncoding, table: Table, forgiving: bool = False) -> Design:
        """Of a fitted model. If `forgiving`, a level that it never saw counts as the reference."""
        if design := encoding.in_one_piece(table):
            return self.of_matrix(design)
        if forgiving:
            table, self.unseen = as_lowest(encoding, table)
        table = self.of_table(table, encoding.sources, encoding.required)
        table, found = self.evaluated(table, encoding.sources, lambda t: known_values(encoding, t))
        if not forgiving:
            return encoding.design([item.value for item in found], table.rows)
        values, unseen = as_reference(encoding, [item.value for item in found])
        self.unseen = either(self.unseen, unseen)
        return assemble(encoding.effects, values, table.rows, encoding.intercept)

    def spread(self, values: Array) -> Array:
        """Over all the rows given, with NaN in those left out."""
        if self.kept is None:
            return values
        whole = np.full((self.given, *values.shape[1:]), np.nan)
        whole[self.kept] = values
        return whole

    def _absent_beside(self) -> Array | None:
        return either(*(column.absent() for column in self.beside.values()))

    def _leave_out(self, mask: Array | None, counted: bool = True) -> Array | None:
        """Gives the rows that stay, by their positions until now."""
        if mask is None:
            return None
        kept = np.flatnonzero(~mask)
        self.dropped += (len(mask) - len(kept)) * counted
        self.kept = kept if self.kept is None else self.kept[kept]
        self.unseen = take(self.unseen, kept)
        self.beside = {name: column.take(kept) for name, column in self.beside.items()}
        return kept


def known_values(encoding: TableEncoding, table: Table) -> list[Evaluated]:
    return [Evaluated(variable, variable.evaluate(table)) for variable in encoding.variables]


def _require_complete(table: Table, found: list[Evaluated]) -> None:
    """An expression could hide a missing value. In a plain column, the passes notice one."""
    for variable, value, _ in found:
        if variable.is_column:
            continue
        for name in variable.sources:
            if name not in variable.optional:
                table.column(name).require_complete()
        if (undefined := value.absent()) is not None:
            remedy = ". Change the expression, or fit with missing='drop' to leave such rows out"
            raise BadRow(f"{variable.name!r} is undefined in", undefined.argmax(), remedy)


def _undefined(found: list[Evaluated]) -> Any:
    return either(*(item.value.absent() for item in found))
