"""Labels and rows as 64-bit keys, which are the same in whichever part they turn up."""

import hashlib
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.columns import Column, Scattered, storable


def mixed(keys: Array, salt: Any = 0) -> Array:
    """The finaliser of SplitMix64, which is one to one."""
    keys = (keys.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)) ^ salt
    keys = (keys ^ keys >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(keys ^ keys >> 31)


def combined_keys(several: Iterable[Array]) -> Array:
    return reduce(mixed, several)


def label_keys(column: Column | Scattered) -> Array:
    """A number has one key in any type. Text is hashed."""
    column = column.dense() if isinstance(column, Scattered) else column
    if column.levels is None:
        keys = _of_numbers(column.values.view(np.int64) if column.is_time else column.values)
        return keys if column.gaps is None else keys * ~column.gaps
    keys = np.zeros(len(column.levels) + 1, np.uint64)
    keys[:-1] = list(map(_of_level, column.levels))
    return keys[column.values]


def _of_numbers(values: Array) -> Array:
    if values.dtype.kind != "f":
        return mixed(values)
    values = np.where(np.isnan(values), np.nan, values.astype(float))  # NaN has many bit patterns.
    whole = (values == np.rint(values)) & (np.abs(values) < 2.0**63)
    return mixed(
        np.where(whole, np.where(whole, values, 0).astype(np.int64), values.view(np.int64))
    )


def _of_level(level: Any) -> int:
    if isinstance(level, float) or (isinstance(level, int) and -(2**63) <= level < 2**64):
        return int(_of_numbers(np.array([level]))[0])
    text = str(storable(level)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())
