"""Newton's step with absorbed effects, by block elimination: the terms' step is that of what the
factors leave of them, and the effects follow."""

from typing import Any

import numpy as np

from fastlogit.solvers.cholesky import Cholesky
from fastlogit.solvers.loop import Proposal, Step
from fastlogit.solvers.objective import Point
from fastlogit.solvers.task import Stop


class Elimination(Step):
    name, _last_decrement = "block elimination", 1.0

    def propose(self, point: Point) -> Proposal:
        objective, part = self.objective, self.objective.rows.sample
        family: Any = part.family
        size = part.design.size
        _, residuals, weights = family.fitted(part, point.coef)
        # Far from the optimum, this limits how far a badly fitted row can ask to move.
        weights = np.maximum(
            weights, np.clip(self._last_decrement**2, 1e-14, 0.02) * abs(residuals)
        )
        effects, hessian = family.within(part, weights, residuals / np.maximum(weights, 1e-300))
        if not np.isfinite(hessian).all():
            return Proposal(None, trouble=Stop.NOT_FINITE)
        penalty = objective.penalty.of(np.arange(part.size) < size)
        pull = hessian[0] - penalty.pull(point.coef[:size])
        whole = part.kernel.moments(weights)[1] + penalty.pull(np.ones(size))
        penalty.add_to(hessian, objective.total_weight)
        pull[list(penalty.held)], whole[list(penalty.held)] = 0, objective.total_weight
        factor = Cholesky(hessian)
        # A term that the factors explain is as collinear as one that other terms do.
        pivot = min(factor.least_pivot, (hessian.diagonal() / np.maximum(whole, 1e-300)).min())
        if objective.settings.pivot_floor >= max(pivot, 1e-300):
            return Proposal(None, trouble=Stop.SINGULAR)
        of_terms = factor.solve(pull)
        step = np.append(of_terms, effects[0] - of_terms[1:] @ effects[1:])
        self._last_decrement = decrement = objective.decrement(-point.gradient @ step)
        return Proposal(step, decrement, decrement, exact=True, regular=factor.regular)
