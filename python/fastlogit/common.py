"""Types and small checks that every layer uses."""

import math
import numbers
from collections.abc import Iterable
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, quoted, for a message."""
    shown = [repr(plain(item)) for item in islice(items, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that it stands for."""
    return value.item() if isinstance(value, np.generic) else value


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices)}, not {value!r}")


def check_amount(name: str, value: Any, *, positive: bool = False) -> float:
    """A finite number that is not negative."""
    is_number = isinstance(value, (float, int, numbers.Real))
    if not (is_number and math.isfinite(value) and (value > 0 if positive else value >= 0)):
        bound = "above zero" if positive else "of zero or more"
        raise ValueError(f"{name} must be a finite number {bound}, not {value!r}")
    return float(value)


def check_count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, (int, np.integer)) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return min(int(value), 2**31 - 1)
