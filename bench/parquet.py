"""Fits 100 million rows by 20 columns from Parquet, and prints the time and the peak memory.

One file of a million rows is written and read a hundred times over, to spare 16 GB of disk. The
answer is then known: the coefficients of that file, with a tenth of its standard errors.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import data
import fastlogit as fl
from contest import peak_megabytes

with tempfile.TemporaryDirectory() as folder:
    X, y = data.dense(1_000_000, 20, order="F")
    path = Path(folder) / "rows.parquet"
    passes = list[float]()
    once = fl.fit(X, y)
    table = pa.table({f"x{j}": column for j, column in enumerate(X.T)} | {"y": y > 0})
    pq.write_table(table, path, row_group_size=250_000, use_dictionary=False)
    del X, y, table

    def batches() -> Iterator[Any]:
        passes.append(time.perf_counter())
        for _ in range(100):
            yield from pq.ParquetFile(path).iter_batches(250_000)

    model = fl.fit(fl.Batches(batches), "y")
    seconds = time.perf_counter() - passes[0]

error = np.max(np.abs(model.coef - once.coef) / model.std_err)
print(
    f"{model.n_obs:,} rows, {len(passes)} passes, {seconds:.0f} s, {error:.0e} standard errors off"
)
print(f"Peak memory of the whole process: {peak_megabytes():.0f} MB")
