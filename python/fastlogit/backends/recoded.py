"""Factors whose levels have several entries, as under sum or polynomial contrasts.

Kernels take one entry a row from each factor. So they see a plain dummy for each level, and the
contrasts are applied to the coefficients and the sums, at a cost that the rows do not multiply.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy.sparse import block_diag, eye_array, kron, vstack

from fastlogit.backends.contract import Kernel, Scaling
from fastlogit.common import Array
from fastlogit.data.design import Design
from fastlogit.data.outcome import Outcome


def entry_by_entry(design: Design) -> Design:
    """With a factor of its own for each of a level's entries."""
    factors = (
        factor._replace(terms=terms[:, None].copy(), values=values[:, None].copy())
        for factor in design.factors
        for terms, values in zip(factor.terms.T, factor.values.T, strict=True)
    )
    return design._replace(factors=tuple(factors))


class Recoded:
    """A kernel of X = D T, from one of the dummies D."""

    def __init__(
        self,
        design: Design,
        scaling: Scaling | None,
        make: Callable[[Design, Scaling | None], Kernel],
    ) -> None:
        tables = [factor.table(design.sparse_terms) for factor in design.factors]
        dense, levels, factors = design.dense_size, 0, []
        for factor in design.factors:
            own = levels + np.arange(len(factor.terms), dtype=np.int32)[:, None]
            factors.append(factor._replace(terms=own, values=np.ones(own.shape)))
            levels += len(own)
        self._design, self._make = design, make
        self._T = block_diag([eye_array(dense), vstack(tables)], "csr")
        dummies = design._replace(sparse_terms=levels, factors=tuple(factors), order=None)
        self._dummies = make(dummies, scaling and _resized(scaling, dense, levels))
        scaling = self._dummies.centre, self._dummies.scale
        self.centre, self.scale = _resized(scaling, dense, design.sparse_terms)

    def evaluate(self, outcome: Outcome, coef: Array, hessian: bool) -> tuple[float, Array, Any]:
        T = self._map(coef)
        loss, gradient, H = self._dummies.evaluate(outcome, T @ coef, hessian)
        return loss, T.T @ gradient, T.T @ (T.T @ H).T if hessian else None

    def largest_move(self, outcome: Outcome, coef: Array, step: Array) -> float:
        T = self._map(coef)
        return self._dummies.largest_move(outcome, T @ coef, T @ step)

    def predict(self, coef: Array, offset: Array | None, probability: bool) -> tuple[Array, bool]:
        return self._dummies.predict(self._T @ coef, offset, probability)

    def predict_classes(self, coef: Array, probability: bool) -> tuple[Array, bool]:
        return self._dummies.predict_classes(self._map(coef) @ coef, probability)

    def transposed(self, values: Array) -> Array:
        return np.asarray(self._T.T @ self._dummies.transposed(values))

    def hessian_product(self, curvature: Array, v: Array) -> Array:
        return np.asarray(self._T.T @ self._dummies.hessian_product(curvature, self._T @ v))

    def softmax_product(self, probabilities: Array, weights: Array | None, v: Array) -> Array:
        T = self._map(v)
        return np.asarray(T.T @ self._dummies.softmax_product(probabilities, weights, T @ v))

    def moments(self, weights: Array | None) -> Array:
        """A term belongs to one factor, so a row has one entry in it."""
        sums, squares = self._dummies.moments(weights)
        return np.array([sums @ self._T, squares @ self._T**2])

    def quadratic_forms(self, form: Array) -> Array:
        return self._dummies.quadratic_forms(self._T @ (self._T @ form).T)

    def longest_row(self) -> float:
        return self._dummies.longest_row() * float((self._T**2).sum(axis=1).max()) ** 0.5

    def group_sums(self, factor: Array, group: Array, groups: int) -> Array:
        return np.asarray(self._T.T @ self._dummies.group_sums(factor, group, groups))

    def perceptron_epoch(
        self, y: Array, order: Array | None, rate: float, intercept: bool, coef: Array
    ) -> tuple[Array, int]:
        """Its updates are of the rows themselves."""
        kernel = self._make(entry_by_entry(self._design), (self.centre, self.scale))
        return kernel.perceptron_epoch(y, order, rate, intercept, coef)

    def _map(self, coef: Array) -> Any:
        equations = len(coef) // self._T.shape[1]
        return self._T if equations == 1 else kron(eye_array(equations), self._T, "csr")


def _resized(scaling: Scaling, dense: int, sparse: int) -> Scaling:
    """Sparse terms are never scaled."""
    return np.append(scaling[0][:dense], np.zeros(sparse)), np.append(
        scaling[1][:dense], np.ones(sparse)
    )
