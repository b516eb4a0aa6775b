"""The pointwise building blocks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.common import Array
from fastlogit.data.arrays import as_numbers, require
from fastlogit.data.libraries import read_column
from fastlogit.data.outcome import read_outcome
from fastlogit.data.table import require_same_index


def sigmoid(z: Any, *, threads: int | None = None, backend: str | None = None) -> Any:
    """1 / (1 + exp(-z)), elementwise, to a few ulp. float32 stays float32.

    `threads` and `backend` are those of `fit`.
    """
    engine = choose_engine(backend, threads)
    return _elementwise(engine.module.sigmoid, z, engine.threads)


def log_sigmoid(z: Any, *, threads: int | None = None, backend: str | None = None) -> Any:
    """log(sigmoid(z)), elementwise, to a few ulp even where the sigmoid rounds to 0 or 1.

    `threads` and `backend` are those of `fit`.
    """
    engine = choose_engine(backend, threads)
    return _elementwise(engine.module.log_sigmoid, z, engine.threads)


def log_loss(
    y: Any,
    p: Any = None,
    *,
    logits: Any = None,
    event: Any = None,
    weights: Any = None,
    threads: int | None = None,
    backend: str | None = None,
) -> float:
    """The mean cross-entropy, from the event's probabilities or from its log-odds.
    `event`, `weights`, `threads` and `backend` are those of `fit`.

    Nothing is clipped: a probability of exactly 0 for what happened gives infinity. `logits` are
    exact at any size.
    """
    if (p is None) == (logits is None):
        raise ValueError("give either the probabilities p or logits=, but not both")
    name, rows = "logits" if p is None else "p", len(y)
    if rows == 0:
        raise ValueError("y has no rows")
    given = {"y": y, name: logits if p is None else p} | (
        {} if weights is None else {"weights": weights}
    )
    require_same_index(given)
    columns = {key: read_column(value, key, rows) for key, value in given.items()}
    values = columns.pop(name).numbers()
    outcome, _ = read_outcome(event, False, columns["y"], columns.get("weights"))
    engine = choose_engine(backend, threads)
    total = engine.module.log_loss(outcome, values, p is None, engine.threads)
    if not math.isfinite(total):
        require(values == values, values, name, "has a missing value")
        if p is not None:
            require((values >= 0) & (values <= 1), values, name, "has a value outside [0, 1]")
    return total / (rows if outcome.weights is None else float(outcome.weights.sum(dtype=float)))


def _elementwise(kernel: Callable[[Array, Array, int], None], z: Any, threads: int) -> Any:
    array = as_numbers(z, "z")
    order: Any = "F" if array.flags.f_contiguous else "C"
    out = np.empty(array.size, np.float32 if array.dtype == np.float32 else np.float64)
    kernel(array.reshape(-1, order=order), out, threads)
    return out.reshape(array.shape, order=order)[()]
