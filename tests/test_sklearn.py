import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastlogit as fl
from fastlogit.sklearn import LogisticRegression, LogisticRegressionCV
from support import base, several

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]
TIGHT = {"tol": 1e-11, "max_iter": 100_000}


@parametrize_with_checks([LogisticRegression(), LogisticRegressionCV(Cs=3, cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "newton-cholesky"},
        {"solver": "newton-cg", "C": np.inf, "class_weight": "balanced"},
        {"solver": "newton-cg", "C": 0.05, "fit_intercept": False, "class_weight": {"a": 3}},
        {"solver": "saga", "C": 0.2, "l1_ratio": 1},
        {"solver": "saga", "C": 0.2, "l1_ratio": 0.4},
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


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "neg_log_loss", "use_legacy_attributes": False, "l1_ratios": [0.0]},
        {"scoring": "balanced_accuracy", "refit": False, "class_weight": "balanced"},
        {
            "scoring": "neg_log_loss",
            "l1_ratios": [0.1, 0.9],
            "solver": "saga",
            "fit_intercept": False,
        },
    ],
    ids=str,
)
def test_cross_validation_agrees_with_scikit_learn(classes, options):
    X, y = several(150, classes=classes)
    X, options = (
        X - X.mean(axis=0),
        {"Cs": [0.05, 0.3, 2], "cv": 3, "solver": "newton-cg"} | options,
    )
    weights = np.linspace(0.5, 2, 150)
    ours = LogisticRegressionCV(**options).fit(X, y, weights)
    theirs = linear_model.LogisticRegressionCV(**options, **TIGHT).fit(X, y, weights)
    for name in "coef_", "intercept_", "C_", "Cs_", "scores_", "coefs_paths_":
        found, expected = getattr(ours, name), getattr(theirs, name)
        if isinstance(expected, dict):
            assert list(found) == list(expected)
            found, expected = list(found.values()), list(expected.values())
        np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)
    np.testing.assert_array_equal(ours.l1_ratio_, theirs.l1_ratio_)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1}),
        ({"penalty": None}, {"C": np.inf}),
    ],
)
def test_the_older_penalty_argument(old, new):
    X, y = base(100)
    np.testing.assert_array_equal(
        LogisticRegression(**old).fit(X, y).coef_, LogisticRegression(**new).fit(X, y).coef_
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_separated_data_warn_and_stay_finite(classes):
    X, _ = base(200)
    y = np.digitize(X[:, 0], [0, 1][: classes - 1])
    with pytest.warns(fl.SeparationWarning):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.score(X, y) == 1


def test_more_features_than_rows_without_a_penalty():
    X, y = base(20, 60)
    with pytest.warns(fl.CollinearityWarning, match="too many features"):
        assert LogisticRegression(C=np.inf).fit(X, y).score(X, y) == 1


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
    np.testing.assert_allclose(ours.scores_[1], theirs.scores_[1], rtol=1e-6)


@pytest.mark.parametrize(("classes", "expected"), [(2, -1), (3, -1.5)])
def test_folds_that_lack_a_class(classes, expected):
    """Each fold is tested on the one class that it never saw, and gives it no probability."""
    X, y = np.arange(2 * classes)[:, None], np.arange(classes).repeat(2)
    model = LogisticRegressionCV(Cs=[1e-9], cv=KFold(classes), scoring="neg_brier_score").fit(X, y)
    np.testing.assert_allclose(model.scores_[1], expected, rtol=1e-6)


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
    ours, theirs = (LogisticRegressionCV(Cs=4, scoring=s).fit(X, y).scores_[1] for s in scorings)
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)
