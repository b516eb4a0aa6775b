"""Each library's call for a dense fit. Answers are coefficients, the intercept first."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from contest import Entry

Call = Callable[[Any], Any]
LADDER = (1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10)


def coefficients(model: Any) -> Any:
    return np.append(model.intercept_, model.coef_)


def ours(**options: Any) -> Entry:
    def prepare(X: Any, y: Any) -> Call:
        import fastlogit as fl

        fl.fit(X[:2000, :3], y[:2000], l2=1, backend=options.get("backend"))  # Loads the back end.
        options.setdefault("cov", None)
        return lambda _: fl.fit(X, y, **options).coef

    return Entry("fastlogit", prepare, compiles=options.get("backend") == "numba")


def scikit_learn(solver: str, module: str = "sklearn", **options: Any) -> Entry:
    def prepare(X: Any, y: Any) -> Call:
        from importlib import import_module

        model = import_module(f"{module}.linear_model").LogisticRegression
        settings = {"C": np.inf if module == "sklearn" else 1e12, "max_iter": 10_000} | options
        return lambda tol: coefficients(model(solver=solver, tol=tol, **settings).fit(X, y))

    name = "scikit-learn" if module == "sklearn" else "scikit-learn-intelex"
    return Entry(f"{name} {solver}", prepare, LADDER)


def glum(X: Any, y: Any) -> Call:
    from glum import GeneralizedLinearRegressor

    model = partial(GeneralizedLinearRegressor, family="binomial", alpha=0)
    return lambda tol: coefficients(model(gradient_tol=tol).fit(X, y))


def with_ones(X: Any) -> Any:
    return np.asfortranarray(np.column_stack([np.ones(len(X)), X]))


def statsmodels(X: Any, y: Any) -> Call:
    from statsmodels.discrete.discrete_model import Logit

    X = with_ones(X)
    return lambda tol: Logit(y, X, check_rank=False).fit(disp=0, tol=tol).params


def fastlr(X: Any, y: Any) -> Call:
    from fastlr import fastlr

    X = with_ones(X)
    return lambda tol: fastlr(X, y, tol=tol).coefficients


DENSE = (
    scikit_learn("newton-cholesky"),
    Entry("glum", glum, LADDER),
    scikit_learn("lbfgs"),
    scikit_learn("lbfgs", "sklearnex"),
    scikit_learn("newton-cg"),
    Entry("fastlr", fastlr, (1, 0.1, 1e-2, *LADDER), threaded=False),
    Entry("statsmodels", statsmodels, (1, 0.1, 1e-2, *LADDER)),
)
