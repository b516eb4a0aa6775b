"""What is added to the loss, and where the coefficients may lie, in standard coordinates."""

from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array


class Penalty(NamedTuple):
    """sum(l1 |b|) + sum(l2 b^2) / 2, with lower <= b <= upper. A kink is a value at which that has
    no slope: a limit, or zero under an l1 penalty. Each array may be None."""

    l1: Any = None
    l2: Any = None  # After a change of basis, a matrix.
    lower: Any = None  # The limits come together.
    upper: Any = None
    held: tuple[int, ...] = ()  # Coefficients that stay where they start.
    # If shifting a term alike in every equation changes no row, the number of terms. Where no l1
    # penalty decides that shift, a term's coefficients sum to zero at the optimum, and are kept so.
    shared: int = 0

    @property
    def has_kinks(self) -> bool:
        return self.l1 is not None or self.lower is not None

    @property
    def shrinks(self) -> bool:
        """Whether the optimum is finite, whatever the data."""
        return self.l1 is not None or self.l2 is not None

    def value(self, coef: Array) -> float:
        return float(coef @ self.pull(coef)) / 2 + self.lasso(coef)

    def lasso(self, coef: Array) -> float:
        return 0.0 if self.l1 is None else float(self.l1 @ np.abs(coef))

    def pull(self, coef: Array) -> Array:
        """The ridge's gradient."""
        l2 = self.l2
        return np.asarray(0 * coef if l2 is None else l2 * coef if l2.ndim == 1 else l2 @ coef)

    def piece(self, coef: Array, towards: Array) -> tuple[Array, Array, Array]:
        """The ends of the stretch on which each coefficient's penalty is smooth, and the slope of
        the l1 penalty there. From zero, it is the stretch on the side of `towards`."""
        slope = np.zeros(len(coef))
        if self.l1 is not None:
            slope = np.where(np.where(coef == 0, towards, coef) > 0, self.l1, -self.l1)
        low, high = np.where(slope > 0, 0, -np.inf), np.where(slope < 0, 0, np.inf)
        return self.clip(low), self.clip(high), slope

    def at_kink(self, coef: Array) -> Array:
        at_zero = (coef == 0) & (self.l1 is not None and self.l1 > 0)
        return np.asarray(at_zero | self.at_limit(coef))

    def at_limit(self, coef: Array) -> Any:
        return self.lower is not None and (coef == self.lower) | (coef == self.upper)

    def subgradient(self, coef: Array, gradient: Array) -> Array:
        """The smallest of the objective, from the gradient of its smooth part. It is zero exactly
        at the optimum."""
        ones = np.ones(len(coef))
        _, high, above = self.piece(coef, ones)
        low, _, below = self.piece(coef, -ones)
        up, down = (gradient + above) * (coef < high), (gradient + below) * (coef > low)
        return np.asarray(np.minimum(up, 0) + np.maximum(down, 0))

    def clip(self, coef: Array) -> Array:
        return coef if self.lower is None else coef.clip(self.lower, self.upper)

    def moved(self, coef: Array, step: Array) -> Array:
        """coef + step, exactly on any limit that it reaches but for rounding."""
        to = coef + step
        for limit in () if self.lower is None else (self.lower, self.upper):
            to = np.where(np.abs(to - limit) <= 1e-15 * np.abs(step), limit, to)
        return self.clip(to)

    def room(self, coef: Array, step: Array) -> Array:
        """For each coefficient, how many such steps its limits have room for."""
        if self.lower is None:
            return np.full(1, np.inf)
        return room(coef, step, self.lower, self.upper)

    def level(self, v: Array) -> Array:
        """Centres each term whose coefficients are to sum to zero."""
        if not self.shared:
            return v
        by_equation = v.reshape(-1, self.shared)
        return np.ravel(by_equation - by_equation.mean(axis=0) * self._levelled)

    def add_to(self, hessian: Array, unit: float) -> None:
        """From the loss's Hessian to one that can be factored. `unit` is a typical curvature."""
        if self.l2 is not None and self.l2.ndim == 1:
            hessian[np.diag_indices(len(hessian))] += self.l2
        elif self.l2 is not None:
            hessian += self.l2
        if self.shared:  # Steps never shift a levelled term, so any curvature will do that way.
            diagonal = hessian.diagonal().reshape(-1, self.shared)
            usual = np.minimum(diagonal.mean(axis=0), 100 * diagonal[:, 0].mean()) / len(diagonal)
            stiffness = np.maximum(usual, 1e-3 * diagonal.min(axis=0)) * self._levelled
            hessian += np.tile(np.diag(stiffness), [len(diagonal)] * 2)
        if held := list(self.held):
            hessian[held] = hessian[:, held] = 0
            hessian[held, held] = unit

    def of(self, kept: Array) -> Penalty:
        """Of the whole terms whose coefficients a mask picks."""
        l1, l2, lower, upper = (None if values is None else values[kept] for values in self[:4])
        held = np.flatnonzero(np.isin(np.flatnonzero(kept), self.held)).tolist()
        return Penalty(l1, l2, lower, upper, tuple(held), int(kept[: self.shared].sum()))

    @property
    def _levelled(self) -> Any:
        return True if self.l1 is None else self.l1[: self.shared] == 0


def room(start: Array, step: Array, low: Array, high: Array) -> Array:
    left = np.where(step > 0, high, low) - start
    return np.divide(left, step, out=np.full(len(step), np.inf), where=step != 0)
