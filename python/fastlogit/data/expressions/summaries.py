"""The summaries of a column that code may take from rows in parts, such as `x.mean()`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
lazy import pandas as pd

from fastlogit.data.arrays import is_missing
from fastlogit.data.columns import Column
from fastlogit.data.expressions.functions import floats
from fastlogit.data.expressions.learning import Learner

_ADDING: dict[str, Any] = {"min": min, "max": max, "sum": np.add, "count": np.add}
SUMMARIES = (*_ADDING, "mean", "std", "var", "median", "quantile", "percentile")
_ARGUMENTS: dict[str, Any] = {
    "std": lambda *, ddof=None: ddof,
    "var": lambda *, ddof=None: ddof,
    "quantile": lambda q=0.5: q,
    "percentile": lambda q: np.divide(q, 100),
    "median": lambda: 0.5,
}


def summary(
    learner: Learner,
    name: str,
    is_method: bool,
    column: Column,
    own: Any,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    """`own` is what the code gives on the rows at hand. None where all rows' cannot be had."""
    try:
        option = _ARGUMENTS.get(name, lambda: None)(*arguments, **keywords)
    except TypeError:
        return None
    if name in _ADDING:
        return learner.total(lambda: own, partial(_of_present, _ADDING[name]))
    if column.is_time:
        return None
    moments = learner.moments(x := floats(column))
    if name == "mean":
        return moments.mean
    if name in ("std", "var"):  # pandas and NumPy differ in their default.
        variance = moments.variance(is_method if option is None else option)
        return math.sqrt(variance) if name == "std" else variance
    found = learner.quantiles(x, option, moments.low, moments.high)
    return pd.Series(found, option) if is_method and found.ndim else found[()]


def _of_present(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    return right if is_missing(left) else left if is_missing(right) else combine(left, right)
