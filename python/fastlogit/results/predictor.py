"""From new rows to log-odds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.common import Array
from fastlogit.data.arrays import as_numbers, as_vector
from fastlogit.data.design import Design
from fastlogit.data.encoding import Encoding
from fastlogit.data.outcome import Outcome
from fastlogit.solvers.rows import Part
from fastlogit.solvers.separation import Boundary

_NO_OUTCOME = np.zeros(0, bool)


class Placement(NamedTuple):
    """Where predictions run: as the fit was told to, and by default once a model is stored."""

    backend: str | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Predictor:
    """Coefficients and boundaries are by term, in the user's units."""

    encoding: Encoding
    coef: Array  # Finite: the limit fit, with zero for an aliased term.
    boundaries: tuple[Boundary, ...] = ()
    needs_offset: bool = False
    placement: Placement = Placement()  # noqa: RUF009

    def predict(self, X: Any, offset: Any, probability: bool) -> Array:
        return self.outputs(self.read(X, offset), probability)

    def read(self, X: Any, offset: Any) -> Part:
        design = self.encoding.design(X)
        outcome = Outcome(_NO_OUTCOME, offset=self._offset(offset, design))
        return Part.unscaled(design, outcome, choose_engine(*self.placement))

    def outputs(self, part: Part, probability: bool) -> Array:
        design = part.design
        values, finite = part.kernel.predict(
            design.in_slots(self.coef), part.outcome.offset, probability
        )
        if not finite:
            design.require_finite(self.encoding.terms)
        for direction, tolerance in reversed(self.boundaries):  # The first one found prevails.
            side = part.product(design.in_slots(direction))
            values[side > tolerance] = 1 if probability else np.inf
            values[side < -tolerance] = 0 if probability else -np.inf
        return values

    def _offset(self, offset: Any, design: Design) -> Array | None:
        if offset is None:
            if self.needs_offset:
                raise ValueError("the model was fitted with an offset: pass offset= for these rows")
            return None
        if np.ndim(offset) == 0:
            offset = np.broadcast_to(as_numbers(offset, "offset"), design.rows)
        return as_vector(offset, "offset", design.rows)


def labels(is_event: Array, classes: tuple[Any, ...]) -> Array:
    return np.array(classes).take(is_event.view(np.uint8))
