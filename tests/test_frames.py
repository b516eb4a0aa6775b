"""pandas, polars and Arrow tables."""

import io
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastlogit as fl
from support import assert_matches, base, people, r_frame, reference

pytestmark = pytest.mark.usefixtures("backend")

LIBRARIES = {
    "pandas": lambda frame: frame,
    "pandas objects": lambda frame: frame.astype(object),
    "pandas nullable": lambda frame: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "pandas categorical": lambda frame: frame.astype({"city": "category", "bought": "category"}),
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(frame).cast({"city": pl.Categorical}),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "arrow chunks": lambda frame: pa.concat_tables(
        [
            pa.table(pl.from_pandas(half).cast({"city": pl.Categorical}))
            for half in (frame[:30], frame[30:])
        ]
    ),
    "record batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "dict": lambda frame: frame.to_dict("list"),
}


@pytest.fixture(params=LIBRARIES)
def held(request):
    return LIBRARIES[request.param]


def answer_for(frame, **options):
    dummies = pd.get_dummies(frame.city, drop_first=True)
    X = np.column_stack([frame.age, dummies, frame["año income"], frame.member]).astype(float)
    return reference(X, (frame.bought == "yes").to_numpy(), **options)


@pytest.mark.parametrize("rows", [200, 30_000])
def test_every_library_gives_the_fit_of_the_dummies(held, rows):
    frame = people(rows)
    model = fl.fit(held(frame), "bought")
    assert model.terms == (
        "Intercept",
        "age",
        "city[T.Lima]",
        "city[T.Oslo]",
        "año income",
        "member",
    )
    assert model.classes == ("no", "yes")
    assert_matches(model, answer_for(frame))
    np.testing.assert_allclose(model.predict_proba(held(frame)), model.predict_proba(frame))


@pytest.mark.parametrize("column", ["age", "city", "año income", "member", "bought"])
def test_missing_values(held, column):
    frame = people(200).astype({"member": "boolean"})
    frame.loc[[17, 90], column] = None
    with pytest.raises(ValueError, match=rf"(?=.*missing)(?=.*row 17)(?=.*{column})"):
        fl.fit(held(frame), "bought")
    model = fl.fit(held(frame), "bought", missing="drop")
    assert_matches(model, answer_for(frame.dropna()))
    assert "198 (2 incomplete rows dropped)" in model.summary()
    absent = [] if column == "bought" else [17, 90]
    assert np.flatnonzero(np.isnan(model.predict_proba(held(frame)))).tolist() == absent
    assert np.flatnonzero(pd.isna(model.predict(held(frame)))).tolist() == absent


def test_missing_values_in_arrays(xy):
    X, y = xy
    weights = np.ones(len(y))
    X[0, 1] = y[1] = weights[2] = np.nan
    model = fl.fit(X, y, weights=weights, missing="drop")
    assert_matches(model, reference(X[3:], y[3:]))
    assert np.isnan(model.decision_function(X[:3])).tolist() == [True, False, False]


def test_named_columns_are_not_predictors():
    frame = people(300)
    weights, offset = 1 + np.arange(300) % 3, np.sin(np.arange(300))
    wide = frame.assign(w=weights, o=offset)
    model = fl.fit(wide, "bought", weights="w", offset="o")
    assert_matches(model, answer_for(frame, weights=weights, offset=offset))
    shift = model.decision_function(wide) - model.decision_function(frame, offset=0)
    np.testing.assert_allclose(shift, offset, atol=1e-12)
    with pytest.raises(ValueError, match="no column 'o'"):
        model.predict(frame)


def test_prediction_matches_columns_and_levels_by_name():
    frame = people(200)
    model = fl.fit(frame.drop(columns="bought"), frame.bought)
    expected = model.predict_proba(frame)
    shuffled = frame[frame.columns[::-1]].assign(extra=None)
    shuffled["city"] = pd.Categorical(frame.city, ["Oslo", "unused", "Lima", "Cairo"])
    np.testing.assert_array_equal(model.predict_proba(shuffled), expected)
    np.testing.assert_allclose(model.predict_proba(frame[5:6]), expected[5:6])
    np.testing.assert_allclose(model.predict_proba(frame.iloc[5].to_dict()), expected[5:6])
    assert model.predict_proba(frame[:0]).shape == (0,)
    with pytest.raises(ValueError, match="no column 'age'"):
        model.predict(frame.drop(columns="age"))
    with pytest.raises(ValueError, match=r"column 'city'.*'Rome'"):
        model.predict(frame.assign(city="Rome"))
    with pytest.raises(ValueError, match=r"column 'city'.*missing"):
        model.predict(frame.assign(city=None))
    with pytest.raises(ValueError, match="data frame with the columns"):
        model.predict(np.zeros((2, 4)))


@pytest.mark.parametrize("convert", [lambda f: f, lambda f: pa.table(f)], ids=["pandas", "arrow"])
def test_a_categorical_keeps_its_order_and_loses_unused_levels(convert):
    frame = people(200)
    frame["city"] = pd.Categorical(frame.city, ["unused", "Oslo", "Cairo", "Lima"], ordered=True)
    frame["bought"] = pd.Categorical(frame.bought, ["yes", "maybe", "no"], ordered=True)
    model = fl.fit(convert(frame), "bought")
    assert model.terms[2:4] == ("city[T.Cairo]", "city[T.Lima]")
    assert model.classes == ("yes", "no")


def test_without_an_intercept_the_first_factor_keeps_every_level():
    frame = people(200)
    model = fl.fit(frame, "bought", intercept=False)
    assert model.terms[:2] == ("age", "city[Cairo]")
    np.testing.assert_allclose(
        model.predict_proba(frame), fl.fit(frame, "bought").predict_proba(frame)
    )


@pytest.mark.parametrize("convert", [lambda f: f, pl.from_pandas, pa.table])
def test_decimals(convert):
    frame = people(200).round(2)
    exact = frame.assign(**{"año income": [Decimal(f"{v:.2f}") for v in frame["año income"]]})
    assert_matches(fl.fit(convert(exact), "bought"), answer_for(frame))


def test_series_and_unnamed_columns(xy):
    X, y = xy
    model = fl.fit(pd.DataFrame(X), pl.Series(y), weights=pa.array(np.ones(len(y))))
    assert model.terms == ("Intercept", "0", "1", "2", "3")
    np.testing.assert_allclose(model.predict_proba(X), fl.fit(X, y).predict_proba(pd.DataFrame(X)))
    assert fl.fit(pd.Series(X[:, 0], name="a"), pd.DataFrame({"y": y})).terms == ("Intercept", "a")


SUSPECT = {
    "numbers as text.*'18,5'": lambda f: f.age.astype(str) + ",5",
    "numbers as text.*'n/a'": lambda f: f.age.astype(str).mask(f.index == 3, "n/a"),
    "must hold numbers.*'n/a'": lambda f: f.age.astype(object).mask(f.index == 3, "n/a"),
    "identifier": lambda f: "id" + f.index.astype(str),
    "dates or durations": lambda f: pd.to_datetime(f.age, unit="D"),
    "dates as text": lambda f: pd.to_datetime(f.age, unit="D").astype(str),
    "spaces or letter case": lambda f: f.city.mask(f.index == 3, "lima "),
}


@pytest.mark.parametrize("message", SUSPECT)
def test_columns_that_must_not_become_dummies(message):
    frame = people(200)
    frame["odd"] = SUSPECT[message](frame)
    for arguments in (frame, "bought"), ("bought ~ odd", frame):
        with pytest.raises(ValueError, match=f"column 'odd'.*{message}"):
            fl.fit(*arguments)


def test_indexes_that_disagree():
    frame = people(200)
    with pytest.raises(ValueError, match="indexes of X and y disagree"):
        fl.fit(frame[["age"]], frame.bought.sort_values())
    with pytest.raises(ValueError, match="indexes of X and weights disagree"):
        fl.fit("bought ~ city", frame, weights=frame.age[::-1])


def test_markup_stays_text():
    frame = people(200).replace({"Lima": "b<b>x</b>", "yes": "y<i>"})
    page = fl.fit(frame, "bought").summary()._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<b>" not in page
    assert "<i>" not in page


@pytest.mark.parametrize("formula", [None, "y ~ x + C(level)"])
def test_many_levels_make_no_dummies(formula):
    rng = np.random.default_rng(0)
    rows = 1_000_000
    frame = pd.DataFrame({"x": rng.normal(size=rows), "y": rng.random(rows) < 0.4})
    frame["level"] = pd.Categorical(rng.integers(300, size=rows))
    arguments = (formula, frame) if formula else (frame, "y")
    fl.fit(*arguments)
    tracemalloc.start()
    assert fl.fit(*arguments).converged
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32 * rows


def csv_of(frame, **options):
    return frame.to_csv(index=False, **options)


def on_some_rows(frame, column, change):
    return csv_of(frame.assign(**{column: frame[column].mask(frame.index % 7 == 0, change)}))


# How a file was saved, and what the error must name if the fit is not the clean one.
SAVED = {
    "semicolons": (lambda f: csv_of(f, sep=";"), "no column 'default'"),
    "decimal commas": (lambda f: csv_of(f, decimal=","), "'balance' holds numbers as text"),
    "spaces after commas": (lambda f: csv_of(f).replace(",", ", "), "as text"),
    "spaces round labels": (
        lambda f: on_some_rows(f, "student", lambda c: c + " "),
        "'student'.*spaces",
    ),
    "letter case in a factor": (
        lambda f: on_some_rows(f, "student", lambda c: c.str.upper()),
        "'student'.*case",
    ),
    "letter case in labels": (
        lambda f: on_some_rows(f, "default", lambda c: c.str.lower()),
        "'default'.*'no'",
    ),
    "all capitals": (lambda f: csv_of(f.replace({"No": "NO", "Yes": "YES"})), None),
    "blank lines": (lambda f: csv_of(f).replace("\n", "\n\n", 5), "missing value"),
    "empty rows": (lambda f: csv_of(f) + ",,,\n,,,\n", "has a missing value in row 3000"),
}


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv], ids=["pandas", "polars"])
@pytest.mark.parametrize("way", SAVED)
def test_a_csv_as_people_save_it(way, read):
    frame = r_frame("default_unscaled")[["default", "student", "balance", "income"]][:3000]
    save, message = SAVED[way]
    table = read(io.BytesIO(save(frame).encode()))
    try:
        model = fl.fit(table, "default")
    except ValueError as error:
        assert message and pytest.RaisesExc(match=message).matches(error), error
    else:
        np.testing.assert_allclose(model.coef, fl.fit(frame, "default").coef, rtol=1e-9)


def test_one_level_in_two_unicode_forms():
    frame = people(100).assign(city=["Bogot\u00e1", "Bogota\u0301", "Lima", "Oslo"] * 25)
    with pytest.raises(ValueError, match="how a letter is encoded"):
        fl.fit(frame, "bought")


FLOAT_FRAMES = {
    "one block": pd.DataFrame,
    "a view of rows": lambda X: pd.DataFrame(X, copy=False),
    "a block a column": lambda X: pd.DataFrame(dict(enumerate(X.T.copy())), copy=False),
}


@pytest.mark.parametrize("rows", [300, 5000])
@pytest.mark.parametrize("held", FLOAT_FRAMES)
def test_a_frame_of_floats_is_matched_by_name(held, rows):
    X, y = base(rows)
    frame = FLOAT_FRAMES[held](X)
    model = fl.fit(frame, y)
    assert_matches(model, reference(X, y))
    expected = fl.fit(X, y).predict_proba(X)
    for given in X, frame, frame[[3, 0, 2, 1]], frame.assign(other=1.0):
        np.testing.assert_allclose(model.predict_proba(given), expected, atol=1e-7)


@pytest.mark.parametrize("held", FLOAT_FRAMES)
def test_a_long_frame_of_floats_is_not_copied(held):
    X, y = base(100_000, 20)
    frame = FLOAT_FRAMES[held](X)
    fl.fit(frame[:3000], y[:3000])
    tracemalloc.start()
    fl.fit(frame, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("names", [["a", "a"], [1, "1"]], ids=str)
@pytest.mark.parametrize("dtype", [float, int])
def test_columns_that_share_a_name(names, dtype):
    X, y = base(100, 2)
    with pytest.raises(ValueError, match="unique"):
        fl.fit(pd.DataFrame(X.astype(dtype), columns=names), y)


def test_labels_that_are_not_text():
    X, y = base(200)
    fits = [fl.fit(pd.DataFrame(X), y, l2=9, penalty_factor=f) for f in ({1: 0}, [1, 0, 1, 1])]
    np.testing.assert_array_equal(fits[0].coef, fits[1].coef)
    for label in 4, ("b", "d"):
        frame = pd.DataFrame(np.c_[X, y], columns=[0, 1, 2, 3, label])
        with pytest.raises(ValueError, match="named as text"):
            fl.fit(frame, label)
        assert_matches(fl.fit(frame, str(label)), reference(X, y))
