"""What needs all the rows at once gives, from parts in any order, what it gives in memory."""

import itertools
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from scipy import sparse

import fastlogit as fl
from fastlogit.data import tally
from support import assert_same, customers, draw, pieces
from tables import quietly

FRAME = customers()


def reshuffled(frame):
    """The first passes keep the rows' order, which settles the folds. Later ones do not."""
    passes = itertools.count()

    def batches():
        rows = frame if (k := next(passes)) < 6 else frame.sample(frac=1, random_state=k)
        return (rows[j : j + 600 + k % 50] for j in range(0, len(rows), 600 + k % 50))

    return fl.Batches(batches)


@pytest.fixture(params=["batches", "dask", "cramped"])
def parts(request, monkeypatch):
    """When cramped, sorting and summing by key take several passes."""
    if request.param == "dask":
        return lambda frame: dd.from_pandas(frame.reset_index(drop=True), npartitions=3)
    if request.param == "cramped":
        monkeypatch.setattr(tally, "ROOM", 300)
        monkeypatch.setattr(tally, "_FEW", 100)
    seeds = itertools.count()
    return lambda frame: fl.Batches(
        lambda: pieces(
            frame.sample(frac=1, random_state=next(seeds)), len(frame) // 3 - 1
        ).make_iterator()
    )


@pytest.mark.parametrize(
    "terms",
    [
        "center(age) * scale(pay) + standardize(x)",
        "poly(age, 3) + poly(np.log(pay), 2)",
        "bs(pay, df=6) + bs(age, df=5, degree=2, lower_bound=25)",
        "cr(age, df=4, constraints='center') + cc(pay, df=4, constraints='center')",
        "bs(scale(pay), df=4) + bs(x, knots=[0])",
        "I((pay - pay.mean()) / pay.std()) + I(x / np.std(x)) + I(age / age.max())",
        "I(pay > pay.median()) + I(x > np.percentile(x, 80)) + I(gappy.fillna(gappy.mean()))",
        "pd.cut(pay, pay.quantile([0, 0.3, 1]), include_lowest=True)",
        "I((day - day.min()).dt.days)",
        "scale(np.log(x + 1)) + bs(pay, df=4) + center(gappy)",
    ],
)
def test_what_learns_from_the_rows(parts, terms):
    options = {"missing": "drop", "context": {"pd": pd}}
    model, expected = (fl.fit(f"y ~ {terms}", d, **options) for d in (parts(FRAME), FRAME))
    assert_same(model, expected)
    np.testing.assert_allclose(
        model.design_matrix(FRAME), expected.design_matrix(FRAME), 1e-9, 1e-12
    )


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "firm"},
        {"cluster": "day", "weights": "w"},
        {"cluster": ["firm", "year"]},
        {"strata": "region", "cluster": "year", "weights": "w"},
        {"strata": "city", "weights": "w"},
        {"ordinal": True},
        {"ordinal": True, "cov": "hc1"},
        {"ordinal": True, "cluster": "firm"},
        {"multinomial": True, "cluster": "year"},
    ],
    ids=str,
)
def test_errors_with_groups_that_span_parts(backend, parts, options):
    frame = FRAME.assign(w=FRAME.w * (FRAME.year != 2003), x=FRAME.x.where(FRAME.year != 2004))
    formula = f"{'rating' if {'ordinal', 'multinomial'} & set(options) else 'y'} ~ x + member"
    model, expected = (fl.fit(formula, d, missing="drop", **options) for d in (parts(frame), frame))
    assert_same(model, expected)


def test_a_term_within_one_cluster_and_a_separated_cluster(parts):
    frame = FRAME.assign(one=FRAME.firm == "firm 1", y=FRAME.y * (FRAME.firm != "firm 2"))
    formula = "y ~ x + city + one + I(firm == 'firm 2')"
    model, expected = (quietly(formula, d, cluster="firm") for d in (parts(frame), frame))
    assert_same(model, expected)
    assert model._covariance.blind and model.separated


def test_a_cluster_keeps_its_rows_whatever_type_each_part_has():
    frames = [FRAME[:700], FRAME[700:].astype({"year": float})]
    assert_same(
        fl.fit("y ~ x", fl.Batches(lambda: frames), cluster="year"),
        fl.fit("y ~ x", FRAME, cluster="year"),
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": 3},
        {"cv": 3, "cluster": "firm", "seed": 4},
        {"cv": [(np.arange(900), np.arange(900, 1500))]},
    ],
    ids=["path", "folds", "clusters", "pairs"],
)
def test_paths_and_their_folds(backend, options):
    frame = FRAME.assign(age=FRAME.age.where(FRAME.x < 1.5))  # Many of these rows are alike.
    options = options | {"strengths": 4, "missing": "drop", "tol": 1e-7}
    path, expected = (
        fl.fit_path("y ~ age + city", d, **options) for d in (reshuffled(frame), frame)
    )
    for name in "strengths", "coef", *(["cv_loss", "cv_se"] * ("cv" in options)):
        np.testing.assert_allclose(getattr(path, name), getattr(expected, name), 1e-5, 1e-6)


@pytest.mark.parametrize("penalty", [{"l2": 5}, {"l1": 3}])
def test_a_penalised_fit_beyond_ten_thousand_terms(backend, penalty):
    X = sparse.random_array((2000, 12_000), density=0.001, rng=0, format="csr")
    X = sparse.hstack(
        [X, sparse.csr_array(FRAME.x.to_numpy().take(range(2000), mode="wrap")[:, None])], "csr"
    )
    y = draw(X @ np.resize([3.0, -3.0], X.shape[1]))
    batches = fl.Batches(lambda: [(X[:700], y[:700]), (X[700:], y[700:])])
    np.testing.assert_allclose(
        fl.fit(batches, **penalty).coef, fl.fit(X, y, **penalty).coef, atol=1e-4
    )


@pytest.mark.parametrize("weights", [None, "copies"])
def test_the_methods_that_take_rows(backend, parts, weights):
    frame = FRAME.assign(
        copies=1 + FRAME.region, flag=FRAME.member * 1, y=FRAME.y.where(FRAME.x < 2)
    )
    options = {"weights": weights, "weight_type": weights and "frequency", "missing": "drop"}
    model = fl.fit("y ~ bs(x, df=4) + flag + I(city == 'Lima') * age", frame, **options)
    for method in (
        lambda d: model.margins(d, at={"age": [30, 50]}, by=["grade", "region"]),
        lambda d: model.marginal_effects(d, by="day"),
        lambda d: model.marginal_effects(d, variables=["flag", "city"], scale="ratio"),
        lambda d: model.anova(d),
        lambda d: pd.DataFrame([model.score(d)]),
    ):
        pd.testing.assert_frame_equal(method(parts(frame)), method(frame), rtol=1e-5, atol=1e-8)


def test_the_methods_with_a_line_for_each_row_or_term(backend):
    frame = FRAME.assign(x=FRAME.x.where((FRAME.index < 300) | (FRAME.index > 700)))
    model = fl.fit("y ~ x + city", frame, missing="drop")
    for method in model.diagnostics, model.design_matrix, model.profile_conf_int:
        np.testing.assert_allclose(method(pieces(frame, 300)), method(frame), 1e-6)


def test_margins_and_scores_of_several_levels(parts):
    model = fl.fit("rating ~ x + city", FRAME, ordinal=True)
    pd.testing.assert_frame_equal(
        model.marginal_effects(parts(FRAME)), model.marginal_effects(FRAME)
    )
    assert model.score(parts(FRAME)) == pytest.approx(model.score(FRAME))


def test_on_a_cluster_of_processes():
    formula, lazy = "y ~ bs(x, df=4) + scale(pay) + city", dd.from_pandas(FRAME, npartitions=20)
    expected = fl.fit(formula, FRAME, cluster="firm")
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        assert_same(model := fl.fit(formula, lazy, cluster="firm"), expected)
        assert model.score(lazy) == pytest.approx(expected.score(FRAME), abs=1e-6)
        np.testing.assert_allclose(
            model.margins(lazy, by="city"), expected.margins(FRAME, by="city"), 1e-4, 1e-12
        )


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x", {"conditional": "firm"}, "Collect the columns"),
        ("y ~ x", {"absorb": "firm"}, "Collect the columns"),
        ("y ~ I(x / x.skew())", {}, "cannot be run part by part"),
        ("y ~ poly(region, 4)", {}, "distinct values"),
        ("y ~ x", {"strata": "city", "cluster": "city"}, "only one sampling unit.*'Cairo'"),
    ],
)
def test_what_is_refused(formula, options, cause):
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match=cause):
        fl.fit(formula, pieces(FRAME, 400), **options)


def test_a_factor_of_floats_with_two_widths_is_refused():
    batches = fl.Batches(lambda: [FRAME[:700], FRAME[700:].astype({"share": "f4"})])
    assert fl.fit("y ~ share", batches).converged
    with pytest.raises(ValueError, match="one width"):
        fl.fit("y ~ C(share)", batches)


def test_a_label_that_dask_cannot_give_is_nan():
    rows = dd.from_pandas(FRAME[:4].assign(city=["Oslo", "Oslo", "Pisa", "Oslo"]), npartitions=2)
    labels = fl.fit("member ~ city", FRAME).predict(rows, unseen="nan").compute()
    assert pd.isna(labels).tolist() == [False, False, True, False]
