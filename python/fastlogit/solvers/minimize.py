"""The default solver: the C++ core's for rows that it holds, and the textbook one for the rest."""

from typing import Any

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array
from fastlogit.model.evaluator import Evaluator, thinned
from fastlogit.solvers.loop import Step, descend, first_point
from fastlogit.solvers.objective import Objective
from fastlogit.solvers.penalty import Penalty
from fastlogit.solvers.steps.conjugate import Conjugate
from fastlogit.solvers.steps.elimination import Elimination
from fastlogit.solvers.steps.exact import Exact, WorkingSet
from fastlogit.solvers.task import Baseline, Run, Settings, Solution, Solver, Stop

# Coefficients. Up to the first, a Hessian and its factor cost about as much as the hundred products
# that they save. The second takes 32 MB, and is for when products are too slow.
_AFFORDABLE, LARGEST_FACTORED = 500, 2000


def minimize(
    rows: Evaluator, baseline: Baseline, settings: Settings, memory: Any = None
) -> Solution:
    """Along a path of penalties on the same rows, the core keeps what it learns in `memory`."""
    if rows.in_core is None or np.ndim(settings.penalty.l2) == 2:
        return _in_python(rows, baseline, settings)
    part = rows.sample
    core: Any = part.engine.module
    found = Solution(*core.minimize(rows.in_core, part.outcome, baseline, settings, memory))
    if found.stop != Stop.OUTLYING:
        return found
    rest = settings._replace(start=found.coef, max_iter=settings.max_iter - found.iterations)
    return found.followed_by(_in_python(rows, baseline, rest))


def new_memory(rows: Evaluator) -> Any:
    core: Any = rows.sample.engine.module
    return rows.in_core and core.Memory()


def needs_hessian(rows: Evaluator, penalty: Penalty) -> bool:
    """Only a penalty makes it safe to do without. That takes many passes, and parts' are dear."""
    sample = rows.sample
    pays = sample is rows or sample.size > LARGEST_FACTORED
    return sample.family.absorbs or not (penalty.shrinks and pays and np.ndim(penalty.l2) < 2)


def plan(objective: Objective, run: Run) -> list[Step]:
    size, penalty = objective.rows.sample.size, objective.penalty
    if objective.rows.sample.family.absorbs:
        return [Elimination(objective, run)]
    if size <= _AFFORDABLE or needs_hessian(objective.rows, penalty):
        return [Exact(objective, run)]
    return [
        WorkingSet(objective, run, _AFFORDABLE),
        Conjugate(objective, run, patient=False),
        WorkingSet(objective, run, LARGEST_FACTORED),
        Conjugate(objective, run, patient=True),
    ]


def _in_python(rows: Evaluator, baseline: Baseline, settings: Settings) -> Solution:
    with np.errstate(all="ignore"), serial_blas():
        objective, run = Objective(rows, settings, baseline.total_weight), Run(settings)
        steps = plan(objective, run)
        sampled = sample_start(objective, baseline, minimize)
        point = first_point(objective, baseline, run, steps[0].needs_hessian, sampled)
        return descend(objective, steps, point, run)


def sample_start(objective: Objective, baseline: Baseline, solver: Solver) -> Array | None:
    """The fit of a sample, under a prior worth about one of its rows."""
    settings, penalty = objective.settings, objective.penalty
    if settings.start is not None or settings.max_iter == 0:
        return None
    if objective.rows.known:
        return objective.rows.known.start
    # A share of the rows would lack levels, or split sets. The sample of parts has every level.
    if objective.rows.sample is objective.rows and objective.rows.sample.outcome.structure:
        return None
    sample = thinned(objective.rows)
    rows, weight = sample.design.rows, sample.weight
    rarer = rows * min(baseline.event_rate, 1 - baseline.event_rate)
    too_few = rows < max(2000, 500 * sample.design.sparse_terms) or rarer < 3 * sample.design.size
    if too_few or weight == 0:
        return None
    share, l2 = weight / baseline.total_weight, np.full(sample.size, 0.5 * weight / rows)
    l2 += share * penalty.l2 if np.ndim(penalty.l2) == 1 else 0
    penalty = penalty._replace(l1=None if penalty.l1 is None else share * penalty.l1, l2=l2)
    null = baseline._replace(loss=sample.evaluate(baseline.coef).loss, total_weight=weight)
    return solver(
        sample, null, Settings(1e-2, 12, None, penalty, pivot_floor=0, suspect_below=0)
    ).coef
