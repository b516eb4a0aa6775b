"""New rows mean what the fitted ones did, in whichever type they come."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

import fastlogit as fl
from tables import FORMS, assert_fits, close, ordinary, quietly

d = ordinary().assign(site=lambda d: d.age % 3)
times = pd.Series(pd.date_range("2024-03-01", periods=len(d), freq="5h", tz="Europe/Oslo"))


@pytest.mark.parametrize("term", ["I(site == 1)", "C(site)", "site", "site.isin([1])", "f(site)"])
@pytest.mark.parametrize("dtype", ["str", "f4", "u1", "Int64", "category"])
def test_codes_in_another_type(held, term, dtype):
    model = fl.fit(f"y ~ {term}", d, context={"f": lambda v: v.astype(str) == "1"})
    close(model.predict_proba(held(d.astype({"site": dtype}))), model.predict_proba(d))


@pytest.mark.parametrize(
    ("term", "fitted", "later"),
    [
        ("I(v == '1')", d.site.astype(str), d.site),
        ("C(v)", d.site.astype(str), d.site),
        ("I(v == 1)", d.site, d.g),
        ("I(v == True)", d.a, d.a.astype(str)),
        ("I(v > 1)", d.site, times),
        ("I(v.dt.hour)", times, times.dt.tz_localize(None)),
        ("I(v.dt.hour)", times.dt.tz_localize(None), times),
    ],
)
def test_a_type_with_another_meaning_is_refused(held, term, fitted, later):
    model = fl.fit(f"y ~ {term}", d.assign(v=fitted))
    with pytest.raises(ValueError, match=r"'v'.* at the fit"):
        model.predict_proba(held(d.assign(v=later)))


@pytest.mark.parametrize(
    ("term", "by_hand"),
    [
        ("I(when.dt.hour)", times.dt.hour),
        ("I(when >= '2024-04-01')", times.dt.month >= 4),
        ("I(when.dt.day_of_week > 4)", times.dt.day_of_week > 4),
    ],
)
def test_another_time_zone(backend, held, term, by_hand):
    model = fl.fit(f"y ~ {term}", held(d.assign(when=times)))
    assert_fits(model, [by_hand], d.y)
    later = d.assign(when=times.dt.tz_convert("Asia/Tokyo").dt.as_unit("ns"))
    close(model.decision_function(held(later)), model.coef[0] + model.coef[1] * by_hand)


@pytest.mark.parametrize(("fitted", "later"), [("s", "ns"), ("ns", "s"), ("ms", "us")])
def test_dates_in_another_unit_are_the_same_levels(backend, form, fitted, later):
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(d.site, "D")
    model = fl.fit("y ~ C(day)", form(d.assign(day=day.dt.as_unit(fitted))))
    assert_fits(model, [d.site == 1, d.site == 2], d.y)
    expected = d.y.groupby(d.site).transform("mean")
    close(model.predict_proba(form(d.assign(day=day.dt.as_unit(later)))), expected, 1e-5)
    close(model.predict_proba({"day": list(day.dt.date)}), expected, 1e-5)


@pytest.mark.parametrize("split", ["pandas", "dict", "batches"])
@pytest.mark.parametrize("term", ["day.isin(holidays)", "I(day.dt.day == 2)", "is_holiday(day)"])
def test_python_dates_meet_python_dates(split, term):
    day, holiday = pd.Timestamp("2024-01-01") + pd.to_timedelta(d.site, "D"), date(2024, 1, 2)
    context = {"holidays": [holiday], "is_holiday": lambda v: v == holiday}
    model = fl.fit(f"y ~ {term}", FORMS[split](d.assign(day=day.dt.date)), context=context)
    assert_fits(model, [d.site == 1], d.y)
    close(model.predict_proba({"day": day}), d.y.groupby(d.site == 1).transform("mean"), 1e-5)


@pytest.mark.parametrize("reference", ["p", "q", "r"])
@pytest.mark.parametrize("empty", [(True, "r"), (False, "p")])
def test_an_empty_cell_has_no_prediction(backend, form, reference, empty):
    unseen = ((d.a == empty[0]) & (d.g == empty[1])).to_numpy()
    model = quietly(f"y ~ a * C(g, Treatment('{reference}'))", form(d[~unseen]))
    expected = d.y.groupby([d.a, d.g]).transform("mean").mask(unseen)
    for stored in model, fl.Fit.from_dict(model.to_dict()):
        close(stored.predict_proba(form(d)), expected, 1e-5)
    np.testing.assert_array_equal(pd.isna(model.predict(d)), unseen)
    np.testing.assert_array_equal(np.isnan(model.predict_interval(d)).all(axis=1), unseen)


def test_an_empty_cell_with_several_classes(backend):
    unseen = (d.a & d.b).to_numpy()
    model = quietly("g ~ a * b", d[~unseen], multinomial=True)
    np.testing.assert_array_equal(np.isnan(model.predict_proba(d)).all(axis=1), unseen)
    np.testing.assert_array_equal(pd.isna(model.predict(d)), unseen)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_collinear_columns_predict_where_they_stay_collinear(backend, dtype):
    X = np.column_stack([d.x, d.age + 2000, 0.1 * d.x + d.age / 3]).astype(dtype)
    model, without = quietly(X[:100], d.y[:100]), fl.fit(X[:100, :2], d.y[:100])
    assert model.aliased == ("x2",)
    close(model.predict_proba(X), without.predict_proba(X[:, :2]), 1e-4)
    assert np.isnan(model.predict_proba(X + np.array([0, 0, 1]))).all()


def test_an_error_gives_the_row_as_the_user_counts(held):
    frame = d.assign(x=d.x.mask(d.index < 10), z=d.z.mask(d.index == 25, np.inf))
    with pytest.raises(ValueError, match="row 25"):
        fl.fit("y ~ x + z", held(frame), missing="drop")
    with pytest.raises(ValueError, match="row 25"):
        fl.fit("y ~ x + z", d, missing="drop").predict(held(frame))
    with pytest.raises(ValueError, match="row 25"):
        fl.fit("y ~ z", held(frame), weights=d.index >= 10)


@pytest.mark.parametrize("dtype", [int, float])
def test_codes_in_the_place_of_booleans_are_refused(held, dtype):
    model, numbers = fl.fit("y ~ a", d), d[["a"]].astype(dtype)
    close(model.predict_proba(held(numbers)), model.predict_proba(d))
    close(model.decision_function({"a": 0.5}), [model.coef @ [1, 0.5]])
    with pytest.raises(ValueError, match="'a' held booleans at the fit, and now holds 2"):
        model.predict_proba(held(numbers + 1))


@pytest.mark.parametrize("right", ["x", "x + z", "np.log(z) + g * a + C(site)"])
def test_a_series_may_be_one_row(right):
    model = fl.fit(f"y ~ {right}", d)
    close(model.predict_proba(d.iloc[5]), model.predict_proba(d)[5:6])
