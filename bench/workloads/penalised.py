"""Wide sparse data and the lasso path. Errors are relative excesses of the objective."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import data
import judges
import peers
from contest import Entry, Workload
from peers import LADDER, Call, coefficients

GOOD_ENOUGH = 1e-7


def judge(l1: float, l2: float, X: Any, y: Any) -> judges.Judge:
    import fastlogit as fl

    lowest = judges.objective(X, y, l1, l2, fl.fit(X, y, l1=l1, l2=l2, tol=1e-8).coef)
    return partial(judges.excess, X, y, l1, l2, lowest)


def skglm(X: Any, y: Any) -> Call:
    from skglm import SparseLogisticRegression

    X = X.tocsc()
    model = partial(SparseLogisticRegression, alpha=1 / len(y), max_iter=200)
    return lambda tol: coefficients(model(tol=tol).fit(X, y))


def sparse(name: str, target: float, l1: float, l2: float, rivals: list[Entry]) -> Workload:
    make = partial(data.text_like, 500_000, 100_000, 55)
    return Workload(
        name, target, make, peers.ours(l1=l1, l2=l2), rivals, partial(judge, l1, l2), GOOD_ENOUGH
    )


def path_data() -> tuple[Any, ...]:
    X, y = data.correlated(100_000, 300)
    return X, y, np.abs((y - y.mean()) @ X).max() * np.geomspace(1, 1e-3, 50)


def our_path(X: Any, y: Any, strengths: Any) -> Call:
    import fastlogit as fl

    return lambda _: fl.fit_path(X, y, strengths=strengths).coef


def adelie(threads: int, X: Any, y: Any, strengths: Any) -> Call:
    import adelie as ad

    def call(tol: float) -> Any:
        options = {"tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False}
        state = ad.grpnet(
            X, ad.glm.binomial(y), lmda_path=strengths / len(y), n_threads=threads, **options
        )
        return np.column_stack([state.intercepts, state.betas.toarray()])

    return call


def glum_path(X: Any, y: Any, strengths: Any) -> Call:
    from glum import GeneralizedLinearRegressor

    def call(tol: float) -> Any:
        options = {"alpha": list(strengths / len(y)), "alpha_search": True, "gradient_tol": tol}
        model = GeneralizedLinearRegressor(family="binomial", l1_ratio=1, **options).fit(X, y)
        return np.column_stack([model.intercept_path_, model.coef_path_])

    return call


def scikit_learn_path(X: Any, y: Any, strengths: Any) -> Call:
    from sklearn.linear_model import LogisticRegression

    def call(tol: float) -> Any:
        model = LogisticRegression(solver="newton-cd-gram", l1_ratio=1, tol=tol, warm_start=True)
        return np.array([coefficients(model.set_params(alpha=a).fit(X, y)) for a in strengths])

    return call


def path_judge(X: Any, y: Any, strengths: Any) -> judges.Judge:
    import fastlogit as fl

    best = fl.fit_path(X, y, strengths=strengths, tol=1e-8).coef
    return partial(judges.excess, X, y, strengths, 0, judges.objective(X, y, strengths, 0, best))


# liblinear is deprecated, but races while it lasts. It penalises the intercept, less so the larger
# its scaling.
LIBLINEAR: dict[str, Any] = {"alpha": 1, "intercept_scaling": 100}
WORKLOADS = [
    sparse(
        "sparse 500k x 100k, l2",
        5,
        0,
        1,
        [
            replace(peers.scikit_learn(solver, alpha=1), tolerances=LADDER[2:])
            for solver in ("newton-cg", "lbfgs")
        ],
    ),
    sparse(
        "sparse 500k x 100k, l1",
        3,
        1,
        0,
        [
            replace(peers.scikit_learn("liblinear", l1_ratio=1, **LIBLINEAR), threaded=False),
            Entry("skglm", skglm, LADDER[3:], compiles=True, threaded=False),
            peers.scikit_learn("newton-cd", alpha=1, l1_ratio=1),
        ],
    ),
    Workload(
        "lasso path, 100k x 300",
        3,
        path_data,
        Entry("fastlogit", our_path, compiles=True),
        [
            *(
                Entry(
                    f"adelie, {n} thread{'s' * (n > 1)}",
                    partial(adelie, n),
                    (1e-6, 1e-7, 1e-8, 1e-9, 1e-10),
                    environment="adelie",
                    threaded=False,
                )
                for n in (2, 1)
            ),
            Entry("glum", glum_path, LADDER[1:], environment="glum"),
            Entry("scikit-learn newton-cd-gram", scikit_learn_path, LADDER),
        ],
        path_judge,
        GOOD_ENOUGH,
    ),
]
