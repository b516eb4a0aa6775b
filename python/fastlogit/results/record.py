"""The facts that a `Fit` holds."""

from typing import NamedTuple

import numpy as np

from fastlogit.common import Array


class Statistics(NamedTuple):
    n_obs: float
    dropped: int
    rank: int  # Coefficients estimated.
    log_likelihood: float
    deviance: float
    null_deviance: float
    fingerprint: int  # Of the outcomes.


class Covariance(NamedTuple):
    kind: str
    root: Array  # Of the finite coefficients: cov = root @ root.T.
    clusters: int | None


class Method(NamedTuple):
    backend: str
    solver: str
    l1: float
    l2: float
    firth: bool
    weight_type: str | None
    named: dict[str, str]  # The formula, and the arguments that were given as column names.

    @property
    def penalised(self) -> bool:
        return self.l1 > 0 or self.l2 > 0

    def why_no_covariance(self) -> str:
        if self.penalised:
            return (
                "a penalised fit has no standard errors or p-values: the penalty biases the "
                "coefficients, so tests and intervals around them are not valid. Fit without it"
            )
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
