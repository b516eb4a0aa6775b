"""Standard errors and tests that depend on what the weights and clusters mean."""

from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit
from scipy.stats import binom, chi2

import fastlogit as fl
from support import assert_matches, reference, with_ones
from tables import FORMS, close, in_batches, ordinary, quietly

d = ordinary().assign(w=lambda d: 100 * (1 + d.age % 7), state=lambda d: d.index % 12)


def sandwich(X, y, weights=1.0, groups=None, hc3=False):
    """With sampling weights."""
    A, y, weights = with_ones(X), np.asarray(y), np.asarray(weights)
    p = expit(A @ reference(X, y, weights).coef)
    curvature = weights * p * (1 - p)
    bread = np.linalg.inv(A.T * curvature @ A)
    residuals = weights * (y - p)
    if hc3:
        residuals /= np.maximum(1 - curvature * np.einsum("ij,jk,ik->i", A, bread, A), 1e-3)
    scores = A * residuals[:, None]
    if groups is not None:
        scores = pd.DataFrame(scores).groupby(np.asarray(groups)).sum().to_numpy()
        scores = scores * np.sqrt(len(scores) / (len(scores) - 1))
    return np.linalg.norm(scores @ bread, axis=0)


@pytest.mark.parametrize("dtype", ["i8", "f4"])
def test_whole_weights_of_no_stated_type_give_what_does_not_depend_on_it(backend, form, dtype):
    model = fl.fit("y ~ x", form(d.astype({"w": dtype})), weights="w")
    expected = reference(d[["x"]], d.y.to_numpy(), d.w.to_numpy())
    for stored in model, fl.Fit.from_dict(model.to_dict()):
        close(stored.coef, expected.coef, 1e-5)
        close(stored.predict_proba(d), expit(with_ones(d.x) @ expected.coef), 1e-5)
        assert "weight_type" in stored.summary() and "std err" not in stored.summary()
        for figure in "std_err", "cov", "z", "p_value", "aic", "bic", "n_obs":
            with pytest.raises(ValueError, match="weight_type"):
                getattr(stored, figure)


@pytest.mark.parametrize(
    "figure",
    [
        lambda m: m.conf_int(),
        lambda m: m.table(),
        lambda m: m.wald_test("x"),
        lambda m: m.predict_interval(d),
        lambda m: m.profile_conf_int(d),
        lambda m: m.marginal_effects(d),
        lambda m: fl.lr_test(fl.fit("y ~ 1", d, weights="w"), m),
        lambda m: fl.fit("y ~ x", d, weights="w", firth=True),
        lambda m: fl.fit("y ~ x", d, weights="w", cov="hc1").std_err,
        lambda m: fl.fit("g ~ x", d, weights="w", multinomial=True).std_err,
    ],
)
def test_a_figure_that_depends_on_the_type_of_the_weights_refuses(backend, figure):
    with pytest.raises(ValueError, match="weight_type"):
        figure(fl.fit("y ~ x", d, weights="w"))


def test_weights_whose_meaning_is_known_or_does_not_matter(backend):
    X, y, w = d[["x"]].to_numpy(), d.y.to_numpy(), d.w.to_numpy()
    robust, counted = sandwich(X, y, w), reference(X, y, w).std_err
    close(fl.fit(X, y, weights=w, weight_type="sampling").std_err, robust, 1e-5)
    close(fl.fit(X, y, weights=w / 7).std_err, robust, 1e-5)
    close(fl.fit(X, y, weights=w, weight_type="frequency").std_err, counted, 1e-5)
    close(fl.fit(X, y, weights=w, cov="model").std_err, counted, 1e-5)
    close(fl.fit(X, y, weights=w, cluster=d.state).std_err, sandwich(X, y, w, d.state), 1e-5)
    chosen = fl.fit(X, y, weights=d.t.to_numpy())
    assert_matches(chosen, reference(X[d.t == 1], y[d.t == 1]))
    assert (chosen.n_obs, chosen.aic) == (d.t.sum(), pytest.approx(4 + chosen.deviance))


table = d.groupby(["g", "a"], as_index=False).agg(k=("y", "sum"), n=("y", "size"))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("noise", [0, 1e-13])
def test_proportions_weighted_by_their_counts_name_trials(backend, form, dtype, noise):
    frame = table.assign(share=(table.k / table.n).astype(dtype), n=table.n * (1 + noise))
    with pytest.raises(ValueError, match="trials="):
        fl.fit("share ~ a", form(frame), weights="n")
    model = fl.fit("k ~ a", form(frame), trials="n")
    p = table.a.map(d.y.groupby(d.a).mean()).to_numpy()
    close(model.aic, 4 - 2 * binom.logpmf(table.k, table.n, p).sum())


def test_a_saturated_table(backend, form):
    model = fl.fit("k ~ g * a", form(table), trials="n")
    close(model.predict_proba(table), table.k / table.n, 1e-5)
    assert model.deviance < 1e-8
    close(model.std_err[0], np.sqrt(1 / table.k[0] + 1 / (table.n[0] - table.k[0])), 1e-5)
    spare = quietly("k ~ g * a + n", form(table), trials="n")
    assert len(spare.aliased) == 1
    close(spare.aic, 12 - 2 * binom.logpmf(table.k, table.n, table.k / table.n).sum())


def test_a_table_with_one_row_for_each_of_many_levels(backend, form):
    k = 3 + np.arange(30) % 11
    towns = pd.DataFrame({"town": [f"town {chr(97 + j % 26) * (1 + j // 26)}" for j in range(30)]})
    model = fl.fit("k ~ town", form(towns.assign(k=k, n=20)), trials="n")
    close(model.predict_proba(towns), k / 20, 1e-5)


@pytest.mark.parametrize(
    "other", [{"cov": "hc0"}, {"cov": "hc1"}, {"cov": "model"}, {"cov": None}, {"l2": 1}]
)
def test_clusters_are_never_ignored(other):
    with pytest.raises(ValueError, match="cluster="):
        fl.fit("y ~ x", d, cluster="state", **other)


@pytest.mark.parametrize("convert", [list, lambda v: pa.array(map(Decimal, v)), pl.Series])
def test_long_identifiers_stay_apart_as_clusters(convert):
    cluster = convert([10**20 + state for state in d.state])
    close(fl.fit("y ~ x", d, cluster=cluster).std_err, sandwich(d[["x"]], d.y, 1, d.state), 1e-5)


@pytest.mark.parametrize("response", ["y", "g"])
def test_two_clusters_give_no_errors(backend, held, response):
    with pytest.warns(fl.CovarianceWarning, match="Two clusters"):
        model = fl.fit(f"{response} ~ x", held(d), cluster="a", multinomial=response == "g")
    assert np.isfinite(model.coef).all() and np.isnan(model.p_value).all()
    assert "Two clusters" in model.summary()
    with pytest.raises(ValueError, match="Two clusters"):
        model.wald_test("x")


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"firth": True}])
def test_a_dummy_for_one_cluster_has_no_error(backend, held, options):
    frame = d.assign(treated=d.state == 3)
    with pytest.warns(fl.CovarianceWarning, match="single cluster.*'treated'"):
        model = fl.fit("y ~ x + treated", held(frame), cluster="state", **options)
    np.testing.assert_array_equal(np.isnan(model.p_value), [False, False, True])
    if "firth" not in options:
        expected = sandwich(frame[["x", "treated"]] * 1.0, d.y, d.w if options else 1, d.state)
        close(model.std_err[:2], expected[:2], 1e-5)
    np.testing.assert_array_equal(model.marginal_effects(frame).std_err.isna(), [False, True])
    np.testing.assert_array_equal(np.isnan(model.predict_interval(frame)[:, 0]), frame.treated)


def test_a_dummy_for_one_cluster_with_several_classes(backend):
    with pytest.warns(fl.CovarianceWarning):
        model = fl.fit("g ~ x + I(state == 3)", d, cluster="state", multinomial=True)
    np.testing.assert_array_equal(np.isnan(model.std_err), [[False, False, True]] * 2)


def test_a_dummy_for_every_cluster_is_an_ordinary_model(backend, held):
    model = fl.fit("y ~ x + C(state)", held(d), cluster="state")
    X = np.column_stack([d.x, pd.get_dummies(d.state, drop_first=True)])
    close(model.std_err[1], sandwich(X, d.y, groups=d.state)[1], 1e-5)
    assert np.isnan(model.std_err[2:]).all() and model.warnings == ()
    close(model.wald_test("x").p_value, model.p_value[1])


@pytest.mark.parametrize("cov", ["hc0", "hc3"])
def test_a_row_with_full_leverage(backend, form, cov):
    frame = d.assign(k=d.y + d.t + 1, n=4, lone=d.index == 5)
    with pytest.warns(fl.CovarianceWarning, match="single row.*'lone'"):
        model = fl.fit("k ~ x + lone", form(frame), trials="n", cov=cov)
    rest = frame.drop(5)
    close(model.std_err[:2], sandwich(rest[["x"]], rest.k / 4, 4, hc3=cov == "hc3"), 1e-4)
    assert np.isnan(model.p_value[2])


SPLITS = ["pandas", "batches", "dask"]


@pytest.mark.parametrize(("small", "large"), [*pairwise(["pandas", *SPLITS, "pandas"])])
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {}),
        ("y", {"weights": "t"}),
        ("y", {"weights": "w", "weight_type": "frequency"}),
        ("state", {"trials": "age"}),
        ("g", {"multinomial": True}),
    ],
)
def test_lr_test_needs_the_same_response_in_any_form(backend, small, large, response, options):
    def fitted(right, frame, split):
        return fl.fit(f"{response} ~ {right}", FORMS[split](frame), **options)

    null, full = fitted("x", d, small), fitted("x + z", d, large)
    gain = 2 * (fitted("x + z", d, "pandas").log_likelihood - null.log_likelihood)
    close(fl.lr_test(null, full).p_value, chi2.sf(gain, 1 + (response == "g")), 1e-5)
    other = d[response].replace({"q": "r", "r": "q"}) if response == "g" else d[response]
    moved = d.assign(**{response: other.where(d.index > 100, np.roll(d[response], 1))})
    with pytest.raises(ValueError, match="response"):
        fl.lr_test(null, fitted("x + z", moved, large))


def test_lr_test_of_a_small_array_within_batches():
    null = fl.fit(d[["x"]].to_numpy(), d.y.to_numpy())
    test = fl.lr_test(null, fl.fit("y ~ x + z", in_batches(d, 37)))
    gain = reference(d[["x", "z"]], d.y.to_numpy()).log_likelihood - null.log_likelihood
    close(test.statistic, 2 * gain)


@pytest.mark.parametrize("split", SPLITS)
def test_firth_ignores_the_scale_of_sampling_weights(backend, split):
    def coef(w):
        frame = FORMS[split](d[:60].assign(w=w))
        return fl.fit("y ~ x + g", frame, weights="w", weight_type="sampling", firth=True).coef

    close(coef(d.z[:60] * 1000), coef(d.z[:60]), 1e-5)
    close(coef(1000), fl.fit("y ~ x + g", d[:60], firth=True).coef, 1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fl.fit("y ~ x", d, penalty_factor=[2]), "penalty_factor"),
        (lambda: fl.fit("y ~ x", d, standardize=True), "standardize"),
        (lambda: fl.fit("y ~ x", d, data=d), "data="),
        (lambda: fl.fit("y ~ x", formula="y ~ z", data=d), "formula"),
        (lambda: fl.fit(d, "y", data=d), "data="),
        (lambda: fl.fit("y ~ x", d, weight_type="sampling"), "weight_type"),
        (lambda: fl.fit_path("y ~ x", d, data=d), "data="),
        (lambda: fl.fit_path("y ~ x", d, cluster="state"), "cluster"),
        (lambda: fl.Likelihood("y ~ x", d, cluster="state"), "cluster"),
        (lambda: fl.fit("y ~ x", d).marginal_effects(d, data=d), "data="),
        (lambda: fl.fit("y ~ x", d).marginal_effects(d, cluster="state"), "cluster"),
        (lambda: fl.fit("y ~ x", d).marginal_effects("y ~ z", d), "formula"),
    ],
)
def test_an_option_with_nothing_to_act_on_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("as_mask", [False, True])
@pytest.mark.parametrize("options", [{}, {"weights": "t"}])
def test_folds_count_the_rows_as_given(backend, held, as_mask, options):
    frame, train = d.assign(x=d.x.mask(d.index % 5 == 1)), np.asarray(d.index < 200)
    pair = (train, ~train) if as_mask else (np.flatnonzero(train), np.flatnonzero(~train))
    path = fl.fit_path(
        "y ~ x + g", held(frame), strengths=[0], cv=[pair], missing="drop", **options
    )
    used = frame[frame.t == 1].dropna() if options else frame.dropna()
    X, y, early = np.column_stack([used.x, used.g == "q", used.g == "r"]), used.y, used.index < 200
    p = expit(with_ones(X[~early]) @ reference(X[early], y[early].to_numpy()).coef)
    close(path.cv_loss, [-binom.logpmf(y[~early], 1, p).mean()], 1e-4)


def test_a_fold_that_lacks_one_of_three_classes_names_it(backend):
    for lacking in "pqr":
        train = (d.g != lacking).to_numpy()
        with pytest.raises(ValueError, match=f"fold 0.*no row of class '{lacking}'"):
            fl.fit_path("g ~ x", d, multinomial=True, strengths=[1], cv=[(train, ~train)])
