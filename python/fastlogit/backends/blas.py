"""Keeps BLAS off the cores while passes and small matrix products take turns.

After each product, BLAS threads spin for a while and halve the speed of the next pass.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

lazy from threadpoolctl import ThreadpoolController

_holder = threading.Lock()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 (It has a BLAS of its own, which must be loaded to be found.)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas(terms: float = math.inf) -> Iterator[None]:
    """The limit is process-wide, so only one caller at a time sets and restores it. BLAS starts no
    threads for matrices of a few terms."""
    if terms <= 30 or not _holder.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1):
            yield
    finally:
        _holder.release()
