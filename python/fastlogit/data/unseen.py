"""New rows with a level that the fit did not see."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.arrays import either, if_any
from fastlogit.data.effects import Levels, Value
from fastlogit.data.encoding import TableEncoding, level_positions, numeric_value
from fastlogit.data.expressions.tree import Apply, Constant, Source, nodes
from fastlogit.data.libraries import with_gaps
from fastlogit.data.table import Table

CHOICES = ("raise", "nan", "reference")


def as_reference(
    encoding: TableEncoding, values: Sequence[Any]
) -> tuple[list[Value], Array | None]:
    """The variables' values with the reference for each such level, and which rows had one."""
    coded: list[Value] = []
    rows = None
    for k, (variable, value) in enumerate(zip(encoding.variables, values, strict=True)):
        if variable.levels is None:
            coded.append(numeric_value(value))
            continue
        found, positions = level_positions(variable, value)
        if (unseen := positions < 0).any():
            positions[unseen], rows = (
                encoding.reference(k),
                either(rows, if_any(unseen[found.values])),
            )
        coded.append(Levels(found.values, positions))
    return coded, rows


def as_lowest(encoding: TableEncoding, table: Table) -> tuple[Table, Array | None]:
    """The same for the columns that are compared by rank, as in I(grade > 'B')."""
    rows = None
    for node in (node for variable in encoding.variables for node in nodes(variable.expression)):
        match node:
            case Apply("isin", (Source(name) as source, _, Constant(order))):
                column: Any = source.read(table)
                column = with_gaps(column.coded(), column.absent())
                known = column.recoded(order)
                unseen = if_any((known.values < 0) & (column.values >= 0))
                if unseen is not None:
                    lowest = known._replace(values=np.where(unseen, 0, known.values))
                    table = table.take(encoding.sources, slice(None)).replaced(name, lowest)
                    rows = either(rows, unseen)
    return table, rows
