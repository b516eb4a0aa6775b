"""The evaluator: all that solvers know of the data is sums over its rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from fastlogit.backends import Engine
from fastlogit.backends.contract import Scaling
from fastlogit.common import Array, add
from fastlogit.data.design import Csr, Design
from fastlogit.data.outcome import Outcome
from fastlogit.data.structures import Effects, Ordered, Sets
from fastlogit.model.absorbed import Absorbed
from fastlogit.model.binomial import Binomial
from fastlogit.model.conditional import Conditional
from fastlogit.model.family import Family
from fastlogit.model.ordinal import Ordinal
from fastlogit.model.softmax import Softmax

_BINOMIAL = Binomial()


class Sums(NamedTuple):
    """Of the negative log-likelihood. The Hessian is None unless it was asked for."""

    loss: float
    gradient: Array
    hessian: Any


class Known(NamedTuple):
    """What an earlier pass learned, where passes are dear."""

    start: Array
    sums: Sums  # At the start.
    radius: float  # The length of the longest row.


class Evaluator(Protocol):
    """Data in one part or in many, all in the same standard coordinates."""

    @property
    def known(self) -> Known | None: ...

    @property
    def in_core(self) -> Any:
        """The kernel, if the C++ core can make every pass by itself."""

    @property
    def sample(self) -> Part:
        """Rows in memory that show the design and the scaling."""

    def total[T](self, function: Callable[[Part], T], combine: Callable[[T, T], T] = add) -> T:
        """One pass: the function's results on the parts, combined."""

    def map(self, function: Callable[[Part], Part]) -> Evaluator: ...

    def only(self, counts: Any, /) -> Evaluator:
        """With each row counted so often."""


def _family(outcome: Outcome) -> Family:
    match outcome.structure:
        case Ordered():
            return Ordinal(outcome.classes, outcome.structure)
        case Sets():
            return Conditional(outcome.structure)
        case Effects():
            return Absorbed(outcome.structure)
    return Softmax(outcome.classes) if outcome.classes else _BINOMIAL


class Part:
    """Rows in memory, on a back end."""

    known = None

    def __init__(
        self,
        design: Design,
        outcome: Outcome,
        engine: Engine,
        scaling: Scaling | None = None,
        recodes: bool = True,
    ) -> None:
        self.design, self.outcome, self.engine = design, outcome, engine
        self.kernel = engine.kernel(design, scaling, recodes and outcome.structure is None)
        self.family = _family(outcome)
        self.equations = self.family.equations
        self.size = self.equations * design.size + self.family.own
        self.scaling = scaling or (self.kernel.centre, self.kernel.scale)

    @classmethod
    def unscaled(cls, design: Design, outcome: Outcome, engine: Engine) -> Part:
        """Its standard coordinates are the user's units."""
        return cls(design, outcome, engine, (np.zeros(design.size), np.ones(design.size)))

    @property
    def sample(self) -> Part:
        return self

    @property
    def in_core(self) -> Any:
        return self.kernel if type(self.kernel) is self.engine.core_kernel else None

    @property
    def weights(self) -> Array:
        weights = self.outcome.weights
        return np.broadcast_to(1.0, self.design.rows) if weights is None else weights

    @property
    def weight(self) -> float:
        weights = self.outcome.weights
        return float(self.design.rows if weights is None else weights.sum(dtype=float))

    def held(self, slots: tuple[int, ...] = (), reference: bool = True) -> tuple[int, ...]:
        """The coefficients of these slots and of an absent intercept, and those of the family's
        reference equation."""
        size = self.design.size
        has_intercept = self.design.intercept and not self.family.cancels_intercept
        slots = slots if has_intercept or 0 in slots else (0, *slots)
        if self.equations == 1:
            return slots
        first = size * (reference and self.family.has_reference)
        return (*range(first), *(k + j for k in range(first, self.size, size) for j in slots))

    def total[T](self, function: Callable[[Part], T], combine: Callable[[T, T], T] = add) -> T:
        return function(self)

    def map(self, function: Callable[[Part], Part]) -> Part:
        return function(self)

    def take(self, rows: slice | Array) -> Part:
        return Part(self.design.take(rows), self.outcome.take(rows), self.engine, self.scaling)

    def with_outcome(self, **changes: Any) -> Part:
        return Part(self.design, self.outcome._replace(**changes), self.engine, self.scaling)

    def only(self, kept: Array) -> Part:
        """The same rows, with their weights multiplied by a mask or by counts."""
        weights = self.outcome.weights
        return self.with_outcome(weights=kept if weights is None else weights * kept)

    def plain(self, design: Design) -> Part:
        """Other terms for these rows, as they stand, and without the structure."""
        return Part.unscaled(design, self.outcome._replace(classes=0, structure=None), self.engine)

    def for_all(self, by_slot: Array, own: Any = 0) -> Array:
        """A value for each coefficient."""
        return np.concatenate(
            [by_slot] * self.equations + [np.full(self.family.own, own, by_slot.dtype)]
        )

    def with_null(self, coef: Array) -> Array:
        """The intercepts and the family's own coefficients, of a model with other terms."""
        found, own = np.zeros(self.size), self.family.own
        found[: self.size - own : self.design.size] = coef[: len(coef) - own].reshape(
            self.equations, -1
        )[:, 0]
        found[self.size - own :] = coef[len(coef) - own :]
        return found

    def dense(self) -> Part:
        """Without the sparse terms."""
        design, size = self.design, self.design.dense_size
        dense = Design(design.rows, design.intercept, design.matrix, design.columns)
        return Part(
            dense, self.outcome, self.engine, (self.scaling[0][:size], self.scaling[1][:size])
        )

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

    def evaluate(self, coef: Array, hessian: bool = False) -> Sums:
        return Sums(*self.kernel.evaluate(self.outcome, coef, hessian))

    def product(self, coef: Array) -> Array:
        """X b"""
        return self.kernel.predict(coef[: self.design.size], None, False)[0]

    def log_odds(self, coef: Array) -> Array:
        return self.kernel.predict(coef[: self.design.size], self.outcome.offset, False)[0]

    def probabilities(self, coef: Array) -> Array:
        return self.family.probabilities(self, coef)

    def matrix(self) -> Array:
        """X itself, in standard coordinates. It is for a few rows."""
        rows = self.design.rows
        return self.kernel.group_sums(np.ones(rows), np.arange(rows), rows).T

    def sparse_matrix(self) -> Any:
        """The same, as SciPy's."""
        return hstack([csr_array(self.dense().matrix()), self.design.sparse_part()], "csr")

    def gram(self, weights: Array | None) -> Array:
        """X' diag(weights) X: at zero log-odds every row's curvature is a quarter."""
        outcome = Outcome(self.outcome.y, weights)
        gram: Array = self.kernel.evaluate(outcome, np.zeros(self.design.size), True)[2]
        return np.multiply(gram, 4, out=gram)

    def centred(self, coef: Array) -> Array:
        """The same probabilities, from coefficients that sum to zero over the classes."""
        by_class = coef.reshape(self.equations, -1)
        return np.ravel(by_class - by_class.mean(axis=0)) if self.family.has_reference else coef

    def to_user(self, standard: Array) -> Array:
        """From standard coordinates to the model's terms and units, along the first axis.
        The family's own coefficients stay as they are."""
        centre, scale = self.scaling
        if len(standard) > len(centre) and self.family.own:
            return np.concatenate([self.to_user(standard[: len(centre)]), standard[len(centre) :]])
        if len(standard) > len(centre):
            return np.concatenate(
                [self.to_user(block) for block in np.split(standard, self.equations)]
            )
        coef = standard / (scale if standard.ndim == 1 else scale[:, None])
        dense = self.design.dense_size
        coef[0] -= _at_centre(centre[:dense], coef[:dense])
        return coef[self.design.slots]

    def to_standard(self, by_term: Array) -> Array:
        centre, scale = self.scaling
        coef = self.design.in_slots(by_term)
        coef[0] += _at_centre(centre, coef)
        return np.asarray((coef.T * scale).T)


def _at_centre(centre: Array, coef: Array) -> Any:
    """A long product would wake BLAS threads, which then spin through the next passes."""
    return centre.dot(coef) if coef.ndim > 1 or len(coef) < 4096 else (centre * coef).sum()


def evaluate(rows: Evaluator, coef: Array, hessian: bool = False) -> Sums:
    if rows.known and coef is rows.known.start:
        sums = rows.known.sums
        return sums._replace(hessian=sums.hessian.copy() if hessian else None)
    return rows.total(lambda part: part.evaluate(coef, hessian))


def sums_of_squares(rows: Evaluator) -> Array:
    """Of each term, under the rows' own weights."""
    return rows.total(lambda part: part.kernel.moments(part.outcome.weights)[1])


def thinned(rows: Evaluator) -> Part:
    """A small share of the rows, in memory. The stride is a prime, to miss the usual periods."""
    return rows.sample.take(slice(None, None, 17)) if rows.sample is rows else rows.sample
