"""How well a model predicts some rows."""

import math
import warnings

import numpy as np
lazy from scipy.special import entr

from fastlogit.common import Array
from fastlogit.data.dataset import Dataset
from fastlogit.data.design import Design, take
from fastlogit.data.encoding import MatrixEncoding
from fastlogit.data.outcome import Outcome, totals
from fastlogit.fitting.problem import Problem
from fastlogit.inference.model import Model
from fastlogit.inference.revisit import members_of
from fastlogit.model.evaluator import Part
from fastlogit.solvers.minimize import minimize
from fastlogit.solvers.task import Settings
from fastlogit.warnings import FitWarning

_FIGURES = ("auc", "log_loss", "brier", "calibration_intercept", "calibration_slope", "mcfadden_r2")


def scored(fit: Model, data: Dataset) -> tuple[Part, Array, Outcome]:
    """The log-odds, or each class's probability, and the outcomes of the rows with weight."""
    predictor, outcome = fit._predictor, data.outcome._replace(structure=None, cluster=None)
    if predictor.kind == "conditional":
        raise ValueError(
            "a conditional model does not know a row's own probability, so it has no score. "
            "Compare log_likelihood"
        )
    part = predictor.part(data.design, outcome.offset, members_of(predictor, data))
    values = predictor.outputs(part, probability=bool(predictor.outcomes))
    if outcome.weights is not None and not outcome.weights.all():
        values, outcome = values[used := np.flatnonzero(outcome.weights)], outcome.take(used)
    if unknown := int(np.isnan(values).reshape(len(values), -1)[:, 0].sum()):
        raise ValueError(
            f"the fit's data leave the prediction undetermined for {unknown:,} of these rows: "
            "leave them out"
        )
    return part, values, outcome


def score(fit: Model, data: Dataset) -> dict[str, float]:
    predictor, (part, values, outcome) = fit._predictor, scored(fit, data)
    found, reasons = dict.fromkeys(_FIGURES, math.nan), []
    sums = totals(outcome)
    if predictor.outcomes:
        found |= _of_classes(values, outcome)
        shares = sums.by_class / sums.weight
    else:
        found |= _of_events(part, values, outcome := outcome._replace(offset=None), sums.weight)
        shares = np.array([sums.events, sums.non_events]) / sums.weight
    if np.count_nonzero(shares) < 2:
        reasons.append("the rows have only one class")
    else:
        found["mcfadden_r2"] = 1 - found["log_loss"] / float(entr(shares).sum())
        if predictor.outcomes:
            return {name: found[name] for name in ("log_loss", "brier", "mcfadden_r2")}
        found["auc"] = _auc(values, outcome)
        found |= _calibration(part, values, outcome, reasons)
    if reasons:
        lacking = ", ".join(name for name, value in found.items() if math.isnan(value))
        warnings.warn(FitWarning(f"These are NaN, since {reasons[0]}: {lacking}."), stacklevel=3)
    return found


def _of_classes(p: Array, outcome: Outcome) -> dict[str, float]:
    """The Brier score is summed over the classes."""
    own = np.take_along_axis(p, outcome.y[:, None].astype(np.intp), 1)[:, 0]
    with np.errstate(divide="ignore"):
        losses = {"log_loss": -np.log(own), "brier": np.einsum("ij,ij->i", p, p) - 2 * own + 1}
    return {
        name: float(np.average(values, weights=outcome.weights)) for name, values in losses.items()
    }


def _of_events(part: Part, z: Array, outcome: Outcome, weight: float) -> dict[str, float]:
    """A row with trials counts as that many outcomes."""
    engine, y, errors = part.engine, outcome.y, np.empty(len(z))
    engine.module.sigmoid(z, errors, engine.threads)
    np.square(np.subtract(errors, y, out=errors), out=errors)
    if y.dtype != bool:
        errors += y * (1 - y)
    log_loss = engine.module.log_loss(outcome, z, True, engine.threads) / weight
    return {"log_loss": log_loss, "brier": float(np.average(errors, weights=outcome.weights))}


def _auc(z: Array, outcome: Outcome) -> float:
    """The chance that an event ranks above a non-event, with ties counting half."""
    y, weights = outcome.y, outcome.weights
    if weights is None and y.dtype == bool:
        events, others = np.sort(z.compress(y)), np.sort(z.compress(~y))
        below = others.searchsorted(events)
        tied = np.flatnonzero(others.take(below, mode="clip") == events)
        ties = (others.searchsorted(events[tied], "right") - below[tied]).sum()
        return float((below.sum() + ties / 2) / (len(events) * len(others)))
    events, others = by_threshold(z, outcome)
    return float(events @ (np.cumsum(others) - others / 2) / (events.sum() * others.sum()))


def by_threshold(z: Array, outcome: Outcome) -> tuple[Array, Array]:
    """The weight of the events and of the others at each distinct prediction, the lowest first."""
    order = np.argsort(z)
    z, y, weights = (
        z[order],
        outcome.y[order].astype(float),
        1 if outcome.weights is None else outcome.weights[order],
    )
    starts = np.flatnonzero(np.append(True, z[1:] != z[:-1]))
    return np.add.reduceat(weights * y, starts), np.add.reduceat(weights * (1 - y), starts)


def _calibration(part: Part, z: Array, outcome: Outcome, reasons: list[str]) -> dict[str, float]:
    """A row that is predicted with certainty, and rightly, has no say in either fit."""
    if (certain := np.isinf(z)).any():
        if ((z[certain] > 0) != outcome.y[certain]).any() or len(
            np.unique(outcome.y[~certain] > 0)
        ) < 2:
            reasons.append("some rows are predicted with certainty")
            return {}
        z, outcome = take(z, rows := np.flatnonzero(~certain)), outcome.take(rows)
    # With the log-odds as an offset too, the null model is the calibration in the large.
    design = Design(len(z), columns=(z,))
    data = Dataset(
        design, outcome._replace(offset=z), (0, 1), MatrixEncoding(1, True), False, {}, None, None
    )
    problem = Problem(data, part.engine, None)
    found = {"calibration_intercept": float(problem.baseline.coef[0])}
    optimum = problem.solve(minimize, Settings())
    if optimum.converged and not optimum.aliased and not optimum.boundaries:
        return found | {"calibration_slope": 1 + float(problem.coefficients(optimum)[1])}
    reasons.append(
        "the predictions are all alike"
        if optimum.aliased
        else "the predictions separate the classes"
    )
    return found
