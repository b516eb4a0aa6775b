"""JSON and pickle."""

import base64
import copy
import json
import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
from support import DATA, people


def halve(x):
    return x / 2


def frame_with_everything():
    frame = people(300).assign(shift=np.sin(np.arange(300)), w=1 + np.arange(300) % 2)
    frame.loc[:4, ["city", "bought"]] = "Pisa", "no"
    frame.loc[7, "age"] = np.nan
    return frame.assign(twice=frame.age * 2, band=pd.cut(frame["año income"], [0, 20, 1000]))


def fitted(formula, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fl.FitWarning)
        return fl.fit(
            formula,
            frame_with_everything(),
            weights="w",
            weight_type="frequency",
            offset="shift",
            missing="drop",
            trace=True,
            **options,
        )


STORABLE = "bought ~ age + twice + C(city, Treatment('Lima')) + C(member):age + band"


def through_json(model):
    return fl.Fit.from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False)))


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


def assert_same(loaded, model, rows):
    assert loaded.summary() == model.summary()
    assert (loaded.classes, loaded.separated) == (model.classes, model.separated)
    assert list(map(type, loaded.warnings)) == list(map(type, model.warnings))
    np.testing.assert_array_equal(loaded.history, model.history)
    np.testing.assert_array_equal(loaded.coef, model.coef)
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize("store", [through_json, through_pickle, copy.deepcopy])
def test_round_trip(xy, store):
    model, rows = fitted(STORABLE), frame_with_everything()
    assert_same(store(model), model, rows)
    np.testing.assert_array_equal(store(model).predict_interval(rows), model.predict_interval(rows))
    model = fl.fit(*xy, l2=1, intercept=False)
    assert_same(store(model), model, xy[0])


def test_a_formula_with_code_is_pickled_and_not_put_in_json():
    context = {"halve": halve, "math": math, "unused": np.zeros(10**6)}
    model = fitted("bought ~ bs(age, df=4) + halve(`año income` * math.e)", context=context)
    with pytest.raises(ValueError, match="Pickle"):
        model.to_dict()
    assert len(pickle.dumps(model)) < 10_000
    assert_same(through_pickle(model), model, frame_with_everything()[20:23])


def test_loading_json_runs_no_code():
    stored = fitted(STORABLE).to_dict()
    stored["encoding"]["variables"][0]["expression"] = "print('ran')"
    with pytest.raises(ValueError, match="needs evaluating"):
        fl.Fit.from_dict(stored)


def test_a_newer_model_is_refused():
    with pytest.raises(ValueError, match="newer fastlogit"):
        fl.Fit.from_dict(fitted(STORABLE).to_dict() | {"version": 99})


@pytest.mark.parametrize("key", list(fitted(STORABLE).to_dict()))
def test_a_damaged_model_is_refused(key):
    stored = fitted(STORABLE).to_dict()
    for damaged in stored | {key: [3]}, {k: v for k, v in stored.items() if k != key}:
        with pytest.raises(ValueError, match=r"damaged|not a stored"):
            fl.Fit.from_dict(damaged)


def test_a_coding_out_of_range_is_refused():
    stored = fitted(STORABLE).to_dict()
    stored["encoding"]["effects"][2]["codings"][0]["columns"][0] = [10**6]
    with pytest.raises(ValueError, match="damaged"):
        fl.Fit.from_dict(stored)


@pytest.mark.parametrize("name", ["formula", "classes", "spline"])
def test_format_version_1_opens_whole(backend, name):
    """The file is a promise to users: never write it again."""
    stored = json.loads((DATA / "models_v1.json").read_text("utf-8"))[name]
    if "pickle" in stored:
        model = pickle.loads(base64.b64decode(stored["pickle"]))
    else:
        model = fl.Fit.from_dict(stored["model"])
    for field, expected in stored["fields"].items():
        np.testing.assert_allclose(getattr(model, field), np.array(expected, float), rtol=1e-12)
    assert list(model.terms) == stored["terms"]
    assert [type(warning).__name__ for warning in model.warnings] == stored["warnings"]
    assert model.separated == stored["separated"]
    np.testing.assert_allclose(model.predict_proba(stored["rows"]), stored["predicted"], 1e-12)
