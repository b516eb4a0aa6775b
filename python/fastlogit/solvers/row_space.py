"""A start for a ridge on a few long rows. The optimum is a combination of those rows, so a fit with
one term a row finds it."""

from itertools import chain

import numpy as np

from fastlogit.common import Array
from fastlogit.data.design import Design
from fastlogit.data.outcome import Outcome
from fastlogit.solvers.newton import newton
from fastlogit.solvers.rows import Part
from fastlogit.solvers.task import Baseline, Settings

_COLUMNS_AT_ONCE = 4096


def row_space_start(part: Part, baseline: Baseline, settings: Settings) -> Array | None:
    from scipy.linalg.lapack import dpotrf, dtrtrs

    design, blocks, rows = part.design, part.blocks, part.design.rows
    # With more rows, its Hessians cost more than the passes that they save.
    if design.sparse_terms or rows * blocks > min(1500, design.size / 4) or settings.l2 is None:
        return None
    centre, scale = part.scaling
    if not (l2 := (settings.l2[: design.size] * scale**2)[1:]).all():  # In the columns' own units.
        return None
    products = _row_products(part, 1 / l2)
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
        held=small.absent_intercepts,
        pivot_floor=0,
        suspect_below=0,
    )
    found = small.to_user(newton(small, baseline._replace(coef=null.ravel()), task).coef)
    start = []
    for coef in found.reshape(blocks, -1):
        shares = dtrtrs(root, coef[-rows:], lower=True, trans=True)[0]
        slopes = (part.transposed(shares) * scale + centre * shares.sum())[1:] / l2
        start.append(part.to_standard(np.append(coef[:-rows], slopes)))
    return part.centred(np.concatenate(start))


def _row_products(part: Part, weights: Array) -> Array:
    """X diag(weights) X', from the Gram kernel with the columns as its rows."""
    design, products, done = part.design, np.zeros((part.design.rows,) * 2), 0
    firsts = range(0, len(design.columns), _COLUMNS_AT_ONCE)
    stacks = (np.array(design.columns[k : k + _COLUMNS_AT_ONCE]) for k in firsts)
    for columns in stacks if design.matrix is None else chain([design.matrix.T], stacks):
        count = len(columns)
        across = Part.unscaled(Design(count, matrix=columns), Outcome(np.zeros(count)), part.engine)
        products += across.gram(weights[done : done + count])[1:, 1:]
        done += count
    return products
