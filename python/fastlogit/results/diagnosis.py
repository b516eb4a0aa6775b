"""What an optimum that is not an ordinary one means, in the model's own terms."""

from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array, listing
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.separation import Boundary
from fastlogit.model.evaluator import Part, sums_of_squares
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


class Diagnosis(NamedTuple):
    aliased: tuple[str, ...] = ()
    separated: dict[str, Any] = {}  # noqa: RUF012
    boundaries: tuple[Boundary, ...] = ()
    warnings: tuple[FitWarning, ...] = ()


def diagnose(optimum: Optimum, terms: tuple[str, ...]) -> Diagnosis:
    sample = optimum.basis.source.sample
    stop = Stop(optimum.solution.stop)
    slots = np.arange(sample.design.size)[sample.design.slots]
    aliased = tuple(terms[j] for j in np.flatnonzero(np.isin(slots, optimum.aliased)))
    boundaries = tuple(
        Boundary(_by_term(sample, d), tolerance) for d, tolerance in optimum.boundaries
    )
    separated = _separated(optimum, boundaries, terms) if boundaries else {}
    warnings: list[FitWarning] = []
    if aliased:
        warnings.append(
            CollinearityWarning(
                f"Collinear terms were left out, each a linear combination of earlier ones: "
                f"{listing(aliased, 20)}. Their coefficients are NaN, and so is the prediction for "
                "a row that departs from the combination."
            )
        )
    if separated:
        remedies = "an l2 penalty" if sample.equations > 1 else "firth=True or an l2 penalty"
        warnings.append(
            SeparationWarning(
                f"The classes are separated, so these terms have no finite estimate: "
                f"{listing(separated, 20)}. Other terms and predictions are those of the limit "
                f"fit. For finite estimates use {remedies}."
            )
        )
    if stop != Stop.CONVERGED:
        message = f"The fit did not converge: {_SHORT_OF_OPTIMUM[stop]}."
        if outlying := [terms[j] for j in np.flatnonzero(_outlying(optimum)[slots])]:
            message += (
                f" The cause may be values of {listing(outlying)} that lie too far from the rest "
                "for float64. If they are codes for missing values, replace them."
            )
        warnings.append(ConvergenceWarning(message))
    return Diagnosis(aliased, separated, boundaries, tuple(warnings))


def _outlying(optimum: Optimum) -> Array:
    """The slots whose typical values are lost beside the squares of a few others. Only dense ones
    are scaled by their typical value."""
    rows = optimum.basis.source
    squares, dense = sums_of_squares(rows), rows.sample.design.is_dense
    return np.asarray(squares > np.where(dense, 1e10, 1e14) * squares[0])


def _separated(
    optimum: Optimum, boundaries: tuple[Boundary, ...], terms: tuple[str, ...]
) -> dict[str, Any]:
    """The sign of each unbounded coefficient along the first boundary that moves it."""
    sample = optimum.basis.source.sample
    unbounded = np.any([_by_term(sample, v) for v in optimum.basis.flat], axis=0)
    signs = np.zeros(unbounded.shape, int)
    for direction, _ in reversed(boundaries):
        signs = np.where(direction, np.sign(direction).astype(int), signs)
    by_term = np.where(unbounded, signs, None).T[..., 1:] if signs.ndim == 2 else signs  # type: ignore[call-overload]
    return {
        terms[j]: by_term[j].tolist() for j in np.flatnonzero(np.atleast_2d(unbounded).any(axis=0))
    }


def _by_term(sample: Part, direction: Array) -> Array:
    """A direction in the user's units, without the rounding that undoing the centring leaves. With
    several equations, a row for each."""
    centre, scale = sample.scaling
    if len(direction) > len(scale):
        return np.array([_by_term(sample, own) for own in np.split(direction, sample.equations)])
    by_term = sample.to_user(direction)
    rounding = 1e-10 * np.abs(direction * centre / scale).sum()
    if sample.design.intercept and abs(by_term[0]) < rounding:
        by_term[0] = 0
    return by_term
