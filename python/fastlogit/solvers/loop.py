"""The one loop: a step, the stopping rule, a line search.

The rule is that of `solvers/loop.hpp`, which gives its reasons.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastlogit.common import Array
from fastlogit.solvers.objective import Objective, Point, line_search
from fastlogit.solvers.task import Baseline, Run, Solution, Stop

FINITE_MOVE, SLIGHT_MOVE, TAIL_DECREMENT = 0.5, 1e-3, 1e-4


class Proposal(NamedTuple):
    step: Any
    decrement: float = 0  # As the step's own model has it.
    bound: float = math.inf  # At least the decrement on all the rows, where the step can tell.
    settled: bool = (
        False  # Whether it is known that the curvature behind `bound` survives the step.
    )
    exact: bool = False  # Whether the model has the exact Hessian of this very point.
    regular: bool = True  # Whether that needed no damping.
    trouble: Stop | None = None  # Why the fit must end here.


class Step:
    """A way to minimise the quadratic model of the objective around a point."""

    name: str
    needs_hessian = False  # At each point.

    def __init__(self, objective: Objective, run: Run) -> None:
        self.objective, self.run = objective, run

    def propose(self, point: Point) -> Proposal | None:
        """None hands over to the next step."""
        raise NotImplementedError

    def advance(self, point: Point, proposal: Proposal, stretch: bool) -> Point | None:
        """A lower point, recorded."""
        if lower := line_search(self.objective, point, proposal.step, stretch, self.needs_hessian):
            self.run.record(lower.coef, lower.value)
        return lower


def descend(objective: Objective, steps: Sequence[Step], point: Point, run: Run) -> Solution:
    """Each step comes from the first of `steps` that offers one; the last must always do so."""
    settings, tol = objective.settings, objective.settings.tol
    final_move = min(FINITE_MOVE, tol if settings.want_hessian else math.sqrt(tol))
    last_decrement = last_move = math.inf
    while point.finite:
        step, proposal = next((s, p) for s in steps if (p := s.propose(point)))
        run.took(step.name)
        if proposal.trouble is not None:
            return conclude(objective, point, proposal, proposal.trouble, run)

        small = proposal.bound <= tol
        tail = proposal.exact and last_decrement / 4 < proposal.decrement <= TAIL_DECREMENT
        suspect = proposal.exact and proposal.decrement < settings.suspect_below
        if small or (suspect and tail):
            move = (
                0
                if proposal.settled
                else objective.largest_move(point.coef, proposal.step, max(final_move, SLIGHT_MOVE))
            )
            if small and (move <= final_move or last_move <= move < SLIGHT_MOVE):
                stop = Stop.CONVERGED if proposal.regular else Stop.FLAT
                return conclude(objective, point, proposal, stop, run)
            if suspect and move >= FINITE_MOVE:
                return conclude(objective, point, proposal, Stop.DIVERGING, run)
            last_move = move
        if run.exhausted:
            return conclude(objective, point, proposal, Stop.ITERATIONS, run)

        if (lower := step.advance(point, proposal, tail or not proposal.regular)) is None:
            only_rounding = proposal.regular and proposal.decrement <= tol
            at_rest = (
                only_rounding and objective.largest_move(point.coef, proposal.step) < SLIGHT_MOVE
            )
            return conclude(
                objective, point, proposal, Stop.CONVERGED if at_rest else Stop.STALLED, run
            )
        point, last_decrement = lower, proposal.decrement if proposal.exact else math.inf
    return conclude(objective, point, Proposal(None), Stop.NOT_FINITE, run)


def conclude(objective: Objective, point: Point, last: Proposal, stop: Stop, run: Run) -> Solution:
    """A last step that passed the rule costs no pass: the quadratic model gives its objective."""
    coef, value, hessian = point.coef, point.value, None
    if stop == Stop.CONVERGED:
        coef = objective.penalty.moved(coef, last.step)
        value += objective.slope(point, last.step) + last.decrement**2 * objective.total_weight / 2
        run.amend(coef, value)
        hessian = point.hessian if objective.settings.want_hessian else None
    return run.stop(stop, coef, value - objective.penalty.value(coef), last.step, hessian)


def first_point(
    objective: Objective, baseline: Baseline, run: Run, hessian: bool, sampled: Array | None = None
) -> Point:
    """Records the start, and leaves at once one that is worse than the baseline."""
    penalty, given = objective.penalty, objective.settings.start
    null = penalty.clip(penalty.level(baseline.coef))
    start = sampled if given is None else given
    point = objective.at(null if start is None else penalty.clip(penalty.level(start)), hessian)
    run.record(*((point.coef, point.value) if sampled is None else (baseline.coef, baseline.loss)))
    # Limits may rule the baseline out, and then any finite start is as likely to be better.
    comparable = penalty.lower is None or (null == baseline.coef).all()
    worse = not point.finite or (comparable and point.value > baseline.loss + point.noise)
    if poor := start is not None and worse and not run.exhausted:
        point = objective.at(null, hessian)
    if sampled is not None:
        run.took("sample start")
    if poor or sampled is not None:
        run.record(point.coef, point.value)
    return point
