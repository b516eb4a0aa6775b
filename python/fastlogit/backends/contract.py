"""What a back end provides."""

from typing import Any, Protocol

from fastlogit.common import Array
from fastlogit.data.design import Design
from fastlogit.data.outcome import Outcome
from fastlogit.data.structures import Effects

# A centre and a scale for each slot. Kernels see (x - centre) / scale, and their coefficients are
# said to be in standard coordinates.
Scaling = tuple[Array, Array]


class Kernel(Protocol):
    """Passes over one design."""

    centre: Array
    scale: Array

    def evaluate(self, outcome: Outcome, coef: Array, hessian: bool) -> tuple[float, Array, Any]:
        """The negative log-likelihood, its gradient and, if asked for, its Hessian."""

    def largest_move(self, outcome: Outcome, coef: Array, step: Array) -> float:
        """The most that `step` changes the log-odds of a row whose curvature counts."""

    def set_residuals(self, outcome: Outcome, coef: Array) -> tuple[Array, Array]:
        """In a conditional model, each row's weighted residual and variance."""

    def within(
        self, effects: Effects, weights: Array, target: Array, accuracy: float
    ) -> tuple[Array, Array]:
        """Weighted least squares of the terms on absorbed factors, with `target` in the
        intercept's place: terms by effects, and the Gram matrix of the residuals."""

    def predict(self, coef: Array, offset: Array | None, probability: bool) -> tuple[Array, bool]:
        """Each row's log-odds or probability, and whether all the log-odds were finite."""

    def predict_classes(self, coef: Array, probability: bool) -> tuple[Array, bool]:
        """The same, rows by classes, from one block of coefficients a class."""

    def transposed(self, values: Array) -> Array:
        """X' v"""

    def hessian_product(self, curvature: Array, v: Array) -> Array:
        """X' diag(curvature) X v"""

    def softmax_product(self, probabilities: Array, weights: Array | None, v: Array) -> Array:
        """The multinomial Hessian times v."""

    def moments(self, weights: Array | None) -> Array:
        """Each term's weighted sum, and below it its weighted sum of squares."""

    def quadratic_forms(self, form: Array) -> Array:
        """x' C x for each row, with C symmetric."""

    def longest_row(self) -> float:
        """At least the Euclidean length of every row."""

    def group_sums(self, factor: Array, group: Array, groups: int) -> Array:
        """Column g is the sum of factor[i] * x_i over the rows with group[i] == g."""

    def perceptron_epoch(
        self, y: Array, order: Array | None, rate: float, intercept: bool, coef: Array
    ) -> tuple[Array, int]:
        """The new coefficients and the number of mistakes, or -1 for a value that is not finite."""


class Backend(Protocol):
    def Kernel(self, design: Design, scaling: Scaling | None, threads: int) -> Kernel:
        """Without a scaling, it takes one from a few of the rows."""

    def sigmoid(self, z: Array, out: Array, threads: int) -> None: ...

    def log_sigmoid(self, z: Array, out: Array, threads: int) -> None: ...

    def log_loss(self, outcome: Outcome, prediction: Array, logits: bool, threads: int) -> float:
        """The weighted sum. NaN if a prediction is NaN, or is not a probability."""
