"""What a model remembers of its predictors, in order to read new rows as it read the first."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastlogit.data.arrays import as_matrix
from fastlogit.data.design import Design


@dataclass(frozen=True)
class MatrixEncoding:
    """Columns known by their position."""

    width: int
    intercept: bool

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return ("Intercept",) * self.intercept + tuple(f"x{j}" for j in range(self.width))

    def design(self, X: Any) -> Design:
        matrix = as_matrix(X)
        if matrix.shape[1] != self.width:
            hint = "; write a single row as [[...]]" if matrix.shape == (self.width, 1) else ""
            raise ValueError(f"X has {matrix.shape[1]} columns, not {self.width} as fitted{hint}")
        return Design(len(matrix), self.intercept, matrix)


Encoding = MatrixEncoding
