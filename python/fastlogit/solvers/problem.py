"""A data set on a back end, ready to be solved."""

import zlib

import numpy as np

from fastlogit.backends import Engine
from fastlogit.common import Array
from fastlogit.data.dataset import Dataset
from fastlogit.data.outcome import require_both_classes, totals, weight_kind
from fastlogit.solvers.baseline import null_model
from fastlogit.solvers.optimum import Optimum
from fastlogit.solvers.rows import Part
from fastlogit.solvers.task import Settings, Solver, Stop


class Problem:
    def __init__(self, data: Dataset, engine: Engine, weight_type: str | None) -> None:
        self.data, self.rows = data, Part(data.design, data.outcome, engine)
        self.totals = totals(data.outcome)
        require_both_classes(self.totals, data.classes)
        self.weight_type = weight_kind(weight_type, data.weighted, self.totals)
        self.held = () if data.design.intercept else (0,)
        self.size = data.design.size - len(self.held)
        if self.size == 0:
            raise ValueError("the model has no terms: X has no columns and there is no intercept")
        self.baseline = null_model(self.rows, self.totals)

    @property
    def n_obs(self) -> float:
        count = self.totals.copies if self.weight_type == "frequency" else self.totals.rows
        return int(count) if count == int(count) else count

    def fingerprint(self) -> int:
        """Tells whether two fits saw the same outcomes, without keeping any."""
        y, weights = self.data.outcome[:2]
        code = zlib.crc32(np.packbits(y if y.dtype == bool else y > 0.5).data)
        return (
            code
            if weights is None or self.totals.weight == len(y)
            else zlib.crc32(f"{self.totals.events:.9g}".encode(), code)
        )

    def penalty(self, strength: float) -> Array | None:
        """An l2 strength on the user's coefficients, for each slot in standard coordinates."""
        if not strength:
            return None
        scale = self.rows.scaling[1]
        with np.errstate(over="ignore"):
            by_slot: Array = np.minimum(strength / scale / scale, 1e300)
        by_slot[0] = 0
        return by_slot

    def solve(self, solver: Solver, settings: Settings) -> Optimum:
        if settings.l2 is None and self.size > self.totals.rows:
            raise ValueError(
                f"there are more terms ({self.size:,}) than rows ({self.totals.rows:,}), so the "
                "coefficients are not determined. Add a penalty, such as l2=1"
            )
        self.data.design.require_room_for_hessian()
        optimum = Optimum(solver, self.rows, self.baseline, settings)
        if optimum.summary.stop == Stop.NOT_FINITE:
            self.data.design.require_finite(self.data.encoding.terms)
            raise ValueError("X has values so far from the rest that their squares overflow")
        return optimum
