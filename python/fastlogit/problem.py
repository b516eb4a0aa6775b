"""A data set on a back end, ready to be solved, and the way from a solution to a `Fit`."""

from typing import Any

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.common import Array
from fastlogit.data.arrays import as_coefficients
from fastlogit.data.dataset import Dataset
from fastlogit.data.outcome import require_both_classes, totals, weight_kind
from fastlogit.inference.covariance import covariance_root
from fastlogit.results.diagnosis import Diagnosis, diagnose
from fastlogit.results.fit import Fit
from fastlogit.results.predictor import Placement, Predictor
from fastlogit.results.record import Covariance, Descent, Method, Statistics
from fastlogit.solvers.baseline import null_model
from fastlogit.solvers.optimum import Optimum
from fastlogit.solvers.rows import Part
from fastlogit.solvers.task import Stop


class Problem:
    def __init__(self, data: Dataset, placement: Placement, weight_type: str | None) -> None:
        self.data, self.placement = data, placement
        self.rows = Part(data.design, data.outcome, choose_engine(*placement))
        self.totals = totals(data.outcome)
        require_both_classes(self.totals, data.classes)
        self.weight_type = weight_kind(weight_type, data.weighted, self.totals)
        self.baseline = null_model(self.rows, self.totals)
        self.held = () if data.design.intercept else (0,)
        self.size = data.design.size - len(self.held)
        if self.size == 0:
            raise ValueError("the model has no terms: X has no columns and there is no intercept")

    def require_room(self, penalised: bool) -> None:
        if not penalised and self.size > self.totals.rows:
            raise ValueError(
                f"there are more terms ({self.size:,}) than rows ({self.totals.rows:,}), so the "
                "coefficients are not determined. Add a penalty, such as l2=1"
            )
        self.data.design.require_room_for_hessian()

    def penalty(self, strength: float) -> Array | None:
        """An l2 strength on the user's coefficients, for each slot in standard coordinates."""
        if not strength:
            return None
        with np.errstate(over="ignore"):
            by_slot: Array = np.minimum(
                strength / self.rows.scaling[1] / self.rows.scaling[1], 1e300
            )
        by_slot[0] = 0
        return by_slot

    def start(self, start: Any) -> Array | None:
        if start is None:
            return None
        if isinstance(start, Fit):
            known = dict(zip(start.terms, start._predictor.coef, strict=True))
            start = [known.get(term, 0.0) for term in self.data.encoding.terms]
        return self.rows.to_standard(as_coefficients(start, "start", self.size))

    def result(self, optimum: Optimum, solver: str, l2: float, cov: str | None) -> Fit:
        data, rows, stop = self.data, self.rows, optimum.summary.stop
        if stop == Stop.NOT_FINITE:
            data.design.require_finite(data.encoding.terms)
            raise ValueError("X has values so far from the rest that their squares overflow")
        ordinary = stop == Stop.CONVERGED and not optimum.aliased and not optimum.boundaries
        found = Diagnosis() if ordinary else diagnose(optimum, data.encoding.terms)
        coef = rows.to_user(optimum.coef)
        covariance = None
        if cov is not None:
            root = covariance_root(optimum, cov, self.weight_type == "sampling")
            covariance = Covariance(cov, rows.to_user(root))
        return Fit(
            data.classes,
            found.aliased,
            found.warnings,
            found.separated,
            Predictor(
                data.encoding,
                coef,
                found.boundaries,
                data.offset,
                data.dropped is not None,
                self.placement,
            ),
            covariance,
            self._statistics(optimum.summary.loss, self.size - len(found.aliased)),
            Method(rows.engine.name, solver, l2, self.weight_type),
            Descent(
                stop == Stop.CONVERGED,
                np.array(optimum.objectives) / self.totals.weight,
                np.array(optimum.seconds),
                rows.to_user(np.array(optimum.path).T).T if optimum.path else None,
            ),
        )

    def _statistics(self, loss: float, rank: int) -> Statistics:
        sums = self.totals
        n_obs = sums.copies if self.weight_type == "frequency" else sums.rows
        return Statistics(
            int(n_obs) if n_obs == int(n_obs) else n_obs,
            self.data.dropped or 0,
            rank,
            sums.log_binomial - loss,
            max(2 * (loss - sums.saturated_loss), 0.0),
            max(2 * (self.baseline.loss - sums.saturated_loss), 0.0),
        )
