"""Queries and folders of files as the rows of a fit."""

import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import fastlogit as fl
from fastlogit.parts import lazy
from support import assert_same, customers

FRAME = customers(3000).drop(columns="grade").rename(columns={"pay": '^pay."*$'})
SOURCES = {
    "polars": pl.scan_parquet,
    "duckdb": lambda folder: duckdb.read_parquet(f"{folder}/*.parquet"),
    "pyarrow": ds.dataset,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    for k in range(3):
        FRAME[1000 * k :][:1000].to_parquet(folder / f"{k}.parquet", index=False)
    return folder


@pytest.fixture(params=SOURCES)
def source(request, folder, monkeypatch):
    monkeypatch.setattr(lazy, "_ROWS", 700)
    return SOURCES[request.param](folder)


def test_from_files_to_json_and_sql(backend, source, folder):
    formula = 'y ~ bs(age, df=5) + city * x + np.log(`^pay."*$`)'
    model, expected = (fl.fit(formula, d, cluster="firm") for d in (source, FRAME))
    assert_same(model, expected)
    p = model.predict_proba(FRAME)
    np.testing.assert_allclose(model.predict_proba(source), p, 1e-12)
    np.testing.assert_array_equal(
        fl.Fit.from_dict(json.loads(json.dumps(model.to_dict()))).predict_proba(FRAME), p
    )
    served = SOURCES["duckdb"](folder).project(f"{model.to_sql()} AS p").fetchnumpy()["p"]
    np.testing.assert_allclose(served, p, 1e-9)
    pd.testing.assert_frame_equal(model.margins(source, by="city"), model.margins(FRAME, by="city"))
    assert model.score(source) == pytest.approx(model.score(FRAME))


def test_a_dot_and_a_column_that_it_leaves_out(source):
    formula = "y ~ . - day - firm - gappy - bought - rating"
    assert_same(fl.fit(formula, source, weights="w"), fl.fit(formula, FRAME, weights="w"))


def test_every_column_as_a_predictor():
    frame = FRAME[["x", "city", "y"]]
    assert_same(fl.fit(pl.from_pandas(frame).lazy(), "y"), fl.fit(frame, "y"))


def test_only_the_columns_in_use_are_computed():
    for source in (
        duckdb.from_df(FRAME).project("*, error('read') AS bomb"),
        pl.from_pandas(FRAME).lazy().with_columns(bomb=pl.col("city").cast(pl.Int64)),
    ):
        assert_same(model := fl.fit("y ~ x", source), fl.fit("y ~ x", FRAME))
        assert len(model.predict(source)) == len(FRAME)


def test_rows_may_move_but_not_change():
    rows = duckdb.from_df(FRAME)
    assert_same(fl.fit("y ~ x", rows.order("random()")), fl.fit("y ~ x", FRAME))
    for changing in rows.filter("random() < 0.5"), rows.project("y, x + random() AS x"):
        with pytest.raises(ValueError, match="other rows on a later pass"):
            fl.fit("y ~ x", changing)


def test_what_can_be_read_only_once_is_refused():
    table = pa.table(FRAME)
    for once in table.to_reader(), ds.dataset(table).scanner(), iter([FRAME]):
        with pytest.raises(ValueError, match="reads its rows several times"):
            fl.fit("y ~ x", once)


def test_a_missing_column_and_values_beside_the_rows(source):
    with pytest.raises(ValueError, match="no column 'absent'"):
        fl.fit("y ~ x", source, weights="absent")
    with pytest.raises(ValueError, match="must be the name of a column"):
        fl.fit("y ~ x", source, weights=np.ones(len(FRAME)))


def test_an_enum_keeps_its_order():
    rows = duckdb.from_df(FRAME).project("x, bought::ENUM('yes', 'no') AS bought")
    assert_same(model := fl.fit("bought ~ x", rows), fl.fit("bought ~ x", rows.df()))
    assert model.classes == ("yes", "no")
    with pytest.raises(ValueError, match="Cast it"):
        fl.fit("y ~ age", duckdb.from_df(FRAME).project("y, age::BIGNUM AS age"))
    with pytest.raises(ValueError, match="other rows"):
        fl.fit(
            "y ~ x", duckdb.from_df(FRAME).project("y, x, (9 * random())::INT AS g"), cluster="g"
        )
