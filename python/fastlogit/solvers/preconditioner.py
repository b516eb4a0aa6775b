"""A cheap stand-in for a Hessian that is too large to form."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.solvers.cholesky import inverse_root
from fastlogit.solvers.objective import Objective, Point
from fastlogit.solvers.rows import Curvature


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
    """The Hessian's diagonal and its intercept's row. With `whiten`, also the correlations of the
    dense terms: those are the ones that tend to be nearly collinear."""

    def __init__(self, objective: Objective, curvature: Curvature, whiten: bool) -> None:
        design = objective.rows.sample.design
        self._objective = objective
        self._ridge = objective.diagonal()
        sums, squares = curvature.moments()
        self._sums = sums.reshape(-1, design.size)
        self._of_data = np.maximum(squares, 1e-300)
        self.diagonal = self._of_data + self._ridge
        # If so, an outlying row may dominate it, and it will soon be out of date.
        self.lopsided = self._of_data.max() > 1e6 * self._of_data[0]
        self._exact = design.dense_size if whiten else 1  # Terms whose correlations are known.
        if self._exact > 1:
            gram = curvature.dense_gram()
            norms = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
            self._correlations = gram / norms / norms[:, None]
        # With more dense terms than rows, most of the Hessian's eigenvalues are the ridge's own.
        # Dividing by the whole diagonal would scatter them.
        self._share = (
            1e-4 if design.dense_size > design.rows and objective.settings.l1 is None else 1
        )

    def size(self, point: Point) -> float:
        """The decrement, if the Hessian were its diagonal."""
        return self._objective.decrement(point, -point.gradient / self.diagonal)

    def worst_size(self, point: Point, whitened: bool = False) -> float:
        """The decrement, if every term had only the curvature that it is sure of. Steps that use
        the true Hessian may count on that of the `whitened` terms."""
        least = self._least.reshape(self._sums.shape).copy()
        trusted = self._exact if whitened else 1
        of_data = self._of_data.reshape(least.shape)[:, :trusted]
        least[:, :trusted] = np.maximum(least[:, :trusted], np.minimum(of_data, of_data[:, :1]))
        return self._objective.decrement(point, -point.gradient / least.ravel())

    @cached_property
    def _least(self) -> Array:
        """Iterative steps are slow to notice terms that are nearly collinear, which leaves them
        only the penalty's curvature. And what exceeds the intercept's may come from an outlying
        row, and vanish as that row is fitted."""
        of_data = self._of_data.reshape(self._sums.shape)
        least = np.maximum(np.minimum(1e-8 * of_data, of_data[:, :1]), 1e-16 * of_data).ravel()
        l2 = self._objective.settings.l2
        return least if l2 is None else np.maximum(least, l2)

    def root(self, free: Array) -> Root:
        terms = self._sums.shape[1]
        means = self._sums * (free[::terms] / self.diagonal[::terms])[:, None]
        means[:, : self._exact] = 0
        variance = np.maximum(self._of_data - (means * self._sums).ravel(), 1e-8 * self._of_data)
        variance.reshape(means.shape)[:, self._exact :] *= self._share
        scale = free / np.sqrt(variance + self._ridge)
        roots = []
        for first in range(0, len(free), terms) if self._exact > 1 else ():
            inside = np.flatnonzero(free[first : first + self._exact])
            if len(at := first + inside):
                of_data = np.sqrt(self._of_data[at]) * scale[at]
                unit = self._correlations[np.ix_(inside, inside)] * of_data * of_data[:, None]
                np.fill_diagonal(unit, 1 + 1e-12)
                roots.append((at, scale[at, None] * inverse_root(unit)))
        return Root(scale, roots, means)
