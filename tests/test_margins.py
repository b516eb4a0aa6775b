"""Marginal effects against differences of predictions, and exact slopes against mpmath."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import fastlogit as fl
from fastlogit.data.expressions.functions import ELEMENTWISE
from support import with_ones
from tables import close, ordinary, quietly

d = ordinary().assign(u=lambda d: d.z / 3.3, n=lambda d: 1 + 20 * (d.x > 0.5))


def by_differences(model, frame, name, weights=None, step=1e-5):
    up, down = (model.predict_proba(frame.assign(**{name: frame[name] + h})) for h in (step, -step))
    return np.average(up - down, weights=weights) / (2 * step)


def by_switching(model, frame, name, levels=(0, 1), weights=None):
    off, on = (model.predict_proba(frame.assign(**{name: level})) for level in levels)
    return np.average(on - off, weights=weights)


def delta_method(effect, model):
    """`effect` is a function of the coefficients."""
    steps = 1e-6 * np.eye(len(model.coef))
    gradient = np.array([effect(model.coef + h) - effect(model.coef - h) for h in steps]) / 2e-6
    return effect(model.coef), np.sqrt(gradient @ model.cov @ gradient)


STEPS = ["floor", "ceil", "trunc", "sign", "floor_divide"]
SMOOTH = [name for name in ELEMENTWISE if name not in STEPS]
TERMS = [
    *(f"np.{name}(u)" for name in SMOOTH if getattr(np, name).nin == 1),
    *(
        f"np.{name}({operands})"
        for name in SMOOTH
        if getattr(np, name).nin == 2
        for operands in ("u, z * z", "z * z / 9, u", "u, 0.4", "0.7, u")
    ),
    "np.abs(u - 0.5)",
    "exp10(u)",
    "np.clip(u, 0.3, 0.7)",
    "np.where(a, u ** 2, np.log(u))",
    "np.where(u > 0.5, u - 0.5, 0)",
    "I((u > 0.5) * (u - 0.5))",
    "I(u.fillna(1) ** 3)",
    "I(t ** u)",
    "I(u - u.mean())",
    "scale(u) + I(center(u) ** 2)",
    "poly(u, 3)",
    "poly(u, 3, raw=True)",
    "bs(u, df=5)",
    "bs(u, df=4, degree=1)",
    "bs(u, df=5, include_intercept=True)",
    "bs(np.log(u), df=4, degree=2)",
    *(
        f"{basis}(u, df=4, lower_bound=0.2, upper_bound=0.8, extrapolation='{beyond}')"
        for basis in ("bs", "cr", "cc")
        for beyond in ("clip", "zero", "extend")
    ),
    "cr(u, df=4)",
    "cr(u, df=3, constraints='center')",
    "cc(u, df=4)",
    "cr(u, df=3) * g",
    "u * x * a + u:np.log(u)",
    "cube(u)",
    "I(cube(u - 0.5) * np.exp(u))",
]


@pytest.mark.parametrize("term", TERMS)
def test_the_slope_of_every_function(term):
    model = quietly(f"y ~ {term}", d, context={"cube": lambda v: v**3})
    rows = d[1:41]
    found = model.marginal_effects(rows).effect["u"]
    close(found, by_differences(model, rows, "u", step=1e-6))


def test_a_slope_is_exact_where_differences_are_not():
    frame = d.assign(v=np.exp(8 * d.x))
    model = fl.fit("y ~ np.log(v)", frame)
    b0, b1 = model.coef.tolist()
    with mpmath.workdps(60):
        slopes = [
            mpmath.diff(lambda v: mpmath.sigmoid(b0 + b1 * mpmath.log(v)), v) for v in frame.v[:30]
        ]
    close(model.marginal_effects(frame[:30]).effect["v"], float(sum(slopes) / 30), 1e-12)


@pytest.mark.parametrize("name", ["floor", "ceil", "trunc", "sign", "round"])
def test_a_step_function_has_no_slope(name):
    assert np.isnan(fl.fit(f"y ~ np.{name}(x)", d).marginal_effects(d).effect["x"])


def test_a_column_without_a_slope_leaves_the_others_theirs():
    frame = d.assign(day=np.datetime64("2024-01-01") + d.age.to_numpy(), k=d.age % 3)
    context = {"scores": np.array([1, 5, 2])}
    model = fl.fit("y ~ x + I(day.dt.month) + I(scores[k])", frame, context=context)
    close(model.marginal_effects(frame).effect, [by_differences(model, frame, "x"), np.nan, np.nan])


@pytest.mark.parametrize("given", ["trials", "weights"])
def test_rows_count_by_their_trials_or_weights(backend, held, given):
    frame = d.assign(y=d.y * d.n if given == "trials" else d.y)
    stated = {"weight_type": "frequency"} if given == "weights" else {}
    named = fl.fit("y ~ x + t", held(frame), **{given: "n"}, **stated)
    weighted = [by_differences(named, d, "x", d.n), by_switching(named, d, "t", weights=d.n)]
    for rows in frame, frame.drop(columns="y"):
        close(named.marginal_effects(held(rows)).effect, weighted)
    X, n = d[["x", "t"]].to_numpy(), d.n.to_numpy()
    unnamed = fl.fit(X, frame.y.to_numpy(), **{given: n}, **stated)
    for model in unnamed, fl.Fit.from_dict(unnamed.to_dict()):
        with pytest.raises(ValueError, match=f"pass {given}="):
            model.marginal_effects(X)
        close(model.marginal_effects(X, **{given: n}).effect, weighted)
        equal = model.marginal_effects(X, **{given: None}).effect["x0"]
        close(equal, by_differences(named, d, "x"))


@pytest.mark.parametrize("dtype", [int, float, bool])
@pytest.mark.parametrize("kind", ["array", "sparse", "frame", "formula"])
def test_a_column_of_zeros_and_ones_changes_from_zero_to_one(backend, dtype, kind):
    frame = d[["x", "t"]].astype({"t": dtype})
    X = {"array": frame.to_numpy(float), "sparse": sparse.csr_array(frame.to_numpy(float))}
    X = X.get(kind, frame)
    model = fl.fit("y ~ x + t", frame.assign(y=d.y)) if kind == "formula" else fl.fit(X, d.y)
    expected = delta_method(
        lambda b: np.mean(expit(b[0] + b[1] * d.x + b[2]) - expit(b[0] + b[1] * d.x)), model
    )
    close(model.marginal_effects(X).iloc[1, :2], expected)


def test_a_flag_in_an_interaction_and_among_the_treated_alone(backend, held):
    model, treated = fl.fit("y ~ x * t + I(~t):z", held(d)), d[d.t == 1]
    for rows in d, treated:
        close(model.marginal_effects(held(rows)).effect["t"], by_switching(model, rows, "t"))
    counts = fl.fit("y ~ k", d.assign(k=d.age % 4))
    low = d.assign(k=d.age % 2)
    close(counts.marginal_effects(low).effect["k"], by_differences(counts, low, "k"))


def test_a_column_that_is_also_the_offset(backend, held):
    model = fl.fit("y ~ x + z", held(d), offset="z")

    def effect(b):
        p = expit(with_ones(d[["x", "z"]]) @ b + d.z)
        return np.mean(p * (1 - p)) * (b[2] + 1)

    close(model.marginal_effects(held(d)).loc["z"][:2], delta_method(effect, model))
    unnamed = fl.fit("y ~ x + z", held(d), offset=d.z.to_numpy())
    close(unnamed.marginal_effects(held(d), offset="z").effect["z"], effect(model.coef))
    model = fl.fit("y ~ x + t", held(d), offset="t")
    close(model.marginal_effects(held(d)).effect["t"], by_switching(model, d, "t"))


@pytest.mark.parametrize("term", ["np.log1p(v)", "shifted_log(v)"])
def test_a_logarithm_with_zeros(backend, held, term):
    frame = d.assign(v=d.age * d.t)
    model = fl.fit(f"y ~ {term}", held(frame), context={"shifted_log": lambda v: np.log(v + 1)})

    def effect(b):
        p = expit(b[0] + b[1] * np.log1p(frame.v))
        return np.mean(p * (1 - p) * b[1] / (1 + frame.v))

    close(model.marginal_effects(held(frame)).iloc[0, :2], delta_method(effect, model), 1e-5)


@pytest.mark.parametrize("right", ["x + I(x ** 2)", "bs(x, df=4)", "x * g", "cube(x)"])
@pytest.mark.parametrize("value", [0.0, 1.0, 0.3])
def test_rows_that_share_one_value(backend, right, value):
    model, rows = fl.fit(f"y ~ {right} + x", d, context={"cube": lambda v: v**3}, l2=1e-9), d[:20]
    rows = rows.assign(x=value)
    close(model.marginal_effects(rows).effect["x"], by_differences(model, rows, "x"), 1e-5)


def test_a_separated_level_has_an_effect_and_no_p_value(backend, held):
    frame = d.assign(y=d.y * (d.g != "r"))
    model = quietly("y ~ x + g", held(frame))
    found = model.marginal_effects(held(frame))
    np.testing.assert_array_equal(found.p_value.isna(), [False, False, True])
    close(found.effect["g[T.r]"], by_switching(model, frame, "g", "pr"))
    close(found.effect["x"], by_differences(model, frame, "x"))


@pytest.mark.parametrize("right", ["I(p.dt.month)", "C(p.dt.year)", "p + x:I(p.dt.month)"])
def test_a_period_in_an_expression_has_no_effect_as_a_date_has_none(right):
    frame = d.assign(p=pd.period_range("2020-11", periods=4, freq="M")[d.age % 4])
    model = fl.fit(f"y ~ x + {right}", frame)
    found = model.marginal_effects(frame).effect
    assert np.isnan(found["p"])
    close(found["x"], by_differences(model, frame, "x"))
