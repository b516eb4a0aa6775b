"""Scales, origins and outliers."""

import numpy as np
import pytest

import fastlogit as fl
from support import assert_matches, base, draw, mp_answer, reference, with_ones


@pytest.mark.parametrize("unit", [1e-6, 1e8, 1e-150, 1e150])
def test_a_rescaled_column(xy, unit):
    X, y = xy
    plain, scaled = fl.fit(X, y), fl.fit(X * [1, unit, 1, 1], y)
    np.testing.assert_allclose(scaled.coef * [1, 1, unit, 1, 1], plain.coef, rtol=1e-9)
    np.testing.assert_allclose(scaled.std_err * [1, 1, unit, 1, 1], plain.std_err, rtol=1e-6)


def test_a_unix_time(xy):
    X, y = xy
    X[:, 0] = 1.7e9 + 1e5 * X[:, 0]
    assert_matches(fl.fit(X, y), reference(X, y))


@pytest.mark.parametrize("intercept", [True, False], ids=["intercept", "column of ones"])
def test_a_year_beside_its_square(xy, intercept):
    X, y = xy
    year = np.round(2000 + 2 * X[:, 0])
    raw = np.column_stack([X[:, 1:], year, year**2])
    centred = np.column_stack([X[:, 1:], year - 2000, (year - 2000) ** 2])
    raw = raw if intercept else with_ones(raw)
    model, answer = fl.fit(raw, y, intercept=intercept), reference(centred, y)
    same = [1, 2, 3, 5]
    assert_matches(
        model, answer._replace(coef=answer.coef[same], std_err=answer.std_err[same]), same
    )
    np.testing.assert_allclose(
        model.decision_function(raw), with_ones(centred) @ answer.coef, atol=1e-7
    )


@pytest.mark.parametrize("rows", [100, 150_000])
def test_rare_events_and_a_far_outlier(backend, rows):
    x = np.random.default_rng(1).normal(0, 0.01, rows)
    y = (np.arange(rows) % (rows // 3) == 5).astype(float)
    x[:2], y[:2] = [100, 30], [1, 0]
    assert_matches(fl.fit(x, y), reference(x[:, None], y))


@pytest.mark.parametrize("sentinel", [1e9, -1e9, 1e12])
@pytest.mark.parametrize("labels", [(1, 1, 1), (0, 0, 0), (0, 1, 1)], ids=str)
def test_sentinels_on_either_side(xy, sentinel, labels):
    X, y = xy
    X[[3, 50, 77], 0], y[[3, 50, 77]] = sentinel, labels
    model = fl.fit(X, y)
    assert_matches(model, reference(X, y))
    assert model.n_iter < 40


@pytest.mark.parametrize("labels", [(1, 1, 1), (0, 0, 0), (0, 1, 1)], ids=str)
def test_a_sentinel_in_several_columns_of_a_row(backend, labels):
    X, y = base(100)
    X[[3, 50, 77], :3], y[[3, 50, 77]] = 999_999_999, labels
    model = fl.fit(X, y)
    answer = mp_answer(with_ones(X), y, model.coef)
    assert model.converged
    assert np.abs((model.coef - answer.coef) / answer.std_err).max() < 1e-4
    np.testing.assert_allclose(model.std_err, answer.std_err, rtol=1e-5)


@pytest.mark.parametrize("start", [800, -800])
def test_huge_log_odds_at_the_start(xy, start):
    X, y = xy
    model = fl.fit(X, y, start=[start, 0, 0, 0, 0])
    assert model.history.loss[0] == pytest.approx(800 * np.mean(y == (start < 0)))
    assert_matches(model, reference(X, y))


def test_huge_log_odds_at_the_optimum(xy):
    X, y = xy
    offset = np.zeros(len(y))
    offset[:4], y[:4] = [800, -800, 800, -800], [0, 1, 1, 0]
    assert_matches(fl.fit(X, y, offset=offset), reference(X, y, offset=offset))


@pytest.mark.parametrize("shift", [800, -800])
def test_a_huge_offset_on_every_row(xy, shift):
    X, y = xy
    answer = reference(X, y)
    answer.coef[0] -= shift
    assert_matches(fl.fit(X, y, offset=np.full(len(y), shift)), answer)


def test_float32_with_a_flag_that_is_almost_always_set(backend):
    X, _ = base(2_000_000, 3)
    X[:, 2] = np.arange(len(X)) % 20_000 != 7
    X = X.astype(np.float32)
    y = draw(X[:, 0] - X[:, 2])
    answer = reference(X, y)
    assert_matches(fl.fit(X, y), answer)
    assert_matches(fl.fit(np.asfortranarray(X), y, cov=None), answer)


def test_values_whose_squares_overflow_are_refused(backend):
    X, y = base(100)
    X[0, 0] = 1e200
    with pytest.raises(ValueError, match="overflow"):
        fl.fit(X, y)


@pytest.mark.parametrize("seed", [31, 273])
@pytest.mark.parametrize("max_iter", [50, 100])
def test_errors_keep_their_digits_on_heavy_tails(backend, seed, max_iter):
    rng = np.random.default_rng(seed)
    X = np.exp(2 * rng.normal(size=(1205, 100)))
    y = rng.random(1205) < fl.sigmoid(X @ rng.normal(size=100) * 0.05)
    found = fl.fit(X, y, max_iter=max_iter)
    np.testing.assert_allclose(found.std_err, reference(X, y * 1.0).std_err, rtol=5e-6)
