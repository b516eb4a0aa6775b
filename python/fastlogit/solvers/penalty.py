"""Penalties on the user's coefficients, as strengths in standard coordinates."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.common import Array, check_choice, listing
from fastlogit.data.arrays import as_numbers
from fastlogit.data.encoding import Encoding, terms_of
from fastlogit.solvers.rows import Part, Rows, sums_of_squares
from fastlogit.solvers.task import Settings


class Penalty:
    def __init__(self, rows: Rows, encoding: Encoding, factors: Any, standardize: bool) -> None:
        check_choice("standardize", standardize, (True, False))
        self._rows, sample = rows, rows.sample
        self.factors = np.ones(sample.design.size)
        if factors is not None:
            self.factors = sample.design.in_slots(_by_term(factors, encoding))
        self.factors[0] = 0
        # What a standard coefficient of 1 is, in the units that the penalty sees.
        self._units = _spreads(rows) if standardize else 1 / sample.scaling[1]
        self._squares: Array | None = None

    @property
    def l1_units(self) -> Array:
        return np.tile(self.factors * self._units, self._rows.sample.blocks)

    def applied(self, settings: Settings, l1: float, l2: float) -> Settings:
        sample = self._rows.sample
        if not (l1 or l2) or not self.factors.any():
            return settings
        with np.errstate(over="ignore"):
            ridge = np.tile(
                np.minimum(l2 * self.factors * self._units * self._units, 1e300), sample.blocks
            )
        settings = settings._replace(l1=l1 * self.l1_units if l1 else None, l2=ridge)
        if sample.blocks == 1:
            return settings
        # The penalty treats the classes alike, so none is a reference.
        if self._squares is None:
            squares = sums_of_squares(self._rows)
            # An outlier's would swamp the Hessian. Only dense terms are known to be of size 1.
            most = np.where(sample.design.is_dense, 1e2, 1e6)
            self._squares = np.minimum(squares, most * squares[0])
        gauge = 0.25 * self._squares / sample.blocks**2 * ((self.factors == 0) | (l1 == 0))
        return settings._replace(gauge=gauge, held=sample.absent_intercepts)


def _spreads(rows: Rows) -> Array:
    """Weighted standard deviations. A constant column counts as having its own units."""
    sample = rows.sample
    # Without an intercept the columns are not centred, and their variances would lose digits.
    centre, scale = scaling = (
        sample.scaling
        if sample.design.intercept
        else Part(sample.design._replace(intercept=True), sample.outcome, sample.engine).scaling
    )

    def moments(part: Part) -> Array:
        centred = Part(part.with_summed_entries().design, part.outcome, part.engine, scaling)
        return centred.kernel.moments(part.outcome.weights)

    sums, squares = rows.total(moments)
    variance = squares / sums[0] - (sums / sums[0]) ** 2
    varies = variance > 1e-14 * squares / sums[0] + (1e-14 * centre / scale) ** 2
    return np.asarray(np.where(varies, np.sqrt(np.abs(variance)) * scale, 1) / sample.scaling[1])


def _by_term(factors: Any, encoding: Encoding) -> Array:
    """From one number a term or a column of the frame, or from a mapping of some of their names."""
    terms = encoding.terms[encoding.intercept :]
    effects = getattr(encoding, "effects", ())
    if isinstance(factors, Mapping):
        named = {
            term: value for name, value in factors.items() for term in terms_of(name, encoding)
        }
        if encoding.intercept and named.get("Intercept"):
            raise ValueError("penalty_factor names the intercept, which is never penalised")
        factors = [named.get(term, 1) for term in terms]
    values = as_numbers(factors, "penalty_factor").astype(float)
    if effects and values.shape == (len(effects),):
        values = values.repeat([len(effect.terms) for effect in effects])
    if values.shape != (len(terms),) or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"penalty_factor needs {len(terms)} finite numbers of zero or more, one for each of "
            f"{listing(terms)}"
        )
    return np.concatenate([np.zeros(int(encoding.intercept)), values])
