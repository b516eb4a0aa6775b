"""`margins` and `marginal_effects`: tables of averages, with errors by the delta method."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array, check_choice, listing
from fastlogit.data.arrays import is_missing
from fastlogit.data.groups import Groups, Levels, of_option
from fastlogit.inference.averager import Averager
from fastlogit.inference.averages import Average, Link
from fastlogit.inference.estimates import estimates, labelled
from fastlogit.inference.model import Model
from fastlogit.inference.normal import critical_value
from fastlogit.inference.questions import NO_SLOPE, Question, Questions, as_table, as_value
from fastlogit.parts.chunks import Rows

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
    def __init__(self, fit: Model, rows: Rows, at: Any, level: float) -> None:
        if fit._predictor.kind == "conditional":
            raise ValueError(
                "a conditional model leaves each set's own log-odds unknown, so it has no average "
                "probabilities. Report odds ratios with table or contrast"
            )
        critical_value(level)
        self._fit, self._rows, self._level, self._link = fit, rows, level, Link.of(fit._predictor)
        self._data = data = rows.sample
        self._root = fit._covariance and fit._finite_root()
        self._offset = data.named.get("offset", fit._predictor.offset)
        encoding, self._table = as_table(fit, data)
        self._questions = Questions(fit, encoding, self._table, self._offset)
        self._at = self._checked(at)
        self._by = {key: name for key, name in data.group_names.items() if key.startswith("by")}
        self._groups = Groups.crossed(of_option("by", data.groups)) if self._by else None
        self._count = len(self._groups.labels) if self._groups else 1
        self._errors = self._root is not None and fit._predictor.kind != "absorbed"

    def of_predictions(self) -> Any:
        lines = [
            _Line(*self._outcomes(sums, 1), unsure > 0) for [(sums, unsure)] in self._sums(None)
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
        for answers in self._sums(questions):
            for question, (sums, from_sums, unsure, stepped) in zip(
                questions, answers, strict=True
            ):
                value, gradient = self._outcomes(sums, question.change is not None)
                if question.change is not None:
                    base, base_gradient = self._outcomes(from_sums, 1)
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
            found[name] = list(map(as_value, values if is_several else [values]))
            if not found[name] or any(map(is_missing, found[name])):
                raise ValueError(f"at[{name!r}] needs one value or more, and none may be missing")
        return found

    def _outcomes(self, sums: Average, total: float) -> tuple[Array, Array]:
        """Their averages."""
        value, gradient = sums.value * self._shares, sums.gradient * self._shares[..., None]
        return self._link.outcomes(value, total), self._link.outcomes(gradient, 0)

    def _sums(self, questions: list[Question] | None) -> Any:
        """For each setting of `at`."""
        settings = [
            dict(zip(self._at, own, strict=True)) for own in itertools.product(*self._at.values())
        ]
        groups: Any = self._groups
        if groups and self._rows is not self._data:
            groups = Levels(groups.labels, np.zeros(0))
        averager = Averager(
            self._fit,
            self._link,
            self._offset,
            self._errors,
            settings,
            questions,
            self._count,
            groups,
        )
        self._weights, found = self._rows.total(averager.sums)
        self._shares = 1 / np.where(self._weights > 0, self._weights, np.nan)[:, None]
        return found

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
        errors = np.sqrt(np.vecdot(spread := line.gradient @ self._root, spread))
        fit = self._fit
        if fixed := {*fit._covariance.blind, *(() if line.terms is None else fit.at_bound)}:  # type: ignore[union-attr]
            fixed = fixed if line.terms is None else fixed.intersection(line.terms)
            errors[
                line.gradient[..., np.resize(np.isin(fit.terms, list(fixed)), self._link.size)].any(
                    axis=-1
                )
            ] = np.nan
        return np.where(line.unsure[:, None], np.nan, errors) if fit.separated else errors

    def _why(self, line: _Line) -> Array:
        no_error = np.where(line.unsure, _SEPARATED, _FIXED if self._errors else _ABSORBED)
        undetermined = line.unknown or _UNDETERMINED
        return np.where(
            self._weights == 0,
            _NO_WEIGHT,
            np.where(np.isnan(line.value).any(axis=1), undetermined, no_error),
        )
