"""What a minimisation is asked and what it answers, in either language."""

import time
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from fastlogit.common import Array
from fastlogit.solvers.rows import Rows

Watcher = Callable[[int, float], None]


class Baseline(NamedTuple):
    """The model without predictors: where a fit begins, and what any other start must beat."""

    coef: Array
    loss: float
    total_weight: float
    event_rate: float


class Settings(NamedTuple):
    """As `NewtonOptions` in the C++ core, in standard coordinates."""

    tol: float = 1e-6
    max_iter: int = 100
    start: Array | None = None
    l2: Array | None = None
    held: tuple[int, ...] = ()
    want_hessian: bool = False
    trace: bool = False
    pivot_floor: float = 1e-6
    suspect_below: float = 1e-4
    watch: Watcher | None = None
    gauge: Array | None = None
    close: bool = False
    l1: Array | None = None  # If set, so is `l2`.


class Stop(IntEnum):
    """As `Stop` in the C++ core."""

    STALLED = 0
    CONVERGED = 1
    ITERATIONS = 2
    NOT_FINITE = 3
    SINGULAR = 4
    DIVERGING = 5
    FLAT = 6
    RATE = 7  # A fixed learning rate diverges.


class Summary(NamedTuple):
    stop: int
    coef: Array
    loss: float  # Without the penalty.
    step: Any
    hessian: Any
    # One entry an iteration, the start first.
    objectives: list[float]
    seconds: list[float]
    path: list[Array]

    @property
    def iterations(self) -> int:
        return len(self.objectives) - 1


Solver = Callable[[Rows, Baseline, Settings], Summary]


class Run:
    """The record of one minimisation."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.began = settings, time.perf_counter()
        self.objectives: list[float] = []
        self.seconds: list[float] = []
        self.path: list[Array] = []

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

    def followed_by(self, later: Summary) -> Summary:
        """A run that began where this one ended. Its start is not an iteration."""
        return later._replace(
            objectives=self.objectives[:-1] + later.objectives,
            seconds=self.seconds + [self.seconds[-1] + s for s in later.seconds[1:]],
            path=self.path[:-1] + later.path,
        )

    def converge(
        self, coef: Array, loss: float, objective: float, step: Array, hessian: Any = None
    ) -> Summary:
        """The step that passed the last test costs no pass, and amends the last record."""
        self.objectives[-1] = float(objective)
        if self.path:
            self.path[-1] = coef
        return self.stop(Stop.CONVERGED, coef, float(loss), step, hessian)

    def stop(
        self, reason: int, coef: Array, loss: float, step: Any = None, hessian: Any = None
    ) -> Summary:
        return Summary(reason, coef, loss, step, hessian, self.objectives, self.seconds, self.path)
