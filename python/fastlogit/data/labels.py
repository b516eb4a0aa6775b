"""The response as each row's share of events, whatever its labels."""

from typing import Any

import numpy as np

from fastlogit.common import Array, listing, plain
from fastlogit.data.arrays import as_numbers, require, require_finite

Classes = tuple[Any, ...]


def read_labels(y: Array, event: Any) -> tuple[Array, Classes]:
    """Shares (booleans, unless `y` holds proportions) and the two labels, the event last."""
    if y.dtype.kind not in "biuf":
        require(~missing_labels(y), y, "y", "has a missing value")
    elif (is_one := _zero_or_one(y)) is not None:
        return choose_event(is_one, _ZERO_ONE[y.dtype.kind], event)
    else:
        require_finite(y, "y")
        if event is None and y.min() >= 0 and y.max() <= 1:
            return as_numbers(y, "y"), _ZERO_ONE["i"]
    is_first = y == y[0]
    other = y[is_first.argmin()]
    is_other = y == other
    if not (is_first ^ is_other).all():
        raise wrong_class_count(list(dict.fromkeys(y[~is_first & ~is_other][:1000])), y[0], other)
    first, other = plain(y[0]), plain(other)
    if sort_labels([first, other])[0] is first:
        return choose_event(is_other, (first, other), event)
    return choose_event(is_first, (other, first), event)


_ZERO_ONE: dict[str, Classes] = {"b": (False, True), "i": (0, 1), "u": (0, 1), "f": (0.0, 1.0)}


def _zero_or_one(y: Array) -> Array | None:
    if y.dtype.kind == "b":
        return y
    is_one = np.empty(len(y), bool)
    for start in range(0, len(y), 2**16):  # In blocks, so that the second look is from cache.
        block = y[start : start + 2**16]
        ones = np.equal(block, 1, out=is_one[start : start + 2**16])
        if np.count_nonzero(ones) + np.count_nonzero(block == 0) != len(block):
            return None
    return is_one


def choose_event(is_second: Array, classes: Classes, event: Any) -> tuple[Array, Classes]:
    if event is None or event == classes[1]:
        return is_second, classes
    if event == classes[0]:
        return ~is_second, classes[::-1]
    raise ValueError(f"event={event!r} is not among the labels of y: {listing(classes)}")


def sort_labels(labels: list[Any], name: str = "y") -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        raise ValueError(f"{name} mixes values of different types: {listing(labels)}") from None


def missing_labels(y: Array) -> Array:
    if y.dtype.kind != "O":
        return np.asarray(y != y)
    try:
        return np.asarray((y != y) | np.equal(y, None))  # type: ignore[call-overload]
    except TypeError:  # Comparing pandas' NA gives NA, which is neither true nor false.
        return np.array([label is None or (label == label) is not True for label in map(plain, y)])


def wrong_class_count(further: list[Any], *labels: Any) -> ValueError:
    found = sorted({*labels, *further}, key=str)
    if len(found) == 1:
        return ValueError(f"y has only one class, {listing(found)}; a fit needs two")
    return ValueError(
        f"y has more than two labels: {listing(found)}. Merge or correct them, pass trials= if "
        "they count successes, or use multinomial=True"
    )
