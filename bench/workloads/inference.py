"""Fits with their standard errors, and Firth's."""

from functools import partial
from typing import Any

import numpy as np

import data
import judges
import peers
from contest import Entry, Workload
from peers import LADDER, Call, coefficients, with_ones


def statsmodels(X: Any, y: Any) -> Call:
    from statsmodels.discrete.discrete_model import Logit

    X = with_ones(X)

    def call(tol: float) -> Any:
        result = Logit(y, X, check_rank=False).fit(disp=0, tol=tol)
        assert np.isfinite(result.bse).all()
        return result.params

    return call


def glum(X: Any, y: Any) -> Call:
    from glum import GeneralizedLinearRegressor

    def call(tol: float) -> Any:
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=tol).fit(X, y)
        model.coef_table(X, y, robust=False)
        return coefficients(model)

    return call


def firthmodels(backend: Any, X: Any, y: Any) -> Call:
    from firthmodels import FirthLogisticRegression

    model = partial(FirthLogisticRegression, backend=backend)
    return lambda tol: coefficients(model(gtol=tol, xtol=tol).fit(X, y))


def firth_judge(X: Any, y: Any) -> judges.Judge:
    """One step of modified scoring in NumPy, from fastlogit's answer, sets the truth."""
    from scipy.special import expit

    import fastlogit as fl

    A, coef = with_ones(X), fl.fit(X, y, firth=True).coef
    p = expit(A @ coef)
    cov = np.linalg.inv(A.T * p * (1 - p) @ A)
    leverage = p * (1 - p) * np.sum(A @ cov * A, axis=1)
    truth = coef + cov @ ((y - p + leverage * (0.5 - p)) @ A)
    return partial(judges.distance, truth, np.sqrt(cov.diagonal()))


def with_errors(name: str, target: float, peer: Entry) -> Workload:
    make = partial(data.dense, 2_000_000, 50)
    return Workload(name, target, make, peers.ours(cov="auto"), [peer], judges.in_standard_errors)


WORKLOADS = [
    with_errors(
        "2M x 50 with errors, statsmodels", 20, Entry("statsmodels", statsmodels, (1, *LADDER))
    ),
    with_errors("2M x 50 with errors, glum", 8, Entry("glum", glum, LADDER, environment="glum")),
    Workload(
        "Firth, 200k x 30",
        5,
        partial(data.dense, 200_000, 30),
        peers.ours(firth=True, cov="auto"),
        [
            Entry(
                f"firthmodels {backend}",
                partial(firthmodels, backend),
                (100, 1, 1e-2, 1e-4),
                compiles=True,
            )
            for backend in ("numpy", "numba")
        ],
        firth_judge,
    ),
]
