"""One problem at penalty after penalty."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.fitting.strengths import Strengths
from fastlogit.model.evaluator import evaluate
from fastlogit.solvers.minimize import minimize, new_memory
from fastlogit.solvers.task import Settings


class Walker:
    def __init__(
        self, problem: Problem, settings: Settings, factors: Any, standardize: bool
    ) -> None:
        self.problem, self._settings = problem, settings
        self._strengths = Strengths(problem.rows, problem.data.encoding, factors, standardize)
        self._start = self._free_fit = problem.free_fit(self._strengths.factors)
        self._memory: Any = None

    def alone(self, l1: float, l2: float, start: Array | None = None) -> Optimum:
        """As `fit` would, without the last solution."""
        return self.problem.solve(minimize, self._task(l1, l2, start))

    def at(self, l1: float, l2: float) -> Optimum:
        """From the last solution."""
        if not (settings := self._task(l1, l2, self._start)).penalty.shrinks:
            return self.alone(0, 0)
        self._memory = self._memory or new_memory(self.problem.rows)
        optimum = self.problem.solve(minimize, settings, partial(minimize, memory=self._memory))
        self._start = optimum.coef
        return optimum

    def along(self, strengths: Array, l1_ratio: float) -> Iterator[tuple[int, Optimum]]:
        """Strongest first, whatever their order."""
        for k in np.argsort(-strengths):
            yield int(k), self.at(strengths[k] * l1_ratio, strengths[k] * (1 - l1_ratio))

    def largest_useful_l1(self) -> float:
        """From here up, every penalised coefficient is as near zero as its limits allow."""
        problem, units = self.problem, self._strengths.l1_units
        gradient = evaluate(problem.rows, self._free_fit).gradient
        problem.require_finite(bool(np.isfinite(gradient).all()))
        if problem.limits:
            gradient = problem.penalty.subgradient(self._free_fit, gradient)
        return float(np.max(np.abs(gradient[units > 0]) / units[units > 0], initial=0))

    def _task(self, l1: float, l2: float, start: Array | None) -> Settings:
        penalty = self._strengths.added_to(self.problem.penalty, l1, l2)
        return self._settings._replace(start=start, penalty=penalty)
