"""Peers in R, which keeps running between calls so that its start and its loading are not timed."""

import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from peers import Call


def in_r(package: str, columns: Mapping[str, Any], answer: str, setup: str = "") -> Call:
    """`answer` is an expression in `tol` and the data frame `d`. It gives numbers."""
    with tempfile.TemporaryDirectory() as folder:
        rows = len(next(iter(columns.values())))
        np.array(list(columns.values()), float).tofile(path := Path(folder) / "columns")
        script = f"""
            suppressMessages(library({package}))
            values <- readBin("{path.as_posix()}", "double", {rows * len(columns)})
            d <- as.data.frame(matrix(values, {rows}))
            names(d) <- strsplit("{" ".join(columns)}", " ")[[1]]
            {setup}
            cat("\\n"); flush(stdout())
            asked <- file("stdin", "r")
            while (length(tol <- as.numeric(readLines(asked, 1)))) {{
                cat(format({answer}, digits = 17), "\\n"); flush(stdout())
            }}
        """
        (file := Path(folder) / "peer.R").write_text(script)
        r: Any = subprocess.Popen(
            ["Rscript", file], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        if not r.stdout.readline():
            raise SystemExit(f"R could not load {package}")

    def call(tol: float | None) -> Any:
        print(tol or 0, file=r.stdin, flush=True)
        if not (found := r.stdout.readline().split()):
            raise SystemExit(f"{package} failed")
        return np.array(found, float)

    return call
