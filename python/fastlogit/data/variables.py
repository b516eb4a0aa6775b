"""A variable with its value on the rows at hand, and the levels that it learns from them."""

from typing import Any, NamedTuple

from fastlogit.common import listing, repeated
from fastlogit.data.columns import Column
from fastlogit.data.encoding import TableEncoding, Variable, as_levels
from fastlogit.data.expressions.builder import Marks
from fastlogit.data.expressions.tree import Source
from fastlogit.data.kinds import Kind
from fastlogit.data.table import Table
from fastlogit.data.text import require_one_spelling, require_plausible_levels, require_unmixed


class Evaluated(NamedTuple):
    variable: Variable
    value: Any  # A column, dense or scattered, or several.
    marks: Marks | None = None  # If it is written in C(...).

    @classmethod
    def of_column(cls, name: str, table: Table) -> Evaluated:
        column = table.stored(name)
        return cls(Variable(name, (name,), Source(name, Kind.of(column))), column)

    @property
    def is_factor(self) -> bool:
        has_levels = isinstance(self.value, Column) and self.value.levels is not None
        return has_levels or self.marks is not None

    def with_levels(self, observations: float) -> Evaluated:
        """Text becomes levels unasked only if it is unlikely to be anything else."""
        if not self.is_factor:
            return self
        found = as_levels(self.value)
        levels: Any = found.sorted_levels()
        if self.marks is None:
            require_unmixed(levels, found.name)
            if not found.declared:
                require_plausible_levels(levels, observations, found.name)
        if not found.declared:
            require_one_spelling(levels, found.name)
        if self.marks and self.marks.levels is not None:
            levels, found = self.marks.levels, self.value
        return Evaluated(self.variable._replace(levels=tuple(levels)), found, self.marks)


def require_distinct_terms(encoding: TableEncoding) -> None:
    if len(set(encoding.terms)) < len(encoding.terms):
        shared = listing(repeated(encoding.terms))
        raise ValueError(f"two terms would share the name {shared}: rename the column")
