"""A Newton step from Hessian-vector products, by preconditioned conjugate gradients."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.solvers.cholesky import inverse_root
from fastlogit.solvers.objective import Objective, Point
from fastlogit.solvers.rows import Curvature
from fastlogit.solvers.task import Settings

_MOST_PRODUCTS = 1000  # For one solve.
_ROUNDS = 4
_LARGEST_BLOCK = 200


class Root(NamedTuple):
    """A matrix R that makes R' H R about the identity: a diagonal, but for some square blocks."""

    diagonal: Array
    blocks: list[tuple[Array, Array]]  # The slots of each, and its values.

    def times(self, v: Array, transposed: bool = False) -> Array:
        product: Array = self.diagonal * v
        for at, block in self.blocks:
            product[at] = v[at] @ block if transposed else block @ v[at]
        return product


class Preconditioner:
    """The Hessian's diagonal, and in full its block of dense terms where they are few: those are
    the ones that tend to be nearly collinear."""

    def __init__(self, objective: Objective, curvature: Curvature) -> None:
        design = objective.rows.sample.design
        self._objective = objective
        self._ridge = objective.diagonal() + np.zeros(objective.rows.sample.size)
        self._of_data = np.maximum(curvature.diagonal(), 1e-300)
        self.diagonal = self._of_data + self._ridge
        # If so, an outlying row may dominate it, and it will soon be out of date.
        self.lopsided = self._of_data.max() > 1e6 * self._of_data[0]
        self._blocks = curvature.dense_blocks() if 1 < design.dense_size <= _LARGEST_BLOCK else []
        self._least = self._least_curvature(design.size, design.dense_size if self._blocks else 1)
        # With more dense terms than rows, most of the Hessian's eigenvalues are the ridge's own.
        # Dividing by the whole diagonal would scatter them.
        self._share = (
            1e-4 if design.dense_size > design.rows and objective.settings.l1 is None else 1
        )

    def _least_curvature(self, terms: int, exact: int) -> Array:
        """What each term is sure to have. Conjugate gradients are slow to notice that terms beyond
        the `exact` ones are nearly collinear, which leaves them only the penalty's. And what
        exceeds the intercept's may come from an outlying row, and vanish as that row is fitted."""
        diagonal = self._of_data.reshape(-1, terms)
        least = np.minimum(diagonal * np.where(np.arange(terms) < exact, 1, 1e-8), diagonal[:, :1])
        l2: Any = self._objective.settings.l2
        return np.maximum(np.maximum(least, 1e-16 * diagonal).ravel(), l2)

    def size(self, point: Point) -> float:
        """The decrement, if the Hessian were its diagonal."""
        return self._objective.decrement(point, -point.gradient / self.diagonal)

    def worst_size(self, point: Point) -> float:
        """The decrement, if every term had only the curvature that it is sure of."""
        return self._objective.decrement(point, -point.gradient / self._least)

    def root(self, free: Array) -> Root:
        scale = free * (self._share * self._of_data + self._ridge) ** -0.5
        roots = []
        for k, block in enumerate(self._blocks):
            first = k * len(free) // len(self._blocks)
            inside = np.flatnonzero(free[first : first + len(block)])
            if len(at := first + inside):
                unit = block[np.ix_(inside, inside)] * scale[at] * scale[at, None]
                np.fill_diagonal(unit, 1 + 1e-12)
                roots.append((at, scale[at, None] * inverse_root(unit)))
        return Root(scale, roots)


def conjugate_step(
    objective: Objective, point: Point, curvature: Curvature, preconditioner: Preconditioner
) -> tuple[Array, int]:
    """The step, and how many products it took."""
    from scipy.sparse.linalg import LinearOperator, cg

    settings, size = objective.settings, preconditioner.size(point)
    free, damping, products = np.ones(len(point.coef), bool), 0.0, 0
    free[list(settings.held)] = False
    if settings.l1 is not None:
        free &= (point.coef != 0) | (point.gradient != 0) | (settings.l1 == 0)
        damping = min(size, 0.1)  # There may be more free terms than the rows can tell apart.

    def hessian_times(v: Array) -> Array:
        nonlocal products
        products += 1
        return np.asarray(curvature.product(v) + objective.pull(v))

    root = preconditioner.root(free)

    def whitened(v: Array) -> Array:
        return root.times(hessian_times(root.times(v)), transposed=True) + damping * v

    operator = LinearOperator((len(free), len(free)), whitened, dtype=float)
    # Solve only as well as the quadratic model deserves, and no better than `tol` needs.
    needed = 0.3 * settings.tol / (preconditioner.worst_size(point) or 1)
    goal, step = -root.times(point.gradient, transposed=True), np.zeros(len(free))
    enough = min(max(math.sqrt(size), needed), 0.25) * float(np.linalg.norm(goal))
    for _ in range(_ROUNDS):
        step += root.times(cg(operator, goal, rtol=0, atol=enough, maxiter=_MOST_PRODUCTS)[0])
        # Terms that would cross zero stop there, and the others adjust to that.
        crossing = (point.coef + step) * allowed_signs(point, settings) < 0
        if not crossing.any():
            break
        step[crossing], free[crossing] = -point.coef[crossing], False
        root = preconditioner.root(free)
        goal = -root.times(point.gradient + hessian_times(step), transposed=True)
    downhill = point.gradient @ step < 0
    return step if downhill else -point.gradient / preconditioner.diagonal, products


def allowed_signs(point: Point, settings: Settings) -> Any:
    """The sign that each coefficient under an l1 penalty may have after a step."""
    if settings.l1 is None:
        return 0
    return (settings.l1 > 0) * np.sign(np.where(point.coef == 0, -point.gradient, point.coef))
