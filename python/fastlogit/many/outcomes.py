"""One fit for each of many outcomes, on the same predictors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.arrays import BadRow, NoRows
from fastlogit.data.columns import Column
from fastlogit.data.dataset import Dataset, Reading
from fastlogit.data.design import take
from fastlogit.data.labels import ZERO_ONE, read_labels
from fastlogit.data.outcome import read_outcome
from fastlogit.many.columns import ManyColumns, spans
from fastlogit.many.form import Form, Job
from fastlogit.many.ledger import Ledger


class Outcomes(Form):
    def __init__(self, job: Job, X: Any, y: Any, names: Any) -> None:
        data = y if isinstance(X, str) else X
        if names is not None and y is not None and not isinstance(X, str):
            raise ValueError("outcomes= takes the place of y: give only one of them")
        self._columns = columns = ManyColumns(
            *(("y", y) if names is None else ("outcomes", names)), data
        )
        self.keys = columns.keys
        options = replace(job.options, _reserved=columns.names or (), _has_response=False)
        reading = Reading(X, y if isinstance(X, str) else None, options, None)
        columns.require_rows(reading.selection.given)
        self._beside = {
            k: v
            for k, v in reading.selection.beside.items()
            if k in ("weights", "trials", "offset", "cluster")
        }
        super().__init__(job, reading.dataset())

    @property
    def suits_core(self) -> bool:
        return super().suits_core and self.data.outcome.trials is None

    def tiles(self) -> Iterator[tuple[int, slice]]:
        for span in spans(len(self.keys), self.tile_length(self._columns.bytes_each)):
            yield span.stop - span.start, span

    def in_core(self, tile: slice, ledger: Ledger) -> None:
        if self._columns.is_labelled or self.job.options.event is not None:
            events = np.array([self._events(tile, k, ledger) for k in range(len(ledger.status))]).T
        else:
            events = self._columns.numbers(tile)
            events = events if self.data.kept is None else take(events, self.data.kept)
            ledger.classes = dict.fromkeys(range(len(ledger.status)), ZERO_ONE[events.dtype.kind])
        self.enter(
            ledger,
            self._core.fit_outcomes(events, self.data.dropped is not None, self.core_options),
        )

    def member(self, tile: slice, k: int, ledger: Ledger) -> Dataset:
        data, beside = self.data, self._beside | {"y": self._column(tile.start + k)}
        if data.dropped is not None and (absent := beside["y"].absent()) is not None:
            rows = np.flatnonzero(~absent)
            data = data.take(rows)._replace(dropped=data.dropped + int(absent.sum()))
            beside = {name: column.take(rows) for name, column in beside.items()}
        ledger.n_obs[k] = self.count(data)
        if not data.design.rows:
            raise NoRows("the outcome is missing in every row")
        try:
            outcome, classes = read_outcome(self.job.options.event, False, **beside)  # type: ignore[arg-type]
        except BadRow as error:
            raise error.among(data.kept) from None
        return data._replace(outcome=outcome, classes=classes)

    @cached_property
    def _core(self) -> Any:
        part = self.part()
        return part.engine.module.Shared(part.kernel, part.outcome)  # type: ignore[attr-defined]

    def _column(self, k: int) -> Column:
        column = self._columns.column(k)
        return column if self.data.kept is None else column.take(self.data.kept)

    def _events(self, tile: slice, k: int, ledger: Ledger) -> Array:
        """0, 1 or NaN. Anything else sends the member to `fit`, which says what is wrong."""
        column = self._column(tile.start + k)
        rows = slice(None) if (absent := column.absent()) is None else np.flatnonzero(~absent)
        events = np.full(column.rows, np.nan, np.float32)
        try:
            if absent is None or not absent.all():
                shares, ledger.classes[k] = read_labels(column.take(rows), self.job.options.event)
                events[rows] = shares if shares.dtype == bool else -1
        except ValueError:
            pass
        return events
