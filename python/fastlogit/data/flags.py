"""Which columns hold only 0 and 1. The marginal effect of such a flag is a change, not a slope.

A fit never scans a large X, so this looks at some thousands of its rows. `marginal_effects` checks
the rows that it is given too.
"""

import itertools
from collections.abc import Iterable

from fastlogit.common import Array
from fastlogit.data.columns import Column, Scattered
from fastlogit.data.design import Design
from fastlogit.data.encoding import Variable
from fastlogit.data.labels import zero_or_one
from fastlogit.data.table import Table

_ROWS = 4096


def matrix_flags(design: Design) -> tuple[int, ...] | None:
    """Unknown for a sparse matrix, most of whose columns a sample would miss."""
    return None if design.matrix is None else _of_matrix(design.matrix)


def table_flags(table: Table, variables: Iterable[Variable]) -> tuple[int, ...]:
    """By position among the variables' sources."""
    sources = list(dict.fromkeys(name for variable in variables for name in variable.sources))
    if table.matrix is not None and sources == table.names:
        return _of_matrix(table.matrix)
    return tuple(k for k, name in enumerate(sources) if is_flag(table.stored(name), _ROWS))


def is_flag(column: Column | Scattered, most_rows: int | None = None) -> bool:
    values = column.values
    if isinstance(column, Column) and (column.levels is not None or column.is_time):
        return False
    if len(values) and 0 != values.item(0) != 1:
        return False
    return zero_or_one(values[:: _stride(len(values), most_rows)]) is not None


def _of_matrix(matrix: Array) -> tuple[int, ...]:
    if not (possible := [j for j, value in enumerate(matrix[0].tolist()) if value in (0, 1)]):
        return ()
    sample = matrix[:: _stride(len(matrix), _ROWS)].T[possible]
    return tuple(itertools.compress(possible, (sample == (sample != 0)).all(axis=1).tolist()))


def _stride(rows: int, most: int | None) -> int:
    return 1 if most is None else rows // most | 1
