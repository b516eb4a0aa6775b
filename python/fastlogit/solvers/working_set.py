"""Some of a wide problem's terms, as a problem of their own."""

from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.solvers.objective import Point
from fastlogit.solvers.rows import Part
from fastlogit.solvers.task import Baseline, Settings, Solver, Summary


def used_slots(part: Part) -> Array:
    """All, unless few entries leave many columns empty, as hashed features do."""
    design, csr = part.design, part.design.csr
    if csr is None or design.entries >= 4 * design.size:
        return np.ones(design.size, bool)
    used = design.is_dense
    used[design.dense_size + csr.terms[csr.starts[0] : csr.starts[-1]]] = True
    return used


def working_slots(
    part: Part, point: Point, diagonal: Array, settings: Settings, direct: int
) -> Array | None:
    """The slots in use and as many again of those that most want in, unless that is too many."""
    if settings.l1 is None:
        return np.ones(part.design.size, bool) if part.size <= direct else None
    used = ((point.coef != 0) | (settings.l1 == 0)).reshape(part.blocks, -1).any(axis=0)
    urge = (point.gradient**2 / diagonal).reshape(part.blocks, -1).max(axis=0) * ~used
    wanting = int(np.count_nonzero(urge))
    most = direct // part.blocks
    entering = min(wanting, max(int(used.sum()), 100 // part.blocks, 1))
    # With many rows, so many candidates will not come down to a few.
    if used.sum() + entering > most or min(wanting, part.design.rows / 10) > 3 * most:
        return None
    used[np.argsort(-urge)[:entering]] = True
    return used


def solve_within(
    solver: Solver, part: Part, baseline: Baseline, settings: Settings, slots: Array
) -> Summary:
    """With the other slots at zero."""
    inside = np.tile(slots, part.blocks)

    def narrow(values: Array | None) -> Any:
        return None if values is None else values[inside]

    def widen(values: Array) -> Array:
        coef = np.zeros(len(inside))
        coef[inside] = values
        return coef

    task = settings._replace(
        start=narrow(settings.start),
        l1=narrow(settings.l1),
        l2=narrow(settings.l2),
        gauge=None if settings.gauge is None else settings.gauge[slots],
        held=tuple(np.flatnonzero(np.isin(np.flatnonzero(inside), settings.held)).tolist()),
    )
    summary = solver(part.select(slots), baseline._replace(coef=narrow(baseline.coef)), task)
    return summary._replace(coef=widen(summary.coef), path=list(map(widen, summary.path)))
