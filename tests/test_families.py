"""The ordinal, conditional and absorbed models against R, plain likelihoods and identities."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize

import fastlogit as fl
from families import (
    conditional_sets,
    derivatives,
    drawn,
    dummies,
    hard_columns,
    ordinal_rows,
    separated_contests,
)
from support import R_FAMILIES, base, customers, r_frame, reference

pytestmark = pytest.mark.usefixtures("backend")
MODELS = ("ordinal", "conditional", "absorb")


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fl.FitWarning)
        return fl.fit(*arguments, **options)


def problem(model, rows=240, columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X, y = base(rows, columns, seed)
    if model == "ordinal":
        return X, np.digitize(X[:, 0] + rng.logistic(size=rows), [-1, 0, 1.5]), {"ordinal": True}
    sets = rng.permutation(rows) // 6
    return X, y, {model: sets if model == "conditional" else [sets, rng.integers(4, size=rows)]}


def stored(fit):
    return fl.Fit.from_dict(fit.to_dict()), pickle.loads(pickle.dumps(fit))


@pytest.mark.parametrize("name", [n for n, case in R_FAMILIES.items() if case["group"] in MODELS])
def test_against_r(name):
    case, frame = R_FAMILIES[name], r_frame(name)
    options, expected = dict(case["options"]), case["expected"]
    cluster = options.pop("cluster", None)

    def check(fit, found, key):
        assert dict(zip(fit.terms, found, strict=True)) == pytest.approx(expected[key], rel=2e-6)

    fit = fl.fit(case["formula"], frame, **options)
    check(fit, fit.coef, "coef")
    check(fit, fit.std_err, "std_err")
    assert (fit.n_obs, fit.log_likelihood) == pytest.approx(
        (expected["n_obs"], expected["log_likelihood"])
    )
    for again in stored(fit):
        assert again.summary() == fit.summary()
        np.testing.assert_array_equal(again.predict_proba(frame), fit.predict_proba(frame))
    if "predict_proba" in expected:
        np.testing.assert_allclose(
            fit.predict_proba(frame)[:3], expected["predict_proba"], rtol=1e-6
        )
    if cluster:
        check(
            fit,
            fl.fit(case["formula"], frame, cluster=cluster, **options).std_err,
            "std_err_cluster",
        )
    if "coef_bias_corrected" in expected:
        check(
            fit,
            fl.fit(case["formula"], frame, bias_correction=True, **options).coef,
            "coef_bias_corrected",
        )


@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
@pytest.mark.parametrize("model", MODELS[:2])
def test_weights_offsets_and_robust_errors(model, weight_type):
    X, y, options = problem(model)
    rng = np.random.default_rng(1)
    offset, sets = rng.normal(size=len(y)), options.get("conditional", np.arange(len(y)))
    weights = rng.integers(1, 4, sets.max() + 1)
    options |= {"weights": weights[sets], "weight_type": weight_type, "offset": offset}
    fit = fl.fit(X, y, cov="model", **options)

    def units(coef):
        return (
            ordinal_rows(coef, X, y, offset)
            if model == "ordinal"
            else conditional_sets(coef, X, y, sets, offset)
        )

    scores, information = derivatives(units, fit.coef, weights)
    bread = np.linalg.inv(information)
    assert fit.log_likelihood == pytest.approx(weights @ units(fit.coef))
    np.testing.assert_allclose(bread @ scores @ weights, 0, atol=1e-8)
    np.testing.assert_allclose(fit.cov, bread, rtol=1e-5, atol=1e-9)
    meat = scores * weights ** (1 + (weight_type == "sampling")) @ scores.T
    np.testing.assert_allclose(
        fl.fit(X, y, cov="hc0", **options).cov, bread @ meat @ bread, rtol=1e-5, atol=1e-9
    )
    assert fit.null_deviance == pytest.approx(fl.fit(X[:, :0], y, **options).deviance)


def test_two_levels_and_matched_pairs_are_binary_fits():
    X, y = base(30_000)
    binary, ordinal = fl.fit(X, y), fl.fit(X, y, ordinal=True)
    np.testing.assert_allclose(ordinal.coef * [-1, 1, 1, 1, 1], binary.coef, rtol=1e-7)
    np.testing.assert_allclose(ordinal.std_err, binary.std_err, rtol=1e-5)
    assert ordinal.terms[0] == "0|1"
    mixed = y[::2] != y[1::2]
    answer = reference((X[::2] - X[1::2])[mixed], y[::2][mixed], intercept=False)
    pairs = fl.fit(X, y, conditional=np.arange(len(y)) // 2)
    np.testing.assert_allclose([pairs.coef, pairs.std_err], answer[:2], rtol=2e-6)
    assert pairs.n_obs == 2 * mixed.sum()
    assert f"{(~mixed).sum():,} sets" in pairs.summary()


@pytest.mark.parametrize("factors", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov": "hc1"},
        {"cluster": np.arange(900) % 31},
        {"l2": 3.0},
        {"offset": np.cos(np.arange(900))},
        {"weights": 1.5 + np.cos(np.arange(900))},
    ],
    ids=lambda o: "".join(o),
)
def test_absorbed_factors_are_the_fit_with_dummies(factors, options):
    X, y = base(900, 9)
    rng = np.random.default_rng(factors)
    codes = [rng.integers(n, size=900) for n in (5, 30, 3, 7)[:factors]]
    D = np.hstack([dummies(own)[:, k > 0 :] for k, own in enumerate(codes)])
    free = {"penalty_factor": np.arange(9 + D.shape[1]) < 9} if "l2" in options else {}
    plain = fl.fit(np.hstack([X, D]), y, intercept=False, **options, **free)
    fit = fl.fit(X, y, absorb=codes, **options)
    effects = [
        v for k, own in enumerate(fit.fixed_effects.values()) for v in list(own.values())[k > 0 :]
    ]
    np.testing.assert_allclose([*fit.coef, *effects], plain.coef, atol=1e-5)
    offset = options.get("offset")
    np.testing.assert_allclose(
        fit.predict_proba(X, offset, absorb=codes),
        plain.predict_proba(np.hstack([X, D]), offset),
        atol=1e-6,
    )
    assert fit._statistics.rank == plain._statistics.rank
    if not free:
        np.testing.assert_allclose(fit.std_err, plain.std_err[:9], rtol=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_hard_ordinal_problems(seed):
    rng = np.random.default_rng(seed)
    X, signal = hard_columns(rng, rows := rng.choice([20, 60, 300]))
    y = np.unique(
        np.digitize(signal + rng.logistic(size=rows), np.sort(rng.normal(0, 2, 4))),
        return_inverse=True,
    )[1]
    fit, cuts = quietly(X, y, ordinal=True), np.eye(y.max() + 2)[:, 1:-1]
    A = np.vstack([np.hstack([-cuts[y], X])[y > 0], np.hstack([cuts[y + 1], -X])[y < y.max()]])
    assert fit.converged
    assert bool(fit.separated) == separated_contests(A).any()
    assert len(fit.aliased) == A.shape[1] - np.linalg.matrix_rank(A)
    p = fit.predict_proba(X)
    np.testing.assert_allclose(p.sum(axis=1), 1)
    assert np.log(p[np.arange(rows), y]).sum() == pytest.approx(fit.log_likelihood, abs=1e-7)
    assert (
        -1e-7
        < fit.log_likelihood
        - quietly(X, y, ordinal=True, l2=1e-7, tol=1e-9, max_iter=500).log_likelihood
        < 0.02
    )
    np.testing.assert_array_equal(stored(fit)[0].predict_proba(X), p)


@pytest.mark.parametrize("seed", range(40))
def test_hard_conditional_problems(seed):
    rng = np.random.default_rng(seed)
    X, signal = hard_columns(rng, rows := rng.choice([24, 60, 200]))
    sets, y = rng.permutation(rows) // rng.choice([3, 8]), drawn(rng, signal)
    X[:, 1] += 1e3 * sets * (seed % 3 == 0)
    fit = quietly(X, y, conditional=sets)
    event, other = np.nonzero((sets[:, None] == sets) & y[:, None] & ~y)
    A = X[event] - X[other]
    assert fit.converged
    assert bool(fit.separated) == separated_contests(A).any()
    assert len(fit.aliased) == 3 - np.linalg.matrix_rank(A, 1e-8)
    ridge = quietly(X, y, conditional=sets, l2=1e-7, tol=1e-9, max_iter=500)
    assert -1e-7 < fit.log_likelihood - conditional_sets(ridge.coef, X, y, sets).sum() < 0.02
    np.testing.assert_allclose(
        np.bincount(sets, np.nan_to_num(fit.predict_proba(X, conditional=sets)))[sets[event]], 1
    )


@pytest.mark.parametrize("seed", range(60))
def test_hard_absorbed_problems(seed):
    rng = np.random.default_rng(seed)
    X, signal = hard_columns(rng, rows := rng.choice([90, 300]))
    codes = [rng.integers(n, size=rows) for n in (rows // 8, rows // 15, 3)[: 1 + seed % 3]]
    if seed % 5 == 0:
        X[:, 1] = np.cos(codes[0]) + np.sin(codes[-1])
    y = drawn(rng, signal / 2 + sum(rng.normal(size=rows)[own] for own in codes))
    D = dummies(*codes)
    fit, plain = quietly(X, y, absorb=codes), quietly(np.hstack([D, X]), y)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-6)
    certain = separated_contests(np.hstack([D, X]) * (2 * y - 1)[:, None])
    p = stored(fit)[0].predict_proba(X, absorb=codes)
    np.testing.assert_array_equal(p[certain], y[certain])
    np.testing.assert_allclose(p, plain.predict_proba(np.hstack([D, X])), atol=1e-5)
    assert fit.n_obs == rows - separated_contests(D * (2 * y - 1)[:, None]).sum() or fit.separated
    np.testing.assert_array_equal(np.isfinite(fit.coef), np.isfinite(plain.coef[-3:]))
    finite = np.isfinite(fit.coef)
    np.testing.assert_allclose(fit.std_err[finite], plain.std_err[-3:][finite], rtol=1e-4)


@pytest.mark.parametrize("size", [3, 400])
def test_levels_that_separate_only_jointly(size):
    """Two blocks of workers and firms, joined by rows that are all events in one direction."""
    worker, firm = (
        np.repeat(own, size * 4)
        for own in ([0, 0, 1, 1, 2, 2, 3, 3, 0], [0, 1, 0, 1, 2, 3, 2, 3, 2])
    )
    X, y = base(len(worker), 1)
    y[::4], y[1::4], y[-4 * size :] = 0, 1, 1
    fit = fl.fit(X, y, absorb=[worker, firm])
    rest = slice(-4 * size)
    alone = fl.fit(X[rest], y[rest], absorb=[worker[rest], firm[rest]])
    assert (fit.n_obs, fit.aic, *fit.std_err) == pytest.approx(
        (alone.n_obs, alone.aic, *alone.std_err)
    )
    assert [fit.fixed_effects["f1"][k] for k in (0, 2)] == [0, 0]
    assert fit.predict_proba(X[:1], absorb=[[0], [2]]) == 1
    assert np.isnan(alone.predict_proba(X[:1], absorb=[[0], [2]]))


def test_large_sets_do_not_overflow():
    X, y = base(2400, 2)
    sets = np.arange(2400) // 1200
    fit, near = (
        fl.fit(X * [1, 1e6], y, conditional=sets, offset=1e5 * sets),
        fl.fit(X * [1, 1e6], y, absorb=sets),
    )
    np.testing.assert_allclose([fit.coef, fit.std_err], [near.coef, near.std_err], rtol=5e-3)


@pytest.mark.parametrize("model", MODELS[:2])
@pytest.mark.parametrize("wide", [False, True])
def test_the_families_take_any_penalty(model, wide):
    X, y, options = problem(model, 120, 700 if wide else 4)
    cuts, sets = 3 * (model == "ordinal"), options.get("conditional")

    def gradient(coef):
        units = (
            (lambda b: ordinal_rows(b, X, y))
            if cuts
            else (lambda b: conditional_sets(b, X, y, sets))
        )
        return np.array(
            [-units(coef + 1e-30j * e).sum().imag * 1e30 for e in np.eye(len(coef))[:40]]
        )

    for given in X, sparse.csr_array(X * (X != 0)):
        ridge = fl.fit(given, y, l2=2, **options).coef
        np.testing.assert_allclose(
            gradient(ridge), -2 * (ridge * (np.arange(len(ridge)) >= cuts))[:40], atol=1e-4
        )
    lasso = fl.fit(X, y, l1=3, bounds=(None, 0.2), **options)
    free, pull = np.abs(lasso.coef[:40] - 0.1) != 0.1, gradient(lasso.coef)
    np.testing.assert_allclose(
        pull[free],
        (-3 * np.sign(lasso.coef) * (np.arange(len(ridge)) >= cuts))[:40][free],
        atol=1e-4,
    )
    assert lasso.coef[cuts:].max() == 0.2
    assert (np.abs(pull[lasso.coef[:40] == 0]) <= 3 + 1e-4).all()
    path = fl.fit_path(
        X, y, strengths=[9, 3], bounds=(None, 0.2), standardize=False, cv=3, tol=1e-7, **options
    )
    np.testing.assert_allclose(path.coef[1], lasso.coef, atol=1e-4)
    assert path.terms == path.best.terms == lasso.terms


@pytest.mark.parametrize("model", MODELS)
def test_threads_starts_and_tests(model, backend):
    X, y, options = problem(model, 60_000 if backend == "cpp" else 600)
    fit = fl.fit(X, y, threads=1, trace=True, **options)
    np.testing.assert_array_equal(fit.cov, fl.fit(X, y, threads=3, **options).cov)
    np.testing.assert_array_equal(fit.history["coef"][-1], fit.coef)
    np.testing.assert_allclose(fl.fit(X, y, start=fit, **options).coef, fit.coef, atol=1e-7)
    test = fl.lr_test(fl.fit(X[:, [0, 2]], y, **options), fit)
    assert (test.df, test.statistic) == (1, pytest.approx(fit.wald_test("x1").statistic, rel=0.1))


def test_a_rare_level_and_an_unused_one():
    X, y, _ = problem("ordinal", 500)
    y[y.argmax()], y[y == 3] = 9, 4
    y[np.flatnonzero(y == 4)[0]] = 3
    labels = pd.Categorical.from_codes(y, list("jihgfedcba"), ordered=True)
    fit = fl.fit(X, labels, ordinal=True)
    assert fit.terms[:5] == ("j|i", "i|h", "h|g", "g|f", "f|a")
    codes = np.minimum(y, 5)
    best = minimize(lambda b: -ordinal_rows(b, X, codes).sum(), fit.coef + 1e-4)
    assert fit.log_likelihood == pytest.approx(-best.fun)
    assert set(fit.predict(X)) <= set("jihgfa")


FRAME = pd.DataFrame(
    {
        "x": np.cos(np.arange(60)),
        "y": np.arange(60) % 3 == 0,
        "s": np.arange(60) // 6,
        "t": list("bca") * 20,
        "w": np.arange(60) % 2,
    }
)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("t ~ x", {"ordinal": True}, "no order"),
        ("C(t, Treatment('b')) ~ x", {"ordinal": True}, "no order"),
        ("s ~ x - 1", {"ordinal": True}, "intercepts"),
        ("s ~ x", {"ordinal": True, "event": 1}, "event does not apply"),
        ("s ~ x", {"ordinal": True, "firth": True}, "firth does not apply"),
        ("s ~ x", {"ordinal": True, "bounds": {"Intercept": (0, 1)}}, "does not have"),
        ("y ~ x", {"conditional": "s", "absorb": "t"}, "do not combine"),
        ("y ~ x", {"conditional": "s", "weights": "w"}, "varies within set 0"),
        ("y ~ x", {"conditional": "s", "cluster": "t"}, "whole sets"),
        ("y ~ x", {"conditional": "s", "cov": "hc3"}, "hc3"),
        ("y ~ x", {"conditional": "t"}, "no set has both"),
        ("y ~ x", {"conditional": FRAME.s.where(FRAME.s > 0)}, "missing value in row 0"),
        ("y ~ x", {"absorb": "t"}, "every row perfectly"),
        ("y ~ x", {"absorb": "s", "l1": 1}, "l1 does not apply"),
        ("y ~ x", {"absorb": ["s", "t", "w"], "bias_correction": True}, "one or two"),
        ("y ~ x", {"bias_correction": True}, "one or two"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ValueError, match=message):
        fl.fit(formula, FRAME, **options)


def test_what_groups_explain_is_aliased_and_new_levels_are_refused():
    for option in "conditional", "absorb":
        with pytest.warns(fl.CollinearityWarning, match=r"np\.log"):
            fit = fl.fit("y ~ np.log(1.1 + s) + x", FRAME, **{option: "s"})
        assert fit.coef[1] == pytest.approx(fl.fit("y ~ x", FRAME, **{option: "s"}).coef[0])
        assert np.isfinite(fit.predict_proba(FRAME)).all()
    with pytest.raises(ValueError, match="does not know: 99"):
        fit.predict_proba(FRAME.assign(s=99))


def test_the_bias_correction_ignores_the_unit_of_weights_and_a_nested_factor(backend):
    d = customers().eval("half = year // 2")
    expected = fl.fit("y ~ x", d, absorb="year", bias_correction=True).coef
    for options in (
        {"absorb": ["half", "year"]},
        {"absorb": "year", "weights": np.full(len(d), 0.1)},
    ):
        np.testing.assert_allclose(
            fl.fit("y ~ x", d, bias_correction=True, **options).coef, expected, 1e-5
        )
    with pytest.warns(fl.FitWarning, match="too few rows"):
        fl.fit("y ~ x + age", d, absorb=np.arange(len(d)) // 2, bias_correction=True)


def test_absorbed_factors_are_matched_by_name_and_cost_a_survey_no_degrees_of_freedom():
    d = customers().eval("year = year - 2000")
    model = fl.fit(d[["x"]], d.y, absorb=d[["region", "year"]])
    swapped, expected = (
        model.predict_proba(d, absorb=d[names])
        for names in (["year", "region"], ["region", "year"])
    )
    np.testing.assert_array_equal(swapped, expected)
    assert fl.fit("y ~ x", d, absorb="firm", strata="region", cluster="city").df == 12 - 4 - 1


@pytest.mark.parametrize("seed", [735, 2067, 4324, 6462, 8223, 10470])
def test_complete_separation_beside_two_absorbed_factors(backend, seed):
    """The weights of these tiny panels span many decades before the separation is proved."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(15, 60)
    g, h = (rng.integers(rng.integers(2, most), size=rows) for most in (9, 6))
    d = pd.DataFrame({"g": g, "h": h, "x": rng.normal(size=rows), "b": rng.integers(2, size=rows)})
    d["y"] = 1.5 * d.x + d.b + rng.normal(size=9)[g] + rng.logistic(size=rows) > 0.5
    with pytest.warns(fl.SeparationWarning):
        model = fl.fit("y ~ x + b", d, absorb=["g", "h"])
    assert model.converged and set(model.separated) == {"x", "b"}
    np.testing.assert_array_equal(model.predict_proba(d), d.y)
