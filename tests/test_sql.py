"""`to_sql` on real engines. PostgreSQL takes part if FASTLOGIT_POSTGRES_PORT names a local one."""

import os
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pg8000.native
import pytest
import sqlglot

import fastlogit as fl
from served import FRAME, MODELS, NEW, model_number
from support import base

TYPES = {"b": "boolean", "i": "bigint", "f": "double precision", "M": "timestamp"}


def on_duckdb(frame, query):
    return duckdb.connect().register("t", frame).sql(query).fetchall()


def on_sqlite(frame, query):
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql("t", connection, index=False)
        return connection.execute(query).fetchall()


def on_postgres(frame, query):
    if not (port := os.environ.get("FASTLOGIT_POSTGRES_PORT")):
        pytest.skip("no PostgreSQL server was named")
    names = ('"' + name.replace('"', '""') + '"' for name in frame)
    types = ["real" if kind == "f4" else TYPES.get(kind.kind, "text") for kind in frame.dtypes]
    with pg8000.native.Connection("postgres", "127.0.0.1", port=int(port)) as connection:
        columns = ", ".join(map("{} {}".format, names, types, strict=True))
        connection.run(f"CREATE TEMPORARY TABLE t ({columns})")
        connection.run("COPY t FROM STDIN CSV", stream=[frame.to_csv(header=False, index=False)])
        return connection.run(query)


ENGINES = {"duckdb": on_duckdb, "sqlite": on_sqlite, "postgres": on_postgres}


@pytest.fixture(params=ENGINES)
def served(request):
    def probabilities(model, frame):
        sql = model.to_sql(request.param)
        assert isinstance(sql, str) or tuple(sql) == model.classes
        columns = sql if isinstance(sql, str) else ", ".join(sql.values())
        rows = ENGINES[request.param](frame, f"SELECT {columns} FROM t")
        assert not any(value != value for row in rows for value in row), "NaN, where NULL is due"
        return np.array(rows, float)[:, 0 if isinstance(sql, str) else slice(None)]

    return probabilities


@pytest.mark.parametrize("k", range(len(MODELS)))
def test_equal_to_predict_proba(served, k):
    model, rows = model_number(k), pd.concat([NEW, FRAME[:150]], ignore_index=True)
    np.testing.assert_allclose(served(model, rows), model.predict_proba(rows), 1e-9, 1e-14)


def test_names_and_levels_stay_text(served):
    names = {"x": 'a"b -- c', "city": "it's; `_a` %s :x"}
    levels = {"Oslo": "'); DROP TABLE t; --", "Lima": 'a\\"_b', "Cairo": "/* ñ */ ?"}
    frame = FRAME[["x", "city", "y"]].replace({"city": levels}).rename(columns=names)
    model = fl.fit(frame, "y")
    np.testing.assert_allclose(served(model, frame), model.predict_proba(frame), 1e-9)


def test_what_is_missing_unseen_or_undefined_is_null(served):
    formula = (
        "y ~ city + x + np.log(pay) + I((share > 0.5) | member) + I(1 / age) + I(grade > 'low')"
    )
    model, rows = fl.fit(formula, FRAME, l1=8), FRAME[:9].astype({"grade": str})
    for k, (name, value) in enumerate(
        [
            ("city", "Pisa"),
            ("city", None),
            ("x", np.nan),
            ("x", np.inf),
            ("pay", -1),
            ("share", np.nan),
            ("age", 0),
            ("grade", "top"),
        ]
    ):
        rows.loc[k, name] = value
    np.testing.assert_allclose(served(model, rows), [np.nan] * 8 + [*model.predict_proba(rows[8:])])


@pytest.mark.parametrize("options", [{}, {"multinomial": True}, {"ordinal": True}], ids=str)
def test_large_log_odds(served, options):
    model = fl.fit(f"{'rating' if options else 'y'} ~ x + np.exp(share)", FRAME, **options)
    rows = pd.DataFrame({"x": [-1e12, -3000, -100, 100, 3000, 1e12], "share": -1000.0})
    np.testing.assert_allclose(served(model, rows), model.predict_proba(rows), 1e-9, 1e-200)


def test_columns_of_another_type_than_the_fits(served):
    model = fl.fit("y ~ I(share >= 0.7) + C(share > 0.3) + I(member * x)", FRAME)
    rows = FRAME.astype({"share": "f4"}).eval("member = member / 2")
    np.testing.assert_allclose(served(model, rows), model.predict_proba(rows), 1e-9)
    assert np.isnan(served(model, rows.assign(member=2))).all()


def test_a_wide_matrix_and_long_identifiers(served):
    X, y = base(50, 1200)
    model = fl.fit(X, y, l2=1)
    rows = pd.DataFrame(X[:3]).add_prefix("x").round().astype(int)[list(model.terms[1:])]
    np.testing.assert_allclose(served(model, rows.astype("f4")), model.predict_proba(rows), 1e-9)
    frame = FRAME.assign(long=2**60 + FRAME.region, longer=2**61 + FRAME.age)
    model = fl.fit("y ~ C(long) + I(longer % 10)", frame)
    np.testing.assert_allclose(served(model, frame), model.predict_proba(frame), 1e-9)


def test_a_column_that_sqlite_lacks_is_not_taken_for_text():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        on_sqlite(FRAME[["y"]], f"SELECT {model_number(0).to_sql('sqlite')} FROM t")


@pytest.mark.parametrize("dialect", ["mysql", "bigquery", "snowflake", "spark", "tsql"])
def test_other_dialects_parse(dialect):
    tree = sqlglot.parse_one(f"SELECT {model_number(0).to_sql(dialect)}", dialect)
    assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == {
        "age",
        "x",
        "city",
        "member",
    }


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x", {"conditional": "firm"}, "conditional"),
        ("y ~ x", {"absorb": "firm"}, "absorbed"),
        ("y ~ x", {"offset": FRAME.share.to_numpy()}, "offset was an array"),
        ("y ~ own(x)", {"context": {"own": lambda x: x * x}}, r"Python code.*own\(x\)"),
        ("y ~ I(city > 'M')", {}, "an order of its own"),
    ],
)
def test_what_is_refused(formula, options, cause):
    with pytest.raises(ValueError, match=cause):
        fl.fit(formula, FRAME, **options).to_sql()


def test_what_a_dialect_cannot_do():
    with pytest.raises(ValueError, match="only in case"):
        fl.fit("y ~ x + X", FRAME.eval("X = age")).to_sql()
    with pytest.raises(ValueError, match="Unknown dialect"):
        model_number(0).to_sql("postgre")
