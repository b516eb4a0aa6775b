"""One fit for each bootstrap sample, or for each set of frequency weights."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastlogit.common import Array, check_count
from fastlogit.data.arrays import as_numbers
from fastlogit.data.dataset import Dataset, read_dataset
from fastlogit.data.groups import Groups
from fastlogit.data.outcome import require_every_class, totals
from fastlogit.data.sparse import is_sparse
from fastlogit.fitting.problem import Problem
from fastlogit.many.columns import is_matrix, spans
from fastlogit.many.fits import Fits
from fastlogit.many.form import Form, Job
from fastlogit.many.ledger import Ledger
from fastlogit.solvers.minimize import minimize
from fastlogit.solvers.task import Settings, Stop

_DRAWS_AT_ONCE = 2**15


class Resamples(Form):
    def __init__(self, job: Job, X: Any, y: Any, resamples: Any, seed: int | None) -> None:
        data = read_dataset(X, y, job.options)
        require_every_class(totals(data.outcome), data.classes)
        self._given, self._clusters = None, None
        if is_matrix(resamples):
            self._given = _checked(resamples, data.given or data.design.rows)
            count = self._given.shape[0]
        else:
            if isinstance(resamples, bool) or np.ndim(resamples):
                raise ValueError("resamples must be a count, or a matrix of weights, fits by rows")
            count = check_count("resamples", resamples, 1)
            if data.survey or "cluster 2" in data.groups:
                raise ValueError(
                    "the bootstrap draws rows, or the clusters of one column: "
                    "not strata or two-way clusters"
                )
            self._rng = np.random.default_rng(None if seed is None else _seed(seed))
            if (cluster := data.outcome.cluster) is not None:
                if job.request.cov == "cluster":
                    raise ValueError(
                        "cluster= shapes the samples here, and not their errors: leave cov out"
                    )
                self._clusters = Groups.of_numbers(cluster)
                if len(self._clusters.labels) < 2:
                    raise ValueError(
                        "cluster has only one group, so every sample would be the same"
                    )
                data = data._replace(outcome=data.outcome._replace(cluster=None))
        self.keys = tuple(range(count))
        super().__init__(job, data, None if data.weighted else "frequency")
        if self._given is None and self._clusters is None:
            self.method.require_weight_type("the bootstrap")
        self.data = self.data._replace(weighted=True)
        self.method = self.method._replace(
            named={k: v for k, v in data.named.items() if k != "weights"},
            unnamed=tuple({*self.method.unnamed, "weights"}),
        )

    @property
    def suits_core(self) -> bool:
        return (
            super().suits_core
            and self.data.outcome.y.dtype == bool
            and self.weight_type != "sampling"
        )

    def tiles(self) -> Iterator[tuple[int, Array]]:
        """Fits by rows."""
        kept, outcome = self.data.kept, self.data.outcome
        for span in spans(len(self.keys), self.tile_length(8 * self.data.design.rows)):
            count = span.stop - span.start
            if self._given is not None:
                counts = self._given[span]
                counts = as_numbers(counts.toarray() if is_sparse(counts) else counts, "resamples")
                counts = counts if kept is None else counts[:, kept]
            elif self._clusters is not None:
                counts = self._drawn(count, len(self._clusters.labels))[:, self._clusters.codes]
            elif outcome.weights is None or self.weight_type != "frequency":
                counts = self._drawn(count, self.data.design.rows)
            else:  # Each copy of a row is drawn for itself.
                copies: Any = outcome.row_weights
                total = copies.sum(dtype=float)
                counts = self._rng.multinomial(round(total), copies / total, count)
                yield count, counts if outcome.trials is None else counts * outcome.trials
                continue
            yield (
                count,
                counts
                if outcome.weights is None
                else np.multiply(counts, outcome.weights, dtype=float),
            )

    def in_core(self, tile: Array, ledger: Ledger) -> None:
        core, guide = self._core
        self.enter(ledger, core.fit_weightings(tile.T, self.core_options, guide))

    def member(self, tile: Array, k: int, ledger: Ledger) -> Dataset:
        data = self.data._replace(outcome=self.data.outcome._replace(weights=tile[k]))
        if (
            self.weight_type == "sampling"
        ):  # A row that is drawn twice is two units, not a larger one.
            weights: Any = self.data.outcome.weights
            counts = np.divide(tile[k], weights, out=np.zeros(tile.shape[1]), where=tile[k] > 0)
            if np.allclose(counts, whole := np.rint(counts), 1e-6):
                data = self.data.take(np.arange(len(whole)).repeat(whole.astype(np.intp)))
        ledger.n_obs[k] = self.count(data)
        return data

    def collected(self, ledgers: list[Ledger], **fields: Any) -> Fits:
        return super().collected(ledgers, resampled=True)

    def _drawn(self, count: int, units: int) -> Array:
        """The generator's stream does not depend on how it is cut, so neither do the samples."""
        counts = np.empty((count, units), np.uint16)
        for some in spans(count, 1 + _DRAWS_AT_ONCE // units):
            size = (some.stop - some.start) * units
            draws = self._rng.integers(units, size=size).reshape(-1, units)
            if size > units:
                draws += np.arange(0, size, units)[:, None]
            counts[some] = np.bincount(draws.ravel(), minlength=size).reshape(-1, units)
        return counts

    @cached_property
    def _core(self) -> tuple[Any, Any]:
        """The fit of all the rows guides each member, unless it is a hard one itself."""
        part, guide = self.part(), None
        if not self.method.penalised:
            problem = Problem(self.data._replace(weighted=False), part.engine, None, part.scaling)
            found = minimize(
                part, problem.baseline, Settings(penalty=problem.penalty, want_hessian=True)
            )
            if found.stop == Stop.CONVERGED:
                guide = found.coef, found.hessian, problem.totals.weight, part.kernel.longest_row()
        return part.engine.module.Shared(part.kernel, part.outcome), guide  # type: ignore[attr-defined]


def _seed(seed: Any) -> int:
    check_count("seed", seed, 0)
    return int(seed)


def _checked(weights: Any, rows: int) -> Any:
    weights = weights.tocsr() if is_sparse(weights) else as_numbers(weights, "resamples")
    if weights.shape[1] != rows or not weights.shape[0]:
        raise ValueError(f"resamples must be fits by {rows:,} rows, not of shape {weights.shape}")
    if not (weights.min() >= 0 and np.isfinite(weights.max())):
        raise ValueError("resamples holds a weight that is negative, missing or infinite")
    return weights
