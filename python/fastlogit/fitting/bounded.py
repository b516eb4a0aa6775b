"""The optimum within limits on the coefficients."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fastlogit.common import Array
from fastlogit.fitting.basis import Basis
from fastlogit.fitting.optimum import Optimum, find_optimum
from fastlogit.model.evaluator import Evaluator, Part, evaluate, sums_of_squares
from fastlogit.solvers.penalty import Penalty
from fastlogit.solvers.task import Baseline, Settings, Solution, Solver, Stop

_MOST_FITS = 100
_ENDLESS = 1e30  # Along a separating direction.


def find_bounded_optimum(
    solver: Solver,
    rows: Evaluator,
    baseline: Baseline,
    settings: Settings,
    first: Solver | None = None,
) -> Optimum:
    solution, penalty = (first or solver)(rows, baseline, settings), settings.penalty
    if solution.stop == Stop.SINGULAR:  # Damped steps still find which limits hold.
        rest = settings._replace(
            start=solution.coef, max_iter=settings.max_iter - solution.iterations
        )
        solution = solution.followed_by(solver(rows, baseline, rest._replace(pivot_floor=0)))
    elif penalty.shrinks or solution.stop not in (Stop.DIVERGING, Stop.FLAT):
        pressing = _pressing(rows, penalty, solution.coef)
        return Optimum(
            solution, Basis(rows, (*penalty.held, *pressing)), solution.coef, at_bound=pressing
        )
    return _by_free_fits(solver, rows, baseline, settings, solution)


def _pressing(rows: Evaluator, penalty: Penalty, coef: Array) -> tuple[int, ...]:
    """A lasso may hold a coefficient at a limit of zero without that limit's help."""
    at_limit = penalty.at_limit(coef)
    if penalty.l1 is not None and (at_zero := at_limit & (coef == 0)).any():
        at_limit &= ~at_zero | (np.abs(evaluate(rows, coef).gradient) > penalty.l1)
    return tuple(np.flatnonzero(at_limit).tolist())


def _by_free_fits(
    solver: Solver, rows: Evaluator, baseline: Baseline, settings: Settings, so_far: Solution
) -> Optimum:
    """An active-set method, for collinear and separated terms. Each fit holds some coefficients at
    their limits and leaves the others free, so the usual searches name what they find."""
    limits, here = settings.penalty, so_far.coef
    pinned, squares = limits.at_limit(here), sums_of_squares(rows) + 1e-300
    squares = rows.sample.for_all(squares, squares[0])
    # What exceeds the intercept's may come from an outlying row, which has no say once it is
    # fitted.
    sizes = np.sqrt(np.minimum(squares, squares[0]))
    tried, lowest = np.zeros(len(here), bool), math.inf  # Those let go since the loss last fell.
    for _ in range(_MOST_FITS):
        fixed, slots = here * pinned, tuple(np.flatnonzero(pinned).tolist())
        free = settings._replace(start=None, penalty=Penalty(held=(*limits.held, *slots)))
        null = baseline._replace(coef=baseline.coef * ~pinned, loss=math.inf)
        found = find_optimum(solver, rows.map(partial(_with_offset, fixed)), null, free)
        step = found.far_along(_ENDLESS) + fixed - here
        room = limits.room(here, step)
        if not found.converged:
            break
        if room.min() < 1:  # It goes as far as the first limit, and is held there.
            here = limits.moved(here, room.min() * step)
            j = int(room.argmin())
            here[j], pinned[j] = (limits.upper if step[j] > 0 else limits.lower)[j], True
            continue
        gradient = evaluate(found.basis.source, found.coef).gradient
        if found.solution.loss < lowest - settings.tol**2 * baseline.total_weight:
            tried[:], lowest = False, found.solution.loss
        inwards = np.abs(limits.subgradient(here, gradient)) * (pinned & ~tried) / sizes
        # Such a row also drowns the gradient of its terms, so only a fit can tell for those.
        inwards[pinned & ~tried & (squares > 1e6 * squares[0])] = math.inf
        if inwards.max() <= settings.tol * math.sqrt(baseline.total_weight) / 10:
            path = [coef + fixed for coef in found.solution.path]
            solution = found.solution._replace(path=path, route=so_far.route + found.solution.route)
            return replace(found, solution=solution, coef=found.coef + fixed, at_bound=slots)
        j = int(inwards.argmax())
        here, pinned[j], tried[j] = limits.clip(found.far_along(40) + fixed), False, True
    stop = Stop.STALLED if found.converged else found.solution.stop
    return Optimum(so_far._replace(stop=stop, hessian=None), Basis(rows, limits.held), so_far.coef)


def _with_offset(coef: Array, part: Part) -> Part:
    return part.with_outcome(offset=part.log_odds(coef))
