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


def scikit_learn(solver: str, alpha: float = 0, **options: Any) -> Entry:
    def prepare(X: Any, y: Any) -> Call:
        from sklearn.linear_model import LogisticRegression

        if solver == "newton-cd":  # It works down the columns of a sparse matrix.
            X = X.tocsc()
        model = partial(LogisticRegression, solver=solver, alpha=alpha, max_iter=10_000, **options)
        return lambda tol: coefficients(model(tol=tol).fit(X, y))

    return Entry(f"scikit-learn {solver}", prepare, LADDER)


def intelex(X: Any, y: Any) -> Call:
    from sklearnex.linear_model import LogisticRegression

    model = partial(LogisticRegression, solver="lbfgs", C=1e12, max_iter=10_000)
    return lambda tol: coefficients(model(tol=tol).fit(X, y))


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
    Entry("glum", glum, LADDER, environment="glum"),
    scikit_learn("lbfgs"),
    Entry("scikit-learn-intelex lbfgs", intelex, LADDER, environment="sklearnex"),
    scikit_learn("newton-cg"),
    Entry("fastlr", fastlr, (1, 0.1, 1e-2, *LADDER), environment="fastlr", threaded=False),
    Entry("statsmodels", statsmodels, (1, 0.1, 1e-2, *LADDER)),
)
