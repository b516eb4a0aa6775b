import mpmath
import numpy as np
import pytest
from scipy.optimize import minimize

import fastlogit as fl
from support import base, mp_sums, reference, with_ones

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("size", [0, 1, 30, 400])
@pytest.mark.parametrize("weighted", [False, True])
def test_against_mpmath(size, weighted):
    X, y = base(43, 3)
    options = {"weights": X[:, 2] ** 2, "offset": X[:, 0]} if weighted else {}
    b = size * np.array([0.3, 1, -0.5, 0.1])
    found, exact = (
        fl.Likelihood(X, y, **options).evaluate(b),
        mp_sums(with_ones(X), y, b, **options),
    )
    assert found.value == pytest.approx(float(exact[0]), rel=1e-13)
    np.testing.assert_allclose(found.gradient, np.array(list(exact[1]), float), rtol=1e-11)
    np.testing.assert_allclose(found.hessian, np.array(exact[2].tolist(), float), rtol=1e-10)


def test_a_tiny_loss_keeps_its_digits():
    value = fl.Likelihood([[1.0], [-1.0]] * 8, [1, 0] * 8).value([0, 100])
    assert value == pytest.approx(-16 * np.exp(-100), rel=1e-14, abs=0)


@pytest.mark.parametrize("intercept", [True, False])
def test_against_finite_differences(intercept):
    X, y = base(3000)
    model = fl.Likelihood(X, y, intercept=intercept)
    b = np.linspace(-0.2, 0.3, len(model.terms))
    nudges = 1e-5 * np.eye(len(b))
    for function, derivative in (model.value, model.gradient), (model.gradient, model.hessian):
        differences = [(function(b + h) - function(b - h)) / 2e-5 for h in nudges]
        np.testing.assert_allclose(derivative(b), differences, rtol=1e-6)


def test_scipy_finds_the_optimum_with_it():
    X, y = base(500)
    model = fl.Likelihood(X, y)
    found = minimize(
        lambda b: -model.value(b),
        np.zeros(5),
        jac=lambda b: -model.gradient(b),
        hess=lambda b: -model.hessian(b),
        method="trust-exact",
    )
    np.testing.assert_allclose(found.x, reference(X, y).coef, atol=1e-6)


def test_the_value_is_that_of_a_fit_with_trials():
    X, y = base(100)
    fit = fl.fit(X, y + 1, trials=np.full(100, 4))
    assert fl.Likelihood(X, y + 1, trials=np.full(100, 4)).value(fit.coef) == pytest.approx(
        fit.log_likelihood
    )


def test_bad_input():
    X, y = base(100)
    with pytest.raises(ValueError, match="5 finite coefficients"):
        fl.Likelihood(X, y).value(np.zeros(4))
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="'x1', row 7"):
        fl.Likelihood(X, y)


@pytest.mark.parametrize("p", [5e-324, 1e-300, 1e-20, 1e-9, 0.3, 0.5, 0.71, 1 - 1e-9, 1 - 2**-53])
@pytest.mark.parametrize("y", [0, 1, 0.25])
def test_log_loss_of_probabilities(y, p):
    with mpmath.workdps(40):
        exact = float(-y * mpmath.log(p) - (1 - y) * mpmath.log1p(-p))
    assert fl.log_loss([y], [p]) == pytest.approx(exact, rel=1e-15, abs=0)


def test_log_loss_is_not_clipped():
    assert fl.log_loss([1, 0], [1, 0]) == 0
    assert fl.log_loss([1, 0], [0, 0]) == np.inf
    assert fl.log_loss([1, 0], logits=[-800, 1e300]) == 5e299
    assert fl.log_loss([1, 0], logits=[np.inf, -np.inf]) == 0


def test_log_loss_agrees_with_a_fit(xy):
    X, y = xy
    y, weights = np.where(y, "late", "on time"), 1 + np.arange(len(y)) % 3
    fit = fl.fit(X, y, event="late", weights=weights)
    expected = pytest.approx(-fit.log_likelihood / weights.sum(), rel=1e-12)
    assert fl.log_loss(y, fit.predict_proba(X), event="late", weights=weights) == expected
    assert (
        fl.log_loss(y, logits=fit.decision_function(X), event="late", weights=weights) == expected
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"p": [0.5, 1.5]}, r"outside \[0, 1\]: 1.5 in row 1"),
        ({"p": [-1e-9, 0.5]}, "outside"),
        ({"p": [0.5, np.nan]}, "p has a missing value"),
        ({"logits": [np.nan, 0]}, "logits has a missing value"),
        ({"p": [0.5]}, "length 1"),
        ({}, "either"),
    ],
)
def test_log_loss_names_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        fl.log_loss([0, 1], **arguments)
