"""What an optimum that is not an ordinary one means, in the model's own terms."""

from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array, listing
from fastlogit.fitting.optimum import Optimum
from fastlogit.inference.predictor import Predictor
from fastlogit.model.evaluator import sums_of_squares
from fastlogit.results.prediction import by_term
from fastlogit.solvers.task import Stop
from fastlogit.warnings import (
    CollinearityWarning,
    ConvergenceWarning,
    FitWarning,
    SeparationWarning,
)

_SHORT_OF_OPTIMUM = {
    Stop.ITERATIONS: "it ran out of iterations. Raise max_iter",
    Stop.STALLED: "no step lowers the loss any further. tol may be below what float64 can resolve",
    Stop.SINGULAR: "the Hessian is singular",
    Stop.RATE: "the steps diverge, so the loss rises. Lower learning_rate, or leave it out",
    Stop.FLAT: "the likelihood is flat in some direction, as when classes are all but separated. "
    "Try firth=True or an l2 penalty",
}
_BESIDE = {
    "conditional": " and of what is constant within every set",
    "absorbed": " and of the absorbed factors",
}


class Diagnosis(NamedTuple):
    aliased: tuple[str, ...] = ()
    separated: dict[str, Any] = {}  # noqa: RUF012
    warnings: tuple[FitWarning, ...] = ()


def diagnose(optimum: Optimum, predictor: Predictor) -> Diagnosis:
    terms = predictor.encoding.terms
    sample = optimum.basis.source.sample
    stop = Stop(optimum.solution.stop)
    slots = np.arange(sample.design.size)[sample.design.slots]
    aliased = tuple(terms[j] for j in np.flatnonzero(np.isin(slots, optimum.aliased)))
    separated = _separated(optimum, predictor) if optimum.boundaries else {}
    warnings: list[FitWarning] = []
    if aliased:
        warnings.append(
            CollinearityWarning(
                f"Collinear terms were left out, each a linear combination of earlier ones"
                f"{_BESIDE.get(predictor.kind, '')}: "
                f"{listing(aliased, 20)}. Their coefficients are NaN, and so is the prediction for "
                "a row that departs from the combination."
            )
        )
    if separated:
        remedies = (
            "an l2 penalty"
            if sample.equations > 1 or predictor.kind
            else "firth=True or an l2 penalty"
        )
        warnings.append(
            SeparationWarning(
                f"The classes are separated, so these terms have no finite estimate: "
                f"{listing(separated, 20)}. Other terms and predictions are those of the limit "
                f"fit. For finite estimates use {remedies}."
            )
        )
    if stop != Stop.CONVERGED:
        message = f"The fit did not converge: {_SHORT_OF_OPTIMUM[stop]}."
        if predictor.kind:
            message = message.replace("firth=True or ", "")
        if outlying := [terms[j] for j in np.flatnonzero(_outlying(optimum)[slots])]:
            message += (
                f" The cause may be values of {listing(outlying)} that lie too far from the rest "
                "for float64. If they are codes for missing values, replace them."
            )
        warnings.append(ConvergenceWarning(message))
    return Diagnosis(aliased, separated, tuple(warnings))


def _outlying(optimum: Optimum) -> Array:
    """The slots whose typical values are lost beside the squares of a few others. Only dense ones
    are scaled by their typical value."""
    rows = optimum.basis.source
    squares, dense = sums_of_squares(rows), rows.sample.design.is_dense
    return np.asarray(squares > np.where(dense, 1e10, 1e14) * squares[0])


def _separated(optimum: Optimum, predictor: Predictor) -> dict[str, Any]:
    """The sign of each unbounded coefficient along the first boundary that moves it."""
    sample = optimum.basis.source.sample

    def moved(direction: Array) -> Array:
        return predictor.moved(by_term(sample, direction))

    directions = [moved(boundary.direction) for boundary in optimum.boundaries]
    signs = np.zeros(directions[0].shape, int)
    unbounded = np.any([signs, *map(moved, optimum.basis.flat)], axis=0)
    for direction in reversed(directions):
        signs = np.where(direction, np.sign(direction).astype(int), signs)
    of_terms = np.where(unbounded, signs, None).T  # type: ignore[call-overload]
    named = np.flatnonzero(np.atleast_2d(unbounded).any(axis=0))
    return {predictor.terms[j]: np.asarray(of_terms[j]).tolist() for j in named}
