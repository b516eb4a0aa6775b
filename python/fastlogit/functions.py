"""The pointwise building blocks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.common import Array
from fastlogit.data.arrays import as_numbers


def sigmoid(z: Any, *, threads: int | None = None, backend: str | None = None) -> Any:
    """1 / (1 + exp(-z)), elementwise, to a few ulp. float32 stays float32."""
    engine = choose_engine(backend, threads)
    return _elementwise(engine.module.sigmoid, z, engine.threads)


def log_sigmoid(z: Any, *, threads: int | None = None, backend: str | None = None) -> Any:
    """log(sigmoid(z)), elementwise, to a few ulp even where the sigmoid rounds to 0 or 1."""
    engine = choose_engine(backend, threads)
    return _elementwise(engine.module.log_sigmoid, z, engine.threads)


def _elementwise(kernel: Callable[[Array, Array, int], None], z: Any, threads: int) -> Any:
    array = as_numbers(z, "z")
    order: Any = "F" if array.flags.f_contiguous else "C"
    out = np.empty(array.size, np.float32 if array.dtype == np.float32 else np.float64)
    kernel(array.reshape(-1, order=order), out, threads)
    return out.reshape(array.shape, order=order)[()]
