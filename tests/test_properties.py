"""Laws that hold for any table and model. FASTLOGIT_SEEDS=500 tries more of them."""

import json
import os
import pickle

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
from tables import FORMS, IN_MEMORY, close, ordinary, quietly

seeds = pytest.mark.parametrize("seed", range(int(os.environ.get("FASTLOGIT_SEEDS", "10"))))

# A term for each column, or none. The fields are the columns' names.
CHOICES = {
    "x": ["{x}", "I({x} ** 2)", "np.abs({x})", "I({x} >= 0.25)", "np.maximum({x}, 0)", "{x}:{a}"],
    "z": ["{z}", "np.log({z})", "I(1 / {z})", "np.where({b}, {z}, 0)", "np.sqrt({z}):{g}"],
    "age": ["{age}", "I({age} * {age} / 100)", "C({age} // 25)", "I({age} - 50)", "I(-{age})"],
    "a": ["{a}", "C({a})", "I({a} + {b})", "I(~{a} & {b})", "{a} * {b}"],
    "g": ["{g}", "C({g}, Sum)", "I({g} == 'q')", "C({g}, Treatment('r'))", "I({g} > 'p')"],
    "t": ["{t}", "C({t})", "I(~{t})", "I({t} - 1)", "I({t} == 1)", "C({t} + {b})"],
}
LEARNING = {
    "x": ["scale({x})", "bs({x}, df=4)", "I({x} - {x}.mean())", "poly({x}, 2)"],
    "z": ["cr({z}, df=3)", "center(np.log({z}))", "I({z} > {z}.median())"],
}
OPAQUE = {"g": ["I({g}.str.upper())"], "age": ["I({age}.astype(str).str.len() * {age})"]}
NAMES = {name: name for name in ordinary(1)}


def table(rng, gaps=False):
    """Every type of float holds its numbers exactly."""
    d = ordinary(int(rng.integers(250, 400)), rng.integers(10**6))
    d = d.assign(x=(d.x * 16).round() / 16, z=(d.z * 16).round() / 16)
    for name in rng.choice(list(d), 3 * gaps, replace=False):
        d[name] = d[name].convert_dtypes().mask(rng.random(len(d)) < 0.04)
    return d


def template(rng, *more):
    chosen = rng.choice(list(CHOICES), rng.integers(2, 5), replace=False)
    terms = (rng.choice([t for c in (CHOICES, *more) for t in c.get(k, [])]) for k in chosen)
    return "{y} ~ " + " + ".join(terms) + " - 1" * (rng.random() < 0.15)


def retyped(d, rng):
    floats = ["f8", "f4", "Float64", "Float32", "float[pyarrow]", pd.SparseDtype(float, 0)]
    whole = ["i8", "i1", "u1", "u8", "f8", "f4", "Int8", "UInt16", "int32[pyarrow]"]
    truths, text = ["bool", "boolean", "bool[pyarrow]"], ["str", object, "string", "category"]
    types = {"x": floats, "z": floats, "age": whole, "t": whole, "y": whole + truths}
    types |= {"a": truths, "b": truths, "g": text}
    for name, choices in types.items():
        if d[name].hasnans:
            choices = [c for c in choices if c not in ("i8", "i1", "u1", "u8", "bool", floats[-1])]
        d = d.assign(**{name: d[name].astype(choices[rng.integers(len(choices))])})
    return d


def contained(d, form):
    if form not in ("pandas", "dict", "batches"):
        d = d.astype({k: float for k, v in d.dtypes.items() if isinstance(v, pd.SparseDtype)})
    return FORMS[form](d)


def assert_same_fit(found, expected):
    close(found.log_likelihood, expected.log_likelihood, 1e-8)
    scale = np.nan_to_num(expected.std_err, nan=1)
    np.testing.assert_allclose(found.coef / scale, expected.coef / scale, atol=1e-4)
    close(found.std_err, expected.std_err, 1e-4)


@seeds
def test_every_container_and_type_gives_the_same_fit(backend, seed):
    rng = np.random.default_rng(seed)
    d, formula = table(rng, gaps=seed % 2), template(rng).format_map(NAMES)
    expected = quietly(formula, d, missing="drop")
    for form in FORMS:
        model = quietly(formula, contained(retyped(d, rng), form), missing="drop")
        assert_same_fit(model, expected)
        rows = contained(retyped(d, rng), rng.choice(list(FORMS)))
        close(model.predict_proba(rows), expected.predict_proba(d), 1e-4)


@seeds
def test_a_shuffled_subset_predicts_as_among_all_rows(backend, seed):
    rng = np.random.default_rng(seed)
    d, formula = table(rng, gaps=seed % 2), template(rng, LEARNING, OPAQUE).format_map(NAMES)
    model = quietly(formula, d, missing="drop")
    stored = pickle.loads(pickle.dumps(model))
    whole, intervals = model.predict_proba(d), model.predict_interval(d)
    incomplete = np.flatnonzero(np.isnan(whole))[:1]
    for rows in incomplete, *(rng.permutation(len(d))[:size] for size in (1, 2, 5, 100)):
        some = IN_MEMORY[rng.choice(list(IN_MEMORY))](d.iloc[rows])
        close(stored.predict_proba(some), whole[rows], 1e-10)
        close(model.predict_interval(some), intervals[rows], 1e-8)
        if len(rows) == 1:
            close(model.predict_proba(d.iloc[rows].to_dict("list")), whole[rows], 1e-10)


AWKWARD = [
    *("class", "lambda", "None", "in", "np", "C", "I", "Q", "Sum", "Treatment", "scale", "bs"),
    *("CD4+", "CD4-", "a b", "a_b", "a.b", "a:b", "dose (µg)", "dose (μg)", "ﬁ", "fi", "年齢"),
    *("1", "0", "2nd", ".", "~", "v0", "v1", "_input0", "_name0_", " x", "it's", 'a "b"', "a\\b"),
    *("{x}", "x[0]", "#", "50%", "a\nb", "y ~ x", "log(x)", "$", "x ** 2", "self", "data"),
]


@seeds
def test_names_and_the_order_of_rows_change_nothing(backend, seed):
    rng = np.random.default_rng(seed)
    d, formula = table(rng, gaps=seed % 2), template(rng, LEARNING, OPAQUE)
    names = dict(zip(d, rng.choice(AWKWARD, d.shape[1], replace=False).tolist(), strict=True))
    other = d.rename(columns=names).sample(frac=1, random_state=rng)
    other = other[rng.permutation(other.columns)]
    quoted = {old: f"`{new}`" for old, new in names.items()}
    expected = quietly(formula.format_map(NAMES), d, missing="drop")
    model = quietly(formula.format_map(quoted), other, missing="drop")
    assert_same_fit(model, expected)
    close(model.predict_proba(other), expected.predict_proba(d)[other.index], 1e-4)
    effects = model.marginal_effects(other).effect
    np.testing.assert_allclose(effects, expected.marginal_effects(d).effect, atol=1e-5)
    plain = quietly(other[list(names.values())], names["y"], missing="drop")
    assert_same_fit(plain, quietly(d, "y", missing="drop"))


@seeds
def test_weights_trials_and_repeated_rows_agree(backend, seed):
    rng = np.random.default_rng(seed)
    d, formula = table(rng, gaps=seed % 2), template(rng).format_map(NAMES)
    d = d.dropna(subset="y").assign(site=lambda d: d.index % 15, o=lambda d: d.index % 3 / 4)
    n = rng.integers(0, 5, len(d))
    k = rng.binomial(n, 0.2 + 0.5 * d.y.to_numpy(float))
    weighted = pd.concat([d.assign(y=1, w=k), d.assign(y=0, w=n - k)], ignore_index=True)
    repeated, grouped = weighted.loc[weighted.index.repeat(weighted.w)], d.assign(y=k, n=n)
    choices = [{}, {"firth": True}, {"cluster": "site"}, {"offset": "o"}, {"cov": "hc1"}]
    choices += [{"cov": "hc3"}, {"l2": 3, "standardize": True}, {"l1": 2}]
    options = choices[seed // 2 % 8] | {"missing": "drop", "tol": 1e-9}
    form = FORMS[rng.choice(list(IN_MEMORY if "cluster" in options else FORMS))]
    expected = quietly(formula, repeated, **options)
    by_weight = quietly(formula, form(weighted), weights="w", weight_type="frequency", **options)
    by_trials = quietly(formula, form(grouped), trials="n", **options)
    assert by_weight.n_obs == expected.n_obs
    close(by_weight.bic, expected.bic)
    for model, rows in (by_weight, weighted), (by_trials, grouped):
        close(model.predict_proba(repeated), expected.predict_proba(repeated), 1e-4)
        if model is by_weight or "cov" not in options:  # There, a row of trials is one observation.
            found, wanted = model.marginal_effects(rows), expected.marginal_effects(repeated)
            np.testing.assert_allclose(found.iloc[:, :2], wanted.iloc[:, :2], 1e-3, 1e-6)


def places(value, path=()):
    yield path
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def damaged(text, path, rng):
    stored = owner = json.loads(text)
    for key in path[:-1]:
        owner = owner[key]
    old = owner[path[-1]]
    choices = [None, [], {}, "", "x", 0, -1, 10**30, 0.5, True, False, [old], float("nan")]
    if isinstance(old, list) and old:
        choices += [old[1:], old[::-1], [old[0], *old[:-1]], [*old, old[-1]]] * 3
    if isinstance(old, (int, float)):
        choices += [old + 1, -old, str(old)] * 3
    if rng.random() < 0.1:
        del owner[path[-1]]
    else:
        owner[path[-1]] = choices[rng.integers(len(choices))]
    return stored


@seeds
def test_a_damaged_model_is_refused_or_predicts_the_same(seed):
    rng = np.random.default_rng(seed)
    d, formula = table(rng, gaps=seed % 2), template(rng, LEARNING).format_map(NAMES)
    options = [{}, {"offset": "z"}, {"multinomial": True}, {"cluster": "age"}, {"l1": 1}][seed % 5]
    if seed % 3 == 0:
        d["y"] = d.y.mask(d.g.isin(["r"]), 0)
    model = quietly(formula, d, missing="drop", **options)
    text, expected = json.dumps(model.to_dict()), model.predict_proba(d)
    np.testing.assert_array_equal(fl.Fit.from_dict(json.loads(text)).predict_proba(d), expected)
    paths = list(places(json.loads(text)))[1:]
    for k in rng.integers(len(paths), size=150):
        try:
            loaded = fl.Fit.from_dict(damaged(text, paths[k], rng))
        except ValueError as error:
            assert any(word in str(error) for word in ("damaged", "not a stored", "newer"))
        else:
            np.testing.assert_array_equal(loaded.predict_proba(d), expected, str(paths[k]))
            assert loaded.classes == model.classes
