"""Formulas give the terms and the fit of formulaic's own dense matrices."""

import math

import formulaic
import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import fastlogit as fl
from support import assert_matches, base, people, reference, run_python

pytestmark = pytest.mark.usefixtures("backend")

CONTEXT = {"half": lambda x: x / 2, "cut": 40, "math": math}
RIGHT_SIDES = [
    "1",
    ".",
    "age + city",
    "0 + city + age",
    "age + member - 1",
    "city * age",
    "city:age",
    "city * C(member)",
    "city:C(band)",
    "city + city:C(band) + age:`año income`:city",
    "C(city, contr.treatment('Oslo')) + age",
    "C(city, Treatment(reference='Lima')) * member",
    "C(city, levels=['Oslo', 'Lima', 'Cairo'])",
    "C(city, contr.sum) * C(band, contr.helmert)",
    "C(band, contr.poly) + C(city, {'east': [1, -1, 0], 'north': [0, -1, 1]})",
    "bs(age, df=5, extrapolation='extend') + city",
    "bs(age, df=4, include_intercept=True)",
    "city * poly(age, 2)",
    "cr(age, df=4, constraints='center') + center(band):scale(`año income`)",
    "np.log(`año income`) + I(age ** 2) + {age / 10} + Q('año income')",
    "I(city == 'Lima') + C(age > cut) + half(age * math.pi)",
    "C(age // 30) + C(band)",
]


@pytest.mark.parametrize("right", RIGHT_SIDES)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_equals_the_dense_model_matrix(right, library):
    frame = people(900).assign(band=np.arange(900) % 4 * 10 + 1)
    held = pl.from_pandas if library == "polars" else lambda frame: frame
    dense = formulaic.model_matrix(f"bought ~ {right}", frame, context=CONTEXT).rhs
    model = fl.fit(f"bought ~ {right}", held(frame), context=CONTEXT)
    assert model.terms == tuple(dense.columns)
    answer = reference(dense.to_numpy(float), (frame.bought == "yes").to_numpy(), intercept=False)
    assert_matches(model, answer)
    expected = expit(dense.to_numpy(float) @ answer.coef)
    for rows in slice(40, 45), slice(7, 8):  # Too few to learn the levels or the knots again.
        np.testing.assert_allclose(
            model.predict_proba(held(frame[rows])), expected[rows], rtol=1e-7
        )


def test_missing_is_judged_before_a_comparison_hides_it():
    frame = people(300).rename(columns={"año income": "delay"})
    frame.loc[10:29, "delay"] = np.nan
    with pytest.raises(ValueError, match="'delay' has a missing value in row 10"):
        fl.fit("I(delay > 20) ~ age", frame)
    model, complete = (
        fl.fit("I(delay > 20) ~ center(age)", data=frame, missing="drop"),
        frame.dropna(),
    )
    centred = (complete[["age"]] - complete.age.mean()).to_numpy()
    assert_matches(model, reference(centred, (complete.delay > 20).to_numpy()))


def test_small_integer_types_do_not_wrap_round():
    frame = people(300)
    narrow = frame.astype({"age": np.int8}).assign(again=frame.age.astype(np.uint8))
    expected = fl.fit("bought ~ I(age ** 2)", frame).coef
    for formula in "bought ~ I(age ** 2)", "bought ~ age:again":
        np.testing.assert_allclose(fl.fit(formula, narrow).coef, expected)


def test_a_column_may_share_a_name_with_a_function():
    frame = people(300).rename(columns={"age": "C", "member": "scale"})
    assert fl.fit("bought ~ C + C(city) + I(scale * 2)", frame).converged


def test_a_column_name_is_never_run_as_code():
    frame = people(300).rename(columns={"age": "exit(1)", "city": "a + b"})
    assert fl.fit("bought ~ .", frame).terms[1:3] == ("exit(1)", "a + b[T.Lima]")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("bought ~ agee", "no column 'agee'"),
        ("bought ~ np.log(agee)", "agee.*neither a column nor in context"),
        ("bought ~ age +", "cannot read the formula"),
        ("age + city", "response ~ terms"),
        ("bought + member ~ age", "one response"),
        ("bought ~ age | city", "response ~ terms"),
        ("bought ~ np.log(age - 30)", r"'np.log\(age - 30\)' is undefined in row.*'drop'"),
        ("I(np.log(age - 30) > 0) ~ city", "is undefined in row.*'drop'"),
        ("bought ~ city.str.len", r"I\(city.str.len\)"),
        ("bought ~ age / 10", r"arithmetic goes inside I\("),
        ("bought ~ age * 2", r"arithmetic goes inside I\("),
        ("bought == 'yes' ~ age", r"comparison goes inside I\("),
        ("bought ~ age > 40", r"comparison goes inside I\("),
        ("bought ~ pd.cut(age, [0, 40, 99])", "context={'pd': pd}"),
        ("bought ~ I(age / sd(age))", r"x.std\(\)"),
        ("bought ~ C(city, Treatment('Rome'))", "Rome"),
        ("bought ~ C(city, levels=['Oslo', 'Lima'])", "'city'.*'Cairo'"),
        ("bought ~ 2:age", r"I\(...\)"),
        ("bought ~ 0", "no terms"),
    ],
)
def test_a_bad_formula_is_explained(formula, message):
    with pytest.raises(ValueError, match=message):
        fl.fit(formula, people(200))


def test_a_missing_extra_is_named():
    code = """
        import sys, fastlogit as fl
        sys.modules["formulaic"] = None
        try:
            fl.fit("y ~ x", {"x": [1, 2], "y": [0, 1]})
        except ImportError as error:
            print(error)
    """
    assert "'formula' extra" in run_python(code)


@pytest.mark.parametrize("right", ["a + a:b", "a:b + c + a"])
def test_an_array_cannot_stand_for_the_columns_of_an_interaction(right):
    X, y = base(200, 3)
    model = fl.fit(f"y ~ {right}", pl.DataFrame(X, ["a", "b", "c"]).with_columns(y=y))
    with pytest.raises(ValueError, match="must be a data frame"):
        model.predict_proba(X[:, : len(model.terms) - 1])
