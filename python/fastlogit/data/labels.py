"""The response as each row's share of events, whatever its labels."""

from typing import Any

import numpy as np

from fastlogit.common import Array, listing
from fastlogit.data.arrays import OneClass, require, require_finite
from fastlogit.data.columns import Column, Declared
from fastlogit.data.design import MOST_TERMS
from fastlogit.data.groups import Groups
from fastlogit.data.text import require_no_marker, require_one_spelling

type Classes = tuple[Any, ...]

MOST_CLASSES = 1000
_BLOCK = 2**16
ZERO_ONE: dict[str, Classes] = {"b": (False, True), "i": (0, 1), "u": (0, 1), "f": (0.0, 1.0)}


def read_labels(y: Column, event: Any, known: Classes | None = None) -> tuple[Array, Classes]:
    """Shares (booleans, unless `y` holds proportions) and the two labels, the event last."""
    if known and known != (0, 1):
        return read_classes(y, known)[0] == 1, known
    if y.levels is not None or y.gaps is not None or y.is_time:
        y.require_complete()
    if known and y.levels is not None:
        y = Column(y.name, y.numbers())
    if y.levels is None and not y.is_time:
        if (is_one := zero_or_one(y.values)) is not None:
            return _choose_event(is_one, ZERO_ONE[y.values.dtype.kind], event, y.name)
        y.require_complete()
        require_finite(y.values, y.name)
        low, high = y.values.min(), y.values.max()
        if event is None and low >= 0 and high <= 1:
            return y.numbers(), ZERO_ONE["i"]
        is_high = y.values == high
        if low < high and (is_high | (y.values == low)).all():
            return _choose_event(is_high, (low.item(), high.item()), event, y.name)
    y = _coded(y)
    if len(labels := y.sorted_levels()) != 2:
        raise wrong_class_count(labels, y.name)
    _require_plain_labels(y, labels)
    is_second = y.values == (y.levels or []).index(labels[1])
    return _choose_event(is_second, tuple(labels), event, y.name)


def read_classes(
    y: Column, known: Classes | None = None, most: int = MOST_CLASSES
) -> tuple[Array, Classes]:
    """Each row's class number, and the labels in order."""
    y.require_complete()
    if (values := y.values).dtype.kind == "f" and not known:
        whole = np.isfinite(values) & (values == np.rint(values))
        require(whole, values, y.name, "must hold class labels, not measurements")
    y = _coded(y)
    labels = y.sorted_levels()
    if known and (unknown := [label for label in labels if label not in known]):
        raise ValueError(f"{y.name} has labels that the model does not know: {listing(unknown)}")
    labels = list(known or labels)
    if len(labels) < 2:
        raise wrong_class_count(labels, y.name)
    if len(labels) > most:
        raise ValueError(f"{y.name} has {len(labels):,} classes, and the limit is {most:,}")
    _require_plain_labels(y, labels)
    return y.recoded(labels).values, tuple(labels)


def read_levels(y: Column, known: Classes | None = None) -> tuple[Array, Classes]:
    """The same for an ordinal response, whose order must be its own."""
    if known:
        return read_classes(y, known, MOST_TERMS)
    y.require_complete()
    if y.levels is None and not y.is_time:
        require_finite(y.values, y.name)
        codes, found = Groups.of(y)
        labels = found[: MOST_TERMS + 1].tolist()
    else:
        labels = (y := _coded(y)).sorted_levels()
        are_numbers = all(isinstance(label, (int, float)) for label in labels)
        if y.declared != Declared.ORDERED and not (are_numbers and labels == sorted(labels)):
            raise ValueError(
                f"{y.name} has labels with no order: {listing(labels)}. Give numbers, or state the "
                "order: pandas.Categorical(y, categories=[...], ordered=True), or in a formula "
                "C(y, levels=[...])"
            )
        codes = y.recoded(labels).values
    if len(labels) < 2:
        raise wrong_class_count(labels, y.name)
    if len(labels) > MOST_TERMS:
        raise ValueError(f"{y.name} has over {MOST_TERMS:,} levels, which is the limit. Round it")
    return codes, tuple(labels)


def zero_or_one(y: Array) -> Array | None:
    if y.dtype.kind == "b":
        return y
    if len(y) > _BLOCK:  # So that the second look is from cache.
        blocks: list[Any] = [zero_or_one(y[k : k + _BLOCK]) for k in range(0, len(y), _BLOCK)]
        return None if any(block is None for block in blocks) else np.concatenate(blocks)
    is_one = y == 1
    return is_one if np.count_nonzero(is_one) == np.count_nonzero(y != 0) else None


def _coded(y: Column) -> Column:
    """As labels, dates stay dates."""
    return y.coded()._replace(levels=np.unique(y.values).tolist()) if y.is_time else y.coded()


def _require_plain_labels(y: Column, labels: list[Any]) -> None:
    if not y.declared:
        require_no_marker(labels, y.name)
        require_one_spelling(labels, y.name)
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(f"{y.name} mixes values of different types: {listing(labels)}")


def _choose_event(
    is_second: Array, classes: Classes, event: Any, name: str
) -> tuple[Array, Classes]:
    if event is None or event == classes[1]:
        return is_second, classes
    if event == classes[0]:
        return ~is_second, classes[::-1]
    raise ValueError(f"event={event!r} is not among the labels of {name}: {listing(classes)}")


def wrong_class_count(labels: list[Any], name: str = "y") -> ValueError:
    if len(labels) == 1:
        return OneClass(f"{name} has only one class, {listing(labels)}; a fit needs two")
    return ValueError(
        f"{name} has more than two labels: {listing(labels)}. Correct any that differ in spelling "
        "or mean a missing value, pass trials= if they count successes, or use multinomial=True "
        "or ordinal=True"
    )
