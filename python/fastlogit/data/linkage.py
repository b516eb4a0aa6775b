"""What the graph of absorbed levels shows: which levels separate, and which are connected."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from fastlogit.common import Array
from fastlogit.data.structures import Effects

EVENT, NON_EVENT = 1, 2  # The bits of a row's state, which is 0 once it is left out.
_MOST_SWEEPS = 50  # In one direction, whose entries halve with each sweep and must add up exactly.
# Rows a level. With more, two factors hardly ever separate jointly, and the fit itself finds it.
_WELL_LINKED = 100


def separating_directions(effects: Effects, state: Array) -> Iterator[Array]:
    """Each is zero on the rows that it leaves, and at least 1 in size, towards their labels, on
    those whose `state` it sets to 0."""
    codes, size = effects.codes(), sum(effects.sizes)
    pairs = [
        (codes[a], codes[b])
        for a, b in itertools.combinations(range(len(codes)), 2)
        if len(state) < _WELL_LINKED * effects.sizes[b]
    ]
    while True:
        if (direction := _with_one_outcome(codes, size, state)).any():
            yield direction
        found = (_between_components(*pair, size, state) for pair in pairs)
        if (joint := next((d for d in found if d is not None), None)) is None:
            return
        yield joint


def _with_one_outcome(codes: list[Array], size: int, state: Array) -> Array:
    """Leaving out such a level may leave another with one outcome. The earlier one prevails."""

    def tally(rows: slice | Array) -> Array:
        by_state = sum(
            np.bincount(
                np.left_shift(own[rows], 2, dtype=np.intp) | state[rows], minlength=4 * size
            )
            for own in codes
        ).reshape(size, 4)  # type: ignore[union-attr]
        return np.asarray(by_state[:, 1:3] + by_state[:, 3:])

    counts, direction, quiet = tally(slice(None)), np.zeros(size), 0
    spans = [slice(own.min(), own.max() + 1) for own in codes]
    sweeps = zip(range(_MOST_SWEEPS, 0, -1), itertools.cycle(zip(codes, spans, strict=True)))
    for power, (own, span) in sweeps:
        signs = np.zeros(size, np.int8)
        signs[span] = (counts[span, 1] == 0).astype(np.int8) - (counts[span, 0] == 0)
        if (quiet := 0 if signs.any() else quiet + 1) == len(codes):
            break
        if not quiet:
            rows = np.flatnonzero(signs.take(own) != 0)
            counts -= tally(rows)
            state[rows] = 0
            direction += signs * 2.0**power
    return direction


def _between_components(a: Array, b: Array, size: int, state: Array) -> Array | None:
    """An event asks that its first level's effect be at least minus its second's, and a non-event
    the reverse. Only rows on a cycle of such demands can have neither met with room to spare."""
    events, others = np.flatnonzero(state & EVENT), np.flatnonzero(state & NON_EVENT)
    tails, heads = np.append(a[events], b[others]), np.append(b[events], a[others])
    height = _components(tails, heads, size, "strong").astype(float)
    # SciPy numbers each component after those that it leads to. If it did not, the fit would still
    # find these rows.
    if not ((fall := height[tails] - height[heads]).any() and fall.min() >= 0):
        return None
    state[height[a] != height[b]] = 0
    direction = np.zeros(size)
    direction[a], direction[b] = height[a], -height[b]
    return direction


def _components(tails: Array, heads: Array, size: int, connection: str = "weak") -> Array:
    graph = coo_array((np.ones(len(tails), bool), (tails, heads)), (size, size))
    return np.asarray(connected_components(graph, connection=connection)[1])


class Link(NamedTuple):
    """Within a component, adding to one factor's effects and taking from the other's changes no
    row. The arrays are by level, with -1 for one without rows."""

    factor: slice
    earlier: slice
    components: Array
    earlier_components: Array

    @property
    def size(self) -> int:
        return int(self.components.max(initial=-1)) + 1

    def shifted(self, effects: Array, by_component: Array) -> None:
        amounts = np.append(by_component, 0)
        effects[self.factor] -= amounts[self.components]
        effects[self.earlier] += amounts[self.earlier_components]


def links(effects: Effects, used: Array | None) -> tuple[list[Link], Array]:
    """For each factor after the user's first, that with the earlier factor which splits it most.
    Also says which levels have a row in use."""
    edges = np.cumsum([0, *effects.sizes]).tolist()
    spans = [slice(*edges[k : k + 2]) for k in range(len(effects.sizes))]
    codes = effects.codes() if used is None else [own[used] for own in effects.codes()]
    present = np.full(edges[-1], used is None)
    for own in () if used is None else codes:
        present[own] = True

    def link(later: int, earlier: int) -> Link:
        large, small = sorted([later, earlier])
        found = _linked(codes[large], codes[small], spans[large], spans[small], present)
        return Link(spans[later], spans[earlier], found[spans[later]], found[spans[earlier]])

    order = np.argsort(effects.given).tolist()
    return [
        max((link(later, earlier) for earlier in order[:k]), key=lambda found: found.size)
        for k, later in enumerate(order)
        if k
    ], present


def _linked(a: Array, b: Array, of_a: slice, of_b: slice, present: Array) -> Array:
    """The components of both factors' levels. Each level of `a` stands for one level of `b` that
    it meets. Mostly a few of the rows join all those of `b`, and then the rest need no look."""
    size, fewer = len(present), of_b.stop - of_b.start
    numbers, stand_in = np.full(size, -1, np.int32), np.arange(size, dtype=np.int32)
    for rows in [slice(25 * fewer + 50_000)] * (len(a) > 50 * fewer + 100_000) + [slice(None)]:
        stand_in[a[rows]] = b[rows]
        found = _components(stand_in[a[rows]], b[rows], size)
        if len(np.unique(found[of_b][present[of_b]])) < 2:
            found[:] = 0
            break
    levels = np.concatenate([span.start + np.flatnonzero(present[span]) for span in (of_a, of_b)])
    found = found[stand_in[levels]]
    numbers[levels] = (np.cumsum(np.bincount(found) > 0) - 1)[found]
    return numbers
