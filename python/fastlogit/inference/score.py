"""How well a model predicts some rows."""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
lazy from scipy.special import entr

from fastlogit.backends import Engine, choose_engine
from fastlogit.common import Array
from fastlogit.data.arrays import NoRows, OneClass
from fastlogit.data.dataset import Dataset
from fastlogit.data.design import Design
from fastlogit.data.encoding import MatrixEncoding
from fastlogit.data.outcome import Outcome, Totals, totals
from fastlogit.data.tally import Tally, slabs
from fastlogit.inference.model import Model
from fastlogit.inference.predictor import Predictor
from fastlogit.inference.revisit import members_of
from fastlogit.parts.chunks import Rows
from fastlogit.parts.evaluator import problem_of
from fastlogit.solvers.minimize import minimize
from fastlogit.solvers.task import Settings
from fastlogit.warnings import FitWarning

_FIGURES = ("auc", "log_loss", "brier", "calibration_intercept", "calibration_slope", "mcfadden_r2")


def scored(fit: Model, rows: Rows) -> Rows:
    """The same rows, whose one column is the log-odds. With more classes, each has a column of its
    probability."""
    if fit._predictor.kind == "conditional":
        raise ValueError(
            "a conditional model does not know a row's own probability, so it has no score. "
            "Compare log_likelihood"
        )
    return rows.map(partial(_predicted, fit._predictor))


def _predicted(predictor: Predictor, data: Dataset) -> Dataset:
    outcome = data.outcome._replace(structure=None, cluster=None, offset=None)
    part = predictor.part(data.design, data.outcome.offset, members_of(predictor, data))
    values = predictor.outputs(part, probability=bool(predictor.outcomes)).reshape(
        data.design.rows, -1
    )
    if outcome.weights is not None:
        values[outcome.weights == 0] = 0.5
    if np.isnan(values[:, 0]).any():
        raise ValueError(
            "the fit's data leave the prediction undetermined for some of the rows: leave them out"
        )
    return Dataset(
        Design(len(values), matrix=values),
        outcome,
        (0, 1),
        MatrixEncoding(1, True),
        False,
        {},
        None,
        None,
    )


def score(fit: Model, rows: Rows) -> dict[str, float]:
    rows, engine = scored(fit, rows), choose_engine(*fit._predictor.placement)
    found, reasons, several = dict.fromkeys(_FIGURES, math.nan), [], fit._predictor.outcomes
    sums, losses = rows.total(_of_classes if several else partial(_of_events, engine))
    found["log_loss"], found["brier"] = (losses[:2] / sums.weight).tolist()
    shares = (sums.by_class if several else np.array([sums.events, sums.non_events])) / sums.weight
    if np.count_nonzero(shares) < 2:
        reasons.append("the rows have only one class")
    else:
        found["mcfadden_r2"] = 1 - found["log_loss"] / float(entr(shares).sum())
        if several:
            return {name: found[name] for name in ("log_loss", "brier", "mcfadden_r2")}
        found["auc"] = _auc(rows, sums)
        found |= _calibration(rows, engine, math.isfinite(found["log_loss"]), reasons)
    if reasons:
        lacking = ", ".join(name for name, value in found.items() if math.isnan(value))
        warnings.warn(FitWarning(f"These are NaN, since {reasons[0]}: {lacking}."), stacklevel=3)
    return found


def _of_classes(data: Dataset) -> tuple[Totals, Array]:
    """With the sums of the log loss and of the Brier score, which is summed over the classes."""
    p: Any = data.design.matrix
    own = np.take_along_axis(p, data.outcome.y[:, None].astype(np.intp), 1)[:, 0]
    with np.errstate(divide="ignore"):
        losses = -np.log(own), np.einsum("ij,ij->i", p, p) - 2 * own + 1
    return totals(data.outcome), np.array([_sum(own, data.outcome) for own in losses])


def _of_events(engine: Engine, data: Dataset) -> tuple[Totals, Array]:
    """Likewise. A row with trials counts as that many outcomes."""
    z, outcome = _log_odds(data), data.outcome
    y, errors = outcome.y, np.empty(len(z))
    engine.module.sigmoid(z, errors, engine.threads)
    np.square(np.subtract(errors, y, out=errors), out=errors)
    if y.dtype != bool:
        errors += y * (1 - y)
    return totals(outcome), np.array(
        [engine.module.log_loss(outcome, z, True, engine.threads), _sum(errors, outcome)]
    )


def _sum(values: Array, outcome: Outcome) -> float:
    return float((values if outcome.weights is None else values * outcome.weights).sum())


def _log_odds(data: Dataset) -> Array:
    return data.design.dense_columns()[0]


def _auc(rows: Rows, sums: Totals) -> float:
    """The chance that an event ranks above a non-event, with ties counting half."""
    pairs = passed = 0.0
    if (
        isinstance(rows, Dataset)
        and rows.outcome.weights is None
        and (y := rows.outcome.y).dtype == bool
    ):
        z = _log_odds(rows)  # Sorting values is several times quicker than ordering rows.
        events, others = np.sort(z.compress(y)), np.sort(z.compress(~y))
        below = others.searchsorted(events)
        tied = np.flatnonzero(others.take(below, mode="clip") == events)
        pairs = below.sum() + (others.searchsorted(events[tied], "right") - below[tied]).sum() / 2
    else:
        for events, others in by_threshold(rows):
            pairs += (events * (passed + np.cumsum(others) - others / 2)).sum()
            passed += others.sum()
    return float(pairs / sums.events / sums.non_events)


def by_threshold(rows: Rows) -> Iterator[Array]:
    """The weight of the events and of the others at each distinct prediction, the lowest first."""

    def tally(above: Any, data: Dataset) -> Tally:
        y, weights = data.outcome.y.astype(float), data.outcome.weights
        both = np.column_stack([y, 1 - y]) * (1 if weights is None else weights[:, None])
        return Tally.of(_log_odds(data), both, above)

    return (slab.sums.T for slab in slabs(lambda above: rows.total(partial(tally, above)).slab()))


def _calibration(
    rows: Rows, engine: Engine, is_possible: bool, reasons: list[str]
) -> dict[str, float]:
    """With the log-odds as an offset too, the null model is the calibration in the large."""
    try:
        problem = problem_of(rows.map(_with_offset), engine, None) if is_possible else None
    except NoRows, OneClass:
        problem = None
    if problem is None:
        reasons.append("some rows are predicted with certainty")
        return {}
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


def _with_offset(data: Dataset) -> Dataset:
    """A row that is predicted with certainty, and rightly, has no say in either fit."""
    z, weights = _log_odds(data), data.outcome.weights
    if (certain := np.isinf(z)).any():
        z, weights = np.where(certain, 0, z), ~certain * (1.0 if weights is None else weights)
    return data._replace(
        design=Design(len(z), columns=(z,)),
        outcome=data.outcome._replace(offset=z, weights=weights),
    )
