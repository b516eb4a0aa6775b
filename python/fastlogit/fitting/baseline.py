"""The model without predictors."""

import math

import numpy as np

from fastlogit.data.design import Design
from fastlogit.data.outcome import Totals
from fastlogit.model.evaluator import Evaluator, Part, evaluate
from fastlogit.solvers.minimize import minimize
from fastlogit.solvers.task import Baseline, Settings


def null_model(rows: Evaluator, totals: Totals) -> Baseline:
    """The best intercept, if the model has one, beside any offset."""
    sample = rows.sample
    null, coef = sample.family.null(totals, sample.design.intercept), np.zeros(sample.size)
    coef[:: sample.design.size] = null.intercepts
    baseline = Baseline(coef, null.loss, totals.weight, null.rate)
    if sample.outcome.offset is None:
        return baseline
    bare = rows.map(lambda part: Part(Design(part.design.rows), part.outcome, part.engine))
    if not sample.design.intercept:
        return baseline._replace(loss=evaluate(bare, coef[:1]).loss)
    settings = Settings(pivot_floor=0, suspect_below=0)
    fitted = minimize(bare, baseline._replace(coef=coef[:1], loss=math.inf), settings)
    coef[0] = fitted.coef[0]
    return baseline._replace(loss=fitted.loss)
