"""Data in parts: each row meets its own response, and an error finds its row."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import xarray as xr

import fastlogit as fl
from support import assert_matches, base, reference
from tables import FORMS, assert_fits, close, in_batches, ordinary

d = ordinary(600).assign(key=np.random.default_rng(0).permutation(600))


def merged(method):
    left = dd.from_pandas(d[["key", "x", "t"]], npartitions=4)
    right = dd.from_pandas(d[["key", "z", "y"]].sort_values("key"), npartitions=3)
    return left.merge(right, on="key", shuffle_method=method, broadcast=False)


@pytest.mark.parametrize("method", ["tasks", "disk"])
def test_x_and_y_from_one_merged_frame(backend, method):
    frame = merged(method)
    model = fl.fit(frame[["x", "z"]], frame.y, weights=frame.t)
    assert_fits(model, [d.x, d.z], d.y, weights=d.t.to_numpy())


@pytest.mark.parametrize("method", ["tasks", "disk"])
@pytest.mark.parametrize(("arrays", "lengths"), [("X", None), ("y", True), ("Xy", None)])
def test_arrays_from_one_merged_frame_pair_up_or_are_refused(method, arrays, lengths):
    frame = merged(method)
    X, y = (
        value.to_dask_array(lengths) if name in arrays else value
        for name, value in {"X": frame[["x", "z"]], "y": frame.y}.items()
    )
    try:
        model = fl.fit(X, y)
    except ValueError as error:
        assert method == "disk" and "persist()" in str(error)
    else:
        assert_fits(model, [d.x, d.z], d.y)


def test_a_persisted_merge_pairs_up_as_arrays():
    frame = merged("disk").persist()
    assert_fits(fl.fit(frame[["x", "z"]].values, frame.y.values), [d.x, d.z], d.y)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Dask joins small files into one partition, and more of them the fewer columns it reads."""
    folder = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(d.select_dtypes("number"), npartitions=8).to_parquet(folder, write_index=False)
    return folder


@pytest.mark.parametrize("arrays", ["", "X", "y", "Xy"])
@pytest.mark.parametrize("filtered", [False, True])
def test_x_and_y_from_one_read_parquet(backend, folder, arrays, filtered):
    frame, columns = dd.read_parquet(folder), ["x", "z", "age", "t", "key"]
    frame = frame[frame.age > 0] if filtered else frame
    X, y = (
        value.to_dask_array() if name in arrays else value
        for name, value in {"X": frame[columns], "y": frame.y}.items()
    )
    assert_fits(fl.fit(X, y), d[columns].to_numpy().T, d.y)


def test_an_offset_from_the_same_read_parquet(folder):
    frame = dd.read_parquet(folder)
    model = fl.fit(frame[["x", "age"]], frame.y, offset=frame.z)
    assert_fits(model, [d.x, d.age], d.y, offset=d.z.to_numpy())
    close(model.predict_proba(frame[["x", "age"]], frame.z), model.predict_proba(d, d.z))


def test_a_series_in_another_order_is_refused():
    frame = dd.from_pandas(d, npartitions=3)
    with pytest.raises(ValueError, match=r"indexes|partitioned|pair up"):
        fl.fit(frame[["x"]], dd.from_pandas(d.y[::-1], npartitions=3, sort=False))


@pytest.mark.parametrize("wrap", [lambda v: v, xr.DataArray], ids=["dask", "xarray"])
def test_arrays_in_unlike_chunks(backend, wrap):
    X, y = base(300)
    lazy = wrap(da.from_array(X, (70, 2)))
    for response in wrap(da.from_array(y, 110)), xr.DataArray(y), y:
        assert_matches(model := fl.fit(lazy, response), reference(X, y))
    close(model.predict_proba(lazy), model.predict_proba(X))


def test_a_dataset_of_xarray_held_by_dask():
    lazy = d[["x", "z", "y"]].to_xarray().chunk(250)
    assert_fits(fl.fit("y ~ x + z", lazy), [d.x, d.z], d.y)


@pytest.mark.parametrize("kind", ["labels", "trials", "weights", "shares"])
def test_few_events_that_a_sample_would_miss(backend, monkeypatch, kind):
    monkeypatch.setattr("fastlogit.parts.first_pass._SAMPLE_ROWS", 40)
    events = np.isin(d.index, [301, 377, 598]) * (0.5 if kind == "shares" else 1)
    frame = d.assign(y=events, n=1 + d.t)
    options = {"trials": {"trials": "n"}, "weights": {"weights": "z"}}.get(kind, {})
    model = fl.fit("y ~ x", in_batches(frame), **options)
    weights = {"trials": frame.n, "weights": d.z}.get(kind, d.t * 0 + 1).to_numpy()
    shares = events / weights if kind == "trials" else events
    close(model.coef, reference(d[["x"]], shares, weights).coef, 1e-4)


@pytest.mark.parametrize("convert", ["pandas", "polars", "dict"])
@pytest.mark.parametrize("sample", [40, 10**5])
@pytest.mark.parametrize(
    ("column", "value"), [("x", np.nan), ("x", np.inf), ("g", None), ("y", np.nan), ("z", -1.0)]
)
def test_an_error_in_a_later_batch_gives_its_row(monkeypatch, convert, sample, column, value):
    monkeypatch.setattr("fastlogit.parts.first_pass._SAMPLE_ROWS", sample)
    frame = d.assign(z=d.z * (d.index % 4 > 0))
    frame[column] = frame[column].mask(d.index == 345, value)
    with pytest.raises(ValueError, match=r"row 345 \(row 15 of batch 4\)"):
        fl.fit("y ~ x + g", in_batches(frame, 110, FORMS[convert]), weights="z")


def test_parts_that_differ_in_a_type_say_so():
    with pytest.raises(ValueError, match="'t' has one type in some parts"):
        fl.fit("y ~ C(t)", fl.Batches(lambda: [d, d.assign(t=d.g)]))


def test_an_error_in_a_partition_gives_its_row():
    frame = dd.from_pandas(d.assign(x=d.x.mask(d.index == 345)), npartitions=3)
    with pytest.raises(ValueError, match="row 145 of partition 1"):
        fl.fit("y ~ x", frame)
    with pytest.raises(ValueError, match="row 145 of partition 1"):
        fl.fit("y ~ x", d).predict(frame).compute()
