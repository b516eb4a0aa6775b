"""No finite or unique optimum."""

import numpy as np
import pytest
from scipy.special import expit

import fastlogit as fl
from support import assert_matches, base, draw, reference, with_ones


def dummies(rows, levels):
    return np.eye(levels)[np.arange(rows) % levels]


COLLINEAR = {
    "constant": lambda X: np.full(len(X), 0.1),
    "zero": lambda X: np.zeros(len(X)),
    "constant but for rounding": lambda X: (X[:, 0] / 7 + 1) - X[:, 0] / 7,
    "duplicate": lambda X: X[:, 1],
    "other units": lambda X: X[:, 1] * 1.8e6 + 32,
    "sum": lambda X: X[:, 0] + X[:, 2],
    "full set of dummies": lambda X: dummies(len(X), 3),
}


@pytest.mark.parametrize("case", COLLINEAR)
def test_the_later_column_is_aliased(xy, case):
    X, y = xy
    wide = np.column_stack([X[:, :3], COLLINEAR[case](X), X[:, 3]])
    extra = wide.shape[1] - 2
    with pytest.warns(fl.CollinearityWarning, match=f"'x{extra}'"):
        model = fl.fit(wide, y)
    assert model.aliased == (f"x{extra}",)
    assert np.isnan([model.coef[-2], model.std_err[-2]]).all()
    answer = reference(narrow := np.delete(wide, extra, axis=1), y)
    assert_matches(model, answer, keep=np.isfinite(model.coef))
    assert model.aic == pytest.approx(2 * len(answer.coef) - 2 * answer.log_likelihood)
    np.testing.assert_allclose(model.predict_proba(wide), expit(with_ones(narrow) @ answer.coef))


def test_a_sum_rounded_to_float32_is_aliased(xy):
    X, y = xy[0].astype(np.float32), xy[1]
    with pytest.warns(fl.CollinearityWarning):
        assert fl.fit(np.column_stack([X, X[:, 2] + X[:, 3]]), y).aliased == ("x4",)


def test_aliasing_beside_a_year_and_its_square(xy):
    X, y = xy
    year = np.round(2000 + 2 * X[:, 0])
    with pytest.warns(fl.CollinearityWarning):
        model = fl.fit(np.column_stack([year, year**2, (year - 2000) ** 2, X[:, 1]]), y)
    assert model.aliased == ("x2",)
    centred = reference(np.column_stack([year - 2000, (year - 2000) ** 2, X[:, 1]]), y)
    assert model.log_likelihood == pytest.approx(centred.log_likelihood, rel=1e-10)


def test_nearly_collinear_columns_are_kept(xy):
    X, y = xy
    X[:, 3] = X[:, 0] + 1e-5 * X[:, 3]
    assert_matches(fl.fit(X, y), reference(X, y))


@pytest.mark.parametrize("unit", [1, 1e8])
def test_a_penalty_shares_out_between_duplicates(xy, unit):
    X, y = xy[0] * [unit, 1, 1, 1], xy[1]
    model = fl.fit(np.column_stack([X, 2 * X[:, 0]]), y, l2=1)
    merged = reference(X * [5**0.5, 1, 1, 1], y, l2=1).coef
    assert model.converged
    np.testing.assert_allclose(model.coef[[1, 5]], merged[1] * np.array([1, 2]) / 5**0.5, rtol=1e-5)


def fit_separated(X, y, aside, **options):
    with pytest.warns(fl.SeparationWarning, match="firth.*l2"):
        model = fl.fit(X, y, **options)
    assert model.converged
    np.testing.assert_array_equal(model.predict_proba(X)[aside], y[aside])
    return model


@pytest.mark.parametrize("label", [0, 1])
def test_a_flag_seen_with_one_label_only(xy, label):
    X, y = xy
    flag = np.arange(len(y)) < 7
    y[flag] = label
    model = fit_separated(np.column_stack([X, flag]), y, flag)
    assert model.separated == {"x4": 2 * label - 1}
    assert model.coef[5] == (2 * label - 1) * np.inf
    assert np.isnan(model.std_err[5])
    assert_matches(model, reference(X[~flag], y[~flag]), keep=slice(5))
    assert model.n_obs == len(y)


def test_a_reference_level_with_no_events(xy):
    X, y = xy
    levels = dummies(len(y), 3)
    y[aside := levels[:, 0] == 1] = 0
    model = fit_separated(wide := np.column_stack([X, levels[:, 1:]]), y, aside)
    assert model.separated == {"Intercept": -1, "x4": 1, "x5": 1}
    answer = reference(rest := wide[~aside, :5], y[~aside])
    assert_matches(
        model, answer._replace(coef=answer.coef[1:5], std_err=answer.std_err[1:5]), slice(1, 5)
    )
    np.testing.assert_allclose(
        model.predict_proba(wide[~aside]), expit(with_ones(rest) @ answer.coef)
    )


def test_a_level_with_no_events_and_its_own_slope(xy):
    X, y = xy
    y[level := np.arange(len(y)) % 10 == 0] = 0
    model = fit_separated(np.column_stack([X, level, level * X[:, 0]]), y, level)
    assert model.separated == {"x4": -1, "x5": 0}
    assert np.isnan(model.coef[6])
    assert_matches(model, reference(X[~level], y[~level]), keep=slice(5))
    assert model.predict_proba([[50, 0, 0, 0, 1, 50], [-50, 0, 0, 0, 1, -50]]).tolist() == [0, 0]


def test_separation_by_a_sum_of_two_columns(xy):
    X, y = xy
    total = np.where(np.arange(len(y)) % 4 == 0, np.round(X[:, 1] * 3) - 3, 0)
    X[:, 1] = total - X[:, 0]
    y[total != 0] = total[total != 0] > 0
    model = fit_separated(X, y, total != 0)
    assert model.separated == {"x0": 1, "x1": 1}
    answer = reference(X[total == 0][:, [0, 2, 3]], y[total == 0])
    kept = [0, 2, 3]
    assert_matches(
        model, answer._replace(coef=answer.coef[kept], std_err=answer.std_err[kept]), [0, 3, 4]
    )


def test_complete_separation(xy):
    X, _ = xy
    y = (X[:, 0] - X[:, 1] > -1).astype(float)
    model = fit_separated(X, y, slice(None))
    assert set(model.separated) == set(model.terms)
    assert (model.separated["x0"], model.separated["x1"]) == (1, -1)
    assert model.log_likelihood == 0


def test_separation_and_aliasing_together(xy):
    X, y = xy
    y[flag := np.arange(len(y)) < 7] = 1
    with pytest.warns(fl.FitWarning):
        model = fl.fit(np.column_stack([X, flag, X[:, 0], flag]), y)
    assert (model.separated, model.aliased) == ({"x4": 1}, ("x5", "x6"))
    assert_matches(model, reference(X[~flag], y[~flag]), keep=slice(5))


def test_a_start_far_along_the_separating_direction(xy):
    X, y = xy
    y[flag := np.arange(len(y)) < 7] = 1
    start = [*reference(X[~flag], y[~flag]).coef, 800]
    assert fit_separated(np.column_stack([X, flag]), y, flag, start=start).separated == {"x4": 1}


def test_a_penalty_makes_separated_data_finite(xy):
    X, _ = xy
    y = (X[:, 0] > 0).astype(float)
    model, answer = fl.fit(X, y, l2=1e-3), reference(X, y, l2=1e-3)
    assert np.abs((model.coef - answer.coef) / answer.std_err).max() < 1e-4


@pytest.mark.parametrize(("rows", "strength"), [(1000, 30), (150_000, 2000)])
def test_very_strong_but_overlapping_classes(backend, rows, strength):
    X, _ = base(rows, 2)
    y = draw(strength * (X[:, 0] + X[:, 1] - 1))
    assert_matches(fl.fit(X, y), reference(X, y))


def test_more_columns_than_rows(backend):
    X, y = base(20, 50)
    with pytest.raises(ValueError, match=r"more terms \(51\) than rows \(20\).*l2"):
        fl.fit(X, y)
    np.testing.assert_allclose(fl.fit(X, y, l2=1).coef, reference(X, y, l2=1).coef, atol=1e-6)


@pytest.mark.parametrize("weight", [1e-6, 1e-9, 1e-12])
def test_rows_of_little_weight_still_separate(backend, weight):
    X, y = base(5000, 5)
    flag = (y == 1) & (np.arange(len(y)) < 9)
    with pytest.warns(fl.SeparationWarning):
        model = fl.fit(np.column_stack([X, flag]), y, weights=np.where(flag, weight, 1), cov=None)
    assert model.separated == {"x5": 1}
    assert_matches(model, reference(X[~flag], y[~flag]), slice(-1))
