"""How often the 95% interval of each covariance type covers the true slopes, by simulation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import fastlogit as fl

TRUTH, ROWS, REPEATS = np.array([-1.0, 0.8, -0.5]), 2000, 4000


def samples(rng: np.random.Generator) -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    X = rng.standard_normal((ROWS, 2))
    p = fl.sigmoid(TRUTH[0] + X @ TRUTH[1:])
    y = rng.random(ROWS) < p
    for kind in "model", "hc0", "hc1", "hc3":
        yield kind, X, y, {"cov": kind}
    kept = y | (rng.random(ROWS) < 0.3)
    yield "sampling weights", X[kept], y[kept], {"weights": np.where(y[kept], 1, 1 / 0.3)}
    # Rows of a cluster share their predictors and, half the time, their luck.
    cluster = np.arange(ROWS) // 10
    luck = np.where(rng.random(ROWS) < 0.5, rng.random(ROWS)[cluster], rng.random(ROWS))
    yield "cluster", X[cluster], luck < p[cluster], {"cluster": cluster}
    yield "model, on the clustered rows", X[cluster], luck < p[cluster], {}


if __name__ == "__main__":
    covered: dict[str, list[Any]] = {}
    for seed in range(REPEATS):
        for name, X, y, options in samples(np.random.default_rng(seed)):
            low, high = fl.fit(X, y, **options).conf_int()[1:].T
            covered.setdefault(name, []).append((low < TRUTH[1:]) & (TRUTH[1:] < high))
    for name, hits in covered.items():
        print(f"{name:<30}{np.mean(hits):.1%}")
