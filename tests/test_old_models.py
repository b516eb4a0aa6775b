"""Models that earlier releases stored. The files are a promise to users: never write them again."""

import base64
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
from support import DATA
from tables import close

FILES = {
    name: json.loads((DATA / f"{name}.json").read_text("utf-8"))
    for name in ("more_models_v1", "models_v2")
}


def cases(group):
    pairs = [(file, name) for file, content in FILES.items() for name in content[group]]
    return pytest.mark.parametrize(("file", "name"), pairs)


def opened(stored):
    """As it was stored, and after storing it again."""
    if "model" in stored:
        model = fl.Fit.from_dict(stored["model"])
        return model, fl.Fit.from_dict(json.loads(json.dumps(model.to_dict())))
    model = pickle.loads(base64.b64decode(stored["pickle"]))
    return model, pickle.loads(pickle.dumps(model))


def rows_of(file, stored):
    rows = pd.DataFrame(FILES[file]["rows"])
    return rows[["x", "z"]].to_numpy() if stored.get("matrix") else rows


def assert_figures(model, stored):
    assert list(model.terms) == stored["terms"]
    for field, expected in stored["fields"].items():
        close(getattr(model, field), np.array(expected, float), 1e-12)


@cases("fits")
def test_a_fit_opens_whole(backend, file, name):
    stored = FILES[file]["fits"][name]
    rows = rows_of(file, stored)
    for model in opened(stored):
        assert_figures(model, stored)
        assert list(model.classes) == stored["classes"]
        assert all(term in model.summary() for term in stored["terms"])
        close(model.predict_proba(rows), np.array(stored["predicted"], float), 1e-12)
        if effects := stored.get("effects"):
            found = model.marginal_effects(rows).effect[list(effects)]
            close(found, np.array(list(effects.values()), float), 1e-4)


@pytest.mark.parametrize("file", FILES)
def test_a_path_opens_whole(backend, file):
    stored = FILES[file]["path"]
    for path in opened(stored):
        assert_figures(path, stored)
        for choice, expected in stored["predicted"].items():
            close(getattr(path, choice).predict_proba(rows_of(file, stored)), expected, 1e-12)


@cases("perceptrons")
def test_a_perceptron_opens_whole(backend, file, name):
    stored = FILES[file]["perceptrons"][name]
    for model in opened(stored):
        assert_figures(model, stored)
        close(model.decision_function(rows_of(file, stored)), stored["scores"], 1e-12)
        assert model.predict(rows_of(file, stored)).tolist() == stored["predicted"]


def damaged(value):
    """Each copy with one list emptied, one entry null or one label repeated."""
    if isinstance(value, list) and value:
        yield []
        if len(value) > 1 and isinstance(value[0], str):
            yield [value[0], *value[:-1]]
        for k, item in enumerate(value):
            yield from ([*value[:k], other, *value[k + 1 :]] for other in damaged(item))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: other} for other in damaged(item))
    if value is not None:
        yield None


def json_of_version_1():
    for name, stored in FILES["more_models_v1"]["fits"].items():
        yield name, stored | {"rows": rows_of("more_models_v1", stored)}
    yield from json.loads((DATA / "models_v1.json").read_text("utf-8")).items()


@pytest.mark.parametrize(
    "stored", [pytest.param(v, id=name) for name, v in json_of_version_1() if "model" in v]
)
def test_damage_shows_even_without_a_checksum(stored):
    whole = fl.Fit.from_dict(stored["model"])
    for state in damaged(stored["model"]):
        try:
            model = fl.Fit.from_dict(state)
        except ValueError as error:
            assert "damaged" in str(error) or "not a stored" in str(error)
        else:
            close(model.predict_proba(stored["rows"]), stored["predicted"], 1e-12)
            assert (model.terms, model.classes) == (whole.terms, whole.classes)
            np.testing.assert_array_equal(model.coef, whole.coef)


@pytest.mark.parametrize("name", ["ordinal", "conditional", "absorbed", "survey", "many"])
def test_the_other_models_of_version_2_open_whole(backend, name):
    content = json.loads((DATA / "families_v2.json").read_text("utf-8"))
    stored = content["models"][name]
    for model in opened(stored):
        assert_figures(model, stored)
        close(model.predict_proba(content["rows"]), np.array(stored["predicted"], float), 1e-12)
