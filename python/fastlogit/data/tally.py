"""Sums by key over rows in parts. Where the keys outgrow memory, each pass takes a slab of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array, vstack

from fastlogit.common import Array

ROOM = 2**24  # Numbers in a slab. Merging needs several times as much memory.
_FEW = 2**18


class Slab(NamedTuple):
    keys: Array  # Distinct and rising.
    sums: Any  # Keys by columns, dense or sparse.
    ceiling: Any = None  # The last key, if higher ones were left for another pass.


@dataclass(frozen=True)
class Tally:
    """Pieces are merged only once they outweigh the first, so that adding takes linear time."""

    pieces: tuple[Slab, ...]

    @classmethod
    def of(cls, keys: Array, values: Any, above: Any = None) -> Tally:
        """Of the keys `above` an earlier slab's. `values` has a row for each of `keys`."""
        if above is not None:
            keys, values = keys[wanted := np.flatnonzero(keys > above)], values[wanted]
        return cls((Slab(keys, values),))

    def __add__(self, other: Tally) -> Tally:
        ceiling, more = self.pieces[0].ceiling, other.pieces
        if ceiling is not None:
            kept = (np.flatnonzero(own.keys <= ceiling) for own in more)
            more = tuple(
                Slab(own.keys[k], own.sums[k], own.ceiling)
                for own, k in zip(more, kept, strict=True)
            )
        both = Tally(self.pieces + more)
        first, *rest = (own.keys.size + own.sums.size for own in both.pieces)
        return Tally((both.slab(),)) if sum(rest) > max(min(first, ROOM // 2), _FEW) else both

    def slab(self) -> Slab:
        keys, sums, ceilings = zip(*self.pieces, strict=True)
        keys = np.concatenate(keys)
        order = np.argsort(keys)
        keys = keys[order]
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
        is_dense = all(isinstance(own, np.ndarray) for own in sums)
        stacked = np.concatenate(sums) if is_dense else vstack(list(map(csr_array, sums)), "csr")
        adding = np.ones(len(keys)), order, np.append(starts, len(keys))
        keys, total = keys[starts], csr_array(adding, (len(starts), len(keys))) @ stacked
        limits = [ceiling for ceiling in ceilings if ceiling is not None]
        if (size := keys.size + total.size) > ROOM:
            limits.append(keys[len(keys) * ROOM // size])
        if not limits:
            return Slab(keys, total)
        end = np.searchsorted(keys, min(limits), "right")
        return Slab(keys[:end].copy(), total[:end].copy(), min(limits))


def slabs(one_pass: Callable[[Any], Slab]) -> Iterator[Slab]:
    """`one_pass` takes the ceiling of the slab before."""
    yield (slab := one_pass(None))
    while slab.ceiling is not None:
        yield (slab := one_pass(slab.ceiling))
