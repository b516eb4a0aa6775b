"""How an expression learns a mean or a knot from rows in parts.

Its code asks for totals as if it had all the rows. The first that is not yet known ends the reading
of a part, with that part's share of it. After a pass the total is known, and the code runs again.
"""

import math
import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.data.tally import Slab, Tally, slabs

_BINS = 2**16


class Request(NamedTuple):
    share: Any
    combine: Callable[[Any, Any], Any]
    finish: Callable[[Any], Any]

    def merged(self, other: Request) -> Request:
        return self._replace(share=self.combine(self.share, other.share))


class Unlearned(Exception):
    def __init__(self, requests: dict[str, Request]) -> None:
        self.requests = requests  # By expression.


class Lessons(NamedTuple):
    totals: Mapping[str, tuple[Any, ...]] = {}  # For each expression, in the order asked.
    # Those learned from all the rows, if they showed that some rows must be left out.
    earlier: Lessons | None = None

    def after(self, requests: dict[str, Request]) -> Lessons:
        new = {
            text: (*self.totals.get(text, ()), r.finish(r.share)) for text, r in requests.items()
        }
        return self._replace(totals={**self.totals, **new})


class Moments(NamedTuple):
    rows: int
    mean: float
    squares: float  # About the mean.
    low: float
    high: float

    @classmethod
    def of(cls, x: Array) -> Moments:
        if not len(x):
            return cls(0, 0.0, 0.0, math.inf, -math.inf)
        return cls(len(x), mean := x.mean(), np.square(x - mean).sum(), x.min(), x.max())

    def merged(self, other: Moments) -> Moments:
        rows, apart = self.rows + other.rows, other.mean - self.mean
        share = other.rows / max(rows, 1)
        squares = self.squares + other.squares + apart * apart * self.rows * share
        return Moments(
            rows,
            self.mean + apart * share,
            squares,
            min(self.low, other.low),
            max(self.high, other.high),
        )

    def variance(self, ddof: float, centre: float | None = None) -> float:
        apart = 0 if centre is None else self.mean - centre
        return np.divide(self.squares + self.rows * apart * apart, max(self.rows - ddof, 0))


class Learner:
    """For one expression. Without lessons, the rows at hand are all there are."""

    def __init__(self, text: str, lessons: Lessons | None) -> None:
        self._text, self.in_parts = text, lessons is not None
        self._known = list(reversed(lessons.totals.get(text, ()))) if lessons else []

    def total(
        self,
        share: Callable[[], Any],
        combine: Callable[[Any, Any], Any] = operator.add,
        finish: Callable[[Any], Any] = lambda total: total,
    ) -> Any:
        """What `finish` makes of the total is sent to every part, so it should be small."""
        if self._known:
            return self._known.pop()
        if self.in_parts:
            raise Unlearned({self._text: Request(share(), combine, finish)})
        return finish(share())

    def moments(self, x: Array) -> Moments:
        return self.total(lambda: Moments.of(x[np.isfinite(x)]), Moments.merged)

    def quantiles(
        self, x: Array, shares: Any, low: float, high: float, distinct: bool = False
    ) -> Array:
        """As NumPy's, exactly, of the values from `low` to `high`. A histogram finds the bins
        that hold them, and only those are sorted."""
        x, bins = x[(low <= x) & (x <= high)], partial(_bins, low, high)
        counts: Any
        if distinct:
            counting = partial(_counted, bins)
            counts = sum(s.sums for s in slabs(lambda above: self._slab(x, above, counting)))
        else:
            counts = self.total(lambda: np.bincount(bins(x), minlength=_BINS))
        if not counts.sum():
            raise ValueError("no value lies between its bounds")
        places = np.asarray(shares, float) * (counts.sum() - 1)
        ranks = np.stack([np.floor(places), np.ceil(places)])
        wanted = np.zeros(_BINS, bool)
        wanted[holding := np.searchsorted(counts.cumsum(), ranks, "right")] = True
        ranks -= (counts * ~wanted).cumsum()[holding]
        found, x = np.zeros(ranks.shape), x[wanted[bins(x)]]
        picking = partial(_picked, ranks, distinct)
        for slab in slabs(lambda above: self._slab(x, above, picking)):
            found += slab.keys
            ranks -= slab.sums
        a, b, weight = *found, places % 1
        return np.where(weight < 0.5, a + (b - a) * weight, b - (b - a) * (1 - weight))

    def _slab(self, x: Array, above: Any, digest: Callable[[Slab], Slab]) -> Slab:
        def share() -> Tally:
            values, counts = np.unique(x, return_counts=True)
            return Tally.of(values, counts[:, None], above)

        return self.total(share, finish=lambda tally: digest(tally.slab()))


def _bins(low: float, high: float, x: Array) -> Array:
    return ((x - low) / (high - low or 1) * (_BINS - 1)).astype(np.intp)


def _counted(bins: Callable[[Array], Array], slab: Slab) -> Slab:
    return Slab(np.zeros(0), np.bincount(bins(slab.keys), minlength=_BINS), slab.ceiling)


def _picked(ranks: Array, distinct: bool, slab: Slab) -> Slab:
    """The values at the ranks that lie in this slab, zero for the rest, and how many it holds."""
    ends = np.append(0, np.cumsum(np.ones(len(slab.keys)) if distinct else slab.sums[:, 0]))
    return Slab(np.pad(slab.keys, 1)[np.searchsorted(ends, ranks, "right")], ends[-1], slab.ceiling)
