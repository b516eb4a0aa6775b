"""Penalties on the user's coefficients, as strengths in standard coordinates."""

from typing import Any

import numpy as np

from fastlogit.common import Array, check_choice
from fastlogit.data.encoding import Encoding, by_term
from fastlogit.model.evaluator import Evaluator, Part
from fastlogit.solvers.penalty import Penalty


class Strengths:
    def __init__(
        self, rows: Evaluator, encoding: Encoding, factors: Any, standardize: bool
    ) -> None:
        check_choice("standardize", standardize, (True, False))
        self._sample = sample = rows.sample
        self.factors = np.ones(sample.design.size)
        if factors is not None:
            self.factors = sample.design.in_slots(_factors(factors, encoding))
        self.factors[0] = 0
        # What a standard coefficient of 1 is, in the units that the penalty sees.
        self._units = _spreads(rows) if standardize else 1 / sample.scaling[1]

    @property
    def l1_units(self) -> Array:
        return self._sample.for_all(self.factors * self._units)

    def added_to(self, penalty: Penalty, l1: float, l2: float) -> Penalty:
        sample = self._sample
        if not (l1 or l2) or not self.factors.any():
            return penalty
        with np.errstate(over="ignore"):
            ridge = np.minimum(l2 * self.factors * self._units * self._units, 1e300)
        # The penalty treats the equations alike, so none is a reference.
        return Penalty(
            l1 * self.l1_units if l1 else None,
            sample.for_all(ridge) if l2 else None,
            penalty.lower,
            penalty.upper,
            sample.held(reference=False),
            sample.design.size * sample.family.has_reference,
        )


def _spreads(rows: Evaluator) -> Array:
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


def _factors(factors: Any, encoding: Encoding) -> Array:
    values = by_term(factors, encoding, "penalty_factor", default=1)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError("penalty_factor needs finite numbers of zero or more")
    return np.concatenate([np.zeros(int(encoding.intercept)), values])
