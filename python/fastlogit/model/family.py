"""What depends on the kind of response, beyond the sums that its kernels give."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.data.outcome import Totals
lazy from fastlogit.model.evaluator import Part

_NONE = np.zeros(0)


class Curvature(NamedTuple):
    """The Hessian at one point, without forming it."""

    times: Callable[[Array], Array]
    weights: Array  # Equations by rows: each equation's own block is about X' diag(weights) X.
    own: Array = _NONE  # The diagonal, for the family's own coefficients.


class Null(NamedTuple):
    """The best constant probabilities."""

    intercepts: Array  # One an equation.
    loss: float | None  # Unless it takes a pass.
    rate: float  # Of events, or of the rarest class. It only guides sampling.
    own: Array = _NONE


class Scores(NamedTuple):
    """Each row's gradient for some of the coefficients: its residual, times its row of a design."""

    part: Part
    residuals: Array
    has_intercept: bool = True  # Whether the design's first slot is one of those coefficients.


class Family:
    """An equation is one linear predictor, with a coefficient for each term. The coefficients come
    one equation after another, and then any of the family's own.

    Separation is judged on contests: each sets a row's label against one other outcome.
    """

    equations, own = 1, 0
    # Whether only the equations' differences matter. Without a penalty the first is held at zero.
    has_reference = False
    has_ties = False  # Whether a row has several contests, so that whole terms are too coarse.
    cancels_intercept = False  # Whether sets or effects do its work, so that it is held at zero.
    absorbs = False  # Whether its own coefficients are eliminated from the Hessian.
    has_least_squares = False
    unit_move = 1.0  # At least the largest move of a step of length 1 on a row of length 1.

    def null(self, part: Part, totals: Totals) -> Null:
        raise NotImplementedError

    def probabilities(self, part: Part, coef: Array) -> Array:
        raise NotImplementedError

    def curvature(self, part: Part, coef: Array) -> Curvature:
        raise NotImplementedError

    def scores(self, part: Part, coef: Array) -> list[Scores]:
        """Weighted, for all the coefficients in the Hessian and in their order."""
        raise NotImplementedError

    def units(self, part: Part) -> Array:
        """Numbers that are alike for rows whose outcomes depend on each other."""
        return np.arange(part.design.rows)

    def least_squares(self, part: Part, coef: Array) -> tuple[Array, Array]:
        """J and r, with J'J the Hessian and J'r the gradient. It is for a few rows."""
        raise NotImplementedError

    def gram(self, part: Part) -> Array:
        """Of what the likelihood sees of the terms."""
        return part.gram(part.outcome.weights)

    def unexplained(self, part: Part, values: Array) -> Array:
        """What it sees of one number a row."""
        return values

    def completed(self, part: Part, coef: Array) -> Array:
        """From terms that it does not see, a whole direction that changes no row."""
        return np.pad(coef, (0, self.own)) if len(coef) == part.design.size else coef

    def contests(self, part: Part, coef: Array, offset: bool = False) -> tuple[Array, Any]:
        """Each one's log-odds, and the sign that favours the label: 0 if the row has both."""
        raise NotImplementedError

    def open_contests(self, part: Part) -> Array:
        """Which of them count."""
        return np.asarray(part.weights > 0)

    def contest_gram(self, part: Part) -> Array:
        """A matrix that is singular along the directions that change no open contest."""
        return np.asarray(part.evaluate(np.zeros(part.size), True).hessian)

    def only(self, part: Part, contests: Array) -> Part:
        """With the others decided in favour of the label."""
        return part.only(contests)


def differenced(part: Part, coef: Array, weights: Array, own: Array = _NONE) -> Curvature:
    """Products as differences of the gradient. Their six digits are enough to steer a step."""
    gradient = part.evaluate(coef).gradient
    diagonal = np.append(part.kernel.moments(weights)[1], own)

    def times(v: Array) -> Array:
        length = 1e-6 / (math.sqrt(diagonal @ v**2 / diagonal[0]) or 1)
        return np.asarray((part.evaluate(coef + length * v).gradient - gradient) / length)

    return Curvature(times, weights[None], own)
