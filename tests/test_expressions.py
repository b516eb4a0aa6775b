"""What the expressions of a formula mean, against columns made by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline, CubicSpline
from scipy.special import expit

import fastlogit as fl
from support import reference, with_ones
from tables import IN_PARTS, assert_fits, close, in_batches, ordinary

d = ordinary()

BY_HAND = {
    "I(age ** 2)": d.age**2,
    "I(age ** -1)": 1 / d.age,
    "I(a + b)": d.a * 1 + d.b,
    "I(a - b)": d.a * 1 - d.b,
    "I(-a)": -1 * d.a,
    "a.add(b)": d.a * 1 + d.b,
    "np.invert(t)": 1 - d.t,
    "np.add(a, b)": d.a * 1 + d.b,
    "I((x > 0) + (z > 2))": (d.x > 0) * 1 + (d.z > 2),
    "I(~t)": 1 - d.t,
    "I(~a)": ~d.a,
    "I(not t)": 1 - d.t,
    "I(a ^ b)": d.a != d.b,
    "I(a & ~t)": d.a & (d.t == 0),
    "I((x > 0) | (z < 1))": (d.x > 0) | (d.z < 1),
    "I(x > 0 and g != 'p')": (d.x > 0) & (d.g != "p"),
    "I(30 < age <= 50)": (d.age > 30) & (d.age <= 50),
    "I(g in ['p', 'r'])": d.g != "q",
    "g.isin(['p'])": d.g == "p",
    "I(age.between(30, 50))": (d.age >= 30) & (d.age <= 50),
    "I(age // 10 + age % 7)": d.age // 10 + d.age % 7,
    "I(age & 4)": d.age & 4,
    "I(x if a else z)": np.where(d.a, d.x, d.z),
    "np.where(g == 'q', x, 0)": d.x * (d.g == "q"),
    "np.clip(x, -1, None)": np.maximum(d.x, -1),
    "x.clip(upper=1)": np.minimum(d.x, 1),
    "round(z, 1)": d.z.round(1),
    "{a.astype(int) * x}": d.a * d.x,
    "I(`z` / `age`)": d.z / d.age,
    "I(g.str.upper() == 'Q')": d.g == "q",
    "I(g.map({'p': 1, 'q': 5, 'r': 2}))": d.g.map({"p": 1, "q": 5, "r": 2}),
    "np.logical_or(a, b)": d.a | d.b,
}


@pytest.mark.parametrize("term", BY_HAND)
def test_an_expression_equals_its_column(backend, term):
    assert_fits(fl.fit(f"y ~ {term}", d), [BY_HAND[term]], d.y)


def test_expressions_in_every_container(form):
    terms = ["I(a + b)", "I(~t)", "I(age ** 2)", "np.where(g == 'q', x, 0)", "I(`z` / `age`)"]
    terms += ["I(g.str.upper() == 'Q')", "I(a ^ b)", "I(age & 4)", "g.isin(['p'])"]
    assert_fits(fl.fit(f"y ~ {' + '.join(terms)}", form(d)), map(BY_HAND.get, terms), d.y)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("I(age^2)", r"write \*\*"),
        ("I(age ^ t)", r"write \*\*"),
        ("np.log((x + 9)^z)", r"write \*\*"),
        ("age + age**2", r"I\(age \*\* 2\)"),
        ("age + age^2", r"I\(age \*\* 2\)"),
        ("age + age:age", r"I\(age \*\* 2\)"),
        ("np.log(z)**2", r"I\(np.log\(z\) \*\* 2\)"),
        (". - agee", "'agee'"),
        ("x + np.log(z) - np.log(age)", "removes"),
        ("I(x > 0 & z < 2)", "parentheses"),
        ("I(t == 1 | age > 50)", "parentheses"),
        ("x.abs().round()", r"inside I\(...\)"),
        ("scale(np.log(t * z))", "infinite value"),
        ("I(~age)", "neither 0 nor 1"),
        ("I(g == 1)", "holds text"),
        ("I(age == '30')", "holds numbers"),
        ("age.isin(['30'])", "holds numbers"),
        ("I(t & age)", "neither 0 nor 1"),
        ("np.maximum(x, z, age)", "two arguments.*nest"),
        ("I(np.logical_or(a, b, t).astype(int))", "two arguments.*nest"),
        ("log(z, 2)", "one argument.*base"),
        ("bs(z, knots=[2, 50])", "between its bounds"),
        ("np.nan_to_num(z, 5)", "nan="),
        ("C(g, 'q')", r"Treatment\(level\)"),
        ("C(g, t)", "one column"),
        ("C(g, levels=['p', 'p', 'q', 'r'])", "repeats 'p'"),
        ("C(g, levels={'p', 'q', 'r'})", "no order"),
        ("x + offset(z)", "offset='column'"),
        ("factor(g)", r"C\(x\)"),
        ("as.factor(g)", r"C\(x\)"),
        ("ns(x, 3)", r"cr\(x"),
    ],
)
def test_what_would_be_misread_is_refused(right, message):
    with pytest.raises(ValueError, match=message):
        fl.fit(f"y ~ {right}", d)


@pytest.mark.parametrize("left", ["C(y, Treatment(2))", "C(y, levels=[0, 2])", "C(y, Sum)"])
def test_a_response_cannot_take_any_contrasts(form, left):
    with pytest.raises(ValueError, match=r"levels|does not know|Treatment"):
        fl.fit(f"{left} ~ x", form(d))


def test_counts_written_as_in_r_get_our_spelling():
    with pytest.raises(ValueError, match="trials="):
        fl.fit("cbind(t, age - t) ~ x", d)


def test_powers_of_sums_and_removals_that_mean_something():
    assert fl.fit("y ~ (x + z)**2", d).terms == ("Intercept", "x", "z", "x:z")
    assert fl.fit("y ~ x*z - x:z - age", d).terms == ("Intercept", "x", "z")
    assert fl.fit("y ~ . - age - g - a - b", d).terms == ("Intercept", "x", "z", "t")


@pytest.mark.parametrize("test", ["v >= 6.1", "6.1 >= v", "v.isin([6.1, 6.3])", "v.ge(6.1)"])
def test_float32_is_compared_in_its_own_precision(backend, form, test):
    tenths = 59 + d.age % 5
    narrow = d.assign(v=(tenths / 10).astype("f4"))
    by_hand = eval(test.replace("6.", "6"), {"v": tenths})
    model = fl.fit(f"y ~ I({test})", form(narrow))
    assert_fits(model, [by_hand], d.y)
    close(model.decision_function({"v": tenths / 10}), with_ones(by_hand) @ model.coef)


REMEMBERED = {
    "I(x - x.mean())": d.x - d.x.mean(),
    "I((x - np.mean(x)) / x.std())": (d.x - d.x.mean()) / d.x.std(),
    "I(age > age.median())": d.age > d.age.median(),
    "I(age > int(age.mean()))": d.age > int(d.age.mean()),
    "I(x - x[t == 1].mean())": d.x - d.x[d.t == 1].mean(),
    "I(g == g.mode()[0])": d.g == d.g.mode()[0],
    "I(z / max(z))": d.z / d.z.max(),
    "I(z.clip(upper=z.quantile(0.9)))": d.z.clip(upper=d.z.quantile(0.9)),
    "np.tanh(center(age) / 20)": np.tanh((d.age - d.age.mean()) / 20),
    "scale(z)": (d.z - d.z.mean()) / d.z.std(),
    "standardize(z)": (d.z - d.z.mean()) / d.z.std(ddof=0),
    "np.digitize(x, np.quantile(x, [0.3, 0.6]))": np.digitize(d.x, d.x.quantile([0.3, 0.6])),
}


@pytest.mark.parametrize("term", REMEMBERED)
def test_a_summary_of_a_column_is_remembered(backend, term):
    model = fl.fit(f"y ~ {term}", d)
    assert_fits(model, [REMEMBERED[term]], d.y)
    expected = with_ones(np.asarray(REMEMBERED[term], float)) @ model.coef
    for rows in [7], [40, 3, 11]:
        close(model.decision_function(d.iloc[rows]), expected[rows])
    if "[t == 1]" in term or "mode" in term:
        with pytest.raises(ValueError, match=r"all the rows|other rows"):
            fl.fit(f"y ~ {term}", in_batches(d))
    else:
        assert_fits(fl.fit(f"y ~ {term}", in_batches(d)), [REMEMBERED[term]], d.y)


@pytest.mark.parametrize(
    "term",
    [
        "pd.qcut(x, 4)",
        "pd.cut(x, 3)",
        "x.shift(1)",
        "I(x.shift(1).fillna(0))",
        "x.cumsum()",
        "x.diff()",
        "x.rank()",
        "np.cumsum(t)",
        "I(x.rolling(3, min_periods=1).mean())",
        "I(x.groupby(g).transform('mean'))",
        "g.map(g.value_counts())",
        "I(pd.factorize(g)[0])",
        "g.duplicated()",
        "demean(x)",
        "capped(x)",
        "I(x * np.arange(len(x)))",
    ],
)
@pytest.mark.parametrize("split", [lambda d: d, in_batches], ids=["whole", "batches"])
def test_no_row_depends_on_the_others(term, split):
    context = {"pd": pd, "demean": lambda v: v - v.mean()}
    context["capped"] = lambda v: v.clip(upper=v.quantile(0.99))
    gappy = d.assign(z=d.z.mask(d.index % 9 == 4))
    try:
        model = fl.fit(f"y ~ z + {term}", split(gappy), missing="drop", context=context)
    except ValueError as error:
        assert "other rows" in str(error) or "all the rows" in str(error)
    else:
        close(model.predict_proba(d[50:20:-7]), model.predict_proba(d)[50:20:-7])


@pytest.mark.parametrize("term", ["other", "I(x + other)", "frame.z", "I(x * frame['z'])", "array"])
def test_rows_in_the_context_are_refused(term):
    context = {"other": d.z[::-1], "frame": d[::-1], "array": d.z.to_numpy()}
    with pytest.raises(ValueError, match=r"context=|no column"):
        fl.fit(f"y ~ {term}", d, context=context)


def test_constants_tables_and_functions_in_the_context_work(form):
    context = {"k": 40, "score": pd.Series({"r": 2, "p": 1, "q": 5}), "cube": lambda v: v**3}
    model = fl.fit("y ~ I(age > k) + g.map(score) + cube(x)", form(d), context=context)
    assert_fits(model, [d.age > 40, d.g.map(context["score"]), d.x**3], d.y)


def test_periods_and_hashed_levels():
    quarter = pd.period_range("2024Q1", periods=3, freq="Q")[d.age % 3]
    model = fl.fit("y ~ I(quarter == '2024Q2')", d.assign(quarter=quarter))
    assert_fits(model, [d.age % 3 == 1], d.y)
    model = fl.fit("y ~ hashed(g, levels=1000)", d)
    close(model.predict_proba(d), d.y.groupby(d.g).transform("mean"), 1e-5)


def test_columns_with_like_names_learn_apart(backend, held):
    cells = d.assign(**{"CD4+": d.age, "CD4-": d.z})
    model = fl.fit("y ~ scale(`CD4+`) + scale(`CD4-`)", held(cells))
    scaled = [(v - v.mean()) / v.std() for v in (d.age, d.z)]
    assert_fits(model, scaled, d.y)
    close(model.decision_function(cells[:2]), with_ones(np.transpose(scaled))[:2] @ model.coef)


@pytest.mark.parametrize("name", ["class", "Treatment", "`dose (µg)`", "µg", "lambda", "C", "np"])
def test_awkward_names_inside_a_function(backend, name):
    frame = d.assign(**{name.strip("`"): d.z})
    model = fl.fit(f"y ~ np.log({name}) + I({name} * x) + C(g, Treatment('q'))", frame)
    assert_fits(model, [np.log(d.z), d.z * d.x, d.g == "p", d.g == "r"], d.y)


@pytest.mark.parametrize("how", ["Treatment('yes')", "levels=['yes', 'no']"])
def test_the_reference_of_a_response(backend, form, how):
    frame = d.assign(answer=np.where(d.y, "yes", "no")).sort_values("y", ignore_index=True)
    model = fl.fit(f"C(answer, {how}) ~ x", form(frame))
    assert model.classes == ("yes", "no")
    assert_fits(model, [d.x], 1 - d.y)


@pytest.mark.parametrize("how", ["Treatment('r')", "levels=['r', 'p', 'q']"])
def test_the_reference_among_several_classes(backend, form, how):
    model = fl.fit(
        f"C(g, {how}) ~ 1", form(d.sort_values("g", ignore_index=True)), multinomial=True
    )
    counts = d.g.value_counts()
    assert model.classes == ("r", "p", "q")
    close(model.coef[:, 0], np.log(counts[["p", "q"]] / counts["r"]), 1e-5)


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize(
    "term", ["I(z.fillna(50))", "np.nan_to_num(z, nan=50)", "np.where(z.isna(), 50, z)"]
)
def test_filled_rows_are_used(backend, form, term, missing):
    gappy = d.assign(z=d.z.mask(d.index % 9 == 4))
    model = fl.fit(f"y ~ {term}", form(gappy), missing=missing)
    assert_fits(model, [gappy.z.fillna(50)], d.y)
    close(model.decision_function({"z": [None, 50]}), [model.coef @ [1, 50]] * 2)


def test_a_test_for_missing_values_does_not_excuse_another_use():
    gappy = d.assign(z=d.z.mask(d.index % 9 == 4))
    for right in "z.fillna(0) + np.where(z > 1, 1, 0)", "I(z.fillna(0) + (z > 1))":
        assert fl.fit(f"y ~ {right}", gappy, missing="drop").n_obs == gappy.z.count()
        with pytest.raises(ValueError, match="row 4"):
            fl.fit(f"y ~ {right}", gappy)


def test_an_undefined_value_drops_its_row(backend, form):
    model = fl.fit("y ~ np.log(x) + g", form(d), missing="drop")
    kept = d[d.x > 0]
    assert_fits(model, [np.log(kept.x), kept.g == "q", kept.g == "r"], kept.y)
    assert f"{len(d) - len(kept)} incomplete rows dropped" in model.summary()
    np.testing.assert_array_equal(np.isnan(model.predict_proba(d)), d.x < 0)
    with pytest.raises(ValueError, match="row 7"):
        fl.fit("y ~ np.log(z)", form(d.assign(z=d.z.mask(d.index == 7, -1))))


def test_dropped_and_weightless_rows_teach_nothing(backend):
    kept = d[d.x > 0]
    for model in (
        fl.fit("y ~ np.log(x) + scale(z)", d, missing="drop"),
        fl.fit("y ~ np.log(x) + scale(z)", d, weights=d.x > 0),
    ):
        assert_fits(model, [np.log(kept.x), (kept.z - kept.z.mean()) / kept.z.std()], kept.y)


def test_a_spline_carries_on_beyond_its_range(backend):
    knots = [*[d.x.min()] * 4, d.x.median(), *[d.x.max()] * 4]
    basis = BSpline(knots, np.eye(5)[:, 1:], 3)
    model = fl.fit("y ~ bs(x, df=4)", d)
    assert_fits(model, basis(d.x).T, d.y)
    beyond = np.array([d.x.min() - 0.1, d.x.max() + 0.3])
    close(model.decision_function({"x": beyond}), with_ones(basis(beyond)) @ model.coef)


def test_a_natural_spline_beside_an_intercept(backend):
    basis = CubicSpline(d.x.quantile(np.linspace(0, 1, 4)), np.eye(4)[:, 1:], bc_type="natural")
    expected = expit(with_ones(basis(d.x)) @ reference(basis(d.x), d.y.to_numpy()).coef)
    for right in "cr(x, df=4)", "cr(x, df=4) - 1":
        model = fl.fit(f"y ~ {right}", d)
        assert len(model.terms) == 4
        close(model.predict_proba(d), expected, 1e-5)
    assert fl.fit("y ~ cc(x, df=4) + cr(z, df=3) * g", d).aliased == ()


@pytest.mark.parametrize("split", IN_PARTS)
def test_a_spline_with_stated_knots_works_in_parts(split):
    model = fl.fit("y ~ bs(z, knots=[2], lower_bound=0, upper_bound=3)", IN_PARTS[split](d))
    assert_fits(model, BSpline([0] * 4 + [2] + [3] * 4, np.eye(5)[:, 1:], 3)(d.z).T, d.y)


@pytest.mark.parametrize("spline", ["bs", "cr"])
def test_knots_may_come_in_any_order(spline):
    rising, falling = (fl.fit(f"y ~ {spline}(x, knots={k})", d) for k in ([-1, 0.5], [0.5, -1]))
    close(falling.coef, rising.coef)


def test_values_beyond_stated_bounds_place_no_knot():
    knots = [*[-0.3] * 4, *d.x[d.x.between(-0.3, 2)].quantile([1 / 3, 2 / 3]), *[2] * 4]
    model = fl.fit("y ~ bs(x, df=5, lower_bound=-0.3, upper_bound=2)", d)
    assert_fits(model, BSpline(knots, np.eye(6)[:, 1:], 3)(d.x).T, d.y)
