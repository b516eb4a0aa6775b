"""Checksums that tell whether two fits saw the same outcomes in the same order."""

import zlib
from typing import NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.data.outcome import Outcome, Totals


class Fingerprint(NamedTuple):
    events: int  # Of which rows are mostly events, and of their total weight.
    labels: int | None  # Of the classes or proportions, where one bit a row does not tell them.


class Trace(NamedTuple):
    """Of the rows that have weight, in one part or in several in a row."""

    bits: tuple[tuple[Array, int], ...]  # Each part's, packed, and how many they are.
    checksum: int  # Of one byte a row.
    rows: int
    of_sets: bool = False  # If so, the checksum is of the sets that the rows are in.

    @classmethod
    def of(cls, outcome: Outcome, whole: bool = False) -> Trace:
        """`whole` says that there is no other part, which could hold proportions."""
        y, weights = outcome.y, outcome.weights
        y = y if weights is None or weights.all() else y[weights > 0]
        bits = np.packbits(y if y.dtype == bool else y > 0.5)
        if whole and y.dtype == bool:
            return cls(((bits, len(y)),), 0, len(y))
        codes = y if outcome.classes else y * np.float32(255)
        return cls(((bits, len(y)),), zlib.crc32(codes.astype(np.uint8).data), len(y))

    def followed_by(self, other: Trace) -> Trace:
        checksum = zlib.crc32_combine(self.checksum, other.checksum, other.rows)
        return Trace(self.bits + other.bits, checksum, self.rows + other.rows)

    def fingerprint(self, sums: Totals) -> Fingerprint:
        code, (last, count) = 0, self.bits[0]
        for packed, more in self.bits[1:]:  # A part may end within a byte, which the next fills.
            code = zlib.crc32(last[: count // 8].data, code)
            tail = np.unpackbits(last[count // 8 :], count=count % 8)
            last, count = (
                np.packbits(np.append(tail, np.unpackbits(packed, count=more))),
                len(tail) + more,
            )
        code = zlib.crc32(last.data, code)
        if sums.weight != self.rows:
            code = zlib.crc32(f"{sums.events:.9g}".encode(), code)
        detailed = sums.by_class is not None or sums.saturated_loss > 0 or self.of_sets
        return Fingerprint(code, self.checksum if detailed else None)
