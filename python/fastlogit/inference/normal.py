"""Intervals and p-values from the normal distribution, or from t on a survey's `df`."""

from typing import Any

import numpy as np
lazy from scipy.special import log_ndtr, ndtr, ndtri, stdtr, stdtrit
lazy from scipy.stats import t as student

from fastlogit.common import Array, check_amount


def critical_value(level: float, df: Any = None) -> Any:
    if check_amount("level", level, positive=True) >= 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return float(-ndtri((1 - level) / 2)) if df is None else -stdtrit(df, (1 - level) / 2)


def wald_columns(
    estimate: Array, std_err: Array, level: float = 0.95, df: Any = None
) -> dict[str, Array]:
    with np.errstate(divide="ignore", invalid="ignore"):
        z, margin = estimate / std_err, critical_value(level, df) * std_err
    return {
        "std_err": std_err,
        "z": z,
        "p_value": 2 * (ndtr(-np.abs(z)) if df is None else stdtr(df, -np.abs(z))),
        "ci_low": estimate - margin,
        "ci_high": estimate + margin,
    }


def log10_p_value(z: Array, df: Any = None) -> Array:
    log_tail = log_ndtr(-np.abs(z)) if df is None else student.logcdf(-np.abs(z), df)
    return np.asarray((log_tail + np.log(2)) / np.log(10))


def as_ratios(columns: dict[str, Array]) -> dict[str, Array]:
    """Odds ratios in place of `coef`. The standard error goes, as it is that of the log-odds."""
    with np.errstate(over="ignore"):
        return {"odds_ratio": np.exp(columns["coef"])} | {
            name: np.exp(values) if name.startswith("ci_") else values
            for name, values in columns.items()
            if name not in ("coef", "std_err")
        }
