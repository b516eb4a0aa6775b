"""The response as each row's share of events, whatever its labels."""

import zlib
from typing import Any

import numpy as np

from fastlogit.common import Array, listing, plain
from fastlogit.data.arrays import as_numbers, require, require_finite
from fastlogit.data.columns import Categories, Column, as_categories, require_complete, sort_labels
from fastlogit.data.text import require_one_spelling

Classes = tuple[Any, ...]

MOST_CLASSES = 1000
_BLOCK = 2**16
ZERO_ONE: dict[str, Classes] = {"b": (False, True), "i": (0, 1), "u": (0, 1), "f": (0.0, 1.0)}


def read_labels(y: Column, event: Any, known: Classes | None = None) -> tuple[Array, Classes]:
    """Shares (booleans, unless `y` holds proportions) and the two labels, the event last."""
    if known and known != (0, 1):
        return read_classes(y, known)[0] == 1, known
    if known and isinstance(y, Categories):
        y = as_numbers(y.decoded(), "y")
    if isinstance(y, Categories):
        require_complete(y, "y")
        labels = y.sorted_levels("y")
        if len(labels) != 2:
            raise wrong_class_count(labels)
        if not y.declared:
            require_one_spelling(labels, "y")
        return _choose_event(y.codes == y.levels.index(labels[1]), tuple(labels), event)
    if y.dtype.kind not in "biuf":
        require_complete(y, "y")
    elif (is_one := zero_or_one(y)) is not None:
        return _choose_event(is_one, ZERO_ONE[y.dtype.kind], event)
    else:
        require_finite(y, "y")
        if event is None and y.min() >= 0 and y.max() <= 1:
            return as_numbers(y, "y"), ZERO_ONE["i"]
    is_first = y == y[0]
    other = y[is_first.argmin()]
    is_other = y == other
    if not (is_first ^ is_other).all():
        raise wrong_class_count([y[0], other, *y[~is_first & ~is_other][:1000]])
    labels = sort_labels([plain(y[0]), plain(other)], "y")
    require_one_spelling(labels, "y")
    return _choose_event(is_other if labels[1] == plain(other) else is_first, tuple(labels), event)


def read_classes(y: Column, known: Classes | None = None) -> tuple[Array, Classes]:
    """Each row's class number, and the labels in order."""
    require_complete(y, "y")
    if isinstance(y, np.ndarray) and y.dtype.kind == "f" and not known:
        require(
            np.isfinite(y) & (y == np.rint(y)), y, "y", "must hold class labels, not measurements"
        )
    found = as_categories(y, "y")
    labels = found.sorted_levels("y")
    if known and (unknown := [label for label in labels if label not in known]):
        raise ValueError(f"y has labels beyond those of the first pass: {listing(unknown)}")
    labels = list(known or labels)
    if len(labels) < 2:
        raise wrong_class_count(labels)
    if len(labels) > MOST_CLASSES:
        raise ValueError(f"y has {len(labels):,} classes, and the limit is {MOST_CLASSES:,}")
    if not found.declared:
        require_one_spelling(labels, "y")
    number = {label: k for k, label in enumerate(labels)}
    return np.array([number.get(v, 0) for v in found.levels], np.int16)[found.codes], tuple(labels)


def zero_or_one(y: Array) -> Array | None:
    if y.dtype.kind == "b":
        return y
    if len(y) > _BLOCK:  # So that the second look is from cache.
        blocks: list[Any] = [zero_or_one(y[k : k + _BLOCK]) for k in range(0, len(y), _BLOCK)]
        return None if any(block is None for block in blocks) else np.concatenate(blocks)
    is_one = y == 1
    return is_one if np.count_nonzero(is_one) == np.count_nonzero(y != 0) else None


def checksum(is_event: Array) -> int:
    return zlib.crc32(np.packbits(is_event).data)


def _choose_event(is_second: Array, classes: Classes, event: Any) -> tuple[Array, Classes]:
    if event is None or event == classes[1]:
        return is_second, classes
    if event == classes[0]:
        return ~is_second, classes[::-1]
    raise ValueError(f"event={event!r} is not among the labels of y: {listing(classes)}")


def wrong_class_count(labels: list[Any]) -> ValueError:
    found = sorted(set(labels), key=str)
    if len(found) == 1:
        return ValueError(f"y has only one class, {listing(found)}; a fit needs two")
    return ValueError(
        f"y has more than two labels: {listing(found)}. Correct any that differ in spelling, pass "
        "trials= if they count successes, or use multinomial=True"
    )
