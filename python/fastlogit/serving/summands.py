"""A linear predictor as a sum of products, each with a coefficient that the row's levels pick."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.data.encoding import TableEncoding, Variable
from fastlogit.data.expressions.bases import Basis
from fastlogit.data.expressions.tree import Node
from fastlogit.serving.pieces import columns_of


class Summand(NamedTuple):
    factors: tuple[int, ...]  # Variables, by position.
    numbers: tuple[Node, ...]
    table: Array  # An axis for each factor's levels, and a last one for the equations.


def summands(encoding: TableEncoding, coef: Array) -> Iterator[Summand]:
    """`coef` is terms by equations. The intercept comes first, and is zero if there is none."""
    yield Summand((), (), coef[0] if encoding.intercept else np.zeros(coef.shape[1]))
    first, columns = int(encoding.intercept), list(map(_columns, encoding.variables))
    for effect in encoding.effects:
        own = coef[first : (first := first + len(effect.terms))]
        if not own.size:
            continue
        codings = effect.codings
        table = own.reshape(*(coding.width for coding in codings), -1, order="F")
        for axis, coding in enumerate(codings):
            if coding.values is not None:
                by_level = np.moveaxis(table, axis, 0)[coding.columns]
                table = np.moveaxis(np.einsum("lk,lk...->l...", coding.values, by_level), 0, axis)
        factors = tuple(coding.variable for coding in codings if coding.values is not None)
        choices: Iterator[list[Any]] = (
            [(slice(None), None)]
            if coding.values is not None
            else [(k, columns[coding.variable][j]) for k, j in enumerate(coding.columns)]
            for coding in codings
        )
        for choice in itertools.product(*choices):
            numbers = tuple(node for _, node in choice if node)
            yield Summand(factors, numbers, table[tuple(place for place, _ in choice)])


def _columns(variable: Variable) -> Sequence[Node]:
    tree = variable.expression
    return columns_of(tree) if isinstance(tree, Basis) else [tree]
