"""Tables of estimates, as pandas frames."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from fastlogit.common import Array, optional
from fastlogit.inference.normal import wald_columns


def estimates(
    values: Array,
    errors: Array | None,
    index: Any,
    level: float,
    df: int | None,
    ratios: bool = False,
) -> Any:
    """With `ratios`, the values and their errors are those of logarithms."""
    columns = {"effect": values} | (
        {} if errors is None else wald_columns(values, errors, level, df)
    )
    if ratios:
        columns |= {
            name: np.exp(own) for name, own in columns.items() if name.startswith(("effect", "ci_"))
        }
    return optional("pandas", "formula").DataFrame(
        np.array(list(columns.values())).T, index, names_index(tuple(columns)), copy=False
    )


def names_index(names: tuple[Any, ...], name: str | None = None) -> Any:
    """pandas takes as long to make an index of text as a small table takes to compute."""
    return (_index if len(names) <= 100 else _index.__wrapped__)(names).rename(name)


@lru_cache(64)
def _index(names: tuple[Any, ...]) -> Any:
    return optional("pandas", "formula").Index(list(names))


def labelled(axes: list[tuple[Any, Any]]) -> Any:
    """An index of every combination of the axes' labels. An axis with a tuple of names has tuples
    as labels, and makes several levels."""
    pandas = optional("pandas", "formula")
    if len(axes) < 2 and not (axes and isinstance(axes[0][0], tuple)):
        name, labels = axes[0] if axes else (None, ["all"])
        return (
            names_index(tuple(labels), name)
            if name in (None, "variable")
            else pandas.Index(list(labels), name=name)
        )
    names: list[Any] = []
    sizes, columns = [len(labels) for _, labels in axes], []
    for k, (name, labels) in enumerate(axes):
        places = np.tile(
            np.arange(sizes[k]).repeat(math.prod(sizes[k + 1 :])), math.prod(sizes[:k])
        )
        several = isinstance(name, tuple)
        names += name if several else [name]
        columns += [
            pandas.Index(list(own)).take(places)
            for own in (zip(*labels, strict=True) if several else [labels])
        ]
    return pandas.MultiIndex.from_arrays(columns, names=names)
