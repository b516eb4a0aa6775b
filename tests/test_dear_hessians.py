"""Many terms and few rows for each, where fits begin without a Hessian."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax

import fastlogit as fl
from support import assert_matches, base, reference, with_ones

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(scope="module")
def broad():
    X, y = base(2500, 300)
    return X, y, reference(X, y)


@pytest.mark.parametrize("cov", ["auto", None])
def test_without_a_penalty(broad, cov):
    X, y, answer = broad
    model = fl.fit(X, y, cov=cov, trace=True)
    assert_matches(model, answer)
    assert (np.diff(model.history.loss) <= 1e-13).all()
    np.testing.assert_allclose(model.history.coef[-1], model.coef, rtol=1e-12)


def test_collinear_and_separated_terms_are_still_named(broad):
    X, y, answer = broad
    with pytest.warns(fl.CollinearityWarning):
        model = fl.fit(np.column_stack([X, X[:, 0] - X[:, 1]]), y, cov=None)
    assert model.aliased == ("x300",)
    assert_matches(model, answer, slice(-1))
    flag = y * (np.arange(len(y)) < 9)
    with pytest.warns(fl.SeparationWarning):
        model = fl.fit(np.column_stack([X, flag]), y, cov=None)
    assert model.separated == {"x300": 1}
    assert_matches(model, reference(X[flag == 0], y[flag == 0]), slice(-1))


@pytest.mark.parametrize("l2", [1, 1e-4])
def test_a_ridge_finds_what_the_gradient_hardly_shows(broad, l2):
    X, y, _ = broad
    twin = X[:, 0] + 1e-3 * np.random.default_rng(1).normal(y)
    X = np.column_stack([X, twin, y * (np.arange(len(y)) < 9)])
    answer = reference(X, y, l2=l2)
    assert np.abs((fl.fit(X, y, l2=l2).coef - answer.coef) / answer.std_err).max() < 1e-4


@pytest.mark.parametrize("max_iter", [0, 2])
def test_running_out_of_iterations(broad, max_iter):
    with pytest.warns(fl.ConvergenceWarning):
        model = fl.fit(*broad[:2], max_iter=max_iter)
    assert (model.converged, model.n_iter) == (False, max_iter)


@pytest.mark.parametrize("storage", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_ridge_on_a_few_long_rows(intercept, storage):
    X, y = base(40, 400)
    X *= np.geomspace(0.1, 10, 400)
    options = {"l2": 2, "intercept": intercept, "weights": 1 + np.arange(40) % 3}
    np.testing.assert_allclose(
        fl.fit(storage(X), y, **options).coef, reference(X, y, **options).coef, atol=1e-6
    )


def test_a_ridge_path_on_a_few_long_rows():
    X, y = base(40, 400)
    strengths = [0.05, 30, 2]
    path = fl.fit_path(X, y, l1_ratio=0, strengths=strengths, standardize=False, tol=1e-7)
    np.testing.assert_allclose(
        path.coef, [reference(X, y, l2=l2).coef for l2 in strengths], atol=1e-5
    )


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("rows", "width", "classes"), [(1500, 70, 11), (900, 29, 18), (40, 700, 3), (800, 300, 5)]
)
def test_a_ridge_on_many_classes(rows, width, classes, storage):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, width)).cumsum(axis=1) * (rng.random((rows, width)) < 0.4) / 3
    y = (X @ rng.normal(size=(width, classes)) / width + rng.gumbel(size=(rows, classes))).argmax(1)
    model = fl.fit(storage(X), y, multinomial=True, l2=0.5)
    coef = np.vstack([0 * model.coef[0], model.coef])
    p = softmax(with_ones(X) @ coef.T, axis=1)
    np.testing.assert_allclose(model.predict_proba(storage(X)), p, atol=1e-12)
    pull = 0.5 * (coef - coef.mean(axis=0)) * (np.arange(width + 1) > 0)
    assert np.abs((np.eye(classes)[y] - p).T @ with_ones(X) - pull).max() < 2e-4


@pytest.mark.parametrize("options", [{"l2": 1}, {"l1": 0.5}], ids=str)
@pytest.mark.parametrize("width", [6, 400])
def test_empty_columns_change_nothing(width, options):
    X, y = base(300, width)
    X = sparse.coo_array(X * (np.abs(X % 1) < 0.3))
    hashed = sparse.csr_array((X.data, (X.row, 250 * X.col)), (300, 250 * width))
    model = fl.fit(hashed, y, start=np.full(1 + 250 * width, 1e-3), trace=True, **options)
    expected = np.zeros(1 + 250 * width)
    expected[np.append(0, 1 + 250 * np.arange(width))] = fl.fit(X.toarray(), y, **options).coef
    np.testing.assert_allclose(model.coef, expected, atol=1e-4)
    np.testing.assert_array_equal(model.coef == 0, expected == 0)
    assert model.history.coef.shape == (model.n_iter + 1, len(expected))
