"""The units whose totals vary in a sandwich: sets, clusters, and a survey's units and strata."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from fastlogit.common import Array
from fastlogit.data.columns import Column
from fastlogit.data.dataset import Dataset
from fastlogit.data.groups import Groups, Levels, combined, labelled_rows, require_labels
from fastlogit.data.keys import combined_keys, label_keys, mixed
from fastlogit.data.survey import require_two_units
from fastlogit.data.tally import Tally, slabs
from fastlogit.inference import meat
from fastlogit.model.evaluator import Part
from fastlogit.model.family import Scores
from fastlogit.parts.evaluator import Parts

# Groupings, by the options whose labels make them. With none, a unit is a row or a set.
type Grouping = tuple[str, ...]
CLUSTER, SECOND, BOTH = ("cluster",), ("cluster 2",), ("cluster", "cluster 2")
STRATUM, SAMPLING_UNIT = ("strata",), ("strata", "cluster")


class Squares(NamedTuple):
    meat: Array  # The sum of the squares of each unit's total.
    units: int  # That have weight.
    left: int  # That still have some, once the separated rows have lost theirs.
    total: Callable[[Callable[[Part, Array], Any]], Any]  # Of a function of rows and their units.


class InMemory:
    def __init__(self, data: Dataset, part: Part, coef: Array, sampling: bool) -> None:
        self._data, self._part, self._sampling = data, part, sampling
        self._scores = part.family.scores(part, coef)

    def units_by_stratum(self) -> Array:
        return np.bincount(self._data.survey.strata)  # type: ignore[union-attr]

    def squares(self, grouping: Grouping, by_stratum: Array | None = None) -> Squares:
        """`by_stratum` multiplies each square."""
        scores, groups = self._scores, self._groups(grouping)
        if not grouping:
            scores = _of_one_copy(scores, self._data, self._sampling)
        elif by_stratum is not None:
            scores = _scaled(scores, np.sqrt(by_stratum)[self._groups(STRATUM)])
        part = scores[0].part
        units, left = (_count(groups, own.outcome.weights) for own in (self._data, part))
        return Squares(meat.of_groups(scores, groups), units, left, lambda f: f(part, groups))

    def _groups(self, grouping: Grouping) -> Array:
        data = self._data
        if not grouping:
            return self._part.family.units(self._part)
        if data.survey:
            return (
                data.survey.strata[data.survey.units] if grouping == STRATUM else data.survey.units
            )
        return combined(
            [
                _numbered(data.outcome.cluster) if own == "cluster" else data.groups[own].codes
                for own in grouping
            ]
        )


class InParts:
    """A unit may span parts, so it is known by a key of its labels."""

    def __init__(self, data: Dataset, rows: Parts, coef: Array, sampling: bool) -> None:
        self._rows, self._coef, self._sampling = rows, coef, sampling
        self._given, self._strata = data.labels, Levels(np.zeros(0), np.zeros(0))

    def units_by_stratum(self) -> Array:
        """From every row given, since one that is left out still keeps its unit in the design."""
        chunks = self._rows.chunks
        rows = chunks.of_labels(_rows_by_stratum)
        self._strata = strata = Levels(np.fromiter(rows, object), np.array(list(rows.values())))
        sizes = strata.numbers
        if "cluster" in self._given:
            passes = slabs(
                lambda above: chunks.of_labels(partial(_strata_of_units, strata, above)).slab()
            )
            places = ((slab.sums[:, 0] / slab.sums[:, 1]).astype(np.intp) for slab in passes)
            sizes = sum(np.bincount(own, minlength=len(strata)) for own in places)  # type: ignore[assignment]
        require_two_units(sizes, strata.labels, self._given["strata"].name)
        return sizes

    def squares(self, grouping: Grouping, by_stratum: Array | None = None) -> Squares:
        rows, coef, sampling, strata = self._rows, self._coef, self._sampling, self._strata
        of_rows = not grouping or grouping[-1] not in self._given

        def scores(part: Part, data: Dataset) -> list[Scores]:
            found = part.family.scores(part, coef)
            if by_stratum is None:
                return found if grouping else _of_one_copy(found, data, sampling)
            places = strata.of_rows(Groups.of(data.labels["strata"]), "strata")
            return _scaled(found, np.sqrt(by_stratum)[places])

        def keys(part: Part, data: Dataset) -> Array:
            if of_rows:
                return mixed(np.arange(data.design.rows), part.product(coef).view(np.uint64))
            return _keys([data.labels[name] for name in grouping])

        def alone(part: Part, data: Dataset) -> Any:
            return meat.of_groups(scores(part, data), np.arange(data.design.rows)), _weighty(
                part, data
            ).sum(axis=0)

        def tally(above: Any, part: Part, data: Dataset) -> Tally:
            distinct, groups = np.unique(keys(part, data), return_inverse=True)
            counts = np.column_stack([np.bincount(groups, own) for own in _weighty(part, data).T])
            totals = meat.group_totals(scores(part, data), groups)
            is_dense = isinstance(totals, np.ndarray)
            return Tally.of(
                distinct,
                np.hstack([counts, totals])
                if is_dense
                else hstack([csr_array(counts), totals], "csr"),
                above,
            )

        if of_rows:
            found, counts = rows.with_data(alone)
        else:
            found, counts = 0, 0
            for _, sums, _ in slabs(lambda above: rows.with_data(partial(tally, above)).slab()):
                square = sums[:, 2:].T @ sums[:, 2:]
                found += square if isinstance(square, np.ndarray) else square.toarray()
                counts += (sums[:, :2] > 0).sum(axis=0)
        return Squares(
            found,
            int(counts[0]),
            int(counts[1]),
            lambda f: rows.with_data(lambda part, data: f(part, keys(part, data))),
        )


def _keys(columns: list[Column]) -> Array:
    for column in columns:
        require_labels(column)
    return combined_keys(map(label_keys, columns))


def _labelled(columns: dict[str, Column]) -> dict[str, Column]:
    rows = labelled_rows(list(columns.values()))
    return {name: own.take(rows) for name, own in columns.items()}


def _rows_by_stratum(columns: dict[str, Column]) -> Counter[Any]:
    codes, labels = Groups.of(_labelled(columns)["strata"])
    return Counter(dict(zip(labels.tolist(), np.bincount(codes).tolist(), strict=True)))


def _strata_of_units(strata: Levels, above: Any, columns: dict[str, Column]) -> Tally:
    """A unit's stratum is the mean of its rows'."""
    columns = _labelled(columns)
    places = strata.of_rows(Groups.of(columns["strata"]), "strata")
    return Tally.of(
        _keys(list(columns.values())), np.column_stack([places, np.ones(len(places))]), above
    )


def _weighty(part: Part, data: Dataset) -> Array:
    """Rows by 2: whether each had weight, and whether it still has."""
    given = data.outcome.weights
    return np.column_stack(np.broadcast_arrays(given is None or given > 0, part.weights > 0))


def _scaled(scores: list[Scores], factors: Array) -> list[Scores]:
    return [own._replace(residuals=own.residuals * factors) for own in scores]


def _of_one_copy(scores: list[Scores], data: Dataset, sampling: bool) -> list[Scores]:
    """A frequency weight is so many observations, whose squares add up."""
    if (copies := data.outcome.row_weights) is None or sampling:
        return scores
    return _scaled(scores, 1 / np.sqrt(np.where(copies > 0, copies, 1.0)))


def _numbered(groups: Any) -> Array:
    """Below the count of rows."""
    if groups.min() < 0 or groups.max() >= len(groups):
        return np.unique(groups, return_inverse=True)[1]
    return np.asarray(groups)


def _count(groups: Array, weights: Array | None) -> int:
    return int(np.count_nonzero(np.bincount(groups.astype(np.intp, copy=False), weights)))
