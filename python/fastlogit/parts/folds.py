"""Cross-validation in parts: the folds of the same rows in memory, in the order of one pass.

Later passes may bring the rows in another order, so each is known by a key of its values. Rows with
one key are alike, so each of them can take the mean of their counts.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.columns import Column
from fastlogit.data.dataset import Dataset
from fastlogit.data.design import Design
from fastlogit.data.folds import fold_counts
from fastlogit.data.keys import combined_keys, label_keys, mixed
from fastlogit.data.outcome import Outcome
from fastlogit.parts.chunks import Chunks


def fold_shares(cv: Any, chunks: Chunks, seed: int | None) -> list[Callable[[], Any]]:
    """As `fold_counts`, with functions of a chunk in the place of the counts."""
    found: Any = chunks.total(_look, if_empty=lambda rows: [(np.zeros(rows, bool),)])
    used = np.concatenate([own[0] for own in found])
    keys, y, weighty, *cluster = map(
        np.concatenate, zip(*(own[1:] for own in found if own[1:]), strict=True)
    )
    outcome = Outcome(y, weighty, cluster=cluster[0] if cluster else None)
    data = chunks.sample._replace(
        design=Design(len(y)), outcome=outcome, kept=np.flatnonzero(used), given=len(used)
    )
    keys, places, copies = np.unique(keys, return_inverse=True, return_counts=True)

    def shares(fold: Callable[[], tuple[Array, Array]]) -> list[Any]:
        return [
            partial(_looked_up, keys, np.bincount(places, counts) / copies) for counts in fold()
        ]

    return [partial(shares, fold) for fold in fold_counts(cv, data, seed)]


def _look(data: Dataset) -> list[tuple[Array, ...]]:
    used = np.zeros(data.given or 0, bool)
    used[slice(None) if data.kept is None else data.kept] = True
    y, weights = data.outcome[:2]
    weighty = np.ones(len(y), bool) if weights is None else weights > 0
    return [(used, _row_keys(data), y.copy(), weighty, *map(label_keys, data.labels.values()))]


def _row_keys(data: Dataset) -> Array:
    """Of the source columns, since a computed one might round otherwise in another batch."""
    design, numbers = data.design, [own for own in data.outcome[:4] if own is not None]
    columns: list[Any] = list(data.labels.values())
    if data.table:
        columns += map(data.table.stored, data.encoding.sources)  # type: ignore[union-attr]
    else:
        numbers += design.dense_columns()
    keys = combined_keys(map(label_keys, columns + [Column("", own) for own in numbers]))
    if design.csr and not data.table:
        matrix = design.sparse_part()
        entries = mixed(matrix.indices, label_keys(Column("", matrix.data)))
        keys += np.diff(np.cumulative_sum(entries, include_initial=True)[matrix.indptr])
    return keys


def _looked_up(keys: Array, shares: Array, data: Dataset) -> Array:
    own = _row_keys(data)
    if (keys[places := keys.searchsorted(own).clip(max=len(keys) - 1)] != own).any():
        raise ValueError("a row has changed since an earlier pass, so its fold is not known")
    return shares[places]
