"""Seeded workloads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit

Array = NDArray[Any]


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


def text_like(rows: int, columns: int, words: int, seed: int = 0) -> tuple[Any, Array]:
    """tf-idf rows of unit length, with word frequencies that follow Zipf's law."""
    from scipy import sparse

    rng = np.random.default_rng(seed)
    drawn = (10 * (1 + columns / 10) ** rng.random(rows * words) - 10).astype(np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * words
    X = sparse.csr_matrix((np.ones(len(drawn)), drawn, starts), (rows, columns))
    X.sum_duplicates()
    X.data *= 1 + np.log(rows / (1 + np.bincount(X.indices, minlength=columns)))[X.indices]
    X.data /= np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])).repeat(np.diff(X.indptr))
    return X, outcomes(X @ (rng.standard_normal(columns) * (rng.random(columns) < 0.1)), 0.35, rng)


def correlated(rows: int, columns: int, seed: int = 0) -> tuple[Array, Array]:
    """Standardised, with neighbours correlated at 0.8, and a tenth of the columns in the truth."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((columns, rows)).T
    for j in range(1, columns):
        X[:, j] = 0.8 * X[:, j - 1] + 0.6 * X[:, j]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return X, outcomes(X @ (rng.standard_normal(columns) * (rng.random(columns) < 0.1)), 0.35, rng)


def several_classes(rows: int, columns: int, classes: int, seed: int = 0) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    X, spread = messy_columns(rows, columns, rng)
    scores = X @ (rng.standard_normal((columns, classes)) / spread[:, None])
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    return np.ascontiguousarray(X), (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def embeddings(rows: int, columns: int, classes: int, seed: int = 0) -> tuple[Array, Array]:
    """float32 rows of unit length. They share a direction, their spectrum falls off, and the
    classes are overlapping clusters."""
    rng = np.random.default_rng(seed)
    y, spectrum = rng.integers(classes, size=rows), (1 + np.arange(columns)) ** -0.5
    X = (
        0.35 * rng.standard_normal((classes, columns))[y] + rng.standard_normal((rows, columns))
    ) * spectrum
    X = (X + 2 * np.eye(1, columns)) @ np.linalg.qr(rng.standard_normal((columns, columns)))[0]
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), y


def text_classes(rows: int, columns: int, classes: int, seed: int = 0) -> tuple[Any, Array]:
    X, rng = text_like(rows, columns, 55, seed)[0], np.random.default_rng(seed)
    scores = X @ (3 * rng.standard_normal((columns, classes)))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def genotypes(rows: int, columns: int, seed: int = 0, rarest: float = 0.05) -> Array:
    """Counts of 0, 1 or 2, with frequencies from `rarest` to a half, stored by rows."""
    rng = np.random.default_rng(seed)
    cuts = (256 * rng.uniform(rarest, 0.5, columns)).astype(np.uint8)
    draws = (rng.integers(256, size=(rows, columns), dtype=np.uint8) < cuts for _ in range(2))
    return np.add(*draws, dtype=np.int8)


def many_outcomes(rows: int, columns: int, count: int, seed: int = 0) -> tuple[Array, Array]:
    """With event rates from about 5% to a half."""
    rng = np.random.default_rng(seed)
    X, spread = messy_columns(rows, columns, rng)
    z = (X - X.mean(axis=0)) @ (rng.standard_normal((columns, count)) / spread[:, None])
    z = z / z.std(axis=0) + rng.uniform(-3, 0, count)
    return np.ascontiguousarray(X), rng.random(z.shape) < expit(z)


def groups(count: int, size: int, columns: int, seed: int = 0) -> tuple[Array, Array, Array]:
    """Groups of equal size, with their rows shuffled."""
    rng = np.random.default_rng(seed)
    X, codes = rng.standard_normal((count * size, columns)), rng.permutation(count * size) % count
    z = X @ np.linspace(0.6, -0.4, columns) + rng.normal(0, 0.4, count)[codes]
    return X, (rng.random(len(z)) < expit(z)).astype(float), codes


def ratings(rows: int, columns: int, levels: int, seed: int = 0) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    X, spread = messy_columns(rows, columns, rng)
    z = X @ (rng.standard_normal(columns) / spread)
    z = 1.5 * z / z.std() + rng.logistic(size=rows)
    return np.ascontiguousarray(X), np.quantile(z, np.arange(1, levels) / levels).searchsorted(z)


def sets(
    count: int, size: int, columns: int, events: tuple[int, int], seed: int = 0
) -> tuple[Array, Array, Array]:
    """A set's events, from `events[0]` to `events[1]` of them, are its rows of highest utility."""
    rng = np.random.default_rng(seed)
    X, spread = messy_columns(count * size, columns, rng)
    z = X @ (rng.standard_normal(columns) / spread)
    z = (z / z.std() + rng.gumbel(size=len(z))).reshape(count, size)
    y = (-z).argsort(axis=1).argsort(axis=1) < rng.integers(*events, (count, 1), endpoint=True)
    return np.ascontiguousarray(X), y.ravel().astype(float), np.arange(count).repeat(size)


def with_effects(
    rows: int, columns: int, levels: tuple[int, ...], seed: int = 0
) -> tuple[Array, Array, Array]:
    """Levels are drawn at random for each row, and their effects are correlated with a column."""
    rng = np.random.default_rng(seed)
    X, codes = rng.standard_normal((rows, columns)), [rng.integers(n, size=rows) for n in levels]
    effect = sum(rng.normal(0, 0.6, n)[own] for n, own in zip(levels, codes, strict=True))
    X[:, 0] += 0.5 * effect
    z = X @ np.linspace(0.6, -0.4, columns) + effect
    return X, (rng.random(rows) < expit(z)).astype(float), np.array(codes)
