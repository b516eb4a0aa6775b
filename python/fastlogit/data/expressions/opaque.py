"""Whatever a tree cannot hold, such as a user's function or a pandas method, run as Python."""

import copy
import importlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from formulaic.transforms import TRANSFORMS
lazy from formulaic.utils import cast
lazy from formulaic.utils.layered_mapping import LayeredMapping
lazy from formulaic.utils.stateful_transforms import stateful_eval

from fastlogit.common import Array
from fastlogit.data.arrays import either
from fastlogit.data.columns import Column, Declared
from fastlogit.data.expressions.functions import floats
from fastlogit.data.expressions.tree import Columns, Node
from fastlogit.data.kinds import CODES, NARROW, Kind
from fastlogit.data.libraries import read_as_stored, read_column, with_gaps


@dataclass(frozen=True)
class Opaque(Node):
    text: str  # As the formula has it.
    code: str  # With a name in the place of each input.
    names: tuple[str, ...]
    kinds: tuple[Kind | None, ...]  # In which the code first saw each input.
    context: dict[str, Any]
    modules: dict[str, str]  # By name, since they do not pickle.
    state: dict[str, Any]  # What formulaic's transforms within the code learned.
    inputs: tuple[Node, ...]
    sees_missing: bool = False

    @property
    def learned(self) -> bool:  # type: ignore[override]
        return any(self.state.values())

    def compute(self, values: Sequence[Any]) -> Column | Columns:
        return self.read(self.run(values, copy.deepcopy(self.state)), values)

    def run(self, values: Sequence[Any], state: dict[str, Any]) -> Any:
        """On the rows that have every input: a comparison would turn a missing value into "no"."""
        if (absent := self._absent(values)) is not None:
            values = _taken(values, ~absent)
        data = dict(
            zip(self.names, map(self._pandas, values, self.kinds, strict=True), strict=True)
        )
        modules = {name: importlib.import_module(path) for name, path in self.modules.items()}
        scope = LayeredMapping(
            LayeredMapping(data, name="data"), self.context, modules, {"C": _unmarked}, TRANSFORMS
        )
        try:
            return stateful_eval(self.code, scope, None, state, None)
        except Exception as error:
            raise ValueError(f"cannot evaluate {self.text!r}: {error}") from error

    def is_per_row(self, result: Any, values: Sequence[Any]) -> bool:
        """False of one value, or of a list of them that is not as long as the columns."""
        if not any(isinstance(value, Column) for value in values):
            return False
        absent, result = self._absent(values), getattr(result, "__wrapped__", result)
        rows = _rows(values) - (0 if absent is None else absent.sum())
        if pd.api.types.is_scalar(result) or getattr(result, "ndim", None) == 0:
            return False
        listed = isinstance(result, (list, tuple)) or getattr(result, "ndim", None) == 1
        return not listed or len(result) == rows

    def read(self, result: Any, values: Sequence[Any]) -> Column | Columns:
        """What `run` gave, as columns with every row."""
        rows, absent = _rows(values), self._absent(values)
        notes = getattr(result, "__formulaic_metadata__", None)
        reader: Any = read_column if any(self.kinds) else read_as_stored

        def column(found: Any) -> Column:
            present = rows if absent is None else rows - int(absent.sum())
            read: Column = reader(getattr(found, "__wrapped__", found), repr(self.text), present)
            if absent is None:
                return read
            if not present:
                return Column(read.name, np.full(rows, np.nan))
            spread = read.take(np.maximum(np.cumsum(~absent) - 1, 0))
            return with_gaps(spread, either(absent, spread.gaps))

        found = cast.as_columns(result)
        if isinstance(found := getattr(found, "__wrapped__", found), Mapping):
            by_field = {k: column(v) for k, v in found.items() if not str(k).startswith("__")}
            if notes is None:
                return Columns(by_field)
            spare = notes.drop_field if notes.spans_intercept else None
            return Columns(by_field, spare, notes.get_format())
        if notes and notes.kind.value == "categorical":
            return column(found).coded()._replace(declared=Declared.CATEGORICAL)
        return column(found)

    def slope(self, values: Sequence[Any], slopes: Sequence[Any]) -> Any:
        """By differences, since the code is unknown. Where two sizes of step disagree it jumps."""
        value = self.compute(values)
        here = list(value.by_field.values()) if isinstance(value, Columns) else [value]
        if any(c.levels is not None or c.values.dtype.kind not in "iuf" for c in here):
            return None
        total = sum(
            self._partial(values, k, np.array([floats(column) for column in here])) * slope
            for k, slope in enumerate(slopes)
            if slope is not None
        )
        if not np.any(total):
            return None
        return list(total) if isinstance(value, Columns) else total[0]  # type: ignore[arg-type, index]

    def _partial(self, values: Sequence[Any], k: int, here: Array) -> Array:
        x = floats(values[k])
        sizes = np.where(x == 0, np.inf, np.abs(x)).clip(max=np.nanstd(x) or np.inf)
        unit = np.where(np.isfinite(sizes), np.maximum(sizes, 1e-6 * np.abs(x)), 1.0)
        unit = unit if np.nanmin(x) > 0 else np.full_like(x, np.nanmax(unit))

        def secant(step: Array) -> Array:
            """The code may refuse a value beyond the column's range, or any but its own."""
            for to in x + step, (x + step).clip(np.nanmin(x), np.nanmax(x)):
                with suppress(ValueError):
                    moved = self.compute([*values[:k], Column("", to), *values[k + 1 :]])
                    there = moved.by_field.values() if isinstance(moved, Columns) else [moved]
                    return np.asarray((np.array(list(map(floats, there))) - here) / (to - x))
            return np.full(here.shape, np.nan)

        found = []
        for step in 1e-5 * unit, 2e-5 * unit:
            up, down = secant(step), secant(-step)
            found.append(
                np.where(np.isnan(up), down, np.where(np.isnan(down), up, (up + down) / 2))
            )
        apart = np.abs(found[0] - found[1]) > 1e-2 * np.abs(found[0]) + 1e-7 * np.abs(here) / unit
        # A kink near a row makes the two differ too, but by no more than the slopes around it.
        jumps = apart & np.isclose(found[0], 2 * found[1], rtol=1e-2, atol=0)
        return np.where(jumps, np.nan, found[0])

    def is_row_by_row(self, values: Sequence[Any], whole: Column | Columns) -> bool:
        """Whether some rows, shuffled, and the two extreme ones alone, get the values that they got
        among all the rows. A mean or a rank shows in the first, and a cap in the others."""
        first = next(iter(whole.by_field.values())) if isinstance(whole, Columns) else whole
        some = np.random.default_rng(0).choice(first.rows, min(-(-first.rows // 2), 200), False)
        sizes = first.values
        if sizes.dtype.kind == "f":
            sizes = np.where(np.isnan(sizes), np.nanmean(sizes[some]), sizes)
        try:
            return all(
                _same(self.compute(_taken(values, rows)), whole.take(rows))
                for rows in (some, sizes.argmin(keepdims=True), sizes.argmax(keepdims=True))
            )
        except ValueError:
            return False

    def _absent(self, values: Sequence[Any]) -> Array | None:
        masks = (value.absent() for value in values if isinstance(value, Column))
        return None if self.sees_missing else either(*masks)

    def _pandas(self, value: Any, kind: Kind | None) -> Any:
        """In the type that the code saw at the fit, with integers widened so that none wraps."""
        if not isinstance(value, Column):
            return value
        if kind and kind.type in NARROW:
            return pd.Series(value.numbers().astype(kind.type))
        kind = kind or Kind.of(value, with_levels=True)
        if kind.declared:
            return self._categorical(value, kind)
        if kind.python_dates and ".dt." not in self.code:
            return pd.Series(value.values.astype(kind.type).astype(object))
        if value.is_time:
            series = pd.Series(value.values.astype(kind.type))
            return series.dt.tz_localize("UTC").dt.tz_convert(kind.zone) if kind.zone else series
        if value.levels is not None:
            return pd.Series(value.labels())
        numbers = value.numbers()
        if kind.type == "b1" and ((numbers == 0) | (numbers == 1)).all():
            return pd.Series(numbers == 1)
        whole = numbers.dtype.kind != "f" or ((numbers % 1 == 0) & (abs(numbers) < 2**63)).all()
        return pd.Series(numbers.astype(np.int64 if kind.type[0] in "iu" and whole else float))

    def _categorical(self, value: Column, kind: Kind) -> Any:
        if kind.type == CODES:
            value = with_gaps(value.coded(), value.absent())
        known = dict.fromkeys(kind.levels or ())
        if kind.declared == Declared.ORDERED or ".cat." in self.code:
            value.require_among(known)  # Another level would have no rank, or no code.
        levels = [*known, *(level for level in value.used() if level not in known)]
        ordered = kind.declared >= Declared.LISTED
        return pd.Series(pd.Categorical.from_codes(value.recoded(levels).values, levels, ordered))


def _unmarked(data: Any, *options: Any, **named: Any) -> Any:
    """Stands in for formulaic's `C`, which would make dense dummies."""
    return data


def _rows(values: Sequence[Any]) -> int:
    if not (columns := [value for value in values if isinstance(value, Column)]):
        raise ValueError("a term takes its values from context=, and none from these rows")
    return columns[0].rows


def _taken(values: Sequence[Any], rows: Array) -> list[Any]:
    return [value.take(rows) if isinstance(value, Column) else value for value in values]


def _same(found: Any, expected: Any) -> bool:
    if isinstance(found, Columns) or isinstance(expected, Columns):
        fields = [getattr(value, "by_field", {}) for value in (found, expected)]
        return list(fields[0]) == list(fields[1]) and all(
            _same(column, fields[1][field]) for field, column in fields[0].items()
        )
    if any(column.levels is not None or column.is_time for column in (found, expected)):
        a, b = found.labels(), expected.labels()
        return bool(((a == b) | (pd.isna(a) & pd.isna(b))).all())
    a, b = found.numbers(), expected.numbers()
    # A matrix product may round otherwise for another number of rows.
    rounding = 1e-5 if b.dtype == np.float32 else 1e-11
    size = np.abs(b[np.isfinite(b)], dtype=float).max(initial=0)
    return bool(np.allclose(a, b, rtol=rounding, atol=rounding * size, equal_nan=True))
