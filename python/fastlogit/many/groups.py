"""One fit for each group of rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastlogit.data.arrays import NoRows
from fastlogit.data.dataset import Dataset, Reading
from fastlogit.data.groups import Groups, labelled_rows, of_option
from fastlogit.many.columns import spans
from fastlogit.many.fits import Fits
from fastlogit.many.form import Form, Job
from fastlogit.many.ledger import Ledger
from fastlogit.model.evaluator import Part


class ByGroup(Form):
    def __init__(self, job: Job, X: Any, y: Any, by: Any) -> None:
        data = (reading := Reading(X, y, replace(job.options, _by=by), None)).dataset()
        if data.kept is None:
            groups = Groups.crossed(of_option("by", data.groups))
        else:  # A group keeps its key even if it has lost every row.
            rows = labelled_rows(columns := of_option("by", reading.beside))
            groups = Groups.crossed([Groups.of(column.take(rows)) for column in columns])
            groups = groups.take(rows.searchsorted(data.kept))
        keys = of_option("by", {key: key for key in data.groups})
        self._names = tuple(map(data.named.get, keys))
        named = {key: name for key, name in data.named.items() if key not in keys}
        super().__init__(job, data._replace(named=named, dropped=data.dropped and 0))
        self.keys = tuple(groups.labels.tolist())
        order, self._starts = groups.arrangement()
        self._order = np.arange(data.design.rows) if order is None else order

    @property
    def suits_core(self) -> bool:
        return super().suits_core and self.data.outcome.y.dtype == bool

    def tiles(self) -> Iterator[tuple[int, slice]]:
        for span in spans(len(self.keys), self.tile_length(8 * len(self._order) // len(self.keys))):
            yield span.stop - span.start, span

    def in_core(self, tile: slice, ledger: Ledger) -> None:
        core: Any = self._part.engine.module
        starts = self._starts[tile.start : tile.stop + 1]
        self.enter(
            ledger,
            core.fit_groups(
                self._part.kernel, self._part.outcome, self._order, starts, self.core_options
            ),
        )

    def member(self, tile: slice, k: int, ledger: Ledger) -> Dataset:
        data = self.data.take(self._order[slice(*self._starts[tile.start + k :][:2])])
        if not data.design.rows:
            raise NoRows("the group has no row left")
        ledger.n_obs[k] = self.count(data)
        return data

    def collected(self, ledgers: list[Ledger], **fields: Any) -> Fits:
        return super().collected(ledgers, by=self._names)

    @cached_property
    def _part(self) -> Part:
        return self.part()
