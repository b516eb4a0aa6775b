"""The solvers other than Newton's, and the perceptron."""

import numpy as np
import pytest
from scipy.special import expit

import fastlogit as fl
from support import base, reference, with_ones

pytestmark = pytest.mark.usefixtures("backend")
self_tuned = pytest.mark.parametrize("solver", ["gradient", "bfgs", "lbfgs"])


def assert_near(model, answer):
    assert model.converged
    assert np.abs((model.coef - answer.coef) / answer.std_err).max() < 1e-3


@self_tuned
@pytest.mark.parametrize("case", ["raw units", "year squared", "sentinel", "options"])
def test_reaches_newtons_optimum(xy, solver, case):
    X, y = xy
    options = {}
    if case == "raw units":
        X = X * [1e-6, 1, 1e5, 100] + [0, 0, 1.7e9, 0]
    elif case == "year squared":
        X[:, 0] = np.round(2000 + 2 * X[:, 0])
        X[:, 1] = X[:, 0] ** 2
    elif case == "sentinel":
        X[:2, 0], y[:2] = 1e9, 0
    else:
        options = {"weights": X[:, 1] ** 2, "offset": X[:, 0], "l2": 3.0, "intercept": False}
    assert_near(fl.fit(X, y, solver=solver, **options), reference(X, y, **options))


@self_tuned
def test_history_and_trace(solver):
    X, y = base(500)
    model = fl.fit(X, y, solver=solver, trace=True)
    assert model.n_iter > fl.fit(X, y).n_iter
    losses = [fl.log_loss(y, logits=with_ones(X) @ b) for b in model.history.coef]
    np.testing.assert_allclose(model.history.loss, losses, rtol=1e-12)
    assert (np.diff(losses) < 1e-15).all()
    with pytest.warns(fl.ConvergenceWarning, match="max_iter"):
        assert fl.fit(X, y, solver=solver, max_iter=2).n_iter == 2


@self_tuned
def test_separation_and_aliasing_are_named(solver):
    X, y = base(500)
    y[flag := np.arange(500) < 9] = 1
    with pytest.warns(fl.FitWarning):
        model = fl.fit(np.column_stack([X, flag, X[:, 0]]), y, solver=solver)
    assert (model.separated, model.aliased) == ({"x4": 1}, ("x5",))
    np.testing.assert_allclose(model.coef[:5], reference(X[~flag], y[~flag]).coef, atol=1e-5)


@pytest.mark.parametrize("start", [None, [3, -1, 0, 2, 1]])
def test_a_learning_rate_gives_the_textbook_update(start):
    X, y = base(200)
    A, weights, b = with_ones(X), 1 + np.arange(200) % 3, np.array(start or [0] * 5, float)
    with pytest.warns(fl.ConvergenceWarning, match="max_iter"):
        model = fl.fit(
            X,
            y,
            weights=weights,
            solver="gradient",
            learning_rate=0.1,
            max_iter=25,
            start=start,
            trace=True,
        )
    assert model.n_iter == 25
    for reached in model.history.coef:
        np.testing.assert_allclose(reached, b, atol=1e-13)
        b = b + 0.1 * (weights * (y - expit(A @ b))) @ A / weights.sum()


def test_a_good_learning_rate_converges():
    X, y = base(200)
    X -= X.mean(axis=0)
    assert_near(fl.fit(X, y, solver="gradient", learning_rate=2), reference(X, y))


@pytest.mark.parametrize("rate", [5, 1e4, 1e308])
def test_a_rate_that_diverges_is_reported(rate):
    with pytest.warns(fl.ConvergenceWarning, match="diverge.*learning_rate"):
        assert not fl.fit(*base(200), solver="gradient", learning_rate=rate).converged


def test_a_learning_rate_needs_the_gradient_solver():
    with pytest.raises(ValueError, match="learning_rate applies to solver='gradient'"):
        fl.fit(*base(100), learning_rate=0.1)


def plain_perceptron(A, y, rate, orders):
    b, history = np.zeros(A.shape[1]), []
    for order in orders:
        history.append(0)
        for i in order:
            if (sign := 2 * y[i] - 1) * (A[i] @ b) <= 0:
                b, history[-1] = b + rate * sign * A[i], history[-1] + 1
    return b, history


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("order", "CF")
def test_the_perceptron_follows_the_rule(seed, intercept, order):
    X, y = base(700, 11)
    with pytest.warns(fl.ConvergenceWarning, match="overlap"):
        model = fl.perceptron(
            np.asarray(X, order=order),
            y,
            learning_rate=0.5,
            max_epochs=4,
            seed=seed,
            intercept=intercept,
        )
    rng = np.random.default_rng(seed)
    orders = [range(700) if seed is None else rng.permutation(700) for _ in range(4)]
    coef, history = plain_perceptron(with_ones(X) if intercept else X, y, 0.5, orders)
    np.testing.assert_allclose(model.coef, coef, atol=1e-10)
    assert model.history.tolist() == history
    assert not model.converged


def test_the_perceptron_stops_at_a_separating_line():
    X, _ = base(300, 2)
    X = X[np.abs(X[:, 0] - X[:, 1]) > 0.3]
    y = np.where(X[:, 0] > X[:, 1], "up", "down")
    model = fl.perceptron(X, y)
    assert model.converged
    assert model.history[-1] == 0 < model.history[-2]
    np.testing.assert_array_equal(model.predict(X), y)
    assert not hasattr(model, "predict_proba")


def test_the_perceptron_names_bad_input():
    X, y = base(100)
    with pytest.raises(ValueError, match="proportions"):
        fl.perceptron(X, y / 2)
    X[40, 2] = np.inf
    with pytest.raises(ValueError, match="'x2', row 40"):
        fl.perceptron(X, y)
