"""Batches and Dask give the answer of the same rows in memory."""

import os
import time
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client
from scipy import sparse

import fastlogit as fl
from support import assert_matches, assert_same, base, people, pieces, reference, several

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_pairs_take_about_four_passes(storage):
    X, y = base(400_000)
    X, passes = X * (X > 1.5), []

    def batches():
        passes.append(1)
        return zip(map(storage, np.array_split(X, 9)), np.array_split(y, 9), strict=True)

    assert_same(fl.fit(fl.Batches(batches)), fl.fit(X, y))
    assert len(passes) <= 4
    passes.clear()
    np.testing.assert_allclose(fl.fit(fl.Batches(batches), cov=None).coef, fl.fit(X, y).coef, 1e-6)
    assert len(passes) <= 4


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "weight_type": "frequency", "cov": "hc3"},
        {"offset": "w"},
        {"l1": 5, "standardize": True},
        {"firth": True},
        {"event": "no"},
    ],
    ids=str,
)
def test_parts_that_are_empty_hold_one_class_or_lack_levels(options):
    frame = people(6000).assign(w=np.arange(6000) % 3).sort_values(["city", "bought"])
    frame.iloc[:700, 0] = np.nan
    arguments = {
        "formula": "bought ~ age * city + C(age // 30) + np.log(`año income`)",
        "missing": "drop",
    } | options
    model = fl.fit(data=pieces(frame, 500), **arguments)
    assert_same(model, fl.fit(data=frame, **arguments))
    assert "700 incomplete rows dropped" in model.summary()


def test_a_level_on_one_row_is_found_and_its_separation_too():
    frame = people(300_000).eval("twice = 2 * age")
    frame.loc[123_457, "city"] = "Pisa"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fl.FitWarning)
        model, expected = fl.fit(pieces(frame, 70_000), "bought"), fl.fit(frame, "bought")
    assert_same(model, expected)
    assert list(model.separated) == ["city[T.Pisa]"]


def test_parquet_and_several_classes(tmp_path):
    X, y = several(5000)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=np.array(list("abcd"))[y]).sort_values("y")
    pq.write_table(pa.table(frame.reset_index(drop=True)), tmp_path / "rows.parquet")
    batches = fl.Batches(lambda: pq.ParquetFile(tmp_path / "rows.parquet").iter_batches(900))
    model = fl.fit(batches, "y", multinomial=True)
    assert_same(model, fl.fit(frame, "y", multinomial=True))
    np.testing.assert_allclose(model.predict_proba(batches), model.predict_proba(frame))


def test_an_iterator_must_repeat_itself():
    seeds, spent = iter(range(99)), iter([base(500)])
    for make in lambda: [base(500, seed=next(seeds))], lambda: spent:
        with pytest.raises(ValueError, match="other rows"):
            fl.fit(fl.Batches(make))


def test_dask_on_the_local_scheduler():
    X, y = base(30_000)
    weights, lazy = 0.5 + np.arange(30_000) % 2, da.from_array(X, (1500, 2))
    model = fl.fit(lazy, da.from_array(y, 7000), weights=weights)
    assert_same(model, fl.fit(X, y, weights=weights))
    predicted = model.predict_proba(lazy)
    assert isinstance(predicted, da.Array)
    np.testing.assert_allclose(predicted.compute(), model.predict_proba(X))
    frame = people(3000)
    lazy = dd.from_pandas(frame, npartitions=5)
    model = fl.fit("bought ~ age + city", lazy)
    assert_same(model, fl.fit("bought ~ age + city", frame))
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(frame))
    assert_same(fl.fit(lazy[["age"]], lazy.bought), fl.fit(frame[["age"]], frame.bought))


def test_a_worker_killed_in_mid_fit_changes_nothing(tmp_path):
    X, y = base(40_000)
    visits = tmp_path / "visits"

    def die_on_the_third_pass(block, block_id=None):
        if block_id[0] == 3:
            with visits.open("a") as file:
                file.write("x")
            if visits.read_text() == "xxx":
                os._exit(1)
        return block

    lazy = da.from_array(X, (4000, 4)).map_blocks(die_on_the_third_pass, meta=X[:0])
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        assert_same(fl.fit(lazy, y), fl.fit(X, y))
    assert len(visits.read_text()) > 3


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_sparse_batches_that_differ_in_density(share, backend):
    X, y = base(6000)
    X[:, 1] += 1e6
    X[: int(6000 * share)] *= [0, 1, 0, 0]
    batches = fl.Batches(
        lambda: ((sparse.csr_array(X[k : k + 600]), y[k : k + 600]) for k in range(0, 6000, 600))
    )
    assert_matches(fl.fit(batches), reference(X, y))


def test_progress_shows_during_the_first_pass(capsys):
    def slow_batches():
        for seed in range(2):
            time.sleep(0.11)  # The bar is drawn ten times a second.
            yield base(100, seed=seed)

    fl.fit(fl.Batches(slow_batches), progress=True)
    assert "pass 1, batch 2" in capsys.readouterr().err


@pytest.mark.parametrize("order", [1, -1])
def test_batches_that_mix_frames_and_arrays(order):
    X, y = base(200)
    batches = [(pd.DataFrame(X[:100]), y[:100]), (X[100:], y[100:])][::order]
    with pytest.raises(ValueError, match="some parts are data frames"):
        fl.fit(fl.Batches(lambda: batches))
