import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

import fastlogit as fl
from support import R_CASES, base, r_frame, several, with_ones

pytestmark = pytest.mark.usefixtures("backend")


def scores_and_hessian(model, X, y, weights=1.0):
    A, p = with_ones(X), model.predict_proba(X)
    np.testing.assert_allclose(
        p, softmax(np.pad(A @ model.coef.T, ((0, 0), (1, 0))), axis=1), atol=1e-12
    )
    residual = (np.eye(p.shape[1])[y] - p)[:, 1:]
    scores = (residual.T * weights).T[:, :, None] * A[:, None]
    spread = p[:, 1:, None] * (np.eye(residual.shape[1]) - p[:, None, 1:])
    hessian = np.einsum("ikl,ia,ib->kalb", spread, (A.T * weights).T, A, optimize=True)
    return scores.reshape(len(y), -1), hessian.reshape(model.coef.size, -1)


def test_against_r():
    case = R_CASES["election_multinomial"]
    model, expected = (
        fl.fit(case["formula"], r_frame(case["name"]), multinomial=True),
        case["expected"],
    )
    assert list(model.classes) == expected["classes"]
    assert model.log_likelihood == pytest.approx(expected["log_likelihood"], rel=1e-10)
    for name in "coef", "std_err":
        table = [
            [expected[name][label][term] for term in model.terms] for label in model.classes[1:]
        ]
        np.testing.assert_allclose(getattr(model, name), table, rtol=1e-6)
    assert "Labour: age" in model.summary()
    assert model.table().loc[("Labour", "age"), "z"] == model.z[0, 1]
    assert model.wald_test("gender").df == 2
    assert model.aic == pytest.approx(32 - 2 * expected["log_likelihood"])


@pytest.mark.parametrize("rows", [300, 60_000])
@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"cov": None}, {"solver": "lbfgs"}], ids=str)
def test_the_optimum(rows, storage, options):
    X, y = several(rows)
    X *= (X > 1) * np.array([1, 1e4, 1e-3, 1])
    weights = 1 + np.arange(rows) % 2
    model = fl.fit(
        storage(X), y, multinomial=True, weights=weights, weight_type="frequency", **options
    )
    scores, hessian = scores_and_hessian(model, X, y, weights)
    cov = np.linalg.inv(hessian)
    assert np.abs(cov @ scores.sum(axis=0) / np.sqrt(cov.diagonal())).max() < 1e-4
    if not options:
        np.testing.assert_allclose(model.std_err.ravel(), np.sqrt(cov.diagonal()), rtol=1e-5)
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


def test_sandwiches():
    X, y = several(400)
    weights = np.linspace(0.5, 2, 400)
    model = fl.fit(X, y, multinomial=True, weights=weights)
    scores, hessian = scores_and_hessian(model, X, y, weights)
    influence = np.linalg.solve(hessian, scores.T)
    np.testing.assert_allclose(model.cov, influence @ influence.T, rtol=1e-4)
    alone = fl.fit(X, y, multinomial=True, weights=weights, cluster=np.arange(400))
    np.testing.assert_allclose(alone.cov, model.cov * 400 / 399)


def test_two_classes_equal_the_binary_fit():
    X, y = base(200)
    model, binary = fl.fit(X, y, multinomial=True), fl.fit(X, y)
    np.testing.assert_allclose(
        [model.coef[0], model.std_err[0]], [binary.coef, binary.std_err], rtol=1e-6
    )
    assert model.null_deviance == pytest.approx(binary.null_deviance)


@pytest.mark.parametrize("shape", [(300, 6), (20_000, 6), (150, 900)], ids=str)
@pytest.mark.parametrize(("l1", "l2"), [(0, 2), (3, 0), (2, 1)])
def test_penalties_treat_the_classes_alike(shape, l1, l2):
    X, y = several(*shape)
    model = fl.fit(X, y, multinomial=True, l1=l1, l2=l2)
    slopes, residual = model._predictor.coef[:, 1:], np.eye(4)[y] - model.predict_proba(X)
    pull = residual.T @ X - l2 * slopes
    excess = np.where(slopes == 0, np.maximum(np.abs(pull) - l1, 0), pull - l1 * np.sign(slopes))
    assert max(np.abs(excess).max(), np.abs(residual.sum(axis=0)).max()) < 1e-4 * np.sqrt(len(y))
    assert model.coef.shape == (3, shape[1] + 1)


def test_a_cross_validated_path():
    X, y = several(300)
    path = fl.fit_path(X, y, multinomial=True, strengths=6, cv=3)
    assert path.coef.shape == (6, 3, 5)
    direct = fl.fit(X, y, multinomial=True, l1=path.best.l1, standardize=True)
    np.testing.assert_allclose(path.best.coef, direct.coef, atol=1e-5)


def test_aliasing_and_a_year_beside_its_square():
    X, y = several(400)
    year = np.round(2 * X[:, 0])
    with pytest.warns(fl.CollinearityWarning):
        model = fl.fit(
            np.column_stack([2000 + year, (2000 + year) ** 2, X[:, 1], X[:, 1]]),
            y,
            multinomial=True,
        )
    plain = fl.fit(np.column_stack([year, year**2, X[:, 1]]), y, multinomial=True)
    assert np.isnan(model.coef[:, 4]).all()
    np.testing.assert_allclose(model.std_err[:, 2:4], plain.std_err[:, 2:], rtol=1e-5)
    assert model.aic == pytest.approx(plain.aic)


def test_start_trace_and_storage():
    X, y = several(300)
    model = fl.fit(X, np.array(list("abcd"))[y], multinomial=True, trace=True)
    assert fl.fit(X, y, multinomial=True, start=model).n_iter == 0
    np.testing.assert_allclose(model.history.coef[-1], model.coef)
    for loaded in fl.Fit.from_dict(model.to_dict()), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
        assert loaded.summary() == model.summary()


@pytest.mark.parametrize(
    "option",
    [
        {"firth": True},
        {"event": 1},
        {"offset": np.zeros(99)},
        {"trials": np.ones(99)},
        {"cov": "hc3"},
    ],
)
def test_options_that_do_not_apply(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}.* does not apply with multinomial"):
        fl.fit(*several(99), multinomial=True, **option)


@pytest.mark.parametrize("classes", [3, 4])
def test_a_slight_lasso_on_a_year_and_its_square(classes, backend):
    X, y = several(1000, classes=classes)
    year = np.round(2005 + 8 * X[:, 0])
    X = np.column_stack([year, year**2, X[:, 1:]])
    model, free = (fl.fit(X, y, multinomial=True, l1=l1) for l1 in (1e-5, 0))
    np.testing.assert_allclose(model.predict_proba(X), free.predict_proba(X), atol=1e-4)


def test_a_chain_of_nearly_collinear_columns():
    """The third looks collinear only once the second has been replaced by its residual."""
    X, y = several(2000, 2)
    a, b = X.T
    with pytest.warns(fl.CollinearityWarning, match="'x2'"):
        model = fl.fit(np.column_stack([a, a + 1e-4 * b, b + 1e-6 * a * b]), y, multinomial=True)
    assert model.log_likelihood == pytest.approx(fl.fit(X, y, multinomial=True).log_likelihood)


@pytest.mark.parametrize(("rows", "sentinel"), [(400, -1e12), (2000, 1e9), (30_000, 1e9)])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_sentinel_in_every_class_acts_as_a_flag_under_a_ridge(rows, storage, sentinel):
    X, y = several(rows)
    X[:, 2] *= X[:, 1] > 1.5
    flagged = X.copy()
    X[:30, 2], flagged[:, 2] = sentinel, np.arange(rows) < 30
    model = fl.fit(storage(X), y, multinomial=True, l2=1)
    limit = fl.fit(flagged, y, multinomial=True, l2=1, penalty_factor={"x2": 0})
    assert model.converged
    np.testing.assert_allclose(model.predict_proba(X), limit.predict_proba(flagged), atol=1e-4)


def test_a_sentinel_that_float64_cannot_resolve_is_named():
    X, y = several(300)
    X[np.unique(y, return_index=True)[1][1:], 2] = 1e15
    with pytest.warns(fl.ConvergenceWarning, match="values of 'x2'"):
        assert not fl.fit(X, y, multinomial=True, l2=1).converged


def test_a_sentinel_in_a_sparse_column_under_a_ridge():
    X, y = several(600)
    X *= np.arange(X.size).reshape(X.shape) % 5 == 0
    X[0, 0] = 1e9
    model = fl.fit(sparse.csr_array(X), y, multinomial=True, l2=0.1)
    assert model.converged
    np.testing.assert_allclose(model.coef, fl.fit(X, y, multinomial=True, l2=0.1).coef, atol=1e-4)
