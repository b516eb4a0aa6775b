"""From new rows to log-odds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
lazy from scipy.special import softmax

from fastlogit.backends import choose_engine
from fastlogit.backends.blas import serial_blas
from fastlogit.common import Array, check_choice
from fastlogit.data.arrays import BadRow, either, require_finite
from fastlogit.data.columns import Column
from fastlogit.data.design import Design
from fastlogit.data.encoding import Encoding, TableEncoding
from fastlogit.data.groups import Groups, numbered
from fastlogit.data.libraries import read_column
from fastlogit.data.outcome import Outcome
from fastlogit.data.selection import Selection
from fastlogit.data.structures import Members
from fastlogit.data.table import Table, is_table, require_same_index
from fastlogit.data.unseen import CHOICES
from fastlogit.fitting.separation import Boundary
from fastlogit.model.evaluator import Part

_NO_OUTCOME = np.zeros(0, bool)


class Placement(NamedTuple):
    """Where predictions run: as the fit was told to, and by default once a model is stored."""

    backend: str | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Predictor:
    """Coefficients and boundaries are by term, in the user's units, and then the family's own."""

    encoding: Encoding
    coef: Array  # Finite: the limit fit, with zero for an aliased term. One row a class if many.
    boundaries: tuple[Boundary, ...] = ()
    # Beyond it lie the rows whose log-odds depend on which collinear term was left out.
    undetermined: Boundary | None = None
    offset: str | bool = False  # The column that holds it, or whether one must be given.
    drops_missing: bool = False
    placement: Placement = Placement()  # noqa: RUF009
    unseen: str = field(default="raise", kw_only=True)  # It is never stored.
    kind: ClassVar[str] = ""  # Unless it is binary or multinomial.
    option: ClassVar[str] = ""  # The one that gives its grouping columns, if it has any.

    @property
    def terms(self) -> tuple[str, ...]:
        """Those that are reported."""
        return self.encoding.terms

    @property
    def outcomes(self) -> tuple[int, ...]:
        """The shape of a row's probabilities."""
        return self.coef.shape[:-1]

    def reported(self, coef: Array) -> Array:
        """Along the first axis. Several classes are reported against the first."""
        return coef[1:] - coef[:1] if self.coef.ndim == 2 else coef.copy()

    def moved(self, direction: Array) -> Array:
        """As `reported`, with exact zeros."""
        return self.reported(direction)

    def members(self, columns: list[tuple[str, Groups]]) -> Members | None:
        """From each grouping column's name and groups."""
        return None

    @property
    def may_give_nan(self) -> bool:
        return self.drops_missing or self.undetermined is not None or self.unseen == "nan"

    @property
    def columns_read(self) -> list[str] | None:
        """Of a table, unless they are known by position."""
        if not isinstance(self.encoding, TableEncoding):
            return None
        beside = self.offset, *getattr(self, "columns", ())
        return [*self.encoding.sources, *(name for name in beside if isinstance(name, str))]

    def meeting(self, unseen: str) -> Self:
        check_choice("unseen", unseen, CHOICES)
        return self if unseen == self.unseen else replace(self, unseen=unseen)

    def predict(self, X: Any, offset: Any, probability: bool, groups: Any = None) -> Array:
        groups = self.grouping(groups) if probability or self.kind != "conditional" else {}
        return self.by_row(X, offset, lambda part: self.outputs(part, probability), groups)

    def grouping(self, given: Any) -> dict[str, Any]:
        """The grouping columns of new rows, as values or by name."""
        if not self.option:
            return {}
        known = getattr(self, "columns", ())
        if given is None and None in known:
            raise ValueError(
                f"the model was fitted with an array as {self.option}=: "
                f"pass {self.option}= for these rows"
            )
        if len(found := numbered(self.option, list(known) if given is None else given)) != len(
            known
        ):
            raise ValueError(
                f"{self.option}= needs {len(known)} columns as in the fit, not {len(found)}. "
                "A short list of text names columns, so give labels as an array"
            )
        names = [
            own if isinstance(own, str) else getattr(own, "name", None) for own in found.values()
        ]
        if None in names or set(names) != set(self.group_names) or len(set(names)) < len(names):
            return found
        by_name = dict(zip(names, found.values(), strict=True))
        return dict(zip(found, map(by_name.get, self.group_names), strict=True))

    @property
    def group_names(self) -> tuple[str | None, ...]:
        return getattr(self, "columns", ())

    def log_odds(self, X: Any, offset: Any, groups: Any = None) -> Array:
        """Of the event, or of each further class against the first."""

        def against_first(part: Part) -> Array:
            scores = replace(self, boundaries=()).outputs(part, probability=False)
            odds = scores[:, 1:] - scores[:, :1]
            for side, tolerance in reversed(self._class_sides(part)):
                lead = side[:, 1:] - side[:, :1]
                decided = (np.abs(lead) > tolerance) & ~np.isnan(odds)
                odds[decided] = np.inf * lead[decided]
            return np.asarray(odds)

        if self.coef.ndim == 1:
            return self.predict(X, offset, False, groups)
        return self.by_row(X, offset, against_first)

    def interval(self, X: Any, offset: Any, root: Array, z: float, blind: Array) -> Array:
        """A row on a separated side gets [0, 1], since its standard error has no bound. One
        that uses a `blind` term, whose error is unknown, gets NaN."""

        def compute(part: Part) -> Array:
            log_odds = self.outputs(part, probability=False)
            centred = Part(part.design, part.outcome, part.engine)
            standard = centred.to_standard(root)
            with serial_blas(len(root)):
                margin = z * np.sqrt(
                    np.maximum(centred.kernel.quadratic_forms(standard @ standard.T), 0)
                )
            bounds = np.empty((len(margin), 2))
            np.subtract(log_odds, margin, out=bounds[:, 0])
            np.add(log_odds, margin, out=bounds[:, 1])
            if blind.any():
                mixture = blind * (1 + np.random.default_rng(0).random(len(blind)))
                bounds[part.product(part.design.in_slots(mixture)) != 0] = np.nan
            if (unbounded := np.isinf(log_odds)).any():
                bounds[unbounded] = -np.inf, np.inf
            part.engine.module.sigmoid(bounds.ravel(), bounds.ravel(), part.engine.threads)
            return bounds

        return self.by_row(X, offset, compute)

    def by_row(
        self,
        X: Any,
        offset: Any,
        compute: Callable[[Part], Array],
        groups: Mapping[str, Any] = frozendict(),
    ) -> Array:
        """Computes on the complete rows. Others raise, or give NaN after `missing="drop"`."""
        encoding = self.encoding
        given = encoding.table(X) if isinstance(encoding, TableEncoding) else encoding.design(X)
        beside = self._offset(X, given, offset)
        beside |= {name: _beside(X, given, name, value) for name, value in groups.items()}
        selection = Selection(given.rows, beside, self.drops_missing)
        try:
            if isinstance(encoding, TableEncoding):
                design = selection.design(encoding, given, self.unseen != "raise")  # type: ignore[arg-type]
            else:
                design = selection.of_matrix(given)  # type: ignore[arg-type]
            if column := selection.beside.get("offset"):
                require_finite(offset := column.numbers(), column.name)
            columns = [
                (own.name, Groups.of(own)) for own in map(selection.beside.__getitem__, groups)
            ]
            members = self.members(columns) if groups else None
            values = compute(self.part(design, offset, members))
            if (
                self.unseen == "nan"
                and (rows := self._affected(selection.unseen, members)) is not None
            ):
                values[rows] = np.nan
            return selection.spread(values)
        except BadRow as error:
            raise error.among(selection.kept) from None

    def _affected(self, unseen: Array | None, members: Members | None) -> Array | None:
        """The rows whose prediction rests on a level that the fit did not see."""
        return either(unseen, *(codes < 0 for codes in (members.codes if members else ())))

    def part(self, design: Design, offset: Array | None, members: Members | None = None) -> Part:
        outcome = Outcome(_NO_OUTCOME, None, offset, structure=members)
        return Part.unscaled(design, outcome, choose_engine(*self.placement))

    def outputs(self, part: Part, probability: bool) -> Array:
        if self.coef.ndim == 2:
            return self._where_determined(part, self._by_class(part, probability))
        values = self._linear(part, self.coef, part.outcome.offset, probability)
        for direction, tolerance in reversed(self.boundaries):  # The first one found prevails.
            side = self._linear(part, direction)
            values[side > tolerance] = 1 if probability else np.inf
            values[side < -tolerance] = 0 if probability else -np.inf
        return self._where_determined(part, values)

    @property
    def _width(self) -> int:
        encoding = self.encoding  # Millions of names would be slow to make.
        return (
            len(encoding.terms)
            if isinstance(encoding, TableEncoding)
            else encoding.width + encoding.intercept
        )

    def _linear(
        self, part: Part, coef: Array, offset: Array | None = None, probability: bool = False
    ) -> Array:
        values, finite = part.kernel.predict(
            part.design.in_slots(coef[: self._width]), offset, probability
        )
        if not finite:
            part.design.require_finite(self.encoding.terms)
        return values

    def _departure(self, part: Part, direction: Array) -> Array:
        return self._linear(part, direction)

    def _where_determined(self, part: Part, values: Array) -> Array:
        if self.undetermined:
            direction, tolerance = self.undetermined
            values[np.abs(self._departure(part, direction)) > tolerance] = np.nan
        return values

    def _by_class(self, part: Part, probability: bool) -> Array:
        coef = part.design.in_slots(self.coef.T).T.ravel()
        values, finite = part.kernel.predict_classes(coef, probability and not self.boundaries)
        if not finite:
            part.design.require_finite(self.encoding.terms)
        for side, tolerance in self._class_sides(part):  # Each rules out some of those left.
            side[np.isneginf(values)] = -np.inf
            values[side < side.max(axis=1, keepdims=True) - tolerance] = -np.inf
        return softmax(values, axis=1) if probability and self.boundaries else values

    def _class_sides(self, part: Part) -> list[tuple[Array, float]]:
        directions = (part.design.in_slots(b.direction.T).T.ravel() for b in self.boundaries)
        sides = (part.kernel.predict_classes(direction, False)[0] for direction in directions)
        return list(zip(sides, (b.tolerance for b in self.boundaries), strict=True))

    def _offset(self, X: Any, given: Table | Design, offset: Any) -> dict[str, Column]:
        if offset is None and isinstance(self.offset, str):
            offset = self.offset
        if offset is None:
            if self.offset:
                raise ValueError("the model was fitted with an offset: pass offset= for these rows")
            return {}
        if self.coef.ndim == 2:
            raise ValueError("offset does not apply to a multinomial model")
        if not isinstance(offset, str) and (
            np.isscalar(offset) or getattr(offset, "ndim", None) == 0
        ):
            offset = np.broadcast_to(offset, given.rows)
        return {"offset": _beside(X, given, "offset", offset)}


def _beside(X: Any, given: Table | Design, name: str, value: Any) -> Column:
    if not isinstance(value, str):
        require_same_index({"X": X, name: value})
        return read_column(value, name, given.rows)
    if not is_table(X):
        raise ValueError(
            f"X is not a data frame, so pass the values of {value!r} as {name.partition(' ')[0]}="
        )
    return (given if isinstance(given, Table) else Table.of(X)).column(value)


def labels(chosen: Array, classes: tuple[Any, ...], absent: Array | None = None) -> Array:
    """An absent row gets NaN, which makes the array one of objects unless labels are numbers."""
    found = np.array(classes).take(chosen.view(np.uint8) if chosen.dtype == bool else chosen)
    if absent is not None and absent.any():
        found = found.astype(float if found.dtype.kind in "iuf" else object)
        found[absent] = np.nan
    return found
