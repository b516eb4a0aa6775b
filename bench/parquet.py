"""Fits 100 million rows by 20 columns from Parquet, through each lazy source in a process of its
own. It prints the passes, the time beside that of only reading them, and the peak memory.

A folder holds a hundred links to one file of a million rows, to spare 16 GB of disk. The answer is
then known: the coefficients of that file, with a tenth of its standard errors.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import data
import fastlogit as fl
from contest import peak_megabytes
from fastlogit.parts import lazy

SOURCES = ("pyarrow", "polars", "duckdb")


def write(folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    X, y = data.dense(1_000_000, 20, order="F")
    np.save(folder / "coef.npy", fl.fit(X, y).coef)
    table = pa.table({f"x{j}": column for j, column in enumerate(X.T)} | {"y": y > 0})
    pq.write_table(table, folder / "file", row_group_size=125_000, use_dictionary=False)
    (folder / "rows").mkdir()
    for k in range(100):
        (folder / "rows" / f"{k}.parquet").hardlink_to(folder / "file")


def opened(library: str, rows: Path) -> Any:
    if library == "pyarrow":
        import pyarrow.dataset

        return pyarrow.dataset.dataset(rows)
    if library == "polars":
        import polars

        return polars.scan_parquet(rows)
    import duckdb

    return duckdb.read_parquet(f"{rows}/*.parquet")


def measure(library: str, folder: Path) -> None:
    """`Batches` stands between only to count the passes."""
    source, passes = opened(library, folder / "rows"), list[float]()
    tables = lazy.tables_of(source, lambda _: None)

    def counted() -> Any:
        passes.append(time.perf_counter())
        return tables()

    model = fl.fit(fl.Batches(counted), "y")
    seconds, megabytes = (began := time.perf_counter()) - passes[0], peak_megabytes()
    names, read = lazy.opened(source)
    assert sum(map(len, read(names))) == model.n_obs
    reading = (time.perf_counter() - began) * len(passes)
    error = np.max(np.abs(model.coef - np.load(folder / "coef.npy")) / model.std_err)
    print(
        f"{library}: {len(passes)} passes, {seconds:.0f} s, {seconds / reading:.2f} times the "
        f"reading, {megabytes:.0f} MB, {error:.0e} standard errors off"
    )


if len(sys.argv) == 3:
    measure(sys.argv[1], Path(sys.argv[2]))
else:
    with tempfile.TemporaryDirectory() as name:
        write(Path(name))
        for library in sys.argv[1:] or SOURCES:
            subprocess.run([sys.executable, __file__, library, name], check=True)
