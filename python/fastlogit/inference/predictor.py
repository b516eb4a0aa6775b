"""From new rows to log-odds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.data.arrays import require, require_finite
from fastlogit.data.columns import as_series
from fastlogit.data.design import Design
from fastlogit.data.encoding import Encoding, TableEncoding
from fastlogit.data.outcome import Outcome
from fastlogit.data.table import numbers_of, per_row, require_same_index
from fastlogit.solvers.rows import Part
from fastlogit.solvers.separation import Boundary

_NO_OUTCOME = np.zeros(0, bool)
# The complete rows, every row's offset, and which rows are complete if not all.
_Read = tuple[Design, Array | None, Array | None]


class Placement(NamedTuple):
    """Where predictions run: as the fit was told to, and by default once a model is stored."""

    backend: str | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Predictor:
    """Coefficients and boundaries are by term, in the user's units."""

    encoding: Encoding
    coef: Array  # Finite: the limit fit, with zero for an aliased term. One row a class if many.
    boundaries: tuple[Boundary, ...] = ()
    offset: str | bool = False  # The column that holds it, or whether one must be given.
    drops_missing: bool = False
    placement: Placement = Placement()  # noqa: RUF009

    def predict(self, X: Any, offset: Any, probability: bool) -> Array:
        return self.by_row(X, offset, lambda part: self.outputs(part, probability))

    def interval(self, X: Any, offset: Any, root: Array, z: float) -> Array:
        """A row on a separated side gets [0, 1], since its standard error has no bound."""

        def compute(part: Part) -> Array:
            log_odds = self.outputs(part, probability=False)
            centred = Part(part.design, part.outcome, part.engine)
            standard = centred.to_standard(root)
            with serial_blas(len(root)):
                margin = z * np.sqrt(
                    np.maximum(centred.kernel.quadratic_forms(standard @ standard.T), 0)
                )
            bounds = np.empty((len(margin), 2))
            np.subtract(log_odds, margin, out=bounds[:, 0])
            np.add(log_odds, margin, out=bounds[:, 1])
            if (unbounded := np.isinf(log_odds)).any():
                bounds[unbounded] = -np.inf, np.inf
            part.engine.module.sigmoid(bounds.ravel(), bounds.ravel(), part.engine.threads)
            return bounds

        return self.by_row(X, offset, compute)

    def by_row(self, X: Any, offset: Any, compute: Callable[[Part], Array]) -> Array:
        """Computes on the complete rows. Others raise, or give NaN after `missing="drop"`."""
        if offset is not None:
            require_same_index({"X": X, "offset": offset})
        if isinstance(self.encoding, TableEncoding):
            design, offset, kept = self._read_table(self.encoding, X, offset)
        else:
            design, offset, kept = self._read_matrix(X, offset)
        if kept is None:
            return compute(self.part(design, offset))
        found = compute(self.part(design, None if offset is None else offset[kept]))
        values = np.full((len(kept), *found.shape[1:]), np.nan)
        values[kept] = found
        return values

    def part(self, design: Design, offset: Array | None) -> Part:
        outcome = Outcome(_NO_OUTCOME, None, offset)
        return Part.unscaled(design, outcome, choose_engine(*self.placement))

    def outputs(self, part: Part, probability: bool) -> Array:
        design = part.design
        coef = design.in_slots(self.coef.T)
        if coef.ndim == 2:
            values, finite = part.kernel.predict_classes(coef.T.ravel(), probability)
        else:
            values, finite = part.kernel.predict(coef, part.outcome.offset, probability)
        if not finite:
            design.require_finite(self.encoding.terms)
        for direction, tolerance in reversed(self.boundaries):  # The first one found prevails.
            side = part.product(design.in_slots(direction))
            values[side > tolerance] = 1 if probability else np.inf
            values[side < -tolerance] = 0 if probability else -np.inf
        return values

    def _read_table(self, encoding: TableEncoding, X: Any, offset: Any) -> _Read:
        table = encoding.table(X)
        if offset is None and isinstance(self.offset, str):
            offset = self.offset
        offset = self._offset(
            table.series(offset) if isinstance(offset, str) else offset, table.rows
        )
        kept = self._kept(lambda: table.incomplete_rows(encoding.sources), offset)
        complete = table if kept is None else table.select(encoding.sources, np.flatnonzero(kept))
        return encoding.design(complete), offset, kept

    def _read_matrix(self, X: Any, offset: Any) -> _Read:
        design = self.encoding.design(X)
        offset = self._offset(offset, design.rows)
        kept = self._kept(design.incomplete_rows, offset)
        return design if kept is None else design.take(np.flatnonzero(kept)), offset, kept

    def _offset(self, offset: Any, rows: int) -> Array | None:
        if offset is None:
            if self.offset:
                raise ValueError("the model was fitted with an offset: pass offset= for these rows")
            return None
        if self.coef.ndim == 2:
            raise ValueError("offset does not apply to a multinomial model")
        series = as_series(offset, "offset")
        if isinstance(series, np.ndarray) and series.ndim == 0:
            series = np.broadcast_to(series, rows)
        values = numbers_of(per_row(series, "offset", rows), "offset")
        if self.drops_missing:
            require(~np.isinf(values), values, "offset", "has an infinite value")
        else:
            require_finite(values, "offset")
        return values

    def _kept(self, incomplete: Callable[[], Array], offset: Array | None) -> Array | None:
        if not self.drops_missing:
            return None
        absent = incomplete() if offset is None else incomplete() | np.isnan(offset)
        return ~absent if absent.any() else None


def reported(coef: Array, multinomial: bool) -> Array:
    """Several classes are reported against the first."""
    return coef[..., 1:, :] - coef[..., :1, :] if multinomial else coef.copy()


def labels(chosen: Array, classes: tuple[Any, ...], absent: Array | None = None) -> Array:
    """An absent row gets NaN, which makes the array one of objects unless labels are numbers."""
    found = np.array(classes).take(chosen.view(np.uint8) if chosen.dtype == bool else chosen)
    if absent is not None and absent.any():
        found = found.astype(float if found.dtype.kind in "iuf" else object)
        found[absent] = np.nan
    return found
