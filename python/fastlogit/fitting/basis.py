"""Collinearity: which columns add nothing, and a well-conditioned basis for the others.

A Gram matrix squares the condition number, so it can only raise a suspicion. The verdict comes
from the column's residual on the earlier ones, computed from the rows. If that is rounding error,
the column is aliased. If not (a year's square; a sentinel that dominates two columns), the residual
takes the column's place, which loses nothing and leaves a Hessian that can be inverted.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fastlogit.common import Array
from fastlogit.model.evaluator import Evaluator, Part, sums_of_squares

# A column is suspect when the earlier ones explain all but this share of its squares, allowing for
# the size of its coefficients on them.
_SUSPECT = 1e-7
# Residuals that count as nothing: beside the columns' spread (as in R's lm, or float32 rounding),
# and beside their full size (float64 rounding).
_OF_SPREAD, _OF_SPREAD_FLOAT32, _OF_SIZE = 1e-7, 1e-6, 1e-14
# The first grows with large columns that cancel. Where that would do harm, this caps it.
_OF_OWN_SPREAD = 1e-6


@dataclass
class Basis:
    """Vectors are in the standard coordinates of `source`, and keyed by the slot they end in."""

    source: Evaluator
    fixed: tuple[int, ...]  # Slots that were left out from the start.
    null: dict[int, Array] = field(default_factory=dict)  # X v = 0.
    replaced: dict[int, Array] = field(default_factory=dict)  # X v stands in for the column.
    rows: Evaluator = field(init=False)  # The source with those columns added.
    # From the coordinates of `rows` to those of `source`. None is the identity.
    matrix: Array | None = None

    def __post_init__(self) -> None:
        self.rows = self.source

    @property
    def left_out(self) -> tuple[int, ...]:
        """The columns of `rows` that take no coefficient."""
        return tuple(map(self._shifted, (*self.fixed, *self.null, *self.replaced)))

    @property
    def held(self) -> tuple[int, ...]:
        """Their coefficients in every equation."""
        return self.rows.sample.held(self.left_out)

    @property
    def flat(self) -> list[Array]:
        """Coefficients that span those which change no row."""
        return [self.completed(vector) for vector in self.null.values()]

    def completed(self, vector: Array) -> Array:
        return self.source.sample.family.completed(self.source.sample, vector)

    @property
    def is_empty(self) -> bool:
        """Whether no coefficient is left to fit."""
        return len(self.held) == self.rows.sample.size

    def to_source(self, coef: Array) -> Array:
        if self.matrix is None:
            return coef
        if self.source.sample.family.own:
            terms, own = np.split(coef, [self.matrix.shape[1]])
            return np.concatenate([self.matrix @ terms, own])
        equations = np.split(coef, len(coef) // self.matrix.shape[1])
        return np.concatenate([self.matrix @ own for own in equations])

    def from_source(self, coef: Array) -> Array:
        """Coefficients that give the same log-odds."""
        sample = self.source.sample
        if sample.family.absorbs and self.null:
            coef = coef - self.completed(_combined(self.null, coef[: sample.design.size]))
        terms, own = np.split(coef, [len(coef) - sample.family.own])
        return np.concatenate([*map(self._from_source, np.split(terms, sample.equations)), own])

    def _from_source(self, coef: Array) -> Array:
        coef = coef - _combined(self.null, coef)
        if self.matrix is None:
            return coef
        slots, moved = self._slots(), np.zeros(self.matrix.shape[1])
        moved[list(slots.values())] = np.linalg.solve(
            self.matrix[np.ix_(list(slots), list(slots.values()))], coef[list(slots)]
        )
        return moved

    def null_part(self, coef: Array) -> Array:
        """The null vector that agrees with `coef` on the aliased slots, and comes near it on any
        absorbed effects."""
        terms, own = np.split(coef, [self.source.sample.design.size])
        return self.completed(np.append(_combined(self.null, terms), own))

    def _shifted(self, slot: int) -> int:
        return slot + len(self.replaced) * (slot >= self.source.sample.design.dense_size)

    def _slots(self) -> dict[int, int]:
        """For each source slot still in use, in the model's order, the slot of `rows`."""
        design = self.source.sample.design
        stand_in = {slot: design.dense_size + k for k, slot in enumerate(self.replaced)}
        return {
            slot: stand_in.get(slot, self._shifted(slot))
            for slot in np.arange(design.size)[design.slots].tolist()
            if slot not in self.null and slot not in self.fixed
        }

    def _rebuild(self) -> None:
        design = self.source.sample.design
        vectors = list(self.replaced.values())
        self.rows = self.source.map(partial(_with_columns, vectors)) if vectors else self.source
        dense, sparse = np.hsplit(np.eye(design.size), [design.dense_size])
        self.matrix = np.column_stack([dense, *vectors, sparse]) if vectors else None


class ClassBasis(Basis):
    """Where some of a row's contests are decided, a term may be free in one equation and not in
    another, or free together with a threshold. `ties` holds those null vectors, over all the
    coefficients and in the coordinates of `rows`."""

    ties: dict[int, Array]

    @classmethod
    def of(cls, columns: Basis) -> ClassBasis:
        basis = cls(columns.source, columns.fixed, columns.null, columns.replaced, columns.matrix)
        basis.rows, size = columns.rows, columns.rows.sample.size
        hessian = basis.rows.total(lambda part: part.family.contest_gram(part))
        order, suspects = np.delete(np.arange(size), columns.held), {}
        for position, combination in _suspects(hessian[np.ix_(order, order)]).items():
            suspects[int(order[position])] = vector = np.zeros(size)
            vector[order] = combination / combination[position]
        judge = _ClassJudge(basis.rows)
        residuals = judge.residuals(suspects)
        basis.ties = {j: judge.cleaned(v, j) for j, v in suspects.items() if not residuals[j]}
        return basis

    @property
    def held(self) -> tuple[int, ...]:
        return (*super().held, *self.ties)

    @property
    def flat(self) -> list[Array]:
        return list(map(self.to_source, self.ties.values()))

    def from_source(self, coef: Array) -> Array:
        moved = super().from_source(coef)
        return moved - _combined(self.ties, moved)

    def null_part(self, coef: Array) -> Array:
        return self.to_source(_combined(self.ties, super().from_source(coef)))


def _combined(vectors: dict[int, Array], coef: Array) -> Array:
    return sum((coef[slot] * v for slot, v in vectors.items()), np.zeros(len(coef)))


def find_basis(
    source: Evaluator, fixed: tuple[int, ...], l2: Array | None = None, capped: bool = False
) -> Basis:
    """A ridge of `l2` tells most columns apart. It decides even for those that are nearly
    collinear, so under it only rounding error counts as nothing."""
    basis, gram = Basis(source, fixed), _gram(source)
    is_within = source.sample.family.cancels_intercept
    whole = np.diag(sums_of_squares(source)) if is_within else gram
    judge = _Judge(source, whole, l2 is not None, capped)
    explained = judge.explained(gram.diagonal()) if is_within else {}
    for _ in range(6):
        if l2 is not None:
            gram += np.diag(l2) if basis.matrix is None else basis.matrix.T * l2 @ basis.matrix
        slots = basis._slots()
        order = list(slots.values())
        suspects = {}
        for position, combination in _suspects(gram[np.ix_(order, order)]).items():
            vector = np.zeros(len(gram))
            vector[order] = combination
            vector, slot = basis.to_source(vector), list(slots)[position]
            suspects[slot] = vector / vector[slot]
        suspects |= judge.rounded_constants(list(slots))
        suspects |= {slot: vector for slot, vector in explained.items() if slot in slots}
        residuals, explained = judge.residuals(suspects), {}
        changed = any(residuals.values()) or not suspects.keys().isdisjoint(basis.replaced)
        for slot, vector in suspects.items():
            if residuals[slot]:
                basis.replaced[slot] = vector / residuals[slot]
            else:
                basis.replaced.pop(slot, None)
                basis.null[slot] = judge.cleaned(vector, slot)
        if not changed:
            break
        basis._rebuild()
        gram = _gram(basis.rows)
    return basis


def outside_the_rows(rows: Evaluator, null: list[Array]) -> tuple[Array, float]:
    """A direction v and a tolerance, such that |x'v| is above it where a new row x is no
    combination of these rows, as in an empty cell of an interaction. The log-odds of such a row
    depend on which term was left out. One random mixture stands for all the null vectors."""
    design, (centre, scale) = rows.sample.design, rows.sample.scaling
    squares = sums_of_squares(rows)
    # A dense column may come back rounded to float32. Dummies are exact.
    rounding = np.where(design.is_dense | bool(design.csr), 1e-6, 1e-10)
    rounding *= np.sqrt(squares / squares[0]) + np.abs(centre / scale)
    shares = 1 + np.random.default_rng(0).random(len(null))
    direction = shares @ np.array([v / max(1e6 * np.abs(v) @ rounding, 1) for v in null])

    def largest(part: Part) -> float:
        weights = part.outcome.weights
        used = True if weights is None else weights > 0
        moves = part.family.unexplained(part, part.product(direction))
        return float(np.abs(moves).max(initial=0, where=used))

    return rows.sample.family.completed(rows.sample, direction), max(
        10 * rows.total(largest, max), np.abs(direction) @ rounding
    )


def _gram(rows: Evaluator) -> Array:
    return rows.total(lambda part: part.family.gram(part))


def _with_columns(vectors: list[Array], part: Part) -> Part:
    design = part.design
    centre, scale = part.scaling
    at = [design.dense_size] * len(vectors)
    wider = design._replace(columns=(*design.columns, *map(part.product, vectors)), order=None)
    return Part(
        wider, part.outcome, part.engine, (np.insert(centre, at, 0), np.insert(scale, at, 1))
    )


def _suspects(gram: Array) -> dict[int, Array]:
    """An in-order Cholesky that skips suspect columns, and gives each one's residual as a
    combination of itself and the kept columns before it."""
    size = len(gram)
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    unit = gram / norms / norms[:, None]
    inverse = np.zeros((size, size))  # Of the factor. Skipped columns leave zeros.
    found = {}
    for j in range(size):
        projection = inverse[:j, :j] @ unit[j, :j]
        combination = np.zeros(size)
        combination[:j], combination[j] = -projection @ inverse[:j, :j], 1
        pivot = unit[j, j] - projection @ projection
        if pivot > _SUSPECT * (combination @ combination):
            inverse[j] = combination / np.sqrt(pivot)
        else:
            found[j] = combination / norms
    return found


class _Judge:
    """Tells a combination of columns from rounding error."""

    def __init__(self, rows: Evaluator, gram: Array, strict: bool, capped: bool) -> None:
        design, (centre, scale) = rows.sample.design, rows.sample.scaling
        self.rows, self.weight = rows, gram[0, 0] or 1.0
        self.rms = np.sqrt(gram.diagonal() / self.weight)
        self.size = self.rms + np.abs(centre / scale)
        # The scale of a dense column is a median, which outliers do not inflate. A sparse one has
        # none, so it is found where they might.
        spread = np.where(design.is_dense, np.minimum(self.rms, 1), self.rms)
        if len(large := np.flatnonzero(spread[design.dense_size :] > 1e3)):
            entries = abs(design.sparse_part().tocsc()[:, large])
            entries.eliminate_zeros()
            for slot, own in zip(
                design.dense_size + large, np.split(entries.data, entries.indptr[1:-1]), strict=True
            ):
                spread[slot] = min(spread[slot], np.median(own) if len(own) else np.inf)
        single = np.zeros(len(gram), bool)
        single[1 : design.dense_size] = [c.dtype == np.float32 for c in design.dense_columns()]
        of_spread = 0 if strict else np.where(single, _OF_SPREAD_FLOAT32, _OF_SPREAD)
        self._spread, self._of_spread = spread, of_spread * spread
        self._caps = np.where(capped and not single.any(), _OF_OWN_SPREAD * spread, np.inf)

    def _allowed(self, vector: Array, slot: int) -> float:
        """The largest X v that counts as nothing."""
        of_spread = min(np.linalg.norm(self._of_spread * vector), self._caps[slot])
        # Where only outliers cancel, what is left is all that the other rows hold of some column.
        outlying = (self.rms > 1e3 * self._spread) & (np.abs(vector) * self.rms > 1e3 * of_spread)
        of_spread = np.min(1e-3 * np.abs(vector) * self._spread, initial=of_spread, where=outlying)
        return float(of_spread + _OF_SIZE * np.linalg.norm(self.size * vector))

    def rounded_constants(self, slots: list[int]) -> dict[int, Array]:
        """Centring would magnify their last digits into a column that looks informative."""
        constant = [slot for slot in slots if self.rms[slot] < _OF_SIZE * self.size[slot]]
        return {slot: np.eye(1, len(self.rms), slot)[0] for slot in constant}

    def explained(self, squares: Array) -> dict[int, Array]:
        """The columns of which sets or effects leave so little that it may be rounding error."""
        slots = np.flatnonzero(squares / self.weight <= _SUSPECT**1.5 * self.rms**2).tolist()
        return {slot: np.eye(1, len(self.rms), slot)[0] for slot in slots}

    def residuals(self, vectors: dict[int, Array]) -> dict[int, float]:
        """The root mean square of each X v, or zero for rounding error."""
        allowed = {slot: self._allowed(v, slot) for slot, v in vectors.items()}
        open_ = [slot for slot in vectors if allowed[slot] > 0 and self.rms[slot] > 0]
        found = dict.fromkeys(vectors, 0.0)
        if len(open_) > 1:  # One pass over a random mixture usually clears them all.
            shares = 1 + np.random.default_rng(0).random(len(open_))
            mixture = shares @ np.array([vectors[slot] / allowed[slot] for slot in open_])
            if self._rms(mixture) <= 1:
                return found
        for slot in open_:
            residual = self._rms(vectors[slot])
            found[slot] = residual if residual > allowed[slot] else 0.0
        return found

    def cleaned(self, vector: Array, slot: int) -> Array:
        """Exact zeros for the columns that play no part."""
        matters = np.abs(vector) * self.rms > self._allowed(vector, slot)
        matters[slot] = True
        return vector * matters

    def _rms(self, vector: Array) -> float:
        def squares(part: Part) -> float:
            residual, weights = (
                part.family.unexplained(part, part.product(vector)),
                part.outcome.weights,
            )
            residual *= residual
            return float(residual.sum() if weights is None else (residual * weights).sum())

        return float(np.sqrt(self.rows.total(squares) / self.weight))


class _ClassJudge(_Judge):
    """The same for coefficients of every equation, by what they do to the open contests."""

    def __init__(self, rows: Evaluator) -> None:
        super().__init__(rows, np.diag(sums_of_squares(rows)), strict=False, capped=True)
        # Beside an outlier, a slight move of the other rows is what it takes to hold that one
        # still.
        self._of_spread *= 1e-4 if self.rms.max() > 1e3 else 1
        self.rms, self.size, self._spread, self._of_spread, self._caps = (
            rows.sample.for_all(v, v[0])
            for v in (self.rms, self.size, self._spread, self._of_spread, self._caps)
        )

    def _rms(self, vector: Array) -> float:
        def squares(part: Part) -> float:
            moves = part.family.contests(part, vector)[0] * part.family.open_contests(part)
            return float((moves * moves).sum(axis=1) @ part.weights)

        return float(np.sqrt(self.rows.total(squares) / self.weight))
