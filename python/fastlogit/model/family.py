"""What depends on the kind of response, beyond the sums that its kernels give."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from fastlogit.common import Array
from fastlogit.data.outcome import Totals
lazy from fastlogit.model.evaluator import Part


class Curvature(NamedTuple):
    """The Hessian at one point, without forming it."""

    times: Callable[[Array], Array]
    weights: Array  # Equations by rows: each equation's own block is X' diag(weights) X.


class Null(NamedTuple):
    """The best constant probabilities."""

    intercepts: Array  # One an equation.
    loss: float
    rate: float  # Of events, or of the rarest class. It only guides sampling.


class Family(Protocol):
    """An equation is one linear predictor, with a coefficient for each term. The coefficients come
    one equation after another.

    Separation is judged on contests: each sets a row's label against one other outcome.
    """

    equations: int
    # Whether only their differences matter. Without a penalty the first is then held at zero.
    has_reference: bool
    unit_move: float  # At least the largest move of a step of length 1 on a row of length 1.

    def null(self, totals: Totals, intercept: bool) -> Null: ...

    def probabilities(self, part: Part, coef: Array) -> Array: ...

    def curvature(self, part: Part, coef: Array) -> Curvature: ...

    def least_squares(self, part: Part, coef: Array) -> tuple[Array, Array]:
        """J and r, with J'J the Hessian and J'r the gradient. It is for a few rows."""

    def contests(self, part: Part, coef: Array, offset: bool = False) -> tuple[Array, Any]:
        """Each one's log-odds, and the sign that favours the label: 0 if the row has both."""

    def open_contests(self, part: Part) -> Array:
        """Which of them count."""

    def only(self, part: Part, contests: Array) -> Part:
        """With the others decided in favour of the label."""
