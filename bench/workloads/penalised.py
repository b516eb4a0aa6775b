"""The lasso path. Errors are relative excesses of the objective."""

from functools import partial
from typing import Any

import numpy as np

import data
import judges
from contest import Entry, Workload
from peers import LADDER, Call, coefficients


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


WORKLOADS = [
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
            Entry("glum", glum_path, LADDER[4:], environment="glum"),
            Entry("scikit-learn newton-cd-gram", scikit_learn_path, LADDER),
        ],
        path_judge,
        judges.NEAR_LOWEST,
    ),
]
