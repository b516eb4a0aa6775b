"""The log-likelihood and its derivatives, for solvers of one's own."""

from typing import Any, NamedTuple

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.common import Array
from fastlogit.data.arrays import as_coefficients
from fastlogit.data.dataset import read_dataset
from fastlogit.data.design import require_room_for_hessian
from fastlogit.data.options import Options
from fastlogit.data.outcome import totals
from fastlogit.model.evaluator import Part


class Evaluation(NamedTuple):
    value: float
    gradient: Array
    hessian: Any


class Likelihood:
    """Borrows the data without a copy. Coefficients are ordered like `terms` and `Fit.coef`.

    It takes these arguments of `fit`: intercept, event, weights, trials, offset, missing, context,
    threads and backend.
    """

    def __init__(
        self, X: Any, y: Any, *, threads: int | None = None, backend: str | None = None, **data: Any
    ) -> None:
        if data.get("multinomial"):
            raise ValueError("Likelihood is that of two classes, and takes no multinomial=True")
        if unused := [
            name for name in ("cluster", "strata", "weight_type") if data.get(name) is not None
        ]:
            raise ValueError(f"{unused[0]} has no effect on the likelihood: leave it out")
        if model := (options := Options(**data)).model:
            raise ValueError(f"Likelihood is that of the binary model, so {model} does not apply")
        dataset = read_dataset(X, y, options)
        self.terms, self.classes = dataset.encoding.terms, dataset.classes
        self._part = Part.unscaled(dataset.design, dataset.outcome, choose_engine(backend, threads))
        self._constant = totals(dataset.outcome).log_binomial
        if not np.isfinite(self.gradient(np.zeros(len(self.terms)))).all():
            dataset.design.require_finite(self.terms)

    def value(self, b: Any) -> float:
        """sum(y log p + (1 - y) log(1 - p)), with p = sigmoid(X b)."""
        return self.evaluate(b, hessian=False).value

    def gradient(self, b: Any) -> Array:
        """X'(y - p)"""
        return self.evaluate(b, hessian=False).gradient

    def hessian(self, b: Any) -> Array:
        """-X'WX, with W = p (1 - p)."""
        return self.evaluate(b).hessian

    def evaluate(self, b: Any, hessian: bool = True) -> Evaluation:
        """All three from one pass over the rows."""
        design = self._part.design
        if hessian:
            require_room_for_hessian(len(self.terms))
        coef = design.in_slots(as_coefficients(b, "b", len(self.terms)))
        loss, gradient, curvature = self._part.evaluate(coef, hessian)
        at = design.slots
        return Evaluation(
            self._constant - loss, -gradient[at], -curvature[at][:, at] if hessian else None
        )
