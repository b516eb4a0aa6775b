"""Residuals and influence, as R's `glm` defines them."""

from functools import partial
from typing import Any

import numpy as np
lazy from scipy.special import entr

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array, optional
from fastlogit.data.dataset import Dataset
from fastlogit.data.outcome import totals
from fastlogit.inference.blind_spots import FULL_LEVERAGE
from fastlogit.inference.estimates import names_index
from fastlogit.inference.model import Model
from fastlogit.inference.revisit import refitted, require_same_rows
from fastlogit.model.evaluator import Part
from fastlogit.parts.chunks import Rows
from fastlogit.solvers.cholesky import inverse_root

_COLUMNS = ("probability", "pearson", "deviance", "leverage", "cooks_distance")
_ROWS_AT_ONCE = 2**15


def diagnostics(fit: Model, rows: Rows, index: Any) -> Any:
    if fit._method.penalised or fit._method.at_bound is not None:
        raise ValueError(
            "diagnostics need a fit without a penalty or bounds, which change its leverages"
        )
    is_sampled, unit = fit._method.weight_type == "sampling", 1.0
    if fit._covariance and fit._covariance.kind == "model" and not (fit.warnings or is_sampled):
        root = fit._covariance.root
    else:
        problem, optimum = refitted(fit, rows, "diagnostics")
        root = optimum.basis.to_source(inverse_root(optimum.hessian(), optimum.basis.held))
        root = problem.rows.sample.to_user(root)
        unit = problem.totals.copies / problem.totals.rows if is_sampled else unit
    pieces, log_likelihood = rows.total(
        partial(_lines, fit, root), if_empty=lambda count: ([np.full((5, count), np.nan)], 0.0)
    )
    require_same_rows(fit, log_likelihood, "diagnostics")
    lines = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
    if unit != 1:  # Sampling weights count with a mean of 1, as in R's svyglm.
        lines[[1, 2, 4]] /= np.array([[unit**0.5], [unit**0.5], [unit]])
    return optional("pandas", "formula").DataFrame(
        lines.T, index, names_index(_COLUMNS), copy=False
    )


def _lines(fit: Model, root: Array, data: Dataset) -> tuple[list[Array], float]:
    """Also gives the log-likelihood. `root` is that of the model's own covariance."""
    part = fit._predictor.part(data.design, data.outcome.offset)
    outcome, engine = data.outcome, part.engine
    centred = Part(part.design, part.outcome, engine)
    root = centred.to_standard(root)
    with serial_blas(len(root)):
        variances = centred.kernel.quadratic_forms(root @ root.T)
    z, lines, loss = (
        fit._predictor.outputs(part, probability=False),
        np.empty((5, data.design.rows)),
        0.0,
    )
    with np.errstate(all="ignore"):
        for first in range(0, len(z), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            p, pearson, deviance, leverage, distance = lines[:, rows]
            y, weights = (
                outcome.y[rows].astype(float),
                1 if outcome.weights is None else outcome.weights[rows],
            )
            own, (q, log_p) = z[rows].clip(-700, 700), np.empty((2, len(y)))
            engine.module.sigmoid(own, p, 1)
            engine.module.sigmoid(-own, q, 1)
            engine.module.log_sigmoid(np.abs(own), log_p, 1)
            losses = weights * (own * ((own > 0) - y) - log_p)
            loss, residuals = loss + losses.sum(), y * q - (1 - y) * p
            losses -= 0 if outcome.y.dtype == bool else weights * (entr(y) + entr(1 - y))
            np.copysign(np.sqrt(2 * np.maximum(losses, 0)), residuals, out=deviance)
            np.multiply(residuals, np.sqrt(weights / (p * q)), out=pearson)
            np.multiply(weights * p * q, variances[rows], out=leverage)
            distance[:] = (
                pearson * pearson * leverage / (fit._statistics.rank * (1 - leverage) ** 2)
            )
            distance[leverage > FULL_LEVERAGE] = np.nan
    if fit.separated:  # Those rows are fitted exactly.
        lines[:, np.isinf(z)] = 0
        lines[0, z == np.inf] = 1
    if data.kept is not None:
        lines, used = np.full((5, data.given or 0), np.nan), lines
        lines[:, data.kept] = used
    return [lines], (0 if outcome.trials is None else totals(outcome).log_binomial) - loss
