"""Types and small checks that every layer uses."""

import importlib
import math
import numbers
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import numpy.typing as npt

type Array = npt.NDArray[Any]


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, quoted, for a message."""
    shown = [repr(plain(item)) for item in islice(items, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that it stands for."""
    return value.item() if isinstance(value, np.generic) else value


def add(left: Any, right: Any) -> Any:
    """The sum of two numbers or arrays, or of two tuples of them."""
    if isinstance(left, tuple):
        return getattr(left, "_make", tuple)(map(add, left, right, strict=True))
    return None if left is None else left + right


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


def optional(module: str, extra: str) -> Any:
    """A module that one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module.partition('.')[0]}, from fastlogit's {extra!r} extra: "
            f'run pip install ".[{extra}]" in a clone of fastlogit'
        ) from error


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
