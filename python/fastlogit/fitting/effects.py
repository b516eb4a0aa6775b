"""What a fit with absorbed effects needs beyond the usual search for its optimum."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastlogit.data.arrangement import without_separated
from fastlogit.data.structures import Sets
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.solvers.cholesky import inverse_root
from fastlogit.solvers.minimize import minimize
from fastlogit.solvers.task import Settings
from fastlogit.warnings import FitWarning

_TOO_FAR = (
    "The bias correction removes over half of the estimates, which is beyond its first-order "
    "formula: the levels have too few rows. Use conditional=, which has no such bias."
)


def without_separated_levels(
    problem: Problem, optimum: Optimum, settings: Settings
) -> tuple[Problem, Optimum]:
    """Rows that the effects separate by themselves are left out, as levels with one outcome are."""
    part = problem.rows.sample
    size = part.design.size
    while optimum.boundaries and not optimum.boundaries[0].direction[:size].any():
        direction, tolerance = optimum.boundaries[0]
        effects = part.outcome.structure
        used = (np.abs(effects.product(direction[size:])) <= tolerance) & (part.weights > 0)
        effects = effects._replace(
            separating=(*effects.separating, direction[size:] / (2 * tolerance))
        )
        data = problem.data._replace(outcome=part.outcome._replace(structure=effects))
        problem = Problem(
            without_separated(data, used), part.engine, problem.weight_type, part.scaling
        )
        part, earlier = problem.rows.sample, optimum.solution.route
        optimum = problem.solve(minimize, settings)
        optimum.solution.route[:0] = earlier[: earlier.index("search for separation") + 1]
    return problem, optimum


def bias_corrected(
    problem: Problem, optimum: Optimum, settings: Settings
) -> tuple[Optimum, list[FitWarning]]:
    """Fernandez-Val and Weidner (2016). Each level's estimate has a variance of one over its
    curvature, and the loss's third derivative turns that into a shift of the terms' gradient. The
    effects are then fitted again, beside the corrected terms."""
    basis, coef = optimum.basis, optimum.solution.coef.copy()
    part = basis.rows.sample
    family: Any = part.family
    p, _, curvature = family.fitted(part, coef)
    by_level = family.effects.transposed(curvature)
    variances = np.divide(1, by_level, out=np.zeros(len(by_level)), where=by_level > 0)
    if problem.weight_type == "sampling":  # As a sandwich, in which their unit cancels.
        variances *= variances * family.effects.transposed(
            curvature * problem.data.outcome.row_weights
        )
    sets = Sets(family.effects.starts)
    for (
        later
    ) in family.effects.later:  # A factor that holds whole levels of the first adds nothing.
        if (sets.reduced(np.minimum, later) == sets.reduced(np.maximum, later)).all():
            variances[family.effects.sizes[0] :] = 0
    skew = curvature * (1 - 2 * p) * family.effects.product(variances) / 2
    root = inverse_root(optimum.hessian(), basis.held)
    shift = root @ (white := family.left_of_terms(part, curvature).kernel.transposed(skew) @ root)
    terms = coef[: len(root)]
    is_large = white @ white > terms @ optimum.hessian() @ terms / 4
    terms += shift
    held = settings.penalty._replace(held=tuple(range(len(root))))
    again = Settings(settings.tol, settings.max_iter, None, held, pivot_floor=0, suspect_below=0)
    found = minimize(part, problem.baseline._replace(coef=coef), again)
    solution = optimum.solution._replace(
        stop=found.stop if optimum.converged else optimum.solution.stop,
        coef=found.coef,
        loss=found.loss,
        hessian=None,
        route=[*optimum.solution.route, "bias correction"],
    )
    warnings = [FitWarning(_TOO_FAR)] * bool(is_large)
    return replace(optimum, solution=solution, coef=basis.to_source(found.coef)), warnings
