"""One row at a time, levels that the fit did not see, and scikit-learn's own class."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

import fastlogit as fl
from served import FRAME, MODELS, NEW, model_number
from support import base, pieces, several
from tables import quietly

METHODS = ("predict_proba", "decision_function", "predict")


@pytest.mark.parametrize("k", range(len(MODELS)))
def test_a_dict_gives_what_its_row_gives_among_others_and_from_json(k):
    model, rows = model_number(k), pd.concat([NEW[:25], FRAME[:25]], ignore_index=True)
    stored = fl.Fit.from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False)))
    for name in METHODS:
        alone = [getattr(stored, name)(row) for row in rows.to_dict("records")]
        np.testing.assert_allclose(np.concatenate(alone), getattr(model, name)(rows), 1e-10, 1e-12)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_one_row_of_an_array(classes, dtype):
    X, y = several(300, classes=classes)
    X = X.astype(dtype)
    for model in fl.fit(X, y, multinomial=classes > 2), fl.sklearn.LogisticRegression().fit(X, y):
        for method in (getattr(model, name) for name in METHODS):
            np.testing.assert_allclose(method(X[:1]), method(X)[:1], 1e-12, strict=True)
        with pytest.raises(ValueError, match="inf"):
            model.predict_proba(np.array([[np.inf, -np.inf, 0, 0]]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": None}, "missing"),
        ({"x": np.nan}, "missing"),
        ({"city": "Pisa"}, "does not know"),
        ({"member": 2}, "booleans"),
        ({"age": "old"}, "numbers"),
    ],
)
def test_one_bad_row(change, cause):
    with pytest.raises(ValueError, match=cause):
        model_number(0).predict_proba(
            {"age": 30, "x": 1.0, "city": "Oslo", "member": True} | change
        )


@pytest.mark.parametrize("options", [{}, {"multinomial": True}, {"ordinal": True}], ids=str)
def test_unseen_levels(backend, options):
    formula = f"{'rating' if options else 'y'} ~ x * C(city, Treatment('Oslo')) + C(region)"
    formula += " + I(grade > 'low')"
    model, rows = (
        fl.fit(formula, FRAME, missing="drop", **options),
        FRAME[:6].astype({"grade": str}),
    )
    new, usual = rows.copy(), rows.copy()
    for k, (name, unseen, reference) in enumerate(
        [("city", "Pisa", "Oslo"), ("region", 9, 0), ("grade", "top", "low"), ("x", np.nan, np.nan)]
    ):
        new.loc[k, name], usual.loc[k, name] = unseen, reference
    for method in (
        getattr(model, name) for name in METHODS + ("predict_interval",) * (not options)
    ):
        np.testing.assert_array_equal(method(new, unseen="reference"), expected := method(usual))
        expected[:3] = np.nan
        np.testing.assert_array_equal(method(new, unseen="nan"), expected)
        np.testing.assert_allclose(method(pieces(new, 4), unseen="nan").astype(float), expected)
        with pytest.raises(ValueError, match="does not know"):
            method(new)
        with pytest.raises(ValueError, match="unseen must be one of"):
            method(rows.to_dict("records")[0], unseen="skip")


def test_unseen_sets_effects_and_groups():
    new = FRAME[:4].assign(firm=["firm 1", "firm 1", "firm 2", "new"], city=["Pisa", *["Oslo"] * 3])

    def missing(model):
        return np.isnan(model.predict_proba(new, unseen="nan")).tolist()

    assert missing(fl.fit("y ~ x + city", FRAME, conditional="firm")) == [True, True, False, False]
    model = fl.fit("y ~ x + city", FRAME, absorb="firm")
    assert missing(model) == [
        True,
        False,
        False,
        True,
    ]
    with pytest.raises(ValueError, match="does not know: 'new'"):
        model.predict_proba(new, unseen="reference")
    line = fl.perceptron(FRAME[["x", "city"]], FRAME.city == "Lima")
    assert pd.isna(line.predict(new, unseen="nan")).tolist() == [True, False, False, False]
    assert missing(fl.fit_many("y ~ x", FRAME, by="city")) == [True, False, False, False]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("bought ~ bs(x, df=4) + city", {}),
        ("bought ~ 0 + city + x", {"event": "no", "l1": 1}),
        ("grade ~ x + city", {"multinomial": True}),
    ],
)
def test_to_sklearn(formula, options):
    model = fl.fit(formula, FRAME, **options)
    plain, X = (
        model.to_sklearn(),
        model.design_matrix(NEW).drop(columns="Intercept", errors="ignore"),
    )
    assert type(plain) is LogisticRegression and b"fastlogit" not in pickle.dumps(plain)
    assert list(plain.classes_) == sorted(model.classes)
    p = model.predict_proba(NEW)
    p = np.column_stack([1 - p, p]) if p.ndim == 1 else p
    np.testing.assert_allclose(plain.predict_proba(X), p[:, np.argsort(model.classes)], 1e-9)
    np.testing.assert_array_equal(plain.predict(X), model.predict(NEW))


@pytest.mark.parametrize("kind", ["LogisticRegression", "LogisticRegressionCV"])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_estimator_as_plain_scikit_learn_and_onnx(kind):
    X, y = several(300)
    plain = (model := getattr(fl.sklearn, kind)().fit(X, y)).to_sklearn()
    assert type(plain) is LogisticRegression and b"fastlogit" not in pickle.dumps(plain)
    np.testing.assert_allclose(plain.predict_proba(X), model.predict_proba(X), 1e-9)
    exported = ReferenceEvaluator(to_onnx(plain, X[:1], options={"zipmap": False}))
    np.testing.assert_allclose(exported.run(None, {"X": X})[1], model.predict_proba(X), 1e-5)


@pytest.mark.parametrize("option", ["ordinal", "conditional", "absorb", "offset"])
def test_what_scikit_learn_cannot_hold(option):
    with pytest.raises(ValueError, match=option):
        fl.fit("y ~ x", FRAME, **{option: option == "ordinal" or "region"}).to_sklearn()


def test_nor_an_infinite_estimate():
    X, _ = base(50)
    with pytest.raises(ValueError, match="infinite"):
        quietly(X, X[:, 0] > 0).to_sklearn()
