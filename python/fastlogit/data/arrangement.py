"""Rows in the order that sets and absorbed factors need. Those that can tell nothing stay, without
weight. Unless the rows come sorted, this copies them."""

import zlib
from typing import Any

import numpy as np

from fastlogit.common import Array, listing
from fastlogit.data.arrays import BadRow
from fastlogit.data.columns import Column
from fastlogit.data.fingerprint import Trace
from fastlogit.data.groups import Groups, of_option
from fastlogit.data.linkage import EVENT, NON_EVENT, separating_directions
from fastlogit.data.structures import Effects, Sets
lazy from fastlogit.data.dataset import Dataset

MOST_DRAWS = 20_000_000  # A set's rows times its rarer outcome's count. Each takes 16 bytes.


def require_one_weight_a_set(weights: Column, sets: Column) -> None:
    """Before any row is left out, since one of weight 0 would otherwise just leave its set."""
    values, absent = weights.numbers(), sets.absent()
    rows = np.flatnonzero(~np.isnan(values) & (True if absent is None else ~absent))
    codes, labels = Groups.of(sets.take(rows))
    one = np.zeros(len(labels))
    one[codes[::-1]] = values[rows[::-1]]
    if (differs := one[codes] != values[rows]).any():
        label = listing(labels[codes[differs]][:1])
        fault = f"a weight belongs to a whole set, but {weights.name} varies within set {label}, in"
        raise BadRow(fault, rows[differs.argmax()])


def in_sets(data: Dataset) -> Dataset:
    groups = data.groups["conditional"]
    if data.outcome.y.dtype != bool:
        raise ValueError("conditional= needs a response of two labels, not proportions")
    checksum = zlib.crc32(groups.codes.data)
    data, starts = _sorted(data, groups)
    sets, outcome = Sets(starts), data.outcome
    rows, events = np.diff(starts), np.add.reduceat(outcome.y, starts[:-1], dtype=np.intp)
    rarer = np.minimum(events, rows - events)
    if (work := rows * rarer).max() > MOST_DRAWS:
        k = work.argmax()
        raise ValueError(
            f"set {listing(groups.labels[k : k + 1])} has {rows[k]:,} rows and {rarer[k]:,} of its "
            f"rarer outcome, and the limit on their product is {MOST_DRAWS:,}. Sets so large need "
            "no conditioning: use absorb="
        )
    clusters = [outcome.cluster, *(g.codes for g in of_option("cluster", data.groups))]
    for codes in (*clusters, *(g.codes for g in of_option("strata", data.groups))):
        if codes is not None and (split := sets.of_rows(codes[starts[:-1]]) != codes).any():
            label = listing(groups.labels[data.groups["conditional"].codes[split][:1]])
            raise ValueError(
                f"a cluster or a stratum must hold whole sets, but set {label} is split"
            )
    present = True if outcome.weights is None else outcome.weights[starts[:-1]] > 0
    used, idle = (rarer > 0) & present, (rarer == 0) & present
    if not used.any():
        raise ValueError("no set has both outcomes, so the conditional likelihood is empty")
    counts = {"sets": used.sum(), "sets left out": idle.sum(), "rows left out": rows[idle].sum()}
    data = data._replace(outcome=outcome._replace(structure=sets))
    data = only(data, sets.of_rows(used) if idle.any() else None, counts)
    return data._replace(
        trace=Trace.of(data.outcome, whole=True)._replace(checksum=checksum, of_sets=True)
    )


def with_effects(data: Dataset) -> Dataset:
    factors = of_option("absorb", data.groups)
    given = sorted(range(len(factors)), key=lambda k: -len(factors[k].labels))
    data, starts = _sorted(data, factors[given[0]])
    factors = [of_option("absorb", data.groups)[k] for k in given]
    sizes = tuple(len(groups.labels) for groups in factors)
    later = tuple(groups.codes + sum(sizes[1 : k + 1]) for k, groups in enumerate(factors[1:]))
    effects, outcome = Effects(starts, later, sizes, tuple(given)), data.outcome
    state = (outcome.y > 0) * np.uint8(EVENT) | (outcome.y < 1) * np.uint8(NON_EVENT)
    if outcome.weights is not None:
        state *= outcome.weights > 0
    effects = effects._replace(separating=tuple(separating_directions(effects, state)))
    return without_separated(data._replace(outcome=outcome._replace(structure=effects)), state > 0)


def without_separated(data: Dataset, used: Array) -> Dataset:
    weights = data.outcome.weights
    if not used.any():
        raise ValueError(
            "the absorbed factors predict every row perfectly, so no row is left to fit. Each "
            "level needs rows of both outcomes"
        )
    lost = (len(used) if weights is None else np.count_nonzero(weights)) - np.count_nonzero(used)
    counts = {"rows left out": data.counts.get("rows left out", 0) + lost}
    return only(data, used if lost else None, counts)


def only(data: Dataset, used: Array | None, counts: dict[str, Any]) -> Dataset:
    outcome = data.outcome
    if used is not None:
        outcome = outcome._replace(
            weights=used if outcome.weights is None else outcome.weights * used
        )
    return data._replace(outcome=outcome, counts={name: int(n) for name, n in counts.items()})


def _sorted(data: Dataset, groups: Groups) -> tuple[Dataset, Array]:
    order, starts = groups.arrangement()
    return data if order is None else data.take(order), starts
