"""Every form of `fit_many` against single fits, awkward members included."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import log_ndtr

import fastlogit as fl
from support import base, customers, draw, people, reference

pytestmark = [pytest.mark.usefixtures("backend")]


def quietly(call, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fl.FitWarning)
        return call(*arguments, **options)


def assert_member(fits, k, *arguments, shown=slice(None), **options):
    try:
        single = quietly(fl.fit, *arguments, **options)
    except ValueError as error:
        expected = "aliased" if "more terms" in str(error) else "one class"
        assert fits.status[k] == expected
        assert np.isnan(fits.coef[k]).all()
        return
    terms = set(single.terms[shown])
    trouble = (
        "separated"
        if terms & set(single.separated)
        else "aliased"
        if terms & set(single.aliased)
        else "ok"
    )
    assert fits.status[k] == trouble
    np.testing.assert_allclose(
        fits.coef[k],
        single.coef[shown],
        rtol=2e-5,
        atol=2e-6 * np.abs(np.nan_to_num(single.coef[shown], posinf=0, neginf=0)).max(),
    )
    assert fits.log_likelihood[k] == pytest.approx(single.log_likelihood, rel=1e-6, abs=1e-9)
    assert fits.n_obs[k] == pytest.approx(single.n_obs)
    if single._covariance:
        np.testing.assert_allclose(fits.std_err[k], single.std_err[shown], rtol=1e-5)
    if shown == slice(None):
        whole = fits[fits.keys[k]]
        assert whole._statistics.fingerprint == single._statistics.fingerprint
        assert (whole.null_deviance, whole.classes) == (
            pytest.approx(single.null_deviance),
            single.classes,
        )
        np.testing.assert_array_equal(fl.Fit.from_dict(whole.to_dict()).coef, fits.coef[k])


def drawn_options(rng, rows):
    choices = [
        {},
        {"weights": rng.integers(4, size=rows), "weight_type": "frequency"},
        {"weights": 0.5 + rng.random(rows)},
        {"offset": rng.normal(size=rows)},
        {"intercept": False},
        {"l2": 2.0},
        {"l1": 1.0, "tol": 1e-8},
        {"cov": None},
        {"cov": "hc1"},
        {"bounds": (-0.3, 0.3)},
    ]
    return choices[rng.integers(len(choices))] if rng.random() < 0.9 else {}


def of_rows(options, rows):
    return {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in options.items()}


def awkward_columns(X, y, rng):
    rows = len(y)
    return np.column_stack(
        [
            rng.integers(3, size=rows),
            X[:, 0] + 2 * y + rng.normal(size=rows),
            np.full(rows, 3.0),
            2 * X[:, 1] - 1,
            y * (rng.random(rows) < 0.1),
            1.7e9 + 1e4 * rng.normal(size=rows),
            np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            np.where(y, np.nan, 1.0),
            np.full(rows, np.nan),
            np.append(1e9, rng.normal(size=rows - 1)),
            rng.random(rows) < 0.01,
        ]
    )


@pytest.mark.parametrize("seed", range(24))
def test_a_scan_is_its_single_fits(seed):
    rng = np.random.default_rng(seed)
    X, y = base([150, 3000][seed % 2], 3, seed)
    options, G = drawn_options(rng, len(y)), awkward_columns(X, y, rng)
    fits = quietly(fl.fit_many, X, y, each=G, missing="drop", **options)
    for k in set(range(G.shape[1])) - {8}:
        assert_member(
            fits,
            k,
            np.column_stack([X, G[:, k]]),
            y,
            shown=slice(-1, None),
            missing="drop",
            **options,
        )
    assert (fits.status[8], fits.n_obs[8]) == ("one class", 0)


@pytest.mark.parametrize("seed", range(24))
def test_outcomes_are_their_single_fits(seed):
    rng = np.random.default_rng(seed)
    X, y = base([120, 3000][seed % 2], 3, seed)
    gaps = np.where(rng.random(len(y)) < 0.2, np.nan, y)
    Y = np.column_stack([y, gaps, 0 * y, X[:, 0] > 0, 1 + y, draw(X[:, 1] - 4, seed), np.nan * y])
    options = drawn_options(rng, len(y))
    options = {} if "bounds" in options else options
    fits = quietly(fl.fit_many, X, Y, missing="drop", **options)
    for k in range(7):
        assert_member(fits, k, X, Y[:, k], missing="drop", **options)
    for k in 0, 3:
        np.testing.assert_allclose(
            fits.predict_proba(X, options.get("offset"))[:, k],
            fits[k].predict_proba(X, options.get("offset")),
        )


@pytest.mark.parametrize("seed", range(24))
def test_groups_are_their_single_fits(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(10 * np.arange(8), [1, 3, 8, 30, 60, 60, 200, 5000]))
    X, y = base(len(groups), 3, seed)
    X[groups == 40, 2], y[groups == 50] = 1, 0
    options = drawn_options(rng, len(y))
    X = sparse.csr_array(X * (X > 1)) if seed % 5 == 4 else X
    fits = quietly(fl.fit_many, X, y, by=groups, **options)
    assert fits.keys == tuple(range(0, 80, 10))
    p = fits.predict_proba(X, options.get("offset"), by=groups)
    for k, key in enumerate(fits):
        rows = np.flatnonzero(groups == key)
        own = of_rows(options, rows)
        if "weights" in own and "weight_type" not in own:
            own["weight_type"] = "sampling"
        if own.get("cov") != "hc1" or len(rows) > 4:
            assert_member(fits, k, X[rows], y[rows], **own)
        if np.isnan(fits.coef[k]).all():
            assert np.isnan(p[rows]).all()
        else:
            np.testing.assert_allclose(p[rows], fits[key].predict_proba(X[rows], own.get("offset")))


@pytest.mark.parametrize("seed", range(16))
def test_resamples_are_their_single_fits(seed):
    rng = np.random.default_rng(seed)
    X, y = base([100, 3000][seed % 2], 3, seed)
    X[:, 2] = np.arange(len(y)) < 6
    W = rng.poisson(1, (6, len(y)))
    W[1, :6], W[2], W[3, :6], W[4] = 0, W[2] * y, y[:6], 50 * W[4]
    options = drawn_options(rng, len(y))
    options = {} if "weights" in options else options
    fits = quietly(fl.fit_many, X, y, resamples=W, **options)
    for k in 0, 1, 3, 4, 5:
        assert_member(fits, k, X, y, weights=W[k], weight_type="frequency", **options)
    assert fits.status[2] == "one class"


def test_a_scan_against_plain_newton_with_tiny_p_values():
    X, y = base(40_000, 3)
    G = np.column_stack([y != draw(0 * y - 2.5, 5), draw(0 * y, 1)]).astype(np.int8)
    fits = fl.fit_many(X, y, each=G)
    for k in range(2):
        answer = reference(np.column_stack([X, G[:, k]]), y)
        assert fits.coef[k, 0] == pytest.approx(answer.coef[-1], abs=1e-6 * answer.std_err[-1])
        assert fits.std_err[k, 0] == pytest.approx(answer.std_err[-1], rel=2e-6)
    assert fits.p_value[0, 0] == 0
    assert fits.log10_p[0, 0] == pytest.approx(log_ndtr(-fits.z[0, 0]) / np.log(10) + np.log10(2))


def test_each_in_any_container(tmp_path):
    import dask.array as da
    import polars as pl

    X, y = base(700, 2)
    G = np.random.default_rng(0).integers(3, size=(700, 9), dtype=np.int8)
    np.save(tmp_path / "G.npy", G)
    expected = fl.fit_many(X, y, each=G)
    for form in (
        np.asfortranarray(G),
        G.astype(np.float32),
        G.astype(">f8"),
        G[:, ::-1].copy()[:, ::-1],
        sparse.csr_matrix(G),
        pd.DataFrame(G).astype("Int8"),
        pl.DataFrame(G),
        np.load(tmp_path / "G.npy", mmap_mode="r"),
        da.from_array(G, (300, 4)),
    ):
        np.testing.assert_allclose(fl.fit_many(X, y, each=form).z, expected.z, rtol=1e-9)
    np.testing.assert_allclose(
        fl.fit_many(None, y, each=G).coef[3], fl.fit(G[:, 3], y).coef[1], rtol=1e-6
    )


def test_formulas_with_factors():
    frame = people(900).assign(g=np.arange(900) % 3, other=lambda d: d.age % 2 == 0)
    formula = "bought ~ C(city, Sum) + scale(age)"
    scan = fl.fit_many(formula, frame, each=["g", "member"])
    assert scan.keys == ("g", "member")
    assert_member(scan, 0, f"{formula} + g", frame, shown=slice(-1, None))
    outcomes = fl.fit_many("~ city + age", frame, outcomes=["bought", "other"])
    assert_member(outcomes, 0, "bought ~ city + age", frame)
    assert_member(outcomes, 1, "other ~ city + age", frame)
    assert fl.fit_many("~ .", frame, outcomes=["bought", "member"]).terms[-2:] == ("g", "other")
    groups = fl.fit_many("bought ~ city + age", frame, by=["g", "member"])
    assert groups.keys[:2] == ((0, False), (0, True))
    own = frame[(frame.g == 0) & frame.member]
    assert_member(groups, 1, "bought ~ city + age", own)
    again = pickle.loads(pickle.dumps(groups))
    np.testing.assert_allclose(again.predict_proba(own), groups[0, True].predict_proba(own))
    assert again.table().shape == (6 * 4, 11)
    assert fl.lr_test(fl.fit("bought ~ age", own), groups[0, True]).df == 2
    with pytest.raises(ValueError, match="does not know"):
        groups.predict_proba(own.assign(g=7))


def test_trials_in_every_form():
    X, _ = base(200, 2)
    rng = np.random.default_rng(0)
    n = rng.integers(1, 9, 200)
    Y, g = rng.binomial(n[:, None], 0.4, (200, 2)), np.arange(200) % 2
    assert_member(fl.fit_many(X, Y, trials=n), 1, X, Y[:, 1], trials=n)
    assert_member(fl.fit_many(X, Y[:, 0], trials=n, by=g), 1, X[1::2], Y[1::2, 0], trials=n[1::2])
    scan = fl.fit_many(X[:, :1], Y[:, 0], trials=n, each=X[:, 1:])
    assert_member(scan, 0, X, Y[:, 0], trials=n, shown=slice(-1, None))


def test_hard_covariates_are_named_once_and_spoil_no_member():
    X, y = base(600, 2)
    X = np.column_stack([X, X[:, 0], y * (np.arange(600) < 40)])
    G = np.random.default_rng(1).normal(size=(600, 3))
    fits = quietly(fl.fit_many, X, y, each=G)
    for k in range(3):
        assert_member(fits, k, np.column_stack([X, G[:, k]]), y, shown=slice(-1, None))
    assert "collinear in every fit: 'x2'" in str(fits.warnings[0])


def test_firth_rescues_the_separated_and_one_warning_counts():
    X, y = base(200, 2)
    G = np.column_stack([y * (np.arange(200) < 20), np.ones(200), np.arange(200) % 3])
    with pytest.warns(fl.FitWarning, match="Of 3 fits: 1 aliased, 1 firth") as caught:
        fits = fl.fit_many(X, y, each=G, firth="fallback")
    assert (len(caught), list(fits.status)) == (1, ["firth", "aliased", "ok"])
    assert fits.coef[0, 0] == pytest.approx(
        fl.fit(np.column_stack([X, G[:, 0]]), y, firth=True).coef[-1]
    )
    stopped = quietly(fl.fit_many, X, y, each=G[:, 2:], max_iter=0)
    assert stopped.status[0] == "not converged"
    assert np.isnan(stopped.coef).all()


def test_the_bootstrap_has_the_right_spread():
    X, y = base(400, 2)
    errors = fl.fit(X, y, cov="hc0").std_err
    fits = fl.fit_many(X, y, resamples=300)
    np.testing.assert_allclose(fits.coef.std(axis=0), errors, rtol=0.15)
    np.testing.assert_allclose(fits.conf_int(0.9), np.quantile(fits.coef, [0.05, 0.95], axis=0).T)
    np.testing.assert_array_equal(fl.fit_many(X, y, resamples=7).coef, fits.coef[:7])
    copies = fl.fit_many(X.repeat(4, 0), y.repeat(4), resamples=200, cluster=np.arange(1600) // 4)
    np.testing.assert_allclose(copies.coef.std(axis=0), errors, rtol=0.2)
    counted = fl.fit_many(X, y, resamples=200, weights=np.full(400, 4), weight_type="frequency")
    np.testing.assert_allclose(counted.coef.std(axis=0), errors / 2, rtol=0.2)
    assert (counted.n_obs == 1600).all()


def test_any_number_of_threads_gives_the_same_bits(backend):
    X, y = base(30_001 if backend == "cpp" else 301, 3)
    rng = np.random.default_rng(0)
    wide = rng.random((len(y), 40)) < 0.4
    for form in (
        {"each": wide},
        {"by": np.arange(len(y)).clip(max=len(y) // 3) // 50},
        {"resamples": 50},
    ):
        one, three = (quietly(fl.fit_many, X, y, threads=n, **form) for n in (1, 3))
        np.testing.assert_array_equal(one.z, three.z)
    np.testing.assert_array_equal(*(fl.fit_many(X, wide, threads=n).z for n in (1, 3)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give one of"),
        ({"by": np.arange(50) % 2, "resamples": 3}, "not by= and resamples="),
        ({"each": np.ones((49, 2))}, "49 rows"),
        ({"each": np.full((50, 2), np.nan)}, "column 0 of each has a missing value in row 0"),
        ({"each": pd.DataFrame({"a": ["u", "v"] * 25})}, "'a' of each holds labels"),
        ({"each": np.ones((50, 0))}, "no columns"),
        ({"by": np.arange(50) % 2, "seed": 3}, "seed only"),
        ({"by": np.full(50, np.nan)}, "missing value"),
        ({"resamples": 0}, "at least 1"),
        ({"resamples": -np.ones((2, 50))}, "negative"),
        ({"resamples": np.ones((50, 2))}, "fits by 50 rows"),
        ({"resamples": 3, "weights": np.arange(50)}, "what the weights mean"),
        ({"resamples": 3, "multinomial": True}, "plain binary"),
        ({"resamples": 3, "firth": "fallback", "l2": 1}, "penalty"),
    ],
)
def test_a_fault_of_the_whole_call_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fl.fit_many(*base(50, 2), **options)


def test_a_frame_of_columns_or_outcomes_must_share_the_index():
    d = customers(300)
    shuffled = d[["x", "y"]].sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="indexes"):
        fl.fit_many(None, d.y, each=shuffled[["x"]])
    with pytest.raises(ValueError, match="indexes"):
        fl.fit_many(d[["x"]].to_numpy(), shuffled[["y"]], weights=d.w)


def test_a_sample_without_the_reference_level_has_no_say_in_that_factor():
    d = customers(900).eval("store = year % 8")
    d["kind"] = np.select([d.store < 1, d.store < 4], ["a", "b"], "c")
    with pytest.warns(fl.FitWarning, match="aliased"):
        fits = fl.fit_many("y ~ kind + x", d, cluster="store", resamples=60)
    has_it = ~np.isnan(fits.predict_proba({"kind": "a", "x": 0})[0])
    assert 0 < has_it.sum() < 60
    expected = [np.quantile(own, [0.025, 0.975]) for own in (fits.coef[has_it, 0], fits.coef[:, 3])]
    np.testing.assert_allclose(fits.conf_int()[[0, 3]], expected)


def test_a_row_drawn_twice_is_two_units_of_a_survey(backend):
    d, counts = customers(300), np.random.default_rng(0).poisson(1, (1, 300))
    fits = fl.fit_many("y ~ x", d, weights="w", resamples=counts)
    expected = fl.fit("y ~ x", d.loc[d.index.repeat(counts[0])], weights="w")
    np.testing.assert_allclose(fits.std_err[0], expected.std_err, 1e-5)
    assert fits.n_obs[0] == counts.sum()


def test_keys_that_are_times_and_a_group_that_loses_every_row(backend):
    d = customers(400)
    d = d.assign(x=d.x.where(d.day != d.day.max()), wait=7 * (d.day - d.day.min()))
    with pytest.warns(fl.FitWarning, match="1 one class"):
        fits, waits = (fl.fit_many("y ~ x", d, by=by, missing="drop") for by in ("day", "wait"))
    assert list(fits.keys) == sorted(d.day.unique()) and list(waits.keys) == sorted(d.wait.unique())
    assert fits.n_obs[-1] == 0 and fits[d.day.min().date()].n_obs == fits.n_obs[0]
    np.testing.assert_array_equal(
        fits.predict_proba(d.astype({"day": "M8[ns]"})), fits.predict_proba(d)
    )
    with pytest.raises(ValueError, match="only one group"):
        fl.fit_many("y ~ age", d.assign(one=1), cluster="one", resamples=5)
