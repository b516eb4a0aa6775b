"""The partitions of a Dask collection, each with its own rows of `y`, the weights and so on."""

from typing import Any

import numpy as np
lazy import dask.array as da
lazy from dask.base import compute, is_dask_collection
lazy from dask.delayed import delayed

# Dask's tasks that deliver a frame's rows in whichever order they happen to arrive.
_SHUFFLES = ("diskshuffle", "shuffle-transfer", "hash-join-transfer")


def paired_partitions(
    X: Any, beside: dict[str, Any]
) -> tuple[list[str], list[tuple[Any, ...]], tuple[float, ...] | None]:
    """The names of `beside`, the delayed values of each partition, and an array's chunk sizes.

    A partition's values are X's and then those of the names. X's is a tuple if series travel in it.
    """
    X, beside = _unwrapped(X), {name: _unwrapped(value) for name, value in beside.items()}
    for name, value in beside.items():
        if not np.isscalar(value):
            _require_same_order(X, value, name)
    series = {name: value for name, value in beside.items() if _is_frame(X) and _is_frame(value)}
    if _is_frame(X):
        parts, sizes = _together(X, series), None
    else:
        X = X.rechunk({1: -1}) if X.ndim == 2 else X
        parts, sizes = _delayed(X), X.chunks[0]
    rest = {
        name: _split(name, value, parts, sizes)
        for name, value in beside.items()
        if name not in series
    }
    return [*series, *rest], list(zip(parts, *rest.values(), strict=True)), sizes


def _unwrapped(value: Any) -> Any:
    """From xarray."""
    if hasattr(type(value), "data_vars"):
        return value.to_dask_dataframe()[list(value.data_vars)]
    return value.data if hasattr(type(value), "coords") else value


def _is_frame(value: Any) -> bool:
    """Or a series, of Dask."""
    return hasattr(type(value), "divisions")


def _delayed(collection: Any) -> list[Any]:
    parts = collection.to_delayed()
    return parts if _is_frame(collection) else list(parts.ravel())


def _together(X: Any, series: dict[str, Any]) -> list[Any]:
    """As one expression. Optimised apart, each would be read or shuffled in a way of its own."""
    for name, value in series.items():
        if value.npartitions != X.npartitions:
            raise _not_partitioned_alike(name)
    if series:
        unchecked = {"meta": {"parts": object}, "enforce_metadata": False}
        X = X.map_partitions(lambda *parts: parts, *series.values(), **unchecked)
    return _delayed(X)


def _split(name: str, value: Any, parts: list[Any], sizes: Any) -> list[Any]:
    if np.isscalar(value):
        return [value] * len(parts)
    if _is_frame(value):
        if len(found := _delayed(value)) == len(parts):
            return found
        if value.ndim > 1 or value.dtype == "category":  # An array would lose the categories.
            raise _not_partitioned_alike(name)
        value = value.to_dask_array()
    if sizes is None and not is_dask_collection(value):
        raise _not_partitioned_alike(name)
    value = da.asarray(value)
    is_known = sizes is not None and not np.isnan(sizes).any()
    if value.numblocks[0] != len(parts) or (is_known and not np.isnan(value.shape[0])):
        sizes = sizes if is_known else compute(*map(delayed(_length), parts))
        value = value.copy().compute_chunk_sizes() if np.isnan(value.shape[0]) else value
        if value.shape[0] != sum(sizes):
            raise ValueError(f"{name} has length {value.shape[0]}, but X has {sum(sizes)}")
        value = value.rechunk({0: sizes})
    return _delayed(value)


def _length(part: Any) -> int:
    return (part[0] if isinstance(part, tuple) else part).shape[0]


def _require_same_order(X: Any, value: Any, name: str) -> None:
    """Known divisions come with a sorted index, which each partition's reading compares."""
    if _is_frame(X) and _is_frame(value) and X.known_divisions and value.known_divisions:
        return
    if _shuffles(X) != _shuffles(value):
        raise ValueError(
            f"Dask merges or shuffles X and {name} separately, so their rows may not pair up. "
            f"Pass one Dask frame and name {name}'s column, or persist() the frame first"
        )


def _shuffles(value: Any) -> set[str]:
    keys = value.__dask_graph__() if is_dask_collection(value) else ()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return {name for name in names if name.startswith(_SHUFFLES)}


def _not_partitioned_alike(name: str) -> ValueError:
    return ValueError(f"{name} must be a column name, or be partitioned as X is")
