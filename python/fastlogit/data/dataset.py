"""The data arguments of a fit, read and checked."""

from typing import Any, NamedTuple

from fastlogit.common import check_choice
from fastlogit.data.arrays import as_matrix
from fastlogit.data.design import Design
from fastlogit.data.encoding import Encoding, MatrixEncoding
from fastlogit.data.labels import Classes
from fastlogit.data.outcome import Outcome, read_outcome


class Dataset(NamedTuple):
    design: Design
    outcome: Outcome
    classes: Classes
    encoding: Encoding
    weighted: bool


def read_dataset(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    event: Any = None,
    weights: Any = None,
    trials: Any = None,
    offset: Any = None,
) -> Dataset:
    check_choice("intercept", intercept, (True, False))
    matrix = as_matrix(X)
    rows, width = matrix.shape
    if rows == 0:
        raise ValueError("X has no rows")
    outcome, classes = read_outcome(y, rows, event, weights, trials, offset)
    encoding = MatrixEncoding(width, bool(intercept))
    return Dataset(encoding.design(matrix), outcome, classes, encoding, weights is not None)
