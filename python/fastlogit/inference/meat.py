"""The middle of a sandwich: the variance of the gradient, as rows, clusters or a survey show it."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from fastlogit.common import Array
from fastlogit.data.groups import Groups
from fastlogit.inference import blind_spots
from fastlogit.model.evaluator import Evaluator, Part
from fastlogit.model.family import Scores

_GROUP_SUMS_AT_ONCE, _ROWS_AT_ONCE = 2**20, 2**16


def of_rows(rows: Evaluator, coef: Array, sampling: bool, inverse: Array | None) -> Array:
    """With the `inverse` of the Hessian, residuals are inflated by their leverage."""
    if rows.sample.equations > 1:
        return rows.total(partial(_crossed_scores, coef, sampling))
    return rows.total(partial(_squared_scores, coef, sampling, inverse))


def of_groups(scores: list[Scores], groups: Array) -> Array:
    """The sum of the squares of each group's total."""
    size = sum(own.part.design.size for own in scores)
    # A sparse product pays for the pairs of entries in a group, and a dense one for all terms.
    if sum(own.part.design.entries for own in scores) < (int(groups.max()) + 1) * size / 20:
        meat = _of_sparse_groups(scores, groups, size)
    else:
        meat = sum(
            (block @ block.T for block in _totals(scores, groups, size)), np.zeros((size, size))
        )
    slots = _slots(scores)
    return meat[np.ix_(slots, slots)]


def group_totals(scores: list[Scores], groups: Array) -> Any:
    """Groups by coefficients, and sparse if the terms are."""
    count, slots = int(groups.max()) + 1, _slots(scores)
    if not any(own.part.design.sparse_terms for own in scores):
        return np.vstack(
            [own.part.kernel.group_sums(own.residuals, groups, count) for own in scores]
        )[slots].T
    rows = np.arange(len(groups))
    totals = [
        csr_array((own.residuals, (groups, rows))) @ own.part.sparse_matrix() for own in scores
    ]
    return hstack(totals, "csr")[:, slots]


def _slots(scores: list[Scores]) -> Array:
    kept = (np.arange(own.part.design.size) >= 1 - own.has_intercept for own in scores)
    return np.flatnonzero(np.concatenate(list(kept)))


def _of_sparse_groups(scores: list[Scores], groups: Array, size: int) -> Array:
    order = np.argsort(groups, kind="stable")
    ordered, meat = groups[order].astype(np.intp), np.zeros((size, size))
    edges = np.unique(np.searchsorted(ordered, ordered[::_ROWS_AT_ONCE])).tolist()
    for begin, end in itertools.pairwise([*edges, len(order)]):  # Of whole groups.
        rows = order[begin:end]
        starts = np.flatnonzero(np.diff(ordered[begin:end], prepend=-1, append=-1))
        matrices = {part: part.take(rows).sparse_matrix() for part in {own.part for own in scores}}
        sums = hstack(
            [
                csr_array((own.residuals[rows], np.arange(len(rows)), starts)) @ matrices[own.part]
                for own in scores
            ],
            "csr",
        )
        product = (sums.T.tocsr() @ sums).tocoo()
        meat[product.coords] += product.data
    return meat


def _totals(scores: list[Scores], groups: Array, size: int) -> Iterator[Array]:
    """Coefficients by groups, in pieces if there are many groups."""
    count, at_once = int(groups.max()) + 1, max(_GROUP_SUMS_AT_ONCE // size, 1)
    if count <= 4 * at_once:
        yield np.vstack(
            [own.part.kernel.group_sums(own.residuals, groups, count) for own in scores]
        )
        return
    order, starts = Groups(groups.astype(np.int32), np.empty(count, bool)).arrangement()
    for first in range(0, count, at_once):
        begin, end = starts[first], starts[min(first + at_once, count)]
        sums = np.zeros((size, at_once))
        for at in range(begin, end, 4 * at_once):  # Bounds the copy of scattered rows.
            span = slice(at, min(at + 4 * at_once, end))
            rows = span if order is None else order[span]
            codes = groups[rows].astype(int) - first
            sums += np.vstack(
                [
                    own.part.take(rows).kernel.group_sums(own.residuals[rows], codes, at_once)
                    for own in scores
                ]
            )
        yield sums


def _crossed_scores(coef: Array, sampling: bool, part: Part) -> Array:
    """For several classes. The Gram kernel takes no negative weights, so each sign has a pass."""
    scores = [own.residuals for own in part.family.scores(part, coef)]
    weights = part.outcome.weights
    size = part.design.size
    meat = np.zeros((part.equations, size, part.equations, size))
    for k, m in itertools.combinations_with_replacement(range(1, part.equations), 2):
        product = scores[k] * scores[m]
        if weights is not None and not sampling:
            np.divide(product, weights, out=product, where=weights > 0)
        meat[k, :, m] = meat[m, :, k] = part.gram(product.clip(0)) - part.gram((-product).clip(0))
    return meat.reshape(part.size, part.size)


def _squared_scores(coef: Array, sampling: bool, inverse: Array | None, part: Part) -> Array:
    """A frequency weight is so many observations; any other weight is the size of one."""
    outcome, squares = part.outcome, part.probabilities(coef)
    size = outcome.weights if sampling else outcome.trials
    if inverse is not None:
        leverage = part.kernel.quadratic_forms(inverse)
        leverage *= squares
        leverage *= 1 - squares
        if size is not None:
            leverage *= size
    squares -= outcome.y
    if inverse is not None:
        squares /= np.where(leverage > blind_spots.FULL_LEVERAGE, np.inf, 1 - leverage)
    squares *= squares
    for factor in outcome.weights, size:
        if factor is not None:
            squares *= factor
    return part.gram(squares)
