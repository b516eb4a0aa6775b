"""Several classes, and the scikit-learn estimators."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import data
import judges
import peers
from contest import Entry, Workload
from peers import LADDER, Call, coefficients


def our_classes(X: Any, y: Any) -> Call:
    import fastlogit as fl

    return lambda _: fl.fit(X, y, multinomial=True, cov=None).coef


def scikit_learn_classes(solver: str, X: Any, y: Any) -> Call:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    def call(tol: float) -> Any:
        scaler = StandardScaler()
        model = LogisticRegression(alpha=0, solver=solver, tol=tol, max_iter=9999)
        slopes = model.fit(scaler.fit_transform(X), y).coef_ / scaler.scale_
        coef = np.column_stack([model.intercept_ - slopes @ scaler.mean_, slopes])
        return coef[1:] - coef[0]

    return call


def classes_judge(X: Any, y: Any) -> judges.Judge:
    """fastlogit at a tight tolerance. A peer that passes confirms it."""
    import fastlogit as fl

    model = fl.fit(X, y, multinomial=True, tol=1e-9)
    return partial(judges.distance, model.coef, model.std_err)


def our_estimator(X: Any, y: Any) -> Call:
    from fastlogit.sklearn import LogisticRegression

    return lambda _: coefficients(LogisticRegression(alpha=0).fit(X, y))


def estimator(rows: int, columns: int, name: str) -> Workload:
    rival = replace(peers.ours(), name="fastlogit.fit", threaded=False)
    make = partial(data.dense, rows, columns)
    return Workload(
        f"estimator, {name}",
        1 / 1.15,
        make,
        Entry("fastlogit", our_estimator),
        [rival],
        judges.in_standard_errors,
    )


def cross_validated(module: str, solver: str, X: Any, y: Any) -> Call:
    model = partial(
        import_module(module).LogisticRegressionCV, solver=solver, scoring="neg_log_loss"
    )
    return lambda tol: model(tol=tol or 1e-4, max_iter=9999).fit(X, y).scores_[:, 0]


WORKLOADS = [
    Workload(
        "10 classes, 500k x 50",
        8,
        partial(data.several_classes, 500_000, 50, 10),
        Entry("fastlogit", our_classes),
        [
            Entry(
                "scikit-learn lbfgs, standardised",
                partial(scikit_learn_classes, "lbfgs"),
                LADDER[2:],
            )
        ],
        classes_judge,
    ),
    estimator(50_000, 30, "50k x 30"),
    estimator(2_000_000, 50, "2M x 50"),
    Workload(
        "LogisticRegressionCV, 100k x 50",
        10,
        partial(data.dense, 100_000, 50),
        Entry("fastlogit", partial(cross_validated, "fastlogit.sklearn", "lbfgs")),
        [
            Entry(
                f"scikit-learn {solver}",
                partial(cross_validated, "sklearn.linear_model", solver),
                LADDER[1:],
            )
            for solver in ("newton-cholesky", "lbfgs")
        ],
        lambda X, y: judges.relative_to(cross_validated("fastlogit.sklearn", "lbfgs", X, y)(1e-9)),
        good_enough=1e-5,
    ),
]
