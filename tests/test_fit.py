"""The options of `fit`, and what a `Fit` gives."""

import dataclasses
import pickle

import numpy as np
import pytest
from scipy.special import expit

import fastlogit as fl
from support import assert_matches, base, draw, reference, with_ones


def test_the_optimum(xy):
    model = fl.fit(*xy)
    assert_matches(model, reference(*xy))
    assert model.terms == ("Intercept", "x0", "x1", "x2", "x3")
    assert model.warnings == ()
    assert_matches(fl.fit(*xy, cov=None), reference(*xy))


@pytest.mark.parametrize("columns", [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 49, 70, 270])
@pytest.mark.parametrize("order", "CF")
def test_every_width(backend, columns, order):
    X, y = base(4321, columns)
    assert_matches(fl.fit(np.asarray(X, order=order), y), reference(X, y))


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_options(backend, seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([300, 5000, 60_000]))
    X, y = base(rows, rng.integers(1, 12), seed)
    X *= 10 ** rng.uniform(-3, 3, X.shape[1])
    options = {
        "weights": rng.integers(0, 5, rows),
        "offset": rng.normal(1, 1, rows),
        "l2": 10 ** rng.uniform(-2, 3),
        "intercept": False,
    }
    options = {name: value for name, value in options.items() if rng.random() < 0.5}
    model, answer = fl.fit(X, y, **options), reference(X, y, **options)
    assert model.converged
    assert np.abs((model.coef - answer.coef) / answer.std_err).max() < 1e-4


def test_likelihood_figures(xy):
    X, y = xy
    offset = np.cos(np.arange(len(y)))
    model = fl.fit(X, y, offset=offset)
    best = reference(X, y, offset=offset).log_likelihood
    assert model.deviance == pytest.approx(-2 * best)
    assert model.null_deviance == pytest.approx(-2 * reference(X[:, :0], y, offset=offset)[2])
    assert model.aic == pytest.approx(10 - 2 * best)
    assert model.bic == pytest.approx(5 * np.log(len(y)) - 2 * best)
    assert fl.fit(X, y, intercept=False).null_deviance == pytest.approx(2 * len(y) * np.log(2))


def test_intercept_alone(xy):
    X, y = xy
    assert fl.fit(X[:, :0], y).coef == pytest.approx([np.log(y.mean() / (1 - y.mean()))])


def test_predictions(xy):
    X, y = xy
    model = fl.fit(X, np.where(y, "yes", "no"))
    log_odds = with_ones(X) @ model.coef
    np.testing.assert_allclose(model.decision_function(X), log_odds, atol=1e-13)
    np.testing.assert_allclose(model.predict_proba(X), expit(log_odds), rtol=1e-13)
    expected = np.where(expit(log_odds) > 0.3, "yes", "no")
    np.testing.assert_array_equal(model.predict(X, threshold=0.3), expected)
    assert model.predict_proba(X[:0]).shape == (0,)
    with pytest.raises(ValueError, match="3 columns, not 4"):
        model.predict(X[:, :3])
    with pytest.raises(ValueError, match=r"missing value.*'x2', row 1"):
        model.predict([[0, 0, 0, 0], [0, 0, np.nan, 0]])


def test_an_offset_is_needed_again_in_prediction(xy):
    X, y = xy
    model = fl.fit(X, y, offset=X[:, 0] ** 2)
    expected = with_ones(X) @ model.coef + X[:, 1]
    np.testing.assert_allclose(model.decision_function(X, offset=X[:, 1]), expected, atol=1e-12)
    with pytest.raises(ValueError, match="offset"):
        model.predict_proba(X)


def test_history_begins_at_the_start_and_descends(xy):
    X, y = xy
    model = fl.fit(X, y, trace=True)
    history = model.history
    assert len(history) == model.n_iter + 1
    assert history.loss[0] == pytest.approx(model.null_deviance / 2 / len(y))
    assert history["loss"][-1] == pytest.approx(-model.log_likelihood / len(y))
    assert (np.diff(history.loss) < 1e-13).all()
    assert (np.diff(history.seconds) >= 0).all()
    np.testing.assert_allclose(history.coef[-1], model.coef)


def test_start(xy):
    X, y = xy
    model = fl.fit(X, y)
    assert fl.fit(X, y, start=model).n_iter <= 1
    assert fl.fit(X, y, start=model.coef, cov=None).n_iter <= 1
    assert_matches(fl.fit(X, y, start=fl.fit(X[:, :2], y)), reference(X, y))


def test_running_out_of_iterations_is_not_success(xy):
    with pytest.warns(fl.ConvergenceWarning, match="max_iter"):
        model = fl.fit(*xy, max_iter=1)
    assert not model.converged
    assert model.n_iter == 1
    assert isinstance(model.warnings[0], fl.FitWarning)
    assert "NOT converged" in model.summary()


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-10])
def test_tol_bounds_the_decrement(xy, tol):
    X, y = xy
    A = with_ones(X)
    p = expit(A @ fl.fit(X, y, tol=tol, cov=None).coef)
    gradient = (y - p) @ A
    assert gradient @ np.linalg.solve(A.T * p * (1 - p) @ A, gradient) / len(y) <= tol**2


def test_rare_events(backend):
    X, _ = base(400_000, 6)
    y = draw(X[:, 0] - X[:, 1] - 6)
    assert_matches(fl.fit(X, y, cov=None), reference(X, y))
    assert_matches(fl.fit(X, 1 - y), reference(X, 1 - y))


def test_a_fit_is_immutable_and_holds_no_rows(backend):
    small, large = fl.fit(*base(100)), fl.fit(*base(100_000))
    assert len(pickle.dumps(large)) < len(pickle.dumps(small)) + 200
    with pytest.raises(ValueError, match="read-only"):
        small.coef[0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        small.classes = (1, 2)


def test_progress(backend, capsys):
    fl.fit(*base(100))
    assert capsys.readouterr().err == ""
    fl.fit(*base(100), progress=True)
    assert "fastlogit" in capsys.readouterr().err


@pytest.mark.parametrize(
    "option",
    [
        {"l2": -1},
        {"l2": "big"},
        {"tol": 0},
        {"max_iter": 2.5},
        {"threads": 0},
        {"backend": "gpu"},
        {"cov": "robust"},
        {"weight_type": "analytic"},
        {"start": [1, 2]},
        {"event": 7},
        {"intercept": "no"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        fl.fit(*base(100), **option)


@pytest.mark.parametrize("rows", [30, 1000, 20_000])
@pytest.mark.parametrize("cov", ["auto", None])
@pytest.mark.parametrize("labels", [bool, int, float])
def test_a_small_plain_fit_equals_the_general_route(rows, cov, labels):
    X, y = base(rows)
    y = y.astype(labels)
    short, general = fl.fit(X, y, cov=cov), fl.fit(X, y[:, None], cov=cov)
    assert short.summary() == general.summary()
    assert short._statistics.fingerprint == general._statistics.fingerprint
    for figure in "log_likelihood", "deviance", "null_deviance", "n_obs", "aic":
        assert getattr(short, figure) == pytest.approx(getattr(general, figure), 1e-12)
    assert short.to_dict()["method"] == general.to_dict()["method"]
    np.testing.assert_allclose(short.history.loss, general.history.loss, rtol=1e-9)
    np.testing.assert_allclose(short.coef, general.coef, rtol=1e-9)
    if cov:
        np.testing.assert_allclose(short.cov, general.cov, rtol=1e-8)
