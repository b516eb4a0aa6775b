"""Cross-validation folds as row counts, so that a fold is a set of weights and not a copy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastlogit.common import Array, check_count
from fastlogit.data.dataset import Dataset
from fastlogit.data.outcome import Outcome

Fold = Callable[[], tuple[Array, Array]]  # How often each row is trained on, and tested on.


def fold_counts(cv: Any, data: Dataset, seed: int | None) -> list[Fold]:
    """Pairs choose among the rows as the user gave them, before any was left out."""
    if not hasattr(cv, "__iter__"):
        folds = check_count("cv", cv, 2)
        outcome = data.outcome
        if outcome.cluster is None and "conditional" in data.groups:
            outcome = outcome._replace(cluster=data.groups["conditional"].codes)
        if "cluster 2" in data.group_names:
            raise ValueError("folds can keep the clusters of one column whole, not those of two")
        assigned = _assign(folds, outcome, np.random.default_rng(seed))
        return [partial(lambda k: (assigned != k, assigned == k), k) for k in range(folds)]
    if not (pairs := list(cv)) or any(np.isscalar(pair) or len(pair) != 2 for pair in pairs):
        raise ValueError("cv must be a number of folds, or pairs of training and test rows")
    return [partial(lambda a, b: (_counts(a, data), _counts(b, data)), *pair) for pair in pairs]


def _assign(folds: int, outcome: Outcome, rng: np.random.Generator) -> Array:
    """Deals out the rows, or whole clusters, in order of their outcome, so that folds are alike."""
    stratum = (
        outcome.y if outcome.weights is None else np.where(outcome.weights > 0, outcome.y, -1.0)
    )
    unit = None
    if outcome.cluster is not None:
        _, firsts, unit = np.unique(outcome.cluster, return_index=True, return_inverse=True)
        unit = firsts.argsort().argsort()[unit]  # As they first appear, whatever their codes.
        stratum = np.bincount(unit, outcome.y) / np.bincount(unit)
    if folds > len(stratum):
        raise ValueError(f"cv={folds} needs as many {'rows' if unit is None else 'clusters'}")
    shuffled = rng.permutation(len(stratum))
    assigned = np.empty(len(stratum), np.int32)
    assigned[shuffled[np.argsort(stratum[shuffled], kind="stable")]] = (
        np.arange(len(stratum)) % folds
    )
    return assigned if unit is None else assigned[unit]


def _counts(chosen: Any, data: Dataset) -> Array:
    chosen, rows = np.asarray(chosen), data.given or data.design.rows
    kept = slice(None) if data.kept is None else data.kept
    if chosen.dtype == bool and chosen.shape == (rows,):
        return chosen[kept]
    if (
        chosen.dtype.kind not in "iu"
        or chosen.ndim != 1
        or not ((chosen >= 0) & (chosen < rows)).all()
    ):
        raise ValueError(f"cv must choose rows by mask or by position, among the {rows:,} given")
    return np.bincount(chosen.astype(np.intp), minlength=rows)[kept]
