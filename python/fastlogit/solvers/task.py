"""What a minimisation is asked and what it answers, in either language."""

import time
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from fastlogit.common import Array
from fastlogit.model.evaluator import Evaluator
from fastlogit.solvers.penalty import Penalty


class Baseline(NamedTuple):
    """The model without predictors: where a fit begins, and what any other start must beat."""

    coef: Array
    loss: float
    total_weight: float
    event_rate: float


class Settings(NamedTuple):
    """As in `solvers/task.hpp`, which explains them."""

    tol: float = 1e-6
    max_iter: int = 100
    start: Array | None = None
    penalty: Penalty = Penalty()
    want_hessian: bool = False
    trace: bool = False
    pivot_floor: float = 1e-6
    suspect_below: float = 1e-4
    watch: Callable[[int, float], None] | None = None


class Stop(IntEnum):
    """As `Stop` in the C++ core."""

    STALLED = 0
    CONVERGED = 1
    ITERATIONS = 2
    NOT_FINITE = 3
    SINGULAR = 4
    DIVERGING = 5
    FLAT = 6
    OUTLYING = 7
    RATE = 8  # A fixed learning rate diverges.


class Solution(NamedTuple):
    stop: int
    coef: Array
    loss: float  # Without the penalty.
    step: Any
    hessian: Any
    # One entry an iteration, the start first.
    objectives: list[float]
    seconds: list[float]
    path: list[Array]
    route: list[str]  # The kinds of step that ran, in order.

    @property
    def iterations(self) -> int:
        return len(self.objectives) - 1

    def followed_by(self, later: Solution) -> Solution:
        """By a run that went on from here. Its start is not an iteration."""
        return later._replace(
            objectives=self.objectives + later.objectives[1:],
            seconds=self.seconds + [self.seconds[-1] + s for s in later.seconds[1:]],
            path=self.path + later.path[1:],
            route=self.route + later.route[self.route[-1:] == later.route[:1] :],
        )


Solver = Callable[[Evaluator, Baseline, Settings], Solution]


class Run:
    """The record of one minimisation."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.began = settings, time.perf_counter()
        self.objectives: list[float] = []
        self.seconds: list[float] = []
        self.path: list[Array] = []
        self.route: list[str] = []

    @property
    def exhausted(self) -> bool:
        return len(self.objectives) > self.settings.max_iter

    def record(self, coef: Array, objective: float) -> None:
        self.seconds.append(time.perf_counter() - self.began if self.objectives else 0.0)
        self.objectives.append(objective)
        if self.settings.trace:
            self.path.append(coef.copy())
        if self.settings.watch:
            self.settings.watch(len(self.objectives) - 1, objective)

    def amend(self, coef: Array, objective: float) -> None:
        self.objectives[-1] = objective
        if self.path:
            self.path[-1] = coef

    def took(self, step: str) -> None:
        if self.route[-1:] != [step]:
            self.route.append(step)

    def stop(
        self, reason: int, coef: Array, loss: float, step: Any = None, hessian: Any = None
    ) -> Solution:
        history = self.objectives, self.seconds, self.path, self.route
        return Solution(reason, coef, loss, step, hessian, *history)
