"""Everything known of a row besides its predictors."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import entr, gammaln

from fastlogit.common import Array, check_choice
from fastlogit.data.arrays import NoRows, require, require_finite
from fastlogit.data.columns import Categories, Column, as_categories, require_complete
from fastlogit.data.design import take
from fastlogit.data.labels import Classes, read_classes, read_labels, wrong_class_count
from fastlogit.data.table import numbers_of


class Outcome(NamedTuple):
    y: Array  # The row's share of events.
    weights: Array | None = None  # The user's weights times the trials.
    offset: Array | None = None
    trials: Array | None = None
    cluster: Array | None = None  # Whole numbers.
    classes: int = 0  # How many, if multinomial. Then `y` holds each row's class number.

    def take(self, rows: slice | Array) -> Outcome:
        weights, offset, trials, cluster = (take(values, rows) for values in self[1:-1])
        return Outcome(self.y[rows], weights, offset, trials, cluster, self.classes)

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
    fractional_weights: int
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
) -> tuple[Outcome, Classes]:
    beside = Outcome(
        np.zeros(0),
        None if weights is None else _weights(weights),
        None if offset is None else _finite(offset, "offset"),
        cluster=None if cluster is None else _cluster_codes(cluster),
    )
    if multinomial:
        for name, value in ("event", event), ("trials", trials), ("offset", offset):
            if value is not None:
                raise ValueError(f"{name} does not apply with multinomial=True")
        codes, classes = read_classes(_without_weightless_labels(y, beside.weights), classes)
        return beside._replace(y=codes, classes=len(classes)), classes
    if trials is not None:
        if event is not None:
            raise ValueError("event does not apply with trials: y counts the events")
        return _with_trials(beside, _finite(y, "y"), _finite(trials, "trials")), (0, 1)
    shares, classes = read_labels(_without_weightless_labels(y, beside.weights), event, classes)
    return Outcome(shares, *beside[1:]), classes


def _finite(column: Column, name: str) -> Array:
    values = numbers_of(column, name)
    require_finite(values, name)
    return values


def _weights(column: Column) -> Array:
    weights = _finite(column, "weights")
    require(weights >= 0, weights, "weights", "has a negative value")
    if not weights.any():
        raise NoRows("weights are all zero, so no row is left to fit")
    return weights


def _cluster_codes(column: Column) -> Array:
    require_complete(column, "cluster")
    is_whole = isinstance(column, np.ndarray) and column.dtype.kind in "iu"
    return column if is_whole else as_categories(column, "cluster").codes  # type: ignore[return-value]


def _without_weightless_labels(y: Column, weights: Array | None) -> Column:
    """A row without weight is no row, so it takes the label of one that has some."""
    if weights is None or weights.all():
        return y
    values = y.codes if isinstance(y, Categories) else y
    values = np.where(weights, values, values[weights.argmax()])
    return y._replace(codes=values) if isinstance(y, Categories) else values


def _with_trials(outcome: Outcome, successes: Array, trials: Array) -> Outcome:
    for name, counts in ("y", successes), ("trials", trials):
        whole = (counts >= 0) & (np.abs(counts - np.rint(counts, dtype=float)) < 1e-7)
        require(whole, counts, name, "must hold counts, whole and not negative")
    require(successes <= trials, successes, "y", "has more successes than trials")
    trials = np.rint(trials, dtype=float)
    shares = np.rint(successes, dtype=float) / np.maximum(trials, 1)
    weights = trials if outcome.weights is None else trials * outcome.weights
    return outcome._replace(y=shares, weights=weights, trials=trials)


def totals(outcome: Outcome) -> Totals:
    y, weights = outcome.y, outcome.weights
    if outcome.classes:
        by_class = np.bincount(y, weights, outcome.classes).astype(float)
        return totals(Outcome(y > 0, weights))._replace(by_class=by_class)
    if weights is None and y.dtype == bool:
        rows, events = len(y), int(np.count_nonzero(y))
        return Totals(rows, rows, rows, events, rows - events, 0, 0.0, 0.0)
    blocks = (outcome.take(slice(start, start + 2**15)) for start in range(0, len(y), 2**15))
    sums: list[Any] = sum(map(_block_totals, blocks), np.zeros(8)).tolist()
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
    fractional = np.count_nonzero(copies != np.rint(copies))
    sums = copies.sum(), weights.sum(), events.sum(), (weights - events).sum()
    return np.array([np.count_nonzero(weights > 0), *sums, fractional, saturated, constant])


def require_every_class(sums: Totals, classes: Classes) -> None:
    if sums.weight == 0:
        raise ValueError("trials are all zero, so no row is left to fit")
    if sums.events == 0 or sums.non_events == 0:
        raise wrong_class_count([classes[sums.events > 0]])
    if sums.by_class is not None and not sums.by_class.all():
        raise ValueError(f"y has no row of class {classes[sums.by_class.argmin()]!r}")


def weight_kind(stated: str | None, weighted: bool, sums: Totals) -> str | None:
    check_choice("weight_type", stated, (None, "frequency", "sampling"))
    if not weighted:
        return None
    return stated or ("sampling" if sums.fractional_weights else "frequency")
