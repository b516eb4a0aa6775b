"""Separation: a direction that moves some rows towards their labels and leaves the rest alone.

Along it the likelihood rises for ever, and Newton's step comes to point that way. Rows that the
step moves far are set aside. The others' null space holds the candidates, and a pass over the rows
proves one right or wrong. With several classes, read "contest" for "row": a row may be certain not
to be of one class, and undecided among the others.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.fitting.basis import Basis, ClassBasis, find_basis
from fastlogit.model.evaluator import Evaluator, Part

_SET_ASIDE = 0.1  # A step moves a separated row's log-odds by one or more.
_RUN_OFF = 20  # Beyond these log-odds a row no longer shapes the step.
_ATTEMPTS = 3

RowTest = Callable[[Part], Array]


class Boundary(NamedTuple):
    """A row with |x'direction| above `tolerance` is on a separated side."""

    direction: Array
    tolerance: float


class _Sides(NamedTuple):
    noise: float  # The most that a row not set aside moves.
    wrong: float  # The most that a row moves away from its label.
    right: float


def find_separation(
    rows: Evaluator, fixed: tuple[int, ...], coef: Array, step: Array
) -> tuple[Boundary, Basis] | None:
    """The boundary, and a basis for the rows that are on it."""

    def basis_of(kept: RowTest) -> Basis:
        # Near-dependence proves nothing, so its allowance is capped.
        columns = find_basis(rows.map(partial(_only, kept)), fixed, capped=True)
        return ClassBasis.of(columns) if rows.sample.family.has_ties else columns

    refuted: list[Boundary] = []
    for _ in range(_ATTEMPTS):
        staying = partial(_staying, coef, step, tuple(refuted))
        # Absorbed effects have null vectors of their own, which no basis lists.
        if not (rest := basis_of(staying)).flat and not rows.sample.family.absorbs:
            break
        for direction in map(rest.null_part, _guesses(rest, coef, step)):
            sides = rows.total(partial(_sides, direction, staying), _widest)
            boundary = Boundary(direction, max(10 * sides.noise, 1e-8))
            if sides.wrong <= boundary.tolerance < 1e-3 and sides.right > _SET_ASIDE:
                left = partial(_on_boundary, boundary)
                same = _count(rows.map(partial(_only, left))) == _count(rest.source)
                basis = rest if same else basis_of(left)
                # Beside an outlier, rows that do bound the direction can seem not to move.
                return (boundary, basis) if basis.null_part(direction).any() else None
        if not sides.wrong > boundary.tolerance or sides.right <= _SET_ASIDE:
            break
        refuted.append(boundary)  # The rows that it moves the wrong way must stay.
    return None


def beyond(boundaries: Sequence[Boundary], rows: Evaluator, coef: Array, log_odds: float) -> Array:
    """Finite coefficients that give every separated row at least these log-odds for its label."""

    def needed(boundary: Boundary, coef: Array, part: Part) -> float:
        side = _towards_label(part, boundary.direction) * part.family.open_contests(part)
        decided = side > boundary.tolerance
        short = log_odds - _towards_label(part, coef, offset=True)
        return float((short[decided] / side[decided]).max(initial=0))

    for boundary in reversed(boundaries):  # An earlier one leaves the later ones' rows alone.
        coef = coef + rows.total(partial(needed, boundary, coef), max) * boundary.direction
    return coef


def _guesses(rest: Basis, coef: Array, step: Array) -> tuple[Array, ...]:
    if rest.is_empty:
        return coef, step  # With every row set aside, the iterate itself is the best divider.
    # Prefer a direction with few terms: a level with no events says nothing of its own slope.
    if rest.source.sample.family.absorbs:  # First without any term.
        return step * (np.arange(len(step)) >= rest.source.sample.design.size), step, coef
    free = step[list(rest.null)] if rest.null else rest.null_part(step)
    return step * (np.abs(step) > 0.05 * np.abs(free).max()), coef, step


def _towards_label(part: Part, coef: Array, offset: bool = False) -> Array:
    log_odds, signs = part.family.contests(part, coef, offset)
    return np.asarray(log_odds * signs)


def _staying(coef: Array, step: Array, refuted: tuple[Boundary, ...], part: Part) -> Array:
    staying = _towards_label(part, step) <= _SET_ASIDE
    staying &= _towards_label(part, coef, offset=True) <= _RUN_OFF
    for direction, tolerance in refuted:
        staying |= _towards_label(part, direction) < -tolerance
    return staying


def _only(kept: RowTest, part: Part) -> Part:
    return part.family.only(part, kept(part))


def _sides(direction: Array, staying: RowTest, part: Part) -> _Sides:
    side, signs = part.family.contests(part, direction)
    side *= part.family.open_contests(part)
    margin, noise = side * signs, (np.abs(side) * staying(part)).max(initial=0)
    return _Sides(noise, -margin.min(initial=0), margin.max(initial=0))


def _widest(left: _Sides, right: _Sides) -> _Sides:
    return _Sides(*map(max, left, right, strict=True))


def _on_boundary(boundary: Boundary, part: Part) -> Array:
    return np.abs(part.family.contests(part, boundary.direction)[0]) <= boundary.tolerance


def _count(rows: Evaluator) -> int:
    return rows.total(lambda part: int(np.count_nonzero(part.family.open_contests(part))))
