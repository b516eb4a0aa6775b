"""The evaluator: all that solvers know of the data is sums over its rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastlogit.backends import Engine
from fastlogit.backends.contract import Scaling
from fastlogit.common import Array
from fastlogit.data.design import Csr, Design
from fastlogit.data.outcome import Outcome


class Sums(NamedTuple):
    """Of the negative log-likelihood. The Hessian is None unless it was asked for."""

    loss: float
    gradient: Array
    hessian: Any


class Curvature(NamedTuple):
    """The Hessian at one point, without forming it."""

    product: Callable[[Array], Array]
    moments: Callable[[], Array]  # Each class's row for the intercept, and below it the diagonal.
    dense_gram: Callable[[], Array]  # Of the dense terms, with the classes pooled.


class Known(NamedTuple):
    """What an earlier pass learned, where passes are dear."""

    start: Array
    sums: Sums  # At the start.
    radius: float  # The length of the longest row.


def add(left: Any, right: Any) -> Any:
    """The sum of two numbers or arrays, or of two tuples of them."""
    if isinstance(left, tuple):
        return getattr(left, "_make", tuple)(map(add, left, right, strict=True))
    return None if left is None else left + right


class Rows(Protocol):
    """Data in one part or in many, all in the same standard coordinates."""

    @property
    def known(self) -> Known | None: ...

    @property
    def sample(self) -> Part:
        """Rows in memory that show the design and the scaling."""

    def total[T](self, function: Callable[[Part], T], combine: Callable[[T, T], T] = add) -> T:
        """One pass: the function's results on the parts, combined."""

    def map(self, function: Callable[[Part], Part]) -> Rows: ...


class Part:
    """Rows in memory, on a back end."""

    known = None

    def __init__(
        self, design: Design, outcome: Outcome, engine: Engine, scaling: Scaling | None = None
    ) -> None:
        self.design, self.outcome, self.engine = design, outcome, engine
        self.kernel = engine.kernel(design, scaling)
        self.blocks = outcome.classes or 1  # Of coefficients, one after the other.
        self.size = self.blocks * design.size
        self.scaling = scaling or (self.kernel.centre, self.kernel.scale)

    @classmethod
    def unscaled(cls, design: Design, outcome: Outcome, engine: Engine) -> Part:
        """Its standard coordinates are the user's units."""
        return cls(design, outcome, engine, (np.zeros(design.size), np.ones(design.size)))

    @property
    def sample(self) -> Part:
        return self

    @property
    def absent_intercepts(self) -> tuple[int, ...]:
        """Their slots, one for each block, in a model that has none."""
        return () if self.design.intercept else tuple(range(0, self.size, self.design.size))

    @property
    def weight(self) -> float:
        weights = self.outcome.weights
        return float(self.design.rows if weights is None else weights.sum(dtype=float))

    def total[T](self, function: Callable[[Part], T], combine: Callable[[T, T], T] = add) -> T:
        return function(self)

    def map(self, function: Callable[[Part], Part]) -> Part:
        return function(self)

    def take(self, rows: slice | Array) -> Part:
        return Part(self.design.take(rows), self.outcome.take(rows), self.engine, self.scaling)

    def only(self, kept: Array) -> Part:
        """The same rows, with their weights multiplied by a mask or by counts."""
        weights = kept if self.outcome.weights is None else self.outcome.weights * kept
        return Part(self.design, self.outcome._replace(weights=weights), self.engine, self.scaling)

    def select(self, slots: Array) -> Part:
        scaling = self.scaling[0][slots], self.scaling[1][slots]
        return Part(self.design.select(slots), self.outcome, self.engine, scaling)

    def with_summed_entries(self) -> Part:
        """Squares are the one sum that repeated sparse entries would get wrong."""
        design = self.design
        if (
            design.csr is None
            or (matrix := design.csr.matrix(design.sparse_terms)).has_canonical_format
        ):
            return self
        (matrix := matrix.copy()).sum_duplicates()
        return Part(design._replace(csr=Csr.of(matrix)), self.outcome, self.engine, self.scaling)

    def curvature(self, coef: Array) -> Curvature:
        kernel, weights = self.kernel, self.outcome.weights
        p = self.probabilities(coef)
        variance = (p * (1 - p)).T * (1 if weights is None else weights) + 1e-300
        by_class = np.atleast_2d(variance)

        def product(v: Array) -> Array:
            if self.outcome.classes:
                return kernel.softmax_product(p, weights, v)
            return kernel.hessian_product(variance, v)

        def moments() -> Array:
            if (p == p[0]).all():  # As at the start. One pass then serves every class.
                return np.kron(p[0] * (1 - p[0]), kernel.moments(weights))
            return np.hstack(list(map(kernel.moments, by_class)))

        def dense_gram() -> Array:
            design, size = self.design, self.design.dense_size
            dense = Design(design.rows, design.intercept, design.matrix, design.columns)
            scaling = self.scaling[0][:size], self.scaling[1][:size]
            return Part(dense, self.outcome, self.engine, scaling).gram(by_class.sum(axis=0))

        return Curvature(product, moments, dense_gram)

    def evaluate(self, coef: Array, hessian: bool = False) -> Sums:
        return Sums(*self.kernel.evaluate(self.outcome, coef, hessian))

    def product(self, coef: Array) -> Array:
        """X b"""
        return self.kernel.predict(coef, None, False)[0]

    def log_odds(self, coef: Array) -> Array:
        return self.kernel.predict(coef, self.outcome.offset, False)[0]

    def probabilities(self, coef: Array) -> Array:
        if self.outcome.classes:
            return self.kernel.predict_classes(coef, True)[0]
        return self.kernel.predict(coef, self.outcome.offset, True)[0]

    def transposed(self, values: Array) -> Array:
        """X' v: at zero log-odds a non-event's residual is a half."""
        outcome = Outcome(np.broadcast_to(False, len(values)), values)
        return 2 * self.kernel.evaluate(outcome, np.zeros(self.design.size), False)[1]

    def gram(self, weights: Array | None) -> Array:
        """X' diag(weights) X: at zero log-odds every row's curvature is a quarter."""
        outcome = Outcome(self.outcome.y, weights)
        gram: Array = self.kernel.evaluate(outcome, np.zeros(self.design.size), True)[2]
        return np.multiply(gram, 4, out=gram)

    def centred(self, coef: Array) -> Array:
        """The same probabilities, from coefficients that sum to zero over the classes."""
        by_class = coef.reshape(self.blocks, -1)
        return np.ravel(by_class - by_class.mean(axis=0)) if self.blocks > 1 else coef

    def to_user(self, standard: Array) -> Array:
        """From standard coordinates to the model's terms and units, along the first axis."""
        centre, scale = self.scaling
        if len(standard) > len(centre):
            return np.concatenate(
                [self.to_user(block) for block in np.split(standard, self.blocks)]
            )
        coef = standard / (scale if standard.ndim == 1 else scale[:, None])
        dense = self.design.dense_size  # A longer product would wake BLAS threads.
        coef[0] -= centre[:dense].dot(coef[:dense])
        return coef[self.design.slots]

    def to_standard(self, by_term: Array) -> Array:
        centre, scale = self.scaling
        coef = self.design.in_slots(by_term)
        coef[0] += centre @ coef
        return np.asarray((coef.T * scale).T)


def evaluate(rows: Rows, coef: Array, hessian: bool = False) -> Sums:
    if rows.known and coef is rows.known.start:
        sums = rows.known.sums
        return sums._replace(hessian=sums.hessian.copy() if hessian else None)
    return rows.total(lambda part: part.evaluate(coef, hessian))


def sums_of_squares(rows: Rows) -> Array:
    """Of each term, under the rows' own weights."""
    return rows.total(lambda part: part.kernel.moments(part.outcome.weights)[1])


def thinned(rows: Rows) -> Part:
    """A small share of the rows, in memory. The stride is a prime, to miss the usual periods."""
    return rows.sample.take(slice(None, None, 17)) if rows.sample is rows else rows.sample
