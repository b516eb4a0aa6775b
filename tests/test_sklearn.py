import base64
import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback._testing.callbacks import RecordingCallback
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastlogit as fl
from fastlogit.sklearn import LogisticRegression, LogisticRegressionCV
from support import base, several

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.filterwarnings("error::FutureWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning:sklearn"),
]
TIGHT = {"tol": 1e-11, "max_iter": 100_000}
BOTH = [LogisticRegression(), LogisticRegressionCV(alphas=[3, 1], cv=3, scoring="neg_log_loss")]
STORED = json.loads((Path(__file__).parent / "data" / "estimators_v1.json").read_text())


def assert_same(found, expected, atol):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    np.testing.assert_allclose(found, expected, atol=atol, strict=True)


@parametrize_with_checks([LogisticRegression(), LogisticRegressionCV(alphas=3, cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "newton-cholesky"},
        {"solver": "newton-cg", "alpha": 0, "class_weight": "balanced"},
        {"solver": "newton-cg", "C": 0.05, "fit_intercept": False, "class_weight": {"a": 3}},
        {"solver": "saga", "C": 0.2, "l1_ratio": 1},
        {"alpha": 5, "l1_ratio": 0.4},
    ],
    ids=str,
)
def test_agrees_with_scikit_learn(classes, options):
    X, y = several(200, classes=classes)
    X, y, weights = X - X.mean(axis=0), np.array(list("abc"))[y], np.linspace(0.5, 2, 200)
    theirs = linear_model.LogisticRegression(**options, **TIGHT).fit(X, y, weights)
    for held in X, sparse.csr_array(X), pd.DataFrame(X):
        ours = LogisticRegression(**options, tol=0.1, max_iter=1).fit(held, y, weights)
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
        for method in "decision_function", "predict_proba", "predict_log_proba":
            np.testing.assert_allclose(
                getattr(ours, method)(held), getattr(theirs, method)(X), atol=1e-5
            )
        np.testing.assert_array_equal(ours.predict(held), theirs.predict(X))
        assert ours.solver_ == theirs.solver_


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"alphas": 3},
        {"Cs": [0.05, 0.3, 2], "scoring": "neg_log_loss", "refit": False},
        {"alphas": [20, 3, 0], "scoring": "neg_brier_score", "class_weight": {1: 3}},
        {"alphas": [20, 3], "scoring": "roc_auc_ovr", "refit": False, "class_weight": "balanced"},
        {"Cs": 2, "scoring": "f1_weighted", "fit_intercept": False},
        {"alphas": [5, 3, 1], "l1_ratios": [0.1, 0.9], "scoring": "neg_log_loss", "solver": "auto"},
        {
            "alphas": [5, 3, 1],
            "l1_ratios": [0, 0.5],
            "use_legacy_attributes": True,
            "solver": "auto",
        },
    ],
    ids=str,
)
def test_cross_validation_agrees_with_scikit_learn(classes, options):
    X, y = several(150, classes=classes)
    X, y, weights = X - X.mean(axis=0), y + 1, np.linspace(0.5, 2, 150)
    options = {"cv": 3, "solver": "newton-cg"} | options
    if options.get("scoring") == "f1_weighted" and classes == 2:
        options["scoring"] = "f1"
    ours = LogisticRegressionCV(**options, tol=1e-9).fit(X, y, weights)
    theirs = linear_model.LogisticRegressionCV(**options, **TIGHT).fit(X, y, weights)
    assert vars(ours).keys() == vars(theirs).keys()
    for name in "coef_", "intercept_", "alpha_", "alphas_", "l1_ratio_", "scores_", "coefs_paths_":
        assert_same(getattr(ours, name), getattr(theirs, name), atol=1e-5)
    assert_same(ours.C_, theirs._C_, atol=0)
    assert_same(ours.Cs_, theirs._Cs_, atol=0)
    assert (ours.solver_, ours.n_iter_.shape) == (theirs.solver_, theirs.n_iter_.shape)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.parametrize("ours", BOTH, ids=["one", "cv"])
def test_is_scikit_learns_class(ours):
    theirs = getattr(linear_model, type(ours).__name__)
    assert isinstance(ours, theirs) and isinstance(ours, linear_model.LogisticRegression)
    assert type(ours)().get_params() == theirs().get_params()
    assert not get_tags(ours).array_api_support


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(alpha=2, C=2), "not both"),
        (LogisticRegression(alpha=-1), "'alpha' parameter"),
        (LogisticRegression(class_weight={0: -1}), "class_weight must be finite and not negative"),
        (LogisticRegression(class_weight={0: 0, 1: 0}), "class_weight leaves every weight zero"),
        (LogisticRegressionCV(alphas=[1], Cs=[1]), "not both"),
        (LogisticRegressionCV(alphas=[1, np.nan]), "alphas must be"),
        (LogisticRegressionCV(Cs=[0]), "Cs must be"),
        (LogisticRegressionCV(l1_ratios=[]), "l1_ratios must be"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*base(50))


@pytest.mark.parametrize("model", BOTH, ids=["one", "cv"])
@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_bad_weights(model, bad):
    with pytest.raises(ValueError, match=f"sample_weight must be finite .* holds {bad}"):
        clone(model).fit(*base(50), [1] * 49 + [bad])


def test_liblinear_warns_that_the_intercept_is_free():
    with pytest.warns(FutureWarning, match="intercept") as caught:
        LogisticRegression(solver="liblinear", intercept_scaling=5).fit(*base(50))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("classes", [2, 3])
def test_separated_data_warn_and_stay_finite(classes):
    X, _ = base(200)
    y = np.digitize(X[:, 0], [0, 1][: classes - 1])
    with pytest.warns(fl.SeparationWarning):
        model = LogisticRegression(alpha=0).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.score(X, y) == 1


def test_more_features_than_rows_without_a_penalty():
    X, y = base(20, 60)
    with pytest.warns(fl.CollinearityWarning, match="too many features"):
        assert LogisticRegression(alpha=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("C", [1, np.inf])
def test_warm_start(classes, C):
    X, y = several(200, classes=classes)
    model = LogisticRegression(C=C, warm_start=True)
    first = model.fit(X, y).coef_
    assert model.fit(X, y).n_iter_ == [1]
    np.testing.assert_allclose(model.coef_, first, atol=1e-7)


def test_in_meta_estimators():
    X, y = base(400)
    grid = {"logisticregression__C": [1e-5, 1]}
    search = GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), grid, n_jobs=2)
    assert search.fit(X, y).best_params_ == {"logisticregression__C": 1}
    assert CalibratedClassifierCV(LogisticRegression()).fit(X, y).score(X, y) > 0.65
    chosen = SelectFromModel(LogisticRegression(l1_ratio=1, C=0.02)).fit(X, y).get_support()
    assert chosen.tolist()[::2] == [True, False]


def test_joblib_workers_share_the_cores():
    from joblib import Parallel, cpu_count, delayed

    infos = Parallel(n_jobs=2)(delayed(fl.build_info)() for _ in range(2))
    assert all(info["threads"] <= max(cpu_count() // 2, 1) for info in infos)


def test_metadata_routing():
    X, y = base(200)
    extras = {"sample_weight": np.linspace(0.5, 2, 200), "groups": np.arange(200) % 7}
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("roc_auc").set_score_request(sample_weight=True)
        ours, theirs = (
            kind(Cs=3, cv=GroupKFold(3), scoring=scorer, tol=1e-10).fit(X, y, **extras)
            for kind in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
        )
    np.testing.assert_allclose(ours.scores_, theirs.scores_, rtol=1e-6)


@pytest.mark.parametrize(("classes", "expected"), [(2, -1), (3, -1.5)])
def test_folds_that_lack_a_class(classes, expected):
    """Each fold is tested on the one class that it never saw, and gives it no probability."""
    X, y = np.arange(2 * classes)[:, None], np.arange(classes).repeat(2)
    model = LogisticRegressionCV(Cs=[1e-9], cv=KFold(classes), scoring="neg_brier_score").fit(X, y)
    np.testing.assert_allclose(model.scores_, expected, rtol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_raw_column_within_a_sparse_matrix(intercept):
    X, y = base(2000)
    X *= np.random.default_rng(0).random(X.shape) < 0.2
    X[:, 2] += 2000
    for estimator in LogisticRegression, LogisticRegressionCV:
        held, plain = (
            estimator(fit_intercept=intercept).fit(A, y) for A in (sparse.csr_array(X), X)
        )
        np.testing.assert_allclose(held.coef_, plain.coef_, atol=1e-6)


@pytest.mark.parametrize("data", [base, several])
def test_an_outlier_is_scored_as_by_scikit_learn(data):
    X, y = data(300)
    X[np.unique(y, return_index=True)[1][0], 0] = 99_999
    scorings = "neg_log_loss", get_scorer("neg_log_loss")
    ours, theirs = (LogisticRegressionCV(Cs=4, scoring=s).fit(X, y).scores_ for s in scorings)
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("name", ["alpha", "C"])
def test_a_scorer_sees_the_penalty_that_it_scores(name):
    seen = []

    def scoring(model, X, y):
        seen.append((model.l1_ratio, getattr(model, name), model.fit_intercept))
        return model.score(X, y)

    options = {"l1_ratios": [0, 0.5], "fit_intercept": False, "class_weight": "balanced"}
    LogisticRegressionCV(**{f"{name}s": [4, 2]}, cv=2, scoring=scoring, **options).fit(*base(60))
    assert seen == [(ratio, strength, False) for ratio in (0, 0.5) for strength in (4, 2)] * 2


def test_a_scorer_may_name_a_label():
    X, y = base(100)
    named = LogisticRegressionCV(alphas=2, scoring=make_scorer(f1_score, pos_label="a"))
    plain = LogisticRegressionCV(alphas=2, scoring="f1").fit(X, y)
    np.testing.assert_array_equal(named.fit(X, np.where(y, "a", "b")).scores_, plain.scores_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", BOTH, ids=["one", "cv"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("by_class", [(0, 1), (2, 0), (0, 1, 0), (1, 0, 2), (0, 1, 1, 1)], ids=str)
def test_weights_that_leave_out_classes(model, intercept, by_class):
    X, y = several(120, classes=len(by_class))
    weights = np.take(by_class, y)
    ours = clone(model).set_params(fit_intercept=intercept)
    found = ours.fit(X, y, weights).predict_proba(X)
    theirs = linear_model.LogisticRegression(
        alpha=getattr(ours, "alpha_", 1), fit_intercept=intercept, solver="newton-cg", **TIGHT
    )
    np.testing.assert_allclose(found, theirs.fit(X, y, weights).predict_proba(X), atol=1e-5)
    ours.set_params(class_weight=dict(enumerate(by_class))).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), found)


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize(
    "scoring", ["neg_log_loss", get_scorer("neg_log_loss")], ids=["own", "its"]
)
def test_a_fold_without_weight_has_no_say(refit, scoring):
    X, y = base(150)
    weights = np.arange(150) >= 50
    model = LogisticRegressionCV(alphas=[1e6, 1], cv=KFold(3), scoring=scoring, refit=refit)
    assert model.fit(X, y, weights).alpha_ == 1
    assert np.isnan(model.scores_).all(axis=(1, 2)).tolist() == [True, False, False]


def test_bagging_with_a_rare_class():
    X, y = base(30)[0], np.arange(30) == 0
    ours, theirs = (
        BaggingClassifier(model, random_state=0).fit(X, y)
        for model in (LogisticRegression(), linear_model.LogisticRegression(**TIGHT))
    )
    assert any(0 not in rows for rows in ours.estimators_samples_)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


def test_more_than_a_thousand_classes():
    X, y = base(2002, 2)[0], np.arange(2002) // 2
    ours = LogisticRegression().fit(X, y)
    residuals = ours.predict_proba(X) - (y[:, None] == np.arange(1001))
    np.testing.assert_allclose(residuals.T @ X + ours.coef_, 0, atol=1e-4)  # The gradient.


def unaligned(values):
    held = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    held[...] = values
    return held


def unaligned_entries(values):
    if values.ndim == 1:
        return values
    matrix = sparse.csr_array(values)
    matrix.data, matrix.indices = unaligned(matrix.data), unaligned(matrix.indices)
    return matrix


def in_pandas(convert):
    return lambda values: convert((pd.DataFrame if values.ndim == 2 else pd.Series)(values))


HOLDERS = {
    "big-endian": lambda values: values.astype(values.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "unaligned entries": unaligned_entries,
    "backwards": lambda values: values[::-1].copy()[::-1],
    "objects": lambda values: values.astype(object) if values.dtype == float else values,
    "dok": lambda values: sparse.dok_array(values) if values.ndim == 2 else values,
    "xarray": lambda values: pytest.importorskip("xarray").DataArray(values),
    "nullable": in_pandas(lambda held: held.convert_dtypes()),
    "sparse columns": in_pandas(lambda held: held.astype(pd.SparseDtype(float, 0))),
    "sparse columns of ones": in_pandas(lambda held: held.astype(pd.SparseDtype(float, 1))),
}


@pytest.mark.parametrize("model", BOTH, ids=["one", "cv"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("holder", HOLDERS)
def test_data_as_people_hold_it(model, classes, holder):
    X, y = several(90, classes=classes)
    X, weights, hold = X.round().clip(0), np.linspace(0.5, 2, 90), HOLDERS[holder]
    held = clone(model).fit(hold(X), hold(y), hold(weights))
    expected = clone(model).fit(X, y, weights).predict_proba(X)
    np.testing.assert_allclose(held.predict_proba(hold(X)), expected, atol=1e-7)


def test_sparse_columns_stay_sparse():
    X = sparse.eye_array(3000, 500, dtype=bool)
    frame, y = pd.DataFrame.sparse.from_spmatrix(X), np.arange(3000) % 3 == 0
    expected = LogisticRegression().fit(X, y).coef_
    tracemalloc.start()
    found = LogisticRegression().fit(frame, y).coef_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frame.size  # A byte for each cell.
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("hold", [np.ma.masked_invalid, sparse.csr_array, HOLDERS["nullable"]])
def test_missing_values_are_refused(hold):
    X, y = base(50)
    model = LogisticRegression().fit(X, y)
    X[3, 1] = np.nan
    for weights in None, y:
        with pytest.raises(ValueError, match="Input X contains NaN"):
            LogisticRegression().fit(hold(X), y, weights)
    with pytest.raises(ValueError, match="Input X contains NaN"):
        model.predict(hold(X))


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize("columns", [[], [70_000, 5, 5, 2**18 - 1]])
def test_a_sparse_row_reads_only_its_own_coefficients(blocks, columns):
    ours, theirs = LogisticRegression(), linear_model.LogisticRegression()
    coef = np.random.default_rng(0).normal(size=(blocks, 2**18))
    for model in ours, theirs:
        model.coef_, model.intercept_, model.classes_ = coef, coef[:, 0], np.arange(max(blocks, 2))
    row = sparse.csr_array((np.arange(len(columns)) + 0.5, columns, [0, len(columns)]), (1, 2**18))
    np.testing.assert_allclose(ours.predict_proba(row), theirs.predict_proba(row))
    tracemalloc.start()
    ours.predict_proba(row)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    np.testing.assert_allclose(ours.sparsify().predict_proba(row), theirs.predict_proba(row))


@pytest.mark.parametrize("model", BOTH, ids=["one", "cv"])
@pytest.mark.parametrize("routing", [False, True])
def test_callbacks_are_called_around_the_fit(model, routing):
    callback = RecordingCallback()
    with pytest.warns(UserWarning, match="not at each iteration"):
        model = clone(model).set_callbacks(callback)
    with sklearn.config_context(enable_metadata_routing=routing):
        model.fit(*base(50))
    called = [entry["name"] for entry in callback.record]
    assert called == ["setup", "on_fit_task_begin", "on_fit_task_end", "teardown"]


@pytest.mark.parametrize("case", STORED, ids=lambda case: case["made_as"])
def test_stored_estimators(case):
    X, y = several(60, 3, case["classes"])
    model = pickle.loads(base64.b64decode(case["pickle"]))
    for name, expected in case["attributes"].items():
        found = getattr(model, name)
        found = list(found.values()) if isinstance(found, dict) else found
        assert np.asarray(found).tolist() == expected
    if isinstance(model, LogisticRegressionCV):
        np.testing.assert_allclose(model.alpha_ * model.C_, 1)
    refitted = clone(model).fit(X, y)
    assert vars(model).keys() == vars(refitted).keys()
    assert type(getattr(model, "scores_", 0)) is type(getattr(refitted, "scores_", 0))
    for same in model, pickle.loads(pickle.dumps(model)), refitted:
        np.testing.assert_allclose(same.predict_proba(X[:3]), case["probabilities"], atol=1e-7)
