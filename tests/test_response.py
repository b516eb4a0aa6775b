"""Labels, weights, trials, and input that cannot be fitted."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

import fastlogit as fl
from support import assert_matches, base, reference, with_ones


@pytest.mark.parametrize(
    "labels",
    [(0, 1), (False, True), (-1, 1), (1, 2), (2.5, 7.0), ("no", "yes"), (b"a", b"b")],
    ids=str,
)
def test_any_two_labels(xy, labels):
    X, y = xy
    plain, named = fl.fit(X, y), np.array(labels)[y.astype(int)]
    for held in named, named.astype(object), named.tolist():
        model = fl.fit(X, held)
        assert model.classes == labels
        np.testing.assert_allclose(model.coef, plain.coef, rtol=1e-13)
    flipped = fl.fit(X, named, event=labels[0])
    assert flipped.classes == labels[::-1]
    np.testing.assert_allclose(flipped.coef, -plain.coef, rtol=1e-9)
    np.testing.assert_array_equal(flipped.predict(X), model.predict(X))


def test_proportions(xy):
    X, y = xy
    shares = 0.2 + 0.7 * y * (X[:, 1] > 0)
    assert_matches(fl.fit(X, shares), reference(X, shares))


def test_counts_equal_the_expanded_table(backend):
    X, y = base(20, 2)
    counts = np.geomspace(1, 10_000, 20).round().astype(int)
    table = fl.fit(X, y, weights=counts, weight_type="frequency")
    expanded = fl.fit(X.repeat(counts, 0), y.repeat(counts))
    for name in "coef", "std_err", "log_likelihood", "null_deviance", "aic", "bic", "n_obs":
        np.testing.assert_allclose(getattr(table, name), getattr(expanded, name), rtol=1e-6)
    assert "frequency" in table.summary()


def test_zero_weight_is_no_row(xy):
    X, y = xy
    kept = np.arange(len(y)) % 3 > 0
    X[~kept] *= 1e6
    model = fl.fit(X, y, weights=kept)
    assert_matches(model, reference(X[kept], y[kept]))
    assert model.n_obs == kept.sum()


def test_a_third_label_on_rows_without_weight_is_no_label(backend):
    X, y = base(100)
    y[:10] = 2
    assert_matches(fl.fit(X, y, weights=y < 2), reference(X[10:], y[10:]))


def test_trials(xy):
    X, _ = xy
    rng = np.random.default_rng(0)
    trials = rng.integers(0, 9, len(X))
    successes = rng.binomial(trials, expit(X[:, 0]))
    model = fl.fit(X, successes, trials=trials)
    answer = reference(X, successes / np.maximum(trials, 1), trials)
    exact = binom.logpmf(successes, trials, expit(with_ones(X) @ answer.coef)).sum()
    assert_matches(model, answer._replace(log_likelihood=exact))
    assert model.n_obs == np.count_nonzero(trials)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_scale_of_weights_changes_no_coefficient(xy, factor):
    X, y = xy
    weights = 1.0 + np.arange(len(y)) % 3
    plain = fl.fit(X, y, weights=weights)
    np.testing.assert_allclose(fl.fit(X, y, weights=weights * factor).coef, plain.coef, rtol=1e-9)


def test_sampling_weights_give_the_errors_of_the_bootstrap(backend):
    X, y = base(6000, 2)
    kept = (y == 1) | (np.arange(len(y)) % 10 == 0)
    X, y, weights = X[kept], y[kept], np.where(y[kept], 1, 10)
    model = fl.fit(X, y, weights=weights, weight_type="sampling")
    draws = np.random.default_rng(0).integers(len(y), size=(400, len(y)))
    spread = np.std([fl.fit(X[i], y[i], weights=weights[i], cov=None).coef for i in draws], axis=0)
    np.testing.assert_allclose(model.std_err, spread, rtol=0.12)
    assert model.n_obs == len(y)
    with pytest.raises(ValueError, match="sampling weights"):
        _ = model.aic


def changed(values, where, value):
    values = np.array(values, dtype=object if value is None or isinstance(value, str) else float)
    values[where] = value
    return values


FAULTS = {
    "only one class": lambda X, y: {"y": y * 0},
    "only one class, 'a'": lambda X, y: {"y": ["a"] * len(y)},
    "y has only one class, 1": lambda X, y: {"weights": y},
    "X has no rows": lambda X, y: {"X": X[:0], "y": y[:0]},
    "y has length": lambda X, y: {"y": y[1:]},
    "weights has length": lambda X, y: {"weights": y[1:]},
    "y must have one value for each row": lambda X, y: {"y": X},
    "X must be a table": lambda X, y: {"X": X[None]},
    "X has rows of different lengths": lambda X, y: {"X": [[1, 2], [3]]},
    "missing value.*'x2', row 57": lambda X, y: {"X": changed(X, ([57, 60], [2, 0]), np.nan)},
    "missing value.*'x0', row 9": lambda X, y: {"X": changed(X, (9, 0), None)},
    "missing value.*'x1', row 0": lambda X, y: {"X": np.ma.masked_equal(X, X[0, 1])},
    "infinite value.*'x3', row 99": lambda X, y: {"X": changed(X, (99, 3), -np.inf)},
    "'n/a', row 4, column 1": lambda X, y: {"X": changed(X, (4, 1), "n/a")},
    "y has a missing value in row 8": lambda X, y: {"y": changed(y, 8, np.nan)},
    "y has a missing value in row 9": lambda X, y: {"y": changed(y, 9, None)},
    "y has a missing value in row 0": lambda X, y: {"y": [np.nan, *np.where(y[1:], "a", "b")]},
    "0.0, 1.0, 2.0.*multinomial=True": lambda X, y: {"y": changed(y, 8, 2)},
    "offset has.*inf in row 3": lambda X, y: {"offset": changed(y, 3, np.inf)},
    "weights has a negative value.*row 3": lambda X, y: {"weights": changed(y, 3, -1)},
    "weights.*all zero": lambda X, y: {"weights": y * 0},
    "more successes than trials.*row 6": lambda X, y: {"y": changed(y, 6, 3), "trials": y + 1},
    "y must hold counts": lambda X, y: {"y": y / 2, "trials": y + 1},
}


@pytest.mark.parametrize("message", FAULTS)
def test_bad_input_is_named(xy, message):
    with pytest.raises(ValueError, match=message):
        fl.fit(**({"X": xy[0], "y": xy[1]} | FAULTS[message](*xy)))
