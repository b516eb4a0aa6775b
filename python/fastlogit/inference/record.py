"""The facts that a `Fit` holds."""

from typing import NamedTuple

import numpy as np

from fastlogit.common import Array, listing
from fastlogit.data.outcome import UNSTATED

NO_ERRORS_IF_PENALISED = (
    "a penalised fit has no standard errors or p-values: the penalty biases the coefficients, so "
    "tests and intervals around them are not valid. Fit without it"
)
NO_DF = (
    "The survey has too few sampling units for this many terms: no degree of freedom is left, so "
    "p-values and intervals are NaN."
)
STATE_WEIGHT_TYPE = (
    "Fit with weight_type='frequency' if each counts identical rows, or with "
    "weight_type='sampling' if they are a survey's."
)


class Statistics(NamedTuple):
    n_obs: float  # The rows, while the type of the weights is unstated.
    dropped: int
    rank: int  # Coefficients estimated.
    log_likelihood: float
    deviance: float
    null_deviance: float
    fingerprint: int  # Of the outcomes.
    label_fingerprint: int | None = None
    counts: dict[str, int] = {}  # noqa: RUF012 (Of the sets and rows used and left out.)


class Covariance(NamedTuple):
    kind: str  # UNSTATED, and with an empty root, if it would depend on the type of the weights.
    root: Array  # Of the finite coefficients: cov = root @ root.T.
    clusters: int | None
    blind: tuple[str, ...] = ()  # The terms whose error the rows or clusters cannot show.
    df: int | None = None  # A survey's residual degrees of freedom.
    repaired: bool = False  # Whether negative eigenvalues were set to zero.

    def why_blind(self) -> str:
        names = listing(self.blind, 20)
        if self.clusters == 2:
            return (
                "Two clusters are too few to measure any variance, so the standard errors are NaN."
            )
        unit, kind = ("cluster", "clustered") if self.clusters else ("row", "robust")
        return (
            f"These terms rest on a single {unit}, whose residual the fit sets to zero, so their "
            f"{kind} standard errors cannot be measured and are NaN: {names}."
        )


class Method(NamedTuple):
    backend: str
    solver: str
    l1: float
    l2: float
    firth: bool
    weight_type: str | None
    named: dict[str, str]  # The formula, and the arguments that were given as column names.
    unnamed: tuple[str, ...] = ()  # Which of `weights` and `trials` were given as values.
    route: tuple[str, ...] = ()  # Format version 1 has none.
    at_bound: tuple[str, ...] | None = None  # Unless there were no bounds.

    @property
    def penalised(self) -> bool:
        return self.l1 > 0 or self.l2 > 0

    def require_weight_type(self, figure: str) -> None:
        if self.weight_type == UNSTATED:
            raise ValueError(f"{figure} depends on what the weights mean. {STATE_WEIGHT_TYPE}")

    def why_no_covariance(self) -> str:
        if self.penalised:
            return NO_ERRORS_IF_PENALISED
        return "this fit has no covariance: fit again with cov='auto'"


class Descent(NamedTuple):
    converged: bool
    loss: Array
    seconds: Array
    path: Array | None

    def records(self) -> Array:
        fields = {"loss": self.loss, "seconds": self.seconds}
        if self.path is not None:
            fields["coef"] = self.path
        dtype = [(name, float, values.shape[1:]) for name, values in fields.items()]
        return np.rec.fromarrays(list(fields.values()), dtype=dtype)
