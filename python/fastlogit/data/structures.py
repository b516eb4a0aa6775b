"""How the outcomes of the ordinal, conditional and absorbed models hang together."""

from typing import NamedTuple

import numpy as np

from fastlogit.common import Array


class Ordered(NamedTuple):
    """Cut k lies below level k. A row's level is above one cut and below the next."""

    # In a limit fit, bits 1 and 2 say that the lower or the upper of those is certain.
    decided: Array | None = None
    model: str = "ordinal"

    def cuts(self, y: Array, levels: int) -> Array:
        """Rows by 2: the lower and the upper cut, or 0 for none."""
        cuts = (y[:, None].astype(np.int32) + np.array([0, 1], np.int32)) % levels
        return cuts if self.decided is None else cuts * (self.decided[:, None] & [1, 2] == 0)


class Sets(NamedTuple):
    """Set k has the rows from starts[k] up to starts[k + 1]."""

    starts: Array
    model: str = "conditional"

    def of_rows(self, by_set: Array) -> Array:
        return by_set.repeat(np.diff(self.starts))

    def reduced(self, how: np.ufunc, by_row: Array) -> Array:
        return how.reduceat(by_row, self.starts[:-1])


class Effects(NamedTuple):
    """Absorbed factors. The rows are sorted by the first, which has the most levels, and its levels
    are sets. The later ones' levels are numbered as one, from zero."""

    starts: Array
    later: tuple[Array, ...]
    sizes: tuple[int, ...]  # Each factor's count of levels.
    given: tuple[int, ...]  # Each factor's place in the user's list.
    # Directions of the effects along which rows were found to be separated, and so left out.
    separating: tuple[Array, ...] = ()
    model: str = "absorbed"

    @property
    def later_levels(self) -> int:
        return sum(self.sizes[1:])

    def codes(self) -> list[Array]:
        """For each factor, the position of each row's level among all the effects."""
        first = Sets(self.starts).of_rows(np.arange(self.sizes[0], dtype=np.int32))
        return [first, *(codes + self.sizes[0] for codes in self.later)]

    def product(self, effects: Array) -> Array:
        """Each row's sum of its effects."""
        total = Sets(self.starts).of_rows(effects[: self.sizes[0]])
        for codes in self.later:
            total += effects[self.sizes[0] :].take(codes)
        return total

    def transposed(self, values: Array) -> Array:
        """Each level's sum of its rows' values."""
        later = (np.bincount(codes, values, self.later_levels) for codes in self.later)
        return np.append(
            np.add.reduceat(values, self.starts[:-1]), sum(later, np.zeros(self.later_levels))
        )


class Members(NamedTuple):
    """New rows, in any order: for each grouping column, the set or the effect that a row has."""

    codes: tuple[Array, ...]
    model: str = ""
