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
    null = sample.family.null(sample, totals)
    coef = np.append(null.intercepts, null.own)
    baseline = Baseline(sample.with_null(coef), null.loss or 0, totals.weight, null.rate)
    if sample.outcome.offset is None and null.loss is not None:
        return baseline
    if sample.family.absorbs:  # Its null model has no effects, though its start has.
        return baseline._replace(
            loss=null_model(sample.plain(Design(sample.design.rows)), totals).loss
        )
    bare = rows.map(lambda part: Part(Design(part.design.rows), part.outcome, part.engine))
    if 0 in sample.held():
        return baseline._replace(loss=evaluate(bare, coef).loss)
    settings = Settings(pivot_floor=0, suspect_below=0)
    fitted = minimize(bare, baseline._replace(coef=coef, loss=math.inf), settings)
    return baseline._replace(coef=sample.with_null(fitted.coef), loss=fitted.loss)
