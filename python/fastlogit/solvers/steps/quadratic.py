"""The quadratic model as least squares, |R d + c|^2 / 2, where R'R is the Hessian and R'c the
gradient. In that form it keeps twice the digits that the Hessian would."""

import operator
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import qr, qr_delete, solve_triangular

from fastlogit.common import Array, add
from fastlogit.model.evaluator import Part, Sums
from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.objective import Objective, Point
from fastlogit.solvers.penalty import Penalty, room

_OUTLYING = 1e7  # A row's squared length. Below it, the others keep half of their digits.
_VALUES_AT_ONCE = 2**22


class Quadratic(NamedTuple):
    root: Array
    residual: Array

    @classmethod
    def of(cls, factor: Cholesky, gradient: Array) -> Quadratic:
        return cls(factor.root(), factor.to_white(gradient))

    @classmethod
    def with_outlying_rows_apart(cls, objective: Objective, coef: Array) -> tuple[Quadratic, bool]:
        """Added to one Hessian, their squares would drown the other rows. Also says whether those
        others determine every coefficient."""

        def halves(part: Part) -> tuple[Sums, list[Array]]:
            far = part.kernel.quadratic_forms(np.eye(part.design.size)) > _OUTLYING
            rows, root = np.flatnonzero(far), np.zeros((0, part.size + 1))
            at_once = 1 + _VALUES_AT_ONCE // (part.size * part.equations**2)
            for first in range(0, len(rows), at_once):
                found = part.family.least_squares(part.take(rows[first : first + at_once]), coef)
                root = _triangle(root, np.column_stack(found))
            return part.only(~far).evaluate(coef, True), [root]

        sums, roots = objective.rows.total(
            halves, lambda a, b: (add(a[0], b[0]), operator.add(a[1], b[1]))
        )
        outlying, others = np.vstack(roots), objective.point(coef, sums)
        outlying[:, list(objective.penalty.held)] = 0
        factor = Cholesky(others.hessian)
        both = _triangle(outlying, np.column_stack(cls.of(factor, others.gradient)))[: len(coef)]
        return cls(both[:, :-1], both[:, -1]), factor.regular

    def minimum(self, point: Point, penalty: Penalty) -> tuple[Array, float, float]:
        """With the penalty's kinks, by an active-set method. Gives the step, its squared length
        under the Hessian, and the least squared pivot among the coefficients off their kinks."""
        root, residual, target = self.root, self.residual, point.coef.copy()
        sizes, pivot = np.linalg.norm(root, axis=0), 1.0
        for solves in range(200):
            pull = penalty.subgradient(target, root.T @ residual)
            # The margin keeps a duplicate column from entering on rounding error.
            rounding = 1e-14 * np.abs(root).T @ np.abs(residual) + 1e-10 * (
                0 if penalty.l1 is None else penalty.l1
            )
            entering = (resting := penalty.at_kink(target)) & (np.abs(pull) > rounding)
            if solves and not entering.any():
                break
            # Many that enter together would mostly have to leave again.
            most = max(np.count_nonzero(~resting), 10)
            entering[np.argsort(-np.abs(pull) * entering / sizes)[most:]] = False
            free = np.flatnonzero(entering | ~resting)
            low, high, slope = penalty.piece(target, -pull)
            Q, T = qr(root[:, free], check_finite=False)
            while count := len(free):
                turned = Q.T @ residual
                pulled = solve_triangular(T[:count], slope[free], trans="T", check_finite=False)
                step = -solve_triangular(T[:count], turned[:count] + pulled, check_finite=False)
                shares = room(target[free], step, low[free], high[free])
                share = min(shares.min(), 1)
                target[free] = (target[free] + share * step).clip(low[free], high[free])
                turned[:count] = (1 - share) * turned[:count] - share * pulled
                residual = Q @ turned
                if not share < 1:
                    pivot = float(np.min((T.diagonal() / sizes[free]) ** 2))
                    break
                k = int(shares.argmin())  # It has reached a kink, and stays there for now.
                target[free[k]] = (high if step[k] > 0 else low)[free[k]]
                Q, T = qr_delete(Q, T, k, which="col", overwrite_qr=True, check_finite=False)
                free = np.delete(free, k)
        return target - point.coef, float(np.sum((residual - self.residual) ** 2)), pivot


def _triangle(*blocks: Array) -> Array:
    """R of the blocks' QR factorisation. Large rows go first, so that small ones keep their
    digits."""
    rows = np.vstack(blocks)
    return np.linalg.qr(rows[np.argsort(-np.abs(rows[:, :-1]).max(axis=1))], "r")
