"""A cheap stand-in for a Hessian that is too large to form."""

from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.solvers.cholesky import inverse_root
from fastlogit.solvers.objective import Objective, Point
from fastlogit.solvers.rows import Curvature

_LARGEST_BLOCK = 200


class Root(NamedTuple):
    """A matrix R that makes R' H R about the identity. It scales each term, whitens some square
    blocks, and centres the other terms by moving their class's intercept."""

    scale: Array
    blocks: list[tuple[Array, Array]]  # The slots of each, and its values.
    means: Array  # Classes by terms.

    def times(self, v: Array) -> Array:
        step: Array = self.scale * v
        for at, block in self.blocks:
            step[at] = block @ v[at]
        for means, of_class in zip(self.means, step.reshape(self.means.shape), strict=True):
            of_class[0] -= means.dot(of_class)
        return step

    def transposed_times(self, gradient: Array) -> Array:
        by_class = gradient.reshape(self.means.shape)
        centred = (by_class - self.means * by_class[:, :1]).ravel()
        product: Array = self.scale * centred
        for at, block in self.blocks:
            product[at] = centred[at] @ block
        return product


class Preconditioner:
    """The Hessian's diagonal and its intercept's row, and in full its block of dense terms where
    they are few: those are the ones that tend to be nearly collinear."""

    def __init__(self, objective: Objective, curvature: Curvature) -> None:
        design = objective.rows.sample.design
        self._objective = objective
        self._ridge = objective.diagonal()
        sums, squares = curvature.moments()
        self._sums = sums.reshape(-1, design.size)
        self._of_data = np.maximum(squares, 1e-300)
        self.diagonal = self._of_data + self._ridge
        # If so, an outlying row may dominate it, and it will soon be out of date.
        self.lopsided = self._of_data.max() > 1e6 * self._of_data[0]
        self._blocks = curvature.dense_blocks() if 1 < design.dense_size <= _LARGEST_BLOCK else []
        self._exact = design.dense_size if self._blocks else 1
        self._least = self._least_curvature()
        # With more dense terms than rows, most of the Hessian's eigenvalues are the ridge's own.
        # Dividing by the whole diagonal would scatter them.
        self._share = (
            1e-4 if design.dense_size > design.rows and objective.settings.l1 is None else 1
        )

    def _least_curvature(self) -> Array:
        """What each term is sure to have. Iterative steps are slow to notice that terms beyond the
        exact ones are nearly collinear, which leaves them only the penalty's. And what exceeds the
        intercept's may come from an outlying row, and vanish as that row is fitted."""
        diagonal = self._of_data.reshape(self._sums.shape)
        least = diagonal.copy()
        least[:, self._exact :] *= 1e-8
        least = np.maximum(np.minimum(least, diagonal[:, :1]), 1e-16 * diagonal)
        l2: Any = self._objective.settings.l2
        return np.maximum(least.ravel(), l2)

    def size(self, point: Point) -> float:
        """The decrement, if the Hessian were its diagonal."""
        return self._objective.decrement(point, -point.gradient / self.diagonal)

    def worst_size(self, point: Point) -> float:
        """The decrement, if every term had only the curvature that it is sure of."""
        return self._objective.decrement(point, -point.gradient / self._least)

    def root(self, free: Array) -> Root:
        terms = self._sums.shape[1]
        means = self._sums * (free[::terms] / self.diagonal[::terms])[:, None]
        means[:, : self._exact] = 0
        variance = np.maximum(self._of_data - (means * self._sums).ravel(), 1e-8 * self._of_data)
        variance.reshape(means.shape)[:, self._exact :] *= self._share
        scale = free / np.sqrt(variance + self._ridge)
        roots = []
        for k, block in enumerate(self._blocks):
            inside = np.flatnonzero(free[k * terms :][: len(block)])
            if len(at := k * terms + inside):
                unit = block[np.ix_(inside, inside)] * scale[at] * scale[at, None]
                np.fill_diagonal(unit, 1 + 1e-12)
                roots.append((at, scale[at, None] * inverse_root(unit)))
        return Root(scale, roots, means)
