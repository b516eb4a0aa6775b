"""Each library's call for a dense fit. Answers are coefficients, the intercept first."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from contest import Entry

Call = Callable[[Any], Any]
LADDER = tuple(10 ** (-k / 2) for k in range(2, 21))  # Half decades, from 0.1 to 1e-10.


def coefficients(model: Any) -> Any:
    """With several classes, a row for each but the first, against that one."""
    if np.ndim(model.coef_) < 2 or len(model.coef_) == 1:
        return np.append(model.intercept_, model.coef_)
    coef = np.column_stack([np.broadcast_to(model.intercept_, len(model.coef_)), model.coef_])
    return coef[1:] - coef[0]


def ours(**options: Any) -> Entry:
    def prepare(X: Any, y: Any) -> Call:
        import fastlogit as fl

        fl.fit(
            X[:2000, :3], y[:2000] > 0, l2=1, backend=options.get("backend")
        )  # Loads the back end.
        options.setdefault("cov", None)
        if options.get("intercept", True):
            return lambda _: fl.fit(X, y, **options).coef
        return lambda _: np.append(0, fl.fit(X, y, **options).coef)

    return Entry("fastlogit", prepare, compiles=options.get("backend") == "numba")


def our_estimator(**options: Any) -> Entry:
    def prepare(X: Any, y: Any) -> Call:
        from fastlogit.sklearn import LogisticRegression

        return lambda _: coefficients(LogisticRegression(**options).fit(X, y))

    return Entry("fastlogit", prepare)


def scikit_learn(solver: str, alpha: float = 0, **options: Any) -> Entry:
    def prepare(X: Any, y: Any) -> Call:
        from sklearn.linear_model import LogisticRegression

        if solver == "newton-cd":  # It works down the columns.
            X = X.tocsc() if hasattr(X, "tocsc") else np.asfortranarray(X)
        model = partial(LogisticRegression, solver=solver, alpha=alpha, max_iter=10_000, **options)
        return lambda tol: coefficients(model(tol=tol).fit(X, y))

    return Entry(f"scikit-learn {solver}", prepare, LADDER)


def standardised(solver: str) -> Entry:
    """First-order solvers need it, and without a penalty it changes no answer. It is timed."""

    def prepare(X: Any, y: Any) -> Call:
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        def call(tol: float) -> Any:
            scaler = StandardScaler()
            model = LogisticRegression(alpha=0, solver=solver, tol=tol, max_iter=10_000)
            model.coef_ = model.fit(scaler.fit_transform(X), y).coef_ / scaler.scale_
            model.intercept_ = model.intercept_ - model.coef_ @ scaler.mean_
            return coefficients(model)

        return call

    return Entry(f"scikit-learn {solver}, standardised", prepare, LADDER[2:])


def snap_ml(l1: float, l2: float, X: Any, y: Any) -> Call:
    """It would penalise an intercept, so it races only without one."""
    from snapml import LogisticRegression

    options = {"penalty": "l1" if l1 else "l2", "regularizer": l1 or l2, "dual": not l1}
    model = partial(LogisticRegression, max_iter=10_000, n_jobs=os.cpu_count(), **options)
    X, y = X.tocsc() if l1 else X, y.astype(np.float32)
    return lambda tol: np.append(0, model(tol=tol).fit(X, y).coef_)


def liblinear(l1: float, l2: float, X: Any, y: Any) -> Call:
    """Likewise. Building its own copy of the data is not timed."""
    from liblinear.liblinearutil import problem, train

    rows, options = problem(y, X), f"-s {6 if l1 else 0} -c {1 / (l1 or l2)} -m {os.cpu_count()} -q"

    def call(tol: float) -> Any:
        model = train(rows, f"{options} -e {tol}")
        coef = np.zeros(1 + X.shape[1])
        coef[1 : 1 + model.nr_feature] = np.ctypeslib.as_array(model.w, (model.nr_feature,))
        return coef * (1 if model.get_labels()[0] == 1 else -1)

    return call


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


NEWTON = (
    Entry("glum", glum, LADDER, environment="glum"),
    scikit_learn("newton-cholesky"),
    Entry("statsmodels", statsmodels, (1, *LADDER)),
)
DENSE = (
    *NEWTON,
    scikit_learn("lbfgs"),
    Entry("scikit-learn-intelex lbfgs", intelex, LADDER, environment="sklearnex"),
    scikit_learn("newton-cg"),
    standardised("lbfgs"),
    standardised("newton-cg"),
    Entry("fastlr", fastlr, (1, *LADDER), environment="fastlr", threaded=False),
)
