"""Prediction and the building blocks. Errors are relative."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import expit, log_expit

import data
import judges
from contest import Entry, Workload
from peers import Call, coefficients


def function(library: str, module: str, name: str) -> Entry:
    def prepare(*arguments: Any) -> Call:
        call = getattr(import_module(module), name)
        return lambda _: call(*arguments)

    return Entry(library, prepare, threaded=False)


def pointwise(name: str, target: float, truth: Callable[[Any], Any]) -> Workload:
    return Workload(
        name,
        target,
        lambda: (np.random.default_rng(0).normal(0, 3, 10_000_000),),
        function("fastlogit", "fastlogit", name),
        [function("SciPy", "scipy.special", truth.__name__)],
        lambda z: judges.relative_to(truth(z)),
        good_enough=1e-14,
    )


def fitted_model() -> tuple[Any, ...]:
    import fastlogit as fl

    X, y = data.dense(2_000_000, 50)
    return X, fl.fit(X, y)


def scikit_learn_probabilities(X: Any, fitted: Any) -> Call:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression()
    model.classes_ = np.arange(2)
    model.intercept_ = fitted.coef[:1]
    model.coef_ = fitted.coef[None, 1:]
    return lambda _: model.predict_proba(X)[:, 1]


def labels_and_probabilities() -> tuple[Any, ...]:
    rng = np.random.default_rng(0)
    p = expit(rng.normal(0, 2, 10_000_000))
    return (rng.random(len(p)) < p).astype(int), p


def our_perceptron(X: Any, y: Any) -> Call:
    import fastlogit as fl

    return lambda _: fl.perceptron(X, y, max_epochs=5).coef


def scikit_learn_perceptron(X: Any, y: Any) -> Call:
    from sklearn.linear_model import Perceptron

    return lambda _: coefficients(Perceptron(max_iter=5, tol=None, shuffle=False).fit(X, y))


WORKLOADS = [
    Workload(
        "predict_proba",
        3,
        fitted_model,
        Entry("fastlogit", lambda X, model: lambda _: model.predict_proba(X)),
        [Entry("scikit-learn", scikit_learn_probabilities)],
        lambda X, model: judges.relative_to(expit(X @ model.coef[1:] + model.coef[0])),
        good_enough=1e-12,
    ),
    pointwise("log_sigmoid", 5, log_expit),
    pointwise("sigmoid", 2, expit),
    Workload(
        "log_loss",
        20,
        labels_and_probabilities,
        function("fastlogit", "fastlogit", "log_loss"),
        [function("scikit-learn", "sklearn.metrics", "log_loss")],
        lambda y, p: judges.relative_to(-np.log(np.where(y, p, 1 - p)).mean()),
        good_enough=1e-12,
    ),
    Workload(
        "perceptron, 2M x 50",
        2,
        lambda: data.dense(2_000_000, 50),
        Entry("fastlogit", our_perceptron),
        [Entry("scikit-learn", scikit_learn_perceptron)],
        lambda X, y: judges.relative_to(scikit_learn_perceptron(X, y)(None)),
        good_enough=1e-9,
    ),
]
