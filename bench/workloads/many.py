"""Thousands of fits, with their standard errors. Answers are fits by terms."""

import atexit
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import data
import judges
from contest import Entry, Workload
from peers import Call, with_ones


def together(form: str, X: Any, y: Any, many: Any = None) -> Any:
    import fastlogit as fl

    options: dict[str, Any] = {form: many} if form else {}
    return fl.fit_many(X, y, **options)


def judge(form: str, *given: Any) -> judges.Judge:
    """A peer that passes confirms it."""
    fits = together(form, *given)
    return partial(judges.distance, fits.coef, fits.std_err)


def scan_data() -> tuple[Any, ...]:
    return *data.dense(25_000, 12, "normal"), data.genotypes(25_000, 4000)


def scan_loop(X: Any, y: Any, G: Any) -> Call:
    """It refills one column of one matrix, from columns that are stored apart."""
    import fastlogit as fl

    A, columns = np.asfortranarray(np.column_stack([X, G[:, 0]])), np.ascontiguousarray(G.T)

    def one(column: Any) -> Any:
        A[:, -1] = column
        return fl.fit(A, y).coef[-1:]

    return lambda _: np.array(list(map(one, columns)))


def plink2(X: Any, y: Any, G: Any) -> Call:
    """Writing its files is not timed."""
    atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp()))
    pairs = np.pad(np.array([3, 2, 0], np.uint8)[G.T], ((0, 0), (0, -len(y) % 4)))
    packed = (pairs.reshape(G.shape[1], -1, 4) << np.arange(0, 8, 2, dtype=np.uint8)).sum(
        2, np.uint8
    )
    (folder / "in.bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    (folder / "in.bim").write_text("".join(f"1 v{j} 0 {j + 1} A G\n" for j in range(G.shape[1])))
    (folder / "in.fam").write_text(
        "".join(f"{i} {i} 0 0 1 {1 + v:.0f}\n" for i, v in enumerate(y, 1))
    )
    ids = 1 + np.arange(len(y))
    np.savetxt(folder / "covariates", np.column_stack([ids, ids, X]), "%.9g")
    command = "plink2 --bfile in --covar covariates --glm omit-ref hide-covar no-firth cols=beta,se"

    def call(_: Any) -> Any:
        subprocess.run([*command.split(), "--threads", str(os.cpu_count())], cwd=folder, check=True)
        return np.loadtxt(next(folder.glob("*.glm.logistic")), usecols=[-2], ndmin=2)

    return call


def loop(samples: Callable[..., Any], *given: Any) -> Call:
    import fastlogit as fl

    return lambda _: np.array([fl.fit(X, y, **options).coef for X, y, options in samples(*given)])


def each_outcome(X: Any, Y: Any) -> Any:
    return ((X, y, {}) for y in np.ascontiguousarray(Y.T))


def each_group(X: Any, y: Any, codes: Any) -> Any:
    order = np.argsort(codes)
    return ((X[rows], y[rows], {}) for rows in np.split(order, np.bincount(codes).cumsum()[:-1]))


def drawn(rows: int, count: int) -> Any:
    """As `fit_many` draws them."""
    rng = np.random.default_rng(0)
    return (rng.integers(rows, size=rows) for _ in range(count))


def each_sample(X: Any, y: Any, count: int) -> Any:
    """Copies are quicker when the rows are few, and counts when they are many."""
    if len(y) < 10_000:
        return ((X[rows], y[rows], {}) for rows in drawn(len(y), count))
    counts = (np.bincount(rows, minlength=len(y)) for rows in drawn(len(y), count))
    return ((X, y, {"weights": own, "weight_type": "frequency"}) for own in counts)


def statsmodels(X: Any, y: Any, count: int) -> Call:
    from statsmodels.discrete.discrete_model import Logit

    A = np.ascontiguousarray(with_ones(X))

    def one(rows: Any, tol: float) -> Any:
        result = Logit(y[rows], A[rows], check_rank=False).fit(disp=0, tol=tol)
        assert np.isfinite(result.bse).all()
        return result.params

    return lambda tol: np.array([one(rows, tol) for rows in drawn(len(y), count)])


def polars_statistics(X: Any, y: Any, codes: Any) -> Call:
    import polars as pl
    from polars_statistics import logistic_summary

    names = [f"x{j}" for j in range(X.shape[1])]
    frame = pl.DataFrame(X, names).with_columns(y=y, group=codes)

    def call(_: Any) -> Any:
        fits = frame.group_by("group").agg(fit=logistic_summary("y", *names)).sort("group")
        return fits["fit"].explode().struct.field("estimate").to_numpy().reshape(len(fits), -1)

    return call


def race(name: str, target: float, make: Callable[[], Any], form: str, peer: Entry) -> Workload:
    ours = Entry("fastlogit", lambda *given: lambda _: together(form, *given).coef)
    return Workload(name, target, make, ours, [peer], partial(judge, form))


def in_a_loop(prepare: Callable[..., Call]) -> Entry:
    return Entry("fastlogit.fit in a loop", prepare, threaded=False)


def resampled(rows: int, columns: int) -> tuple[Any, ...]:
    return *data.dense(rows, columns), 1000


GROUPS, SAMPLES = partial(data.groups, 15_000, 140, 5), in_a_loop(partial(loop, each_sample))
WORKLOADS = [
    race("scan of 4,000, plink2", 10, scan_data, "each", Entry("plink2", plink2, threaded=False)),
    race("scan of 4,000, loop", 5, scan_data, "each", in_a_loop(scan_loop)),
    race(
        "900 outcomes",
        3,
        partial(data.many_outcomes, 40_000, 17, 900),
        "",
        in_a_loop(partial(loop, each_outcome)),
    ),
    race(
        "15,000 groups, polars",
        20,
        GROUPS,
        "by",
        Entry(
            "polars-statistics", polars_statistics, environment="polars_statistics", threaded=False
        ),
    ),
    race("15,000 groups, loop", 4, GROUPS, "by", in_a_loop(partial(loop, each_group))),
    race(
        "bootstrap, 500 x 5, statsmodels",
        5,
        partial(resampled, 500, 5),
        "resamples",
        Entry("statsmodels", statsmodels, (1, 0.1, 1e-2, 1e-4)),
    ),
    race("bootstrap, 500 x 5, loop", 3, partial(resampled, 500, 5), "resamples", SAMPLES),
    race("bootstrap, 100k x 20, loop", 3, partial(resampled, 100_000, 20), "resamples", SAMPLES),
]
