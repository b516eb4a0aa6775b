"""The model without predictors."""

import math

import numpy as np

from fastlogit.data.design import Design
from fastlogit.data.outcome import Totals
from fastlogit.solvers.newton import newton
from fastlogit.solvers.rows import Part, Rows, evaluate
from fastlogit.solvers.task import Baseline, Settings


def null_model(rows: Rows, totals: Totals) -> Baseline:
    """The best intercept, if the model has one, beside any offset."""
    sample = rows.sample
    events = totals.events
    others = totals.non_events
    coef = np.zeros(sample.size)
    if totals.by_class is not None:
        shares = totals.by_class / totals.weight
        fitted_shares = shares if sample.design.intercept else np.full(len(shares), 1 / len(shares))
        coef[:: sample.design.size] = np.log(fitted_shares / fitted_shares[0])
        return Baseline(
            coef, float(-totals.by_class @ np.log(fitted_shares)), totals.weight, shares.min()
        )
    if sample.design.intercept:
        coef[0] = math.log(events) - math.log(others)
        loss = events * math.log1p(others / events) + others * math.log1p(events / others)
    else:
        loss = totals.weight * math.log(2)
    baseline = Baseline(coef, loss, totals.weight, events / totals.weight)
    if sample.outcome.offset is None:
        return baseline
    bare = rows.map(lambda part: Part(Design(part.design.rows), part.outcome, part.engine))
    if not sample.design.intercept:
        return baseline._replace(loss=evaluate(bare, coef[:1]).loss)
    settings = Settings(pivot_floor=0, suspect_below=0)
    fitted = newton(bare, baseline._replace(coef=coef[:1], loss=math.inf), settings)
    coef[0] = fitted.coef[0]
    return baseline._replace(loss=fitted.loss)
