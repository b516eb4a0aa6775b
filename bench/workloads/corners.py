"""Penalised fits of every shape: embeddings, text, and square and short data. fastlogit runs
through its scikit-learn estimator. Errors are relative excesses of the objective."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import data
import judges
import peers
from contest import Entry, Workload
from peers import LADDER, Call, coefficients
from workloads.arrays import dense


def judge(l1: float, l2: float, intercept: bool, X: Any, y: Any) -> judges.Judge:
    """fastlogit at a tight tolerance sets the lowest objective. A peer that passes confirms it."""
    import fastlogit as fl

    several = y.max() > 1
    coef = fl.fit(X, y, l1=l1, l2=l2, intercept=intercept, multinomial=several, tol=1e-8).coef
    if several:
        return partial(judges.class_excess, X, y, l2, judges.class_objective(X, y, l2, coef))
    coef = coef if intercept else np.append(0, coef)
    return partial(judges.excess, X, y, l1, l2, judges.objective(X, y, l1, l2, coef))


def skglm(l1: float, intercept: bool, X: Any, y: Any) -> Call:
    from skglm import SparseLogisticRegression

    X = X.tocsc() if hasattr(X, "tocsc") else np.asfortranarray(X)
    model = partial(
        SparseLogisticRegression, alpha=l1 / len(y), max_iter=200, fit_intercept=intercept
    )
    return lambda tol: coefficients(model(tol=tol).fit(X, y))


def rivals(l1: float, l2: float, intercept: bool, others: tuple[str, ...]) -> list[Entry]:
    options: dict[str, Any] = {
        "alpha": l1 or l2,
        "l1_ratio": int(l1 > 0),
        "fit_intercept": intercept,
    }
    solvers = (*others, "newton-cd") if l1 else (*others, "lbfgs", "newton-cg")
    found = [peers.scikit_learn(solver, **options) for solver in solvers]
    if l1:
        # liblinear penalises the intercept, less so the larger its scaling.
        liblinear = peers.scikit_learn("liblinear", intercept_scaling=100, **options)
        found += [replace(liblinear, threaded=False)]
        found += [
            Entry("skglm", partial(skglm, l1, intercept), LADDER[6:], compiles=True, threaded=False)
        ]
    if not intercept:
        found[:0] = [
            Entry(name, partial(prepare, l1, l2), LADDER, environment=module, threaded=False)
            for name, prepare, module in [
                ("Snap ML", peers.snap_ml, "snapml"),
                ("liblinear-multicore", peers.liblinear, "liblinear"),
            ]
        ]
    return found


def penalised(
    name: str,
    target: float,
    make: Callable[[], Any],
    l1: float = 0,
    l2: float = 0,
    intercept: bool = True,
    others: tuple[str, ...] = (),
) -> Workload:
    """`others` are further solvers of scikit-learn's, which only some shapes can afford."""
    ours = peers.our_estimator(alpha=l1 or l2, l1_ratio=int(l1 > 0), fit_intercept=intercept)
    verdict = partial(judge, l1, l2, intercept)
    return Workload(
        name, target, make, ours, rivals(l1, l2, intercept, others), verdict, judges.NEAR_LOWEST
    )


def drawn(count: int, seed: int) -> Iterator[Workload]:
    """Random shapes and strengths, of up to some ten million values."""
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    for k in range(count):
        kind = str(rng.choice(["messy", "normal", "text", "embeddings", "text classes"]))
        rows, strength, is_lasso = int(between(200, 50_000)), between(0.1, 10), rng.random() < 0.4
        columns, classes = int(between(5, 1e7 / rows)), int(between(3, 60))
        make = partial(data.dense, rows, columns, kind, seed=seed)
        if kind.startswith("text"):
            columns, strength = int(between(300, 100_000)), strength / 5
            make = partial(data.text_like, rows, columns, 55, seed)
        if kind in ("embeddings", "text classes"):
            rows, is_lasso = max(rows, 30 * classes), False
            columns = min(columns, 1024) if kind == "embeddings" else columns
            maker = data.embeddings if kind == "embeddings" else data.text_classes
            make, kind = partial(maker, rows, columns, classes, seed), f"{kind} of {classes}"
        name = f"{k}: {kind}, {rows:,} x {columns:,}, {'l1' if is_lasso else 'l2'} = {strength:.2g}"
        direct = ("newton-cd-gram" if is_lasso else "newton-cholesky",)
        others = direct if columns * (classes if " of " in kind else 1) < 1500 else ()
        yield penalised(
            name, 2, make, strength * is_lasso, strength * (not is_lasso), others=others
        )


LARGE_TEXT = partial(data.text_like, 500_000, 100_000, 55)
MIDDLE_TEXT = partial(data.text_like, 250_000, 70_000, 55)
GRAM = ("newton-cd-gram",)
WORKLOADS = [
    penalised("sparse 500k x 100k, l2", 5, LARGE_TEXT, l2=1),
    penalised("sparse 500k x 100k, l1", 3, LARGE_TEXT, l1=1),
    penalised("sparse 250k x 70k, l2, no intercept", 3, MIDDLE_TEXT, l2=1, intercept=False),
    penalised("sparse 250k x 70k, l1, no intercept", 4, MIDDLE_TEXT, l1=1, intercept=False),
    penalised("sparse 6k x 25k, l1", 2, partial(data.text_like, 6000, 25_000, 55), l1=0.3),
    penalised(
        "sparse 1k x 300, l1", 2, partial(data.text_like, 1000, 300, 30), l1=0.3, others=GRAM
    ),
    penalised("text, 16 classes", 3, partial(data.text_classes, 10_000, 40_000, 16), l2=1),
    penalised("embeddings, 100 classes", 3, partial(data.embeddings, 10_000, 512, 100), l2=0.1),
    penalised("12k x 1k normal, l2", 2, partial(data.dense, 12_000, 1000, "normal"), l2=1),
    replace(
        dense("12k x 1k normal", 2, 12_000, 1000, kind="normal"),
        peers=[peers.scikit_learn("lbfgs"), peers.scikit_learn("newton-cg")],
    ),
    penalised("1k x 3k normal, l2", 2, partial(data.dense, 1000, 3000, "normal"), l2=1),
    penalised("300k x 120, l1", 10, partial(data.correlated, 300_000, 120), l1=300, others=GRAM),
    penalised("400 x 15k, l1", 10, partial(data.dense, 400, 15_000, "normal"), l1=10),
    dense("150k x 400", 10, 150_000, 400),
]
