"""A ridge on a few long rows. The optimum is a combination of those rows, so a fit with one term a
row finds it."""

from itertools import chain

import numpy as np
lazy from scipy.linalg.lapack import dpotrf, dtrtrs

from fastlogit.common import Array
from fastlogit.data.design import Design
from fastlogit.data.outcome import Outcome
from fastlogit.solvers.newton import newton
from fastlogit.solvers.rows import Part
from fastlogit.solvers.task import Baseline, Settings, Stop

_COLUMNS_AT_ONCE = 4096


class RowSpace:
    """Serves every multiple of one ridge. Its rounding errors are those of X X', so its answers
    must be checked on X."""

    def __init__(self, part: Part, l2: Array, root: Array) -> None:
        self._part, self._l2, self._root = part, l2, root
        design = Design(part.design.rows, part.design.intercept, root)
        self._small = Part(design, part.outcome, part.engine)
        self._last: Array | None = None

    @classmethod
    def of(cls, part: Part, settings: Settings) -> RowSpace | None:
        design, rows = part.design, part.design.rows
        # With more rows, its Hessians cost more than the passes that they save.
        if design.sparse_terms or rows * part.blocks > min(1500, design.size / 4):
            return None
        if not (l2 := _in_own_units(part, settings)).all():
            return None
        products = _row_products(part, 1 / l2)
        products.flat[:: rows + 1] *= 1 + 1e-12
        root, failed = dpotrf(products, lower=True)
        return None if failed else cls(part, l2, root)

    def solve(self, baseline: Baseline, settings: Settings) -> tuple[Array, bool]:
        """The coefficients, and whether the small fit converged."""
        part, small, rows = self._part, self._small, len(self._root)
        strength = _in_own_units(part, settings)[0] / self._l2[0]
        ridge = strength * small.scaling[1] ** -2 * (np.arange(rows + 1) > 0)
        null = np.zeros((part.blocks, rows + 1))
        null[:, 0] = baseline.coef[:: part.design.size]
        task = Settings(
            settings.tol / 10,
            start=self._last,
            l2=np.tile(ridge, part.blocks),
            gauge=None if settings.gauge is None else np.full(rows + 1, settings.gauge[0]),
            held=small.absent_intercepts,
            pivot_floor=0,
            suspect_below=0,
        )
        stop, self._last, *_ = newton(small, baseline._replace(coef=null.ravel()), task)
        centre, scale = part.scaling
        found = []
        for coef in small.to_user(self._last).reshape(part.blocks, -1):
            shares = dtrtrs(self._root, coef[-rows:], lower=True, trans=True)[0]
            slopes = (part.transposed(shares) * scale + centre * shares.sum())[1:] / self._l2
            found.append(part.to_standard(np.append(coef[:-rows], slopes)))
        return part.centred(np.concatenate(found)), stop == Stop.CONVERGED


def _in_own_units(part: Part, settings: Settings) -> Array:
    """The ridge on each column."""
    assert settings.l2 is not None
    return np.asarray(settings.l2[: part.design.size] * part.scaling[1] ** 2)[1:]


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
