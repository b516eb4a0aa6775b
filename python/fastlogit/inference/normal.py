"""Intervals and p-values from the normal approximation."""

import numpy as np
lazy from scipy.special import ndtr, ndtri

from fastlogit.common import Array, check_amount


def critical_value(level: float) -> float:
    if check_amount("level", level, positive=True) >= 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return float(-ndtri((1 - level) / 2))


def wald_columns(estimate: Array, std_err: Array, level: float = 0.95) -> dict[str, Array]:
    with np.errstate(divide="ignore", invalid="ignore"):
        z, margin = estimate / std_err, critical_value(level) * std_err
    return {
        "std_err": std_err,
        "z": z,
        "p_value": 2 * ndtr(-np.abs(z)),
        "ci_low": estimate - margin,
        "ci_high": estimate + margin,
    }
