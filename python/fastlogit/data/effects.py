"""Products of variables as a design. Categoricals stay codes: no dummy column is ever made."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np
lazy from scipy.sparse import csr_array

from fastlogit.common import Array, frozen
from fastlogit.data.columns import Scattered
from fastlogit.data.design import Csr, Design, Factor

MOST_CELLS = 2**24  # Combinations of levels in one interaction.
_FIRST = frozen(np.zeros(1, int))


class Levels(NamedTuple):
    codes: Array
    positions: Array  # Of each code among the model's levels.


type Value = list[Array] | Levels | Scattered  # A numeric variable may have several columns.


class Coding(NamedTuple):
    """A variable's `width` columns within an effect.

    For a categorical, level i has `values[i, k]` in column `columns[i, k]`. For numbers, `columns`
    lists which of the variable's are used.
    """

    variable: int
    width: int
    columns: Array
    values: Array | None = None

    @classmethod
    def treatment(cls, variable: int, levels: int, reduced: bool) -> Coding:
        columns = np.arange(levels)[:, None] - reduced
        return cls(variable, levels - reduced, np.maximum(columns, 0), (columns >= 0) * 1.0)


class Effect(NamedTuple):
    """Its terms are the products of its codings' columns, the first coding's varying fastest."""

    name: str
    terms: tuple[str, ...]
    codings: tuple[Coding, ...]


def itself(variable: int, name: str) -> Effect:
    """A numeric column as one term."""
    return Effect(name, (name,), (Coding(variable, 1, _FIRST),))


def assemble(effects: Sequence[Effect], values: list[Value], rows: int, intercept: bool) -> Design:
    columns: list[Array] = []
    factors: list[Factor] = []
    scattered: dict[int, Scattered] = {}  # By sparse term.
    sparse_terms, places = 0, [0] * intercept
    for effect in effects:
        size = len(effect.terms)
        first = values[effect.codings[0].variable]
        if len(effect.codings) == 1 and isinstance(first, Scattered):
            places.append(-1 - sparse_terms)  # Placed after the dense, below.
            scattered[sparse_terms] = first
            sparse_terms += 1
        elif all(coding.values is None for coding in effect.codings):
            places += range(1 + len(columns), 1 + len(columns) + size)
            columns += [product for _, product in _products(effect, values) if product is not None]
        elif size:
            places += range(-1 - sparse_terms, -1 - sparse_terms - size, -1)
            factors += _factors(effect, values, sparse_terms)
            sparse_terms += size
    place = np.array(places, np.intp)
    order = np.where(place < 0, len(columns) - place, place) if factors or scattered else None
    design = Design(rows, intercept, None, tuple(columns), sparse_terms, order=order)
    if not scattered:
        return design._replace(factors=tuple(factors))
    return design._replace(csr=_as_csr(scattered, factors, (rows, sparse_terms)))


def _as_csr(scattered: dict[int, Scattered], factors: list[Factor], shape: tuple[int, int]) -> Csr:
    """The kernels take sparse terms as factors or as rows of entries, but not as both."""
    entries = [(c.at, np.full(len(c.at), term), c.values) for term, c in scattered.items()]
    for matrix in (factor.matrix(shape[1]).tocoo() for factor in factors):
        entries.append((*matrix.coords, matrix.data))
    rows, terms, values = map(np.concatenate, zip(*entries, strict=True))
    return Csr.of(csr_array((values, (rows, terms)), shape, float))


def _numbers(value: Value) -> Any:
    return [value.dense().numbers()] if isinstance(value, Scattered) else value


def _strides(effect: Effect) -> Iterator[tuple[Coding, int]]:
    widths = [coding.width for coding in effect.codings]
    return ((coding, math.prod(widths[:k])) for k, coding in enumerate(effect.codings))


def _products(effect: Effect, values: list[Value]) -> Iterator[tuple[int, Array | None]]:
    """Each product of the numeric columns, and its offset among the effect's terms."""
    if len(effect.codings) == 1 and (only := effect.codings[0]).values is None:
        yield from enumerate(_numbers(values[only.variable])[j] for j in only.columns.tolist())
        return
    choices = [
        [(k * stride, _numbers(values[coding.variable])[j]) for k, j in enumerate(coding.columns)]
        for coding, stride in _strides(effect)
        if coding.values is None
    ]
    for choice in itertools.product(*reversed(choices)):
        arrays = [array for _, array in choice]
        product = reduce(lambda a, b: np.multiply(a, b, dtype=float), arrays) if arrays else None
        yield sum(offset for offset, _ in choice), product


def _factors(effect: Effect, values: list[Value], first_term: int) -> Iterator[Factor]:
    """Each combination of levels is one code, with tables of its terms and values."""
    codes = None
    terms = np.full((1, 1), first_term)
    weights = np.ones((1, 1))
    for coding, stride in _strides(effect):
        if coding.values is None:
            continue
        own, positions = cast(Levels, values[coding.variable])
        if len(positions) > len(coding.columns) and len(effect.codings) > 1:
            # Unused codes would multiply the combinations.
            own = positions.astype(np.int32)[own]
            positions = np.arange(len(coding.columns))
        if codes is not None:
            own = codes.astype(np.int32) * len(positions) + own.astype(np.int32)
        codes = own
        terms = _cross(np.add, terms, stride * coding.columns[positions])
        weights = _cross(np.multiply, weights, coding.values[positions])
    assert codes is not None
    for offset, multiplier in _products(effect, values):
        yield Factor(codes, (terms + offset).astype(np.int32), weights, multiplier)


def _cross(operation: np.ufunc, left: Array, right: Array) -> Array:
    """Every row of `left` with every row of `right`, and likewise for the columns."""
    crossed = operation(left[:, None, :, None], right[None, :, None, :])
    return np.asarray(crossed.reshape(len(left) * len(right), left.shape[1] * right.shape[1]))
