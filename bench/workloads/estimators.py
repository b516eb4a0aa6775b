"""Several classes, and the scikit-learn estimators."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import data
import judges
import peers
from contest import Entry, Workload
from peers import LADDER, Call


def our_classes(X: Any, y: Any) -> Call:
    import fastlogit as fl

    return lambda _: fl.fit(X, y, multinomial=True, cov=None).coef


def classes_judge(X: Any, y: Any) -> judges.Judge:
    """fastlogit at a tight tolerance. A peer that passes confirms it."""
    import fastlogit as fl

    model = fl.fit(X, y, multinomial=True, tol=1e-9)
    return partial(judges.distance, model.coef, model.std_err)


def estimator(rows: int, columns: int, name: str) -> Workload:
    rival = replace(peers.ours(), name="fastlogit.fit", threaded=False)
    make = partial(data.dense, rows, columns)
    return Workload(
        f"estimator, {name}",
        1 / 1.15,
        make,
        peers.our_estimator(alpha=0),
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
        [peers.standardised("lbfgs"), peers.standardised("newton-cg")],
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
                LADDER[4:],
            )
            for solver in ("newton-cholesky", "lbfgs")
        ],
        lambda X, y: judges.relative_to(cross_validated("fastlogit.sklearn", "lbfgs", X, y)(1e-9)),
        good_enough=1e-5,
    ),
]
