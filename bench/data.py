"""Seeded workloads."""

from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

Array = np.typing.NDArray[Any]


def messy_columns(rows: int, columns: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Columns as real tables have them, in column-major order, and each one's spread.

    Neighbours are correlated at 0.8, a fifth are 0/1 and a tenth log-normal. Means lie up to three
    spreads from zero, and units run from 0.1 to 100.
    """
    X = np.empty((rows, columns), order="F")
    latent = rng.standard_normal(rows)
    for j in range(columns):
        latent = 0.8 * latent + 0.6 * rng.standard_normal(rows)
        if j % 5 == 2:
            X[:, j] = latent > rng.uniform(-1, 1)
        else:
            values = np.exp(latent) if j % 10 == 4 else latent
            X[:, j] = (values / values.std() + rng.uniform(-3, 3)) * 10 ** rng.uniform(-1, 2)
    return X, np.array([column.std() for column in X.T])


def outcomes(signal: Array, rate: float, rng: np.random.Generator) -> Array:
    """Draws from log-odds with a spread of 1.5, shifted to give the event rate."""
    log_odds = 1.5 * (signal - signal.mean()) / signal.std()
    shift = brentq(lambda s: expit(log_odds[:200_000] + s).mean() - rate, -40, 40)
    return (rng.random(len(signal)) < expit(log_odds + shift)).astype(float)


def dense(
    rows: int,
    columns: int,
    kind: str = "messy",
    rate: float = 0.35,
    order: str = "C",
    dtype: str = "float64",
    seed: int = 0,
) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    if kind == "messy":
        X, spread = messy_columns(rows, columns, rng)
    else:
        X, spread = rng.standard_normal((rows, columns)), np.ones(columns)
    y = outcomes(X @ (rng.standard_normal(columns) / spread), rate, rng)
    return np.asarray(X, dtype, order), y  # type: ignore[call-overload]
