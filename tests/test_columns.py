"""Columns that look like one thing and hold another, and arrays in any layout."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from scipy import sparse

import fastlogit as fl
from fastlogit.backends import choose_engine
from fastlogit.data.design import Csr, Design, Factor
from fastlogit.data.outcome import Outcome
from fastlogit.model.evaluator import Part
from support import assert_matches, base, reference
from tables import FORMS, arrow, assert_fits, close, in_batches, ordinary

d = ordinary()
gaps = d.index % 9 == 4


@pytest.mark.parametrize("blank", ["", " ", None])
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_blank_text_is_missing(backend, form, blank, dtype):
    frame, kept = d.assign(g=d.g.mask(gaps, blank).astype(dtype)), d[~gaps]
    model = fl.fit("y ~ g", form(frame), missing="drop")
    assert_fits(model, [kept.g == "q", kept.g == "r"], kept.y)
    np.testing.assert_array_equal(np.isnan(model.predict_proba(frame)), gaps)
    with pytest.raises(ValueError, match=r"'g'.* missing value in row \d"):
        fl.fit(form(frame[["g", "y"]]), "y")


def test_a_blank_response_or_cluster_is_missing():
    frame = d.assign(answer=pd.Series(np.where(d.y, "yes", "no")).mask(gaps, ""))
    assert_fits(fl.fit("answer ~ x", frame, missing="drop"), [d.x[~gaps]], d.y[~gaps])
    with pytest.raises(ValueError, match=r"cluster.* row 4"):
        fl.fit("y ~ x", d, cluster=d.g.mask(gaps, " ").to_numpy(str))


@pytest.mark.parametrize("wrap", [lambda t: t, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)])
def test_a_null_inside_a_dictionary_is_missing(backend, wrap):
    g = pa.array(d.g.mask(gaps).to_numpy(object, na_value=None))
    table = pa.table({"y": d.y.to_numpy(), "g": g.dictionary_encode(null_encoding="encode")})
    kept = d[~gaps]
    assert_fits(
        fl.fit("y ~ g", wrap(table), missing="drop"), [kept.g == "q", kept.g == "r"], kept.y
    )


SUSPECT = {
    "'NA'": d.g.replace("p", "NA"),
    "with a unit": (d.z * 30).round().map("{:.1f} kg".format),
    "with a unit as": (d.age // 2).map("{} years".format),
    "dates.*Feb2021": (d.age % 9).map("1{}Feb2021".format),
    "dates.*April": (d.age % 9).map("April 1{}, 2021".format),
}


@pytest.mark.parametrize("message", SUSPECT)
def test_text_that_may_be_something_else_is_refused(form, message):
    frame = d.assign(v=SUSPECT[message])
    for X, y in ("y ~ v", form(frame)), (form(frame[["v", "y"]]), "y"):
        with pytest.raises(ValueError, match=f"'v'.*{message}.*categorical"):
            fl.fit(X, y, l2=1, missing="drop")
    for right, values in ("C(v)", frame.v), ("v", frame.v.astype("category")):
        model = fl.fit(f"y ~ {right}", form(frame.assign(v=values)), l2=1)
        assert len(model.terms) == frame.v.nunique()


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("split", ["pandas", "dict", "batches"])
def test_one_labelled_value_among_numbers_is_refused(dtype, split):
    age = d.age.astype(object).mask(d.age > 77, "79 or older").astype(dtype)
    with pytest.raises(ValueError, match="'79 or older' among numbers"):
        fl.fit("y ~ age", FORMS[split](d.assign(age=age)), l2=1)
    model = fl.fit("y ~ C(age)", FORMS[split](d.assign(age=age)), l2=1)
    assert len(model.terms) == age.nunique()


@pytest.mark.parametrize(
    "levels", [["36 months", "60 months"], ["18-24", "25-64", "65+"], ["1st", "2nd", "3rd"]]
)
def test_ordinary_categories_with_digits_stay_factors(backend, form, levels):
    codes = d.age % len(levels)
    model = fl.fit("y ~ v", form(d.assign(v=np.array(levels)[codes])))
    assert_fits(model, [codes == k for k in range(1, len(levels))], d.y)


def ordered(codes, levels):
    return pd.Categorical.from_codes(codes, levels, ordered=True)


def test_an_ordered_response_keeps_its_order(backend, form):
    frame = d.assign(y=ordered(d.y, ["low", "high"]))
    held = form(frame)
    if isinstance(held, pl.DataFrame):
        held = held.with_columns(pl.col("y").cast(pl.String).cast(pl.Enum(["low", "high"])))
    for model in fl.fit("y ~ x", held), fl.fit("y ~ x", held, event="high"):
        assert model.classes == ("low", "high")
        assert_fits(model, [d.x], d.y)


@pytest.mark.parametrize("convert", ["pandas", "arrow", "arrow in pandas"])
@pytest.mark.parametrize("trimmed", [False, True])
@pytest.mark.parametrize("rising", [False, True])
def test_batches_that_lack_an_ordered_category(backend, convert, trimmed, rising):
    rank = d.age // 30
    frame = d.assign(y=ordered(d.y, ["low", "high"]), v=ordered(rank, ["small", "mid", "big"]))

    def batch(part):
        if trimmed:
            part = part.assign(**{k: part[k].cat.remove_unused_categories() for k in "yv"})
        return FORMS[convert](part)

    batches = in_batches(frame.sort_values(["y", "v"], ascending=rising), 70, batch)
    model = fl.fit("y ~ v", batches)
    assert (model.classes, model.terms[1:]) == (("low", "high"), ("v[T.mid]", "v[T.big]"))
    assert_fits(model, [rank == 1, rank == 2], d.y)
    assert_fits(fl.fit("y ~ I(v >= 'mid')", in_batches(frame, 70, batch)), [rank >= 1], d.y)
    assert fl.fit("v ~ x", batches, multinomial=True).classes == ("small", "mid", "big")


def test_batches_that_disagree_on_an_order_are_refused():
    parts = d.assign(y=ordered(d.y, ["low", "high"])), d.assign(y=ordered(d.y, ["high", "low"]))
    with pytest.raises(ValueError, match="same categories"):
        fl.fit("y ~ x", fl.Batches(lambda: parts))


def test_a_row_without_weight_brings_no_level(backend, form):
    frame = d.assign(g=d.g.mask(gaps, "absent"), w=1 - gaps)
    kept = d[~gaps]
    assert_fits(fl.fit("y ~ g", form(frame), weights="w"), [kept.g == "q", kept.g == "r"], kept.y)


def unaligned(values):
    moved = np.ndarray(values.shape, values.dtype, np.zeros(values.nbytes + 1, np.uint8), 1)
    moved[...] = values
    return moved


def in_records(values):
    """Strides that are no multiple of the item's size."""
    records = np.zeros(values.shape, [("value", values.dtype), ("pad", "u1")])
    records["value"] = values
    return records["value"]


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


LAYOUTS = {
    "plain": np.copy,
    "swapped": lambda v: v.astype(v.dtype.newbyteorder()),
    "unaligned": unaligned,
    "records": in_records,
    "reversed": lambda v: np.flip(np.flip(v).copy()),
    "strided": lambda v: np.repeat(v, 3, axis=-1)[..., ::3],
    "read-only": read_only,
    "masked": np.ma.masked_array,
}
DTYPES = ["i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8", "g", "O"]
WHOLE = {
    "X": np.column_stack([d.age, d.t, d.age % 5]),
    "y": d.y.to_numpy(),
    "weights": 1 + d.index.to_numpy() % 3,
    "trials": 2 + d.index.to_numpy() % 2,
    "offset": d.index.to_numpy() // 7 % 2,
    "cluster": d.index.to_numpy() % 20 * 5,
    "start": np.zeros(4, int),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_array_in_every_argument(backend, layout):
    X, y, w, n, offset, cluster, _ = WHOLE.values()
    expected = fl.fit(**WHOLE, weight_type="frequency")
    assert_matches(
        expected,
        reference(X, y / n, w * n, offset)._replace(log_likelihood=expected.log_likelihood),
    )
    ridge = fl.fit(X, y, l2=1, penalty_factor=[1, 2, 3])
    for dtype in DTYPES:
        if dtype == "O" and layout in ("unaligned", "swapped"):
            continue

        def odd(values, dtype=dtype):
            return LAYOUTS[layout](np.asarray(values).astype(dtype))

        model = fl.fit(**{k: odd(v) for k, v in WHOLE.items()}, weight_type="frequency")
        close(model.coef, expected.coef, 1e-5)
        close(model.std_err, expected.std_err, 1e-5)
        close(model.predict_proba(odd(X), odd(offset)), expected.predict_proba(X, offset), 1e-5)
        close(fl.fit(odd(X), odd(y), l2=1, penalty_factor=odd([1, 2, 3])).coef, ridge.coef, 1e-5)
        assert_fits(fl.fit(odd(X), odd(y)), X.T, y)
        table = {"v": odd(X[:, 0]), "k": odd(X[:, 1]), "y": odd(y), "c": odd(cluster)}
        model = fl.fit("y ~ v + C(k):v", table, cluster="c")
        assert_fits(model, [X[:, 0], X[:, 0] * X[:, 1]], y)
        close(model.wald_test(odd([0, 1, 0])).statistic, model.z[1] ** 2)
        b = np.array([1, 0, 1, 0])
        close(fl.Likelihood(odd(X), odd(y)).gradient(odd(b)), fl.Likelihood(X, y).gradient(b))
        close(fl.sigmoid(odd(X)), 1 / (1 + np.exp(-X)), 1e-3)


@pytest.mark.parametrize("layout", ["swapped", "unaligned", "records", "reversed"])
def test_any_array_in_folds_classes_and_sparse_matrices(layout):
    X, y, odd = WHOLE["X"] * 1.0, WHOLE["y"], LAYOUTS[layout]
    halves = np.arange(150), np.arange(150, 300)
    expected = fl.fit_path(X, y, strengths=[1.0, 2.0], cv=[halves])
    path = fl.fit_path(
        odd(X), odd(y), strengths=odd(np.array([1.0, 2.0])), cv=[[*map(odd, halves)]]
    )
    close(path.cv_loss, expected.cv_loss)
    classes = d.index.to_numpy() % 3
    close(fl.fit(X, odd(classes), multinomial=True).coef, fl.fit(X, classes, multinomial=True).coef)
    matrix = sparse.csr_array(X)
    for name in "data", "indices", "indptr":
        setattr(matrix, name, odd(getattr(matrix, name)))
    assert_fits(fl.fit(matrix, y), X.T, y)
    line = fl.perceptron(odd(X), odd((X[:, 1] > 0) * 1))
    np.testing.assert_array_equal(line.predict(odd(X)), X[:, 1])


@pytest.mark.parametrize(
    "odd",
    [LAYOUTS["swapped"], unaligned, in_records, lambda v: v.astype("f2"), lambda v: v.astype("O")],
)
def test_the_core_refuses_an_array_that_it_would_misread(odd):
    if reason := fl.build_info()["cpp_unavailable"]:
        pytest.skip(reason)
    engine, (X, y) = choose_engine("cpp", 1), base(50)
    codes, ones = np.arange(50) % 2, np.ones(50)
    terms, plain = np.zeros((2, 1), np.int32), Design(50, True, X)

    def evaluate(design=plain, outcome=Outcome(y)):  # noqa: B008
        return Part.unscaled(design, outcome, engine).evaluate(np.zeros(design.size))

    part = Part.unscaled(plain, Outcome(y), engine)
    assert evaluate().loss == pytest.approx(50 * np.log(2))
    for call in (
        lambda: evaluate(Design(50, True, odd(X))),
        lambda: evaluate(Design(50, True, None, (odd(ones),))),
        lambda: evaluate(Design(50, True, None, (), 1, (Factor(odd(codes), terms, ones),))),
        lambda: evaluate(Design(50, True, None, (), 1, (Factor(codes, odd(terms), ones),))),
        lambda: evaluate(Design(1, True, None, (), 1, (), Csr(odd(codes), terms, ones))),
        lambda: evaluate(outcome=Outcome(odd(y))),
        lambda: evaluate(outcome=Outcome(y, odd(ones))),
        lambda: evaluate(outcome=Outcome(y, None, odd(ones))),
        lambda: part.kernel.group_sums(ones, odd(codes), 2),
    ):
        with pytest.raises(TypeError, match="expected"):
            call()


@pytest.mark.parametrize(
    "convert", [sparse.dok_array, sparse.dok_matrix, sparse.lil_array, xr.DataArray]
)
def test_other_kinds_of_matrix(backend, convert):
    X, y = base(100)
    model = fl.fit(convert(X), xr.DataArray(y))
    assert_matches(model, reference(X, y))
    close(model.predict_proba(convert(X)), model.predict_proba(X))


def test_an_xarray_dataset(backend):
    assert_fits(fl.fit("y ~ x + g", d.to_xarray()), [d.x, d.g == "q", d.g == "r"], d.y)


@pytest.mark.parametrize("convert", ["pandas", "arrow in pandas", "polars", "arrow"])
def test_a_column_of_lists_is_refused_by_name(convert):
    frame = d.assign(embedding=[[v, 1.0] for v in d.x])
    with pytest.raises(ValueError, match="'embedding' holds lists"):
        fl.fit(FORMS[convert](frame), "y")
    assert_fits(fl.fit("y ~ x", arrow(frame)), [d.x], d.y)


@pytest.mark.parametrize("split", ["pandas", "batches"])
def test_sparse_columns_stay_sparse(backend, split):
    dummies = pd.get_dummies(d.age // 4, prefix="v", sparse=True, drop_first=True)
    frame = pd.concat([d[["y", "x", "g"]], dummies], axis=1)
    model = fl.fit(FORMS[split](frame), "y", l2=1)
    X = np.column_stack([d.x, d.g == "q", d.g == "r", dummies.sparse.to_dense()])
    close(model.coef, reference(X, d.y.to_numpy(), l2=1).coef, 1e-4)
    dense = frame.astype(dict.fromkeys(dummies, bool))
    close(model.predict_proba(dense), model.predict_proba(frame))
    design = fl.Likelihood(frame, "y")._part.design
    assert design.entries <= 4 * len(d)


def test_a_remedy_suits_the_argument_and_the_function():
    with pytest.raises(ValueError, match=r"cluster.*'NA'.*categorical type$"):
        fl.fit("y ~ x", d, cluster=d.g.replace("p", "NA"))
    with pytest.raises(ValueError, match=r"row 3. Fill it in, or leave the row out, as .*fit does"):
        fl.perceptron(d[["x"]], d.y.mask(d.index == 3))
