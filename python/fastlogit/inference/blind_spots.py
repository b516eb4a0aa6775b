"""The terms whose robust error the data cannot give.

A sandwich measures how much the rows' (or clusters') residuals vary. Where one of them alone
determines some combination of the terms, the fit makes its residual zero, and the error of each
term in that combination comes out far too small.

Each function returns those combinations as the columns of a matrix, scaled like a root of the
covariance, so that its rows can be compared with the root's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.keys import mixed
from fastlogit.model.evaluator import Evaluator, Part
from fastlogit.solvers.cholesky import inverse_root

FULL_LEVERAGE = 1 - 1e-5  # The Hessian is that of the point just before the last step.
_MOST_DRAWS = 50


def of_single_rows(rows: Evaluator, coef: Array, root: Array) -> Array:
    inverse = root @ root.T

    def lone_rows(part: Part) -> Array:
        p, weights = part.probabilities(coef), part.outcome.weights
        curvature = p * (1 - p) * (1 if weights is None else weights)
        return part.gram(
            curvature * (curvature * part.kernel.quadratic_forms(inverse) > FULL_LEVERAGE)
        )

    shares, directions = np.linalg.eigh(root.T @ rows.total(lone_rows) @ root)
    return np.asarray(root @ directions[:, shares > 0.5])


def of_single_clusters(
    total: Callable[[Callable[[Part, Array], Any]], Any], held: tuple[int, ...]
) -> tuple[Array, Array]:
    """`total` adds up a function of rows and their clusters. This also gives the root that the
    combinations are to be compared with.

    Multiply each cluster's rows by a random number. A combination X v that lies within one cluster
    is merely scaled, so it stays among the combinations of X, and so do sums of such. Any other
    leaves them, for one draw or another.
    """

    def grams(draw: int, powers: tuple[int, ...], part: Part, groups: Array) -> Any:
        factors = mixed(groups, draw) / 2.0**64
        return tuple(part.gram((part.weights > 0) * factors**power) for power in powers)

    staying = root = inverse_root(total(partial(grams, 0, (0,)))[0], held)
    for draw in range(_MOST_DRAWS):
        once, twice = total(partial(grams, draw << 40, (1, 2)))
        within = root.T @ once @ staying
        outside = staying.T @ twice @ staying - within.T @ within
        if not np.trace(outside) > 1e-8:
            break
        sizes, directions = np.linalg.eigh(outside)
        staying, before = staying @ directions[:, sizes < 1e-8], staying.shape[1]
        if staying.shape[1] in (0, before):
            break
    return staying, root
