"""Everything known of a row besides its predictors."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import entr, gammaln

from fastlogit.common import Array
from fastlogit.data.arrays import NoRows, OneClass, require, require_finite
from fastlogit.data.columns import Column
from fastlogit.data.design import take
from fastlogit.data.groups import require_labels
from fastlogit.data.labels import Classes, read_classes, read_labels, read_levels, wrong_class_count
from fastlogit.data.structures import Ordered

UNSTATED = "unstated"  # The type of whole-number weights that may count rows or weigh a sample.


class Outcome(NamedTuple):
    y: Array  # The row's share of events.
    weights: Array | None = None  # The user's weights times the trials.
    offset: Array | None = None
    trials: Array | None = None
    cluster: Array | None = None  # Whole numbers.
    classes: int = 0  # How many, if multinomial or ordinal. Then `y` holds each row's class number.
    structure: Any = None  # One of `structures.py`, unless the rows are plain.

    def take(self, rows: slice | Array) -> Outcome:
        """Some rows of sets or of absorbed levels are plain rows."""
        order = self.structure if isinstance(self.structure, Ordered) else None
        order = order and Ordered(take(order.decided, rows))
        y, weights, offset, trials, cluster = (take(values, rows) for values in self[:5])
        return Outcome(y, weights, offset, trials, cluster, self.classes, order)

    @property
    def row_weights(self) -> Array | None:
        """The user's weights alone, and zero for a row with no trials."""
        if self.trials is None or self.weights is None:
            return self.weights
        return np.asarray(self.weights / np.maximum(self.trials, 1))


class Totals(NamedTuple):
    """Sums over the rows that do not depend on the coefficients."""

    rows: int  # Those that have weight.
    copies: float  # Their weights, without the trials.
    weight: float
    events: float
    non_events: float
    fractional_weights: float  # How many weights are not whole numbers.
    repeating_weights: float  # How many are neither 0 nor 1.
    fractional_events: float  # How many rows' shares, times their weights, are not whole.
    saturated_loss: float  # Of the model with one probability a row.
    log_binomial: float  # The likelihood's constant factor.
    by_class: Any = None  # The weight of each class, if multinomial.


def read_outcome(
    event: Any,
    multinomial: bool,
    y: Column,
    weights: Column | None = None,
    trials: Column | None = None,
    offset: Column | None = None,
    cluster: Column | None = None,
    classes: Classes | None = None,
    ordinal: bool = False,
) -> tuple[Outcome, Classes]:
    beside = Outcome(
        np.zeros(0),
        None if weights is None else _weights(weights),
        None if offset is None else _finite(offset),
        cluster=None if cluster is None else _cluster_codes(cluster),
    )
    if ordinal:
        codes, classes = read_levels(_without_weightless_labels(y, beside.weights), classes)
        return beside._replace(y=codes, classes=len(classes), structure=Ordered()), classes
    if multinomial:
        codes, classes = read_classes(_without_weightless_labels(y, beside.weights), classes)
        return beside._replace(y=codes, classes=len(classes)), classes
    if trials is not None:
        return _with_trials(beside, y, trials), (0, 1)
    shares, classes = read_labels(_without_weightless_labels(y, beside.weights), event, classes)
    return Outcome(shares, *beside[1:]), classes


def _finite(column: Column) -> Array:
    require_finite(values := column.numbers(), column.name)
    return values


def _weights(column: Column) -> Array:
    weights = _finite(column)
    require(weights >= 0, weights, column.name, "has a negative value")
    if not weights.any():
        raise NoRows("weights are all zero, so no row is left to fit")
    return weights


def _cluster_codes(column: Column) -> Array:
    require_labels(column)
    return column.values if column.values.dtype.kind in "iu" else column.coded().values


def _without_weightless_labels(y: Column, weights: Array | None) -> Column:
    """A row without weight is no row, so it takes the label of one that has some."""
    if weights is None or weights.all():
        return y
    return y.take(np.where(weights, np.arange(y.rows), weights.argmax()))


def _with_trials(outcome: Outcome, y: Column, out_of: Column) -> Outcome:
    successes, trials = _finite(y), _finite(out_of)
    for name, counts in (y.name, successes), (out_of.name, trials):
        whole = (counts >= 0) & (np.abs(counts - np.rint(counts, dtype=float)) < 1e-7)
        require(whole, counts, name, "must hold counts, whole and not negative")
    require(successes <= trials, successes, y.name, "has more successes than trials")
    trials = np.rint(trials, dtype=float)
    shares = np.rint(successes, dtype=float) / np.maximum(trials, 1)
    weights = trials if outcome.weights is None else trials * outcome.weights
    return outcome._replace(y=shares, weights=weights, trials=trials)


def totals(outcome: Outcome) -> Totals:
    y, weights = outcome.y, outcome.weights
    if outcome.classes:
        by_class = np.bincount(y, weights, outcome.classes).astype(float)
        return totals(Outcome(y > 0, weights))._replace(by_class=by_class)
    if y.dtype == bool and (weights is None or weights.dtype == bool):
        rows = len(y) if weights is None else int(np.count_nonzero(weights))
        events = int(np.count_nonzero(y if weights is None else y & weights))
        return Totals(rows, rows, rows, events, rows - events, 0, 0, 0, 0.0, 0.0)
    blocks = (outcome.take(slice(start, start + 2**15)) for start in range(0, len(y), 2**15))
    sums: list[Any] = sum(map(_block_totals, blocks), np.zeros(10)).tolist()
    return Totals(int(sums[0]), *sums[1:])


def _block_totals(outcome: Outcome) -> Array:
    y, copies = outcome.y.astype(float), outcome.row_weights
    weights = np.ones(len(y)) if outcome.weights is None else outcome.weights.astype(float)
    copies = weights if copies is None else copies.astype(float, copy=False)
    saturated = constant = 0.0
    if outcome.y.dtype != bool:
        saturated = (weights * (entr(y) + entr(1 - y))).sum()
        if (n := outcome.trials) is not None:
            ways = gammaln(n + 1) - gammaln(n * y + 1) - gammaln(n * (1 - y) + 1)
            constant = (copies * ways).sum()
    events = weights * y
    sums = copies.sum(), weights.sum(), events.sum(), (weights - events).sum()
    repeating = np.count_nonzero(copies) - np.count_nonzero(copies == 1)
    counts = _fractions(copies), repeating, 0 if outcome.y.dtype == bool else _fractions(events)
    return np.array([np.count_nonzero(weights > 0), *sums, *counts, saturated, constant])


def _fractions(values: Array) -> int:
    """How many are not whole, beyond the rounding of float32."""
    return int(np.count_nonzero(np.abs(values - np.rint(values)) > np.minimum(2e-7 * values, 1e-3)))


def require_every_class(sums: Totals, classes: Classes) -> None:
    if sums.weight == 0:
        raise NoRows("trials are all zero, so no row is left to fit")
    if sums.by_class is not None and not sums.by_class.all():
        raise OneClass(f"y has no row of class {classes[sums.by_class.argmin()]!r}")
    if sums.events == 0 or sums.non_events == 0:
        raise wrong_class_count([classes[sums.events > 0]])


def weight_kind(stated: str | None, sums: Totals, has_trials: bool) -> str:
    """What weights mean, as far as their values show it."""
    if stated or sums.fractional_weights:
        return stated or "sampling"
    if not sums.repeating_weights:
        return "frequency"  # They only choose rows.
    if sums.saturated_loss and not (has_trials or sums.fractional_events):
        raise ValueError(
            "y holds proportions, and the weights look like their denominators. If so, give the "
            "counts of successes as y and pass trials= in place of weights=. If not, state "
            "weight_type='frequency' or weight_type='sampling'"
        )
    return UNSTATED
