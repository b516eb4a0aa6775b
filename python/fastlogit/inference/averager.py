"""The sums over the rows behind `margins` and `marginal_effects`, a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array, add
from fastlogit.data.dataset import Dataset
from fastlogit.data.design import take
from fastlogit.data.groups import Groups, Levels, of_option
from fastlogit.inference.averages import Average, Link, Rows, Scene
from fastlogit.inference.model import Model
from fastlogit.inference.questions import Question, as_table
from fastlogit.inference.revisit import members_of

_SCORES_AT_ONCE = 2**17


@dataclass(frozen=True)
class Averager:
    """It holds no rows, since it travels to each part of them."""

    fit: Model
    link: Link
    offset: Any  # The name of its column, if that is known.
    errors: bool
    settings: list[dict[str, Any]]
    questions: list[Question] | None  # Unless it is the predictions that are averaged.
    count: int  # Of groups.
    groups: Groups | Levels | None  # Each row's or, for rows in parts, their labels.

    def sums(self, data: Dataset) -> tuple[Array, Any]:
        """Each group's weight, and for each setting the weighted sum of each answer."""
        codes, weights = None, data.outcome.weights
        if isinstance(self.groups, Levels):
            codes = self.groups.of_rows(Groups.crossed(of_option("by", data.groups)), "by")
        elif self.groups:
            codes = self.groups.codes
        weights = np.broadcast_to(1.0, data.design.rows) if weights is None else weights
        answer, totals = self._means if self.questions is None else self._effects, None
        with serial_blas(self.link.size), np.errstate(all="ignore"):
            for scene in self._blocks(data, weights, codes):
                found = tuple(tuple(answer(scene.at(setting))) for setting in self.settings)
                totals = add(totals, found) if totals else found
        if codes is None:
            return weights.sum(dtype=float, keepdims=True), totals
        return np.bincount(codes, weights, self.count), totals

    def _means(self, scene: Scene) -> Iterator[Any]:
        """With the weight of the rows that rest on an infinite estimate."""
        yield scene.mean(), scene.total(scene.certain.any(axis=0)) if self.fit.separated else 0

    def _effects(self, scene: Scene) -> Iterator[Any]:
        """For each question: an average, the one that it changes from, the weight of the rows that
        rest on an infinite estimate, and whether the column turned out to have no slope."""
        separated, bases = self.fit.separated, dict[Any, Any]()
        for question in self.questions or ():
            name, j, unsure = question.column, question.term, np.zeros(self.count)
            if question.change is None:
                slope = None
                if not question.unknown:
                    slope = scene.slope(name) if j is None else scene.slope_of_term(j)
                unsure += not separated.keys().isdisjoint(question.terms)
                yield slope or self._nothing(scene), None, unsure, slope is None
                continue
            before, after = question.change
            if j is not None:
                column = scene.rows.table.stored(name)
                yield (
                    *(scene.mean_with_term(j, column, own) for own in (after, before)),
                    unsure,
                    False,
                )
                continue
            if (name, before) not in bases:  # A factor's levels all change from one reference.
                base = scene.at({name: before})
                bases = {(name, before): (base, base.mean())}
            (base, mean), changed = bases[name, before], scene.at({name: after})
            if separated:
                unsure = scene.total((base.certain != changed.certain).any(axis=0))
            yield changed.mean(), mean, unsure, False

    def _nothing(self, scene: Scene) -> Average:
        shape = self.count, len(scene.scores)
        return Average(
            np.full(shape, np.nan), np.full((*shape, self.link.size * self.errors), np.nan)
        )

    def _blocks(self, data: Dataset, weights: Array, codes: Array | None) -> Iterator[Scene]:
        predictor, count = self.fit._predictor, data.design.rows
        (encoding, table), members = as_table(self.fit, data), members_of(predictor, data)
        length = max(_SCORES_AT_ONCE // int(np.prod(predictor.outcomes)), 4 * self.count, 1024)
        # glibc keeps twice the largest block that it has freed. Without this one, which is never
        # touched, it may return each block's arrays to the system, and that triples the time.
        np.empty(2**24 * (count > length), np.uint8)
        for first in range(0, count, length):
            span, is_whole = slice(first, first + length), count <= length
            rows = Rows(
                table if is_whole else table.take(encoding.sources, span),
                data.design if is_whole else data.design.take(span),
                take(data.outcome.offset, span),
                members and members._replace(codes=tuple(own[span] for own in members.codes)),
                weights[span].astype(float, copy=False),
                take(codes, span),
            )
            yield Scene(self.link, encoding, rows, self.count, self.offset, self.errors)
