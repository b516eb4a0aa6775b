"""`margins` and `marginal_effects`: averages over blocks of rows, and the delta method."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array, check_choice, listing, plain
from fastlogit.data.arrays import is_missing
from fastlogit.data.dataset import Dataset
from fastlogit.data.design import take
from fastlogit.data.groups import Groups, of_option
from fastlogit.inference.averages import Average, Link, Rows, Scene
from fastlogit.inference.estimates import estimates, labelled
from fastlogit.inference.model import Model
from fastlogit.inference.normal import critical_value
from fastlogit.inference.questions import NO_SLOPE, Question, Questions, as_table
from fastlogit.inference.revisit import members_of

_SCORES_AT_ONCE = 2**17
_UNDETERMINED = "some rows lie where the fit's data leave the prediction undetermined"
_NO_WEIGHT = "its group has no weight"
_SEPARATED = "it rests on an infinite estimate, so it has no standard error"
_FIXED = "it rests on a term without a standard error"
_ABSORBED = "its standard error would need the covariance of the absorbed effects"


class _Line(NamedTuple):
    """For one setting and question: groups by outcomes."""

    value: Array
    gradient: Array
    unsure: Array  # By group: whether it rests on an infinite estimate.
    terms: Any = None  # Those whose errors it needs, if not all.
    unknown: str = ""


class Margins:
    def __init__(self, fit: Model, data: Dataset, at: Any, level: float) -> None:
        if fit._predictor.kind == "conditional":
            raise ValueError(
                "a conditional model leaves each set's own log-odds unknown, so it has no average "
                "probabilities. Report odds ratios with table or contrast"
            )
        critical_value(level)
        self._fit, self._data, self._level, self._link = fit, data, level, Link.of(fit._predictor)
        self._root = fit._covariance and fit._finite_root()
        self._offset = data.named.get("offset", fit._predictor.offset)
        self._encoding, self._table = as_table(fit, data)
        self._questions = Questions(fit, self._encoding, self._table, self._offset)
        self._at = self._checked(at)
        self._by = {key: name for key, name in data.group_names.items() if key.startswith("by")}
        self._groups = Groups.crossed(of_option("by", data.groups)) if self._by else None
        self._count = len(self._groups.labels) if self._groups else 1
        self._errors = self._root is not None and fit._predictor.kind != "absorbed"

    def of_predictions(self) -> Any:
        def answer(scene: Scene) -> list[Any]:
            return [
                (
                    *scene.mean(),
                    self._share(scene, scene.certain.any(axis=0)) if self._fit.separated else 0,
                )
            ]

        lines = [
            _Line(*self._outcomes(Average(*sums[:2]), 1), sums[2] > 0)
            for [sums] in self._sums(answer)
        ]
        return self._frame(lines, None, False)

    def of_effects(self, variables: Any, scale: str) -> Any:
        check_choice("scale", scale, ("difference", "ratio"))
        questions = self._questions.asked(variables, set(map(self._data.named.get, self._by)))
        if scale == "ratio" and (slopes := [q.column for q in questions if q.change is None]):
            raise ValueError(
                f"a ratio compares two values, and {listing(slopes)} would have a slope. Name the "
                f"others in variables=, or give two values, "
                f"as in variables={{{slopes[0]!r}: (a, b)}}"
            )
        lines = []
        for answers in self._sums(lambda scene: self._answers(scene, questions)):
            for question, (*averages, unsure, stepped) in zip(questions, answers, strict=True):
                value, gradient = self._outcomes(
                    Average(*averages[:2]), question.change is not None
                )
                if question.change is not None:
                    base, base_gradient = self._outcomes(Average(*averages[2:]), 1)
                    if scale == "ratio":
                        with np.errstate(all="ignore"):
                            gradient = gradient / value[..., None] - base_gradient / base[..., None]
                            value, unsure = (
                                np.log(value / base),
                                unsure + (value * base == 0).any(axis=1),
                            )
                    else:
                        value, gradient = value - base, gradient - base_gradient
                lines.append(
                    _Line(
                        value,
                        gradient,
                        unsure > 0,
                        question.terms,
                        question.unknown or NO_SLOPE * bool(stepped),
                    )
                )
        return self._frame(lines, [question.label for question in questions], scale == "ratio")

    def values_of(self, name: str) -> tuple[list[Any], bool]:
        """Some that span a column, and whether they lie along a range or are its levels."""
        if changes := [q.change for q in self._questions.asked([name], set()) if q.change]:
            return [changes[0][0], *(after for _, after in changes)], False
        values = self._table.column(name).numbers()
        return np.linspace(np.nanmin(values), np.nanmax(values), 50).tolist(), True

    def _checked(self, at: Any) -> dict[str, list[Any]]:
        if not isinstance(at := {} if at is None else at, Mapping):
            raise ValueError("at must map columns to their values, as in at={'age': [30, 50]}")
        found = {}
        for name, values in at.items():
            self._questions.require_column("at", name, or_offset=True)
            is_several = np.iterable(values) and not isinstance(values, str)
            found[name] = list(map(plain, values if is_several else [values]))
            if not found[name] or any(map(is_missing, found[name])):
                raise ValueError(f"at[{name!r}] needs one value or more, and none may be missing")
        return found

    def _answers(self, scene: Scene, questions: list[Question]) -> list[Any]:
        """For each: an average and its gradient, those of what it changes from, the share of rows
        that rest on an infinite estimate, and whether the column turned out to have steps."""
        found: list[Any] = []
        separated, bases = self._fit.separated, {}
        for question in questions:
            name, j, unsure = question.column, question.term, np.zeros(self._count)
            if question.change is None:
                slope = (
                    None
                    if question.unknown
                    else scene.slope(name)
                    if j is None
                    else scene.slope_of_term(j)
                )
                unsure += not separated.keys().isdisjoint(question.terms)
                found.append((*(slope or self._nothing(scene)), unsure, slope is None))
                continue
            before, after = question.change
            if j is not None:
                column = scene.rows.table.stored(name)
                found.append(
                    (
                        *scene.mean_with_term(j, column, after),
                        *scene.mean_with_term(j, column, before),
                        unsure,
                        False,
                    )
                )
                continue
            if (name, before) not in bases:  # A factor's levels all change from one reference.
                base = scene.at({name: before})
                bases = {(name, before): (base, base.mean())}
            (base, mean), changed = bases[name, before], scene.at({name: after})
            if separated:
                unsure = self._share(scene, (base.certain != changed.certain).any(axis=0))
            found.append((*changed.mean(), *mean, unsure, False))
        return found

    def _nothing(self, scene: Scene) -> Average:
        shape = self._count, len(scene.scores)
        return Average(
            np.full(shape, np.nan), np.full((*shape, self._link.size * self._errors), np.nan)
        )

    def _share(self, scene: Scene, mask: Array) -> Array:
        return scene.total(mask.astype(float))

    def _outcomes(self, average: Average, total: float) -> tuple[Array, Array]:
        return self._link.outcomes(average.value, total), self._link.outcomes(average.gradient, 0)

    def _sums(self, answer: Callable[[Scene], list[Any]]) -> list[list[Any]]:
        """For each setting of `at`, the answers added up over the blocks."""
        settings = [
            dict(zip(self._at, own, strict=True)) for own in itertools.product(*self._at.values())
        ]
        totals: list[list[Any]] = []
        with serial_blas(self._link.size), np.errstate(all="ignore"):
            for scene in self._blocks():
                found = [answer(scene.at(setting)) for setting in settings]
                totals = (
                    [
                        list(map(_added, *both, strict=True))
                        for both in zip(totals, found, strict=True)
                    ]
                    if totals
                    else found
                )
        return totals

    def _blocks(self) -> Iterator[Scene]:
        data, predictor, codes = (
            self._data,
            self._fit._predictor,
            self._groups and self._groups.codes,
        )
        count, weights = data.design.rows, data.outcome.weights
        weights = np.broadcast_to(1.0, count) if weights is None else weights
        self._weights = (
            weights.sum(dtype=float, keepdims=True)
            if codes is None
            else np.bincount(codes, weights)
        )
        members = members_of(predictor, data)
        read = [
            name
            for name in dict.fromkeys([*self._encoding.sources, *self._at])
            if name in self._table
        ]
        length = max(_SCORES_AT_ONCE // int(np.prod(predictor.outcomes)), 4 * self._count, 1024)
        for first in range(0, count, length):
            span = slice(first, first + length)
            groups, is_whole = take(codes, span), count <= length
            rows = Rows(
                self._table if is_whole else self._table.take(read, span),
                data.design if is_whole else data.design.take(span),
                take(data.outcome.offset, span),
                members and members._replace(codes=tuple(own[span] for own in members.codes)),
                weights[span] / (self._weights if groups is None else self._weights[groups]),
                groups,
            )
            yield Scene(self._link, self._encoding, rows, self._count, self._offset, self._errors)

    def _frame(self, lines: list[_Line], labels: list[str] | None, ratios: bool) -> Any:
        """Settings, groups, variables and outcomes vary in that order, the first slowest."""
        fit, outcomes = self._fit, self._fit._predictor.outcomes
        shape = -1, 1 if labels is None else len(labels), self._count, *(outcomes or (1,))
        if not lines:
            raise ValueError("there is no column to give the effect of")

        def arranged(values: list[Any]) -> Array:
            return np.array(values).reshape(shape).swapaxes(1, 2).ravel()

        values = arranged([line.value for line in lines])
        errors = arranged(list(map(self._errors_of, lines))) if self._root is not None else None
        axes: list[tuple[Any, Any]] = list(self._at.items())
        if self._groups:
            names = [
                self._data.named.get(key)
                or (name if name[0] != "f" or not name[1:].isdigit() else key)
                for key, name in self._by.items()
            ]
            axes.append((names[0] if len(names) == 1 else tuple(names), self._groups.labels))
        axes += [("variable", labels)] * (labels is not None) + [("class", fit.classes)] * bool(
            outcomes
        )
        frame = estimates(values, errors, labelled(axes), self._level, fit.df, ratios)
        if (lacking := np.isnan(values if errors is None else values + errors)).any():
            reasons = arranged(
                [np.broadcast_to(self._why(line)[:, None], line.value.shape) for line in lines]
            )
            frame.attrs["notes"] = dict(
                zip(frame.index[lacking], reasons[lacking].tolist(), strict=True)
            )
        return frame

    def _errors_of(self, line: _Line) -> Array:
        if not self._errors:
            return line.value * np.nan
        errors = np.sqrt(np.square(line.gradient @ self._root).sum(axis=-1))
        fit = self._fit
        if fixed := {*fit._covariance.blind, *(() if line.terms is None else fit.at_bound)}:  # type: ignore[union-attr]
            fixed = fixed if line.terms is None else fixed.intersection(line.terms)
            errors[
                line.gradient[..., np.resize(np.isin(fit.terms, list(fixed)), self._link.size)].any(
                    axis=-1
                )
            ] = np.nan
        return np.where(np.reshape(line.unsure, (-1, 1)), np.nan, errors)

    def _why(self, line: _Line) -> Array:
        no_error = np.where(line.unsure, _SEPARATED, _FIXED if self._errors else _ABSORBED)
        undetermined = line.unknown or _UNDETERMINED
        return np.where(
            self._weights == 0,
            _NO_WEIGHT,
            np.where(np.isnan(line.value).any(axis=1), undetermined, no_error),
        )


def _added(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a + b for a, b in zip(left, right, strict=True))
