"""Lasso, elastic net, wide data and paths."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import fastlogit as fl
from support import base, draw, people, reference

pytestmark = pytest.mark.usefixtures("backend")


def assert_optimal(
    coef,
    X,
    y,
    l1=0,
    l2=0,
    weights=1.0,
    offset=0,
    penalty_factor=1,
    standardize=False,
    intercept=True,
):
    """The optimality conditions, in units of each gradient's own standard error."""
    X, weights = sparse.csr_array(X), np.broadcast_to(weights, len(y))
    slopes, squares = coef[intercept:], weights @ X**2
    residual = weights * (y - expit(X @ slopes + coef[0] * intercept + offset))
    spread = (
        np.sqrt(squares / weights.sum() - (weights @ X / weights.sum()) ** 2) if standardize else 1
    )
    pull, bound = (
        residual @ X - l2 * penalty_factor * spread**2 * slopes,
        l1 * penalty_factor * spread,
    )
    excess = np.where(
        slopes == 0, np.maximum(np.abs(pull) - bound, 0), pull - bound * np.sign(slopes)
    )
    assert (np.abs(excess) <= 1e-3 * np.sqrt(squares) + 1e-12).all()
    assert not intercept or abs(residual.sum()) < 1e-3 * np.sqrt(weights.sum())


@pytest.mark.parametrize("seed", range(30))
def test_optimality_over_storages_and_options(seed):
    rng = np.random.default_rng(seed)
    rows, width = [(200, 12), (40_000, 9), (60, 150), (80, 2500), (3000, 2200)][seed % 5]
    X, y = base(rows, width, seed)
    X[:, 1:] += 2 * X[:, :-1]
    X *= 10 ** rng.uniform(-2, 2, width) * (rng.random(X.shape) < (0.02 if rows == 3000 else 0.6))
    options = {
        "l2": rng.uniform(0.1, 5),
        "weights": rng.uniform(0, 2, rows),
        "offset": rng.normal(size=rows),
        "penalty_factor": rng.uniform(0.5, 2, width) * (np.arange(width) > 0),
        "standardize": True,
        "intercept": False,
    }
    options = {name: value for name, value in options.items() if rng.random() < 0.5}
    if "l2" not in options or seed % 3:
        options["l1"] = rng.uniform(0.1, 0.5) * np.sqrt(rows)
    held = [np.asarray, np.asfortranarray, sparse.csr_array, pd.DataFrame][seed % 4](X)
    model = fl.fit(held, y, **options)
    assert model.converged
    assert_optimal(model.coef, X, y, **options)


def test_zeros_are_exact(xy):
    X, y = xy
    model = fl.fit(X, y, l1=0.1 * len(y))
    assert model.coef[1] > 0 == model.coef[3]
    assert (model.l1, model.l2) == (0.1 * len(y), 0)
    assert not fl.fit(X, y, l1=len(y)).coef[1:].any()


def test_duplicates_raw_years_and_separation(xy):
    X, y = xy
    year = np.round(2000 + 2 * X[:, 0])
    X = np.column_stack([X[:, 1:], X[:, 1], year, year**2, y * (X[:, 2] > 3), np.ones(len(y))])
    model = fl.fit(X, y, l1=0.01)
    assert_optimal(model.coef, X, y, l1=0.01)


def test_a_thousand_rows_by_a_million_columns():
    rng = np.random.default_rng(0)
    where = np.arange(1000).repeat(50), (10**6 * rng.random(50_000) ** 5).astype(int)
    X = sparse.csr_array((np.ones(50_000), where), (1000, 10**6))
    y = draw(X @ rng.normal(size=10**6) / 3)
    for options in {"l2": 1}, {"l1": 0.3}:
        tracemalloc.start()
        model = fl.fit(X, y, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 400e6
        assert_optimal(model.coef, X, y, **options)
    assert "further terms" in model.summary()


def test_many_levels_beside_numbers():
    frame = people(8000).assign(shop=pd.Categorical(np.arange(8000) % 2500))
    dummies = pd.get_dummies(
        frame.drop(columns="bought"), drop_first=True, dtype=float, sparse=True
    )
    for options in {"l2": 2}, {"l1": 1.5}, {"l1": 0.2}:
        model = fl.fit(frame, "bought", **options)
        names = [term.replace("[T.", "_").rstrip("]") for term in model.terms[1:]]
        assert_optimal(
            model.coef,
            dummies[names].to_numpy(float),
            (frame.bought == "yes").to_numpy(),
            **options,
        )


def test_penalty_factors_by_name_or_by_column():
    frame = people(300)
    expected = fl.fit(frame, "bought", l1=9, penalty_factor=[1, 0, 0, 1, 1]).coef
    for factors in {"city": 0}, [1, 0, 1, 1]:
        np.testing.assert_array_equal(
            fl.fit(frame, "bought", l1=9, penalty_factor=factors).coef, expected
        )
    with pytest.raises(ValueError, match="penalty_factor needs 5"):
        fl.fit(frame, "bought", l1=9, penalty_factor=[1, -1])


def test_free_terms_must_have_an_optimum():
    X, y = base(100)
    with pytest.raises(ValueError, match="separate the classes: 'x4'"):
        fl.fit(np.column_stack([X, y * (X[:, 0] > 1)]), y, l2=1, penalty_factor=[1, 1, 1, 1, 0])
    with pytest.raises(ValueError, match="collinear: 'x4'"):
        fl.fit(np.column_stack([X, X[:, 0]]), y, l1=1, penalty_factor=[0, 1, 1, 1, 0])


@pytest.mark.parametrize("shape", [(300, 8), (30_000, 40), (100, 2500)], ids=str)
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_every_fit_on_a_path_is_optimal(shape, l1_ratio):
    X, y = base(*shape)
    path = fl.fit_path(X, y, l1_ratio=l1_ratio, strengths=8)
    assert path.coef.shape == (8, shape[1] + 1)
    assert l1_ratio == 0 or (not path.coef[0, 1:].any() and path.coef[1, 1:].any())
    for s, coef in zip(path.strengths, path.coef, strict=True):
        assert_optimal(coef, X, y, s * l1_ratio, s * (1 - l1_ratio), standardize=True)


def test_strengths_keep_their_order_and_may_be_zero():
    X, y = base(200)
    path = fl.fit_path(X, y, strengths=[1, 0, 9], standardize=False)
    np.testing.assert_allclose(
        path.coef,
        [fl.fit(X, y, l1=1).coef, reference(X, y).coef, fl.fit(X, y, l1=9).coef],
        atol=1e-8,
    )


def test_cross_validation_equals_refitting_each_fold():
    X, y = base(300, 10)
    weights, fold = 1 + np.arange(300) % 4, np.arange(300) % 3
    pairs = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(3)]
    path = fl.fit_path(X, y, weights=weights, strengths=12, cv=pairs)
    losses, sizes = np.zeros((3, 12)), [weights[test].sum() for _, test in pairs]
    for (k, j), _ in np.ndenumerate(losses):
        train, test = pairs[k]
        l1 = path.strengths[j] * weights[train].sum() / weights.sum()
        model = fl.fit(X[train], y[train], weights=weights[train], l1=l1, standardize=True)
        losses[k, j] = fl.log_loss(y[test], model.predict_proba(X[test]), weights=weights[test])
    np.testing.assert_allclose(path.cv_loss, np.average(losses, 0, sizes))
    np.testing.assert_allclose(
        path.cv_se, np.sqrt(np.average((losses - path.cv_loss) ** 2, 0, sizes) / 2), rtol=1e-5
    )
    best = path.cv_loss.argmin()
    np.testing.assert_array_equal(path.best.coef, path.coef[best])
    assert (
        path.best_1se.l1
        == path.strengths[path.cv_loss <= path.cv_loss[best] + path.cv_se[best]].max()
    )
    copies = fold.repeat(weights)
    expanded = fl.fit_path(
        X.repeat(weights, 0),
        y.repeat(weights),
        strengths=12,
        cv=[(copies != k, copies == k) for k in range(3)],
    )
    np.testing.assert_allclose(expanded.cv_loss, path.cv_loss)


def test_folds_are_seeded_and_keep_clusters_whole():
    X, y = base(60, 30)
    X, y, cluster = X.repeat(5, 0), y.repeat(5), np.arange(60).repeat(5)
    leaky, whole = (fl.fit_path(X, y, strengths=8, cv=5, cluster=c) for c in (None, cluster))
    assert leaky.cv_loss[-1] < 0.3 < 1 < whole.cv_loss[-1]
    np.testing.assert_array_equal(fl.fit_path(X, y, strengths=8, cv=5).cv_loss, leaky.cv_loss)
    assert (fl.fit_path(X, y, strengths=8, cv=5, seed=1).cv_loss != leaky.cv_loss).any()


def test_a_path_from_a_formula_shows_progress(capsys):
    path = fl.fit_path("bought ~ age * city", people(300), strengths=5, cv=3, progress=True)
    assert path.best.predict(people(4)).shape == (4,)
    assert "/20" in capsys.readouterr().err


@pytest.mark.parametrize(
    "option",
    [
        {"l1_ratio": 2},
        {"strengths": [-1]},
        {"strengths": 0},
        {"cv": 1},
        {"cv": 999},
        {"cv": [([0, 500], [1])]},
    ],
)
def test_a_bad_path_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        fl.fit_path(*base(100), **option)


@pytest.mark.parametrize("options", [{"l2": 1}, {"l2": 1e-6}, {"l1": 1}], ids=str)
@pytest.mark.parametrize("kind", ["time", "year and square", "near twins"])
def test_raw_columns_beside_many_dummies(kind, options):
    """As a one-hot encoder with passed-through columns gives. Conjugate gradients would stop
    short here, and the same columns as an array get a factored Hessian."""
    X, y = base(4000)
    year = np.round(2005 + 5 * X[:, 0])
    raw = {
        "time": [1.7e9 + 1e3 * X[:, 0]],
        "year and square": [year, year**2],
        "near twins": [X[:, 1], X[:, 1] + 1e-5 * X[:, 0]],
    }[kind]
    dummies = np.eye(400)[np.arange(4000) % 400]
    X = np.column_stack([dummies[:, :7], *raw, dummies[:, 7:]])
    model, direct = fl.fit(sparse.csr_array(X), y, **options), fl.fit(X, y, **options)
    assert model.converged
    assert abs(model.history.loss[-1] - direct.history.loss[-1]) < 1e-11
    np.testing.assert_allclose(model.predict_proba(X), direct.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("options", [{"l2": 1}, {"l1": 0.3}], ids=str)
@pytest.mark.parametrize("sentinel", [1e9, 1e12])
@pytest.mark.parametrize("levels", [5, 400, 2500])
def test_a_sentinel_on_the_right_side_changes_nothing(levels, sentinel, options):
    X, y = base(5000)
    frame = pd.DataFrame({"x": X[:, 0], "y": y, "g": pd.Categorical(np.arange(5000) % levels)})
    marked = pd.concat([frame, frame[frame.y == 1][:3].assign(x=sentinel)])
    model = fl.fit(marked, "y", **options)
    assert model.converged
    np.testing.assert_allclose(model.coef[1], fl.fit(frame, "y", **options).coef[1], rtol=1e-5)


@pytest.mark.parametrize("l2", [1, 1e-6])
def test_two_close_times_among_more_columns_than_rows(l2):
    rng = np.random.default_rng(0)
    X, length = (rng.random((150, 200)) < 0.05) * 1.0, rng.exponential(3600, 150)
    X[:, 0] = 1.7e9 + 3e7 * rng.random(150)
    X[:, 1], y = X[:, 0] + length, draw(length / 3600 - 1)
    model = fl.fit(X, y, l2=l2, intercept=False)
    answer = reference(X, y, l2=l2, intercept=False)
    np.testing.assert_allclose(model.decision_function(X), X @ answer.coef, atol=1e-4)


@pytest.mark.parametrize("rows", [200, 30_000])
@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("sentinel", [1e5, 1e8, 1e9, 1e11])
def test_a_path_crosses_the_tail_of_a_sentinel(rows, l1_ratio, sentinel):
    """While the penalty is strong, the sentinel's row alone gives its column curvature."""
    X, y = base(rows, 12)
    options = {"strengths": np.geomspace(rows, 1e-3, 6), "standardize": False, "l1_ratio": l1_ratio}
    marked = np.vstack([X, X[:1]])
    marked[-1, 0] = sentinel
    path = fl.fit_path(marked, np.append(y, 1), **options)
    assert path.converged
    np.testing.assert_allclose(path.coef[2:], fl.fit_path(X, y, **options).coef[2:], atol=1e-4)


def test_a_sentinel_on_the_wrong_side_under_a_lasso():
    X, y = base(35_000, 30)
    X[np.flatnonzero(y == 0)[0], 0] = 1e8
    model = fl.fit(X, y, l1=1e-9, l2=1)
    assert model.converged
    np.testing.assert_allclose(model.coef, reference(X, y, l2=1).coef, atol=1e-5)


def test_a_ridge_path_on_collinear_columns(xy):
    X, y = xy
    X = np.column_stack([X, 2 * X[:, 0]]) * 1e8
    path = fl.fit_path(X, y, l1_ratio=0, strengths=[1, 1e-3], standardize=False)
    shares = reference(X[:, :-1], y).coef[1] * np.array([1, 2]) / 5
    np.testing.assert_allclose(path.coef[:, [1, -1]], [shares, shares], rtol=1e-4)


def test_standardizing_a_distant_column_without_an_intercept():
    X, y = base(500)
    X[:, 1] += 1e7
    spread = X.std(axis=0)
    model = fl.fit(X, y, l2=1e16, intercept=False, standardize=True)
    np.testing.assert_allclose(
        model.coef, fl.fit(X / spread, y, l2=1e16, intercept=False).coef / spread, rtol=1e-7
    )


def test_a_quick_descent_does_not_end_on_the_tail_of_a_sentinel():
    X, y = base(150, 3, seed=4)
    X[0, 2], y[0] = 1e9, 0
    path = fl.fit_path(X, y, strengths=np.geomspace(100, 1e-3, 6), standardize=False)
    alone = [fl.fit(X, y, l1=l1, tol=1e-9).coef for l1 in path.strengths]
    np.testing.assert_allclose(path.coef, alone, atol=1e-4)
