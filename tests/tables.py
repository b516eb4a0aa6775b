"""An ordinary table, and the containers in which a table may arrive."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import fastlogit as fl
from support import assert_matches, draw, reference


def ordinary(rows=300, seed=0):
    """Numbers `x` and `z`, whole numbers `age`, booleans `a` and `b`, text `g`, 0/1 `t` and `y`."""
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(
        {
            "x": rng.standard_normal(rows),
            "z": rng.uniform(0.5, 3, rows),
            "age": rng.integers(18, 80, rows),
            "a": rng.random(rows) < 0.5,
            "b": rng.random(rows) < 0.4,
            "g": rng.choice(["p", "q", "r"], rows),
            "t": rng.integers(0, 2, rows),
        }
    )
    log_odds = 0.7 * d.x - 0.3 * d.z + (d.age - 40) / 50 + 0.5 * d.a - 0.6 * (d.g == "q")
    return d.assign(y=draw(log_odds.to_numpy(float), seed).astype(int))


def arrow(d):
    return pa.Table.from_pandas(d, preserve_index=False)


def in_batches(d, size=110, convert=lambda part: part):
    parts = [convert(d.iloc[k : k + size]) for k in range(0, len(d), size)]
    return fl.Batches(lambda: parts)


IN_MEMORY = {
    "pandas": lambda d: d,
    "arrow in pandas": lambda d: arrow(d).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "arrow": arrow,
    "dict": lambda d: {
        name: c.to_numpy() if isinstance(c.dtype, np.dtype) else c.array for name, c in d.items()
    },
}
IN_PARTS = {"batches": in_batches, "dask": lambda d: dd.from_pandas(d, npartitions=2)}
FORMS = IN_MEMORY | IN_PARTS


def assert_fits(model, columns, y, **options):
    """As the reference fits these columns."""
    X = np.column_stack([np.asarray(column, float) for column in columns])
    assert_matches(model, reference(X, np.asarray(y, float), **options))


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fl.FitWarning)
        return fl.fit(*arguments, **options)


def close(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(np.asarray(found), expected, rtol=tolerance, atol=tolerance / 100)
