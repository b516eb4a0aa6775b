"""A start for a ridge on a few long rows. The optimum is a combination of those rows, so a fit with
one term a row finds it."""

import numpy as np

from fastlogit.common import Array
from fastlogit.data.design import Design
from fastlogit.data.outcome import Outcome
from fastlogit.solvers.newton import newton
from fastlogit.solvers.rows import Part
from fastlogit.solvers.task import Baseline, Settings


def row_space_start(part: Part, baseline: Baseline, settings: Settings) -> Array | None:
    from scipy.linalg.lapack import dpotrf, dtrtrs

    design, blocks, X = part.design, part.blocks, part.design.matrix
    rows = design.rows
    if X is None or X.shape[1] + 1 < design.size or settings.l2 is None:
        return None
    l2 = (settings.l2[: design.size] * part.scaling[1] ** 2)[1:]  # In the columns' own units.
    # With more rows, its Hessians cost more than the passes that they save.
    if rows * blocks > min(1500, design.size / 4) or not l2.all():
        return None
    across = Part.unscaled(Design(len(l2), matrix=X.T), Outcome(np.zeros(len(l2))), part.engine)
    products = across.gram(1 / l2)[1:, 1:]
    products.flat[:: rows + 1] *= 1 + 1e-12
    root, failed = dpotrf(products, lower=True)
    if failed:
        return None
    small = Part(Design(rows, design.intercept, root), part.outcome, part.engine)
    ridge = small.scaling[1] ** -2 * (np.arange(rows + 1) > 0)
    null = np.zeros((blocks, rows + 1))
    null[:, 0] = baseline.coef[:: design.size]
    task = Settings(
        settings.tol / 10,
        l2=np.tile(ridge, blocks),
        gauge=None if settings.gauge is None else np.full(rows + 1, settings.gauge[0]),
        held=() if design.intercept else tuple(range(0, small.size, rows + 1)),
        pivot_floor=0,
        suspect_below=0,
    )
    found = small.to_user(newton(small, baseline._replace(coef=null.ravel()), task).coef)
    start = []
    for coef in found.reshape(blocks, -1):
        shares = dtrtrs(root, coef[-rows:], lower=True, trans=True)[0]
        slopes = across.product(np.append(0, shares)) / l2
        start.append(part.to_standard(np.append(coef[:-rows], slopes)))
    return part.centred(np.concatenate(start))
