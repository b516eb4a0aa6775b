"""The data arguments of a fit, read and checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array, check_choice
from fastlogit.data.arrays import NoRows
from fastlogit.data.columns import Column, as_series, missing_values, take_rows
from fastlogit.data.design import Design
from fastlogit.data.encoding import Encoding, MatrixEncoding, TableEncoding, matrix_design
from fastlogit.data.formulas import Formula
from fastlogit.data.frames import encode_frame
from fastlogit.data.labels import Classes
from fastlogit.data.outcome import Outcome, read_outcome
from fastlogit.data.table import Table, is_table, per_row, require_same_index


class Dataset(NamedTuple):
    design: Design
    outcome: Outcome
    classes: Classes
    encoding: Encoding
    weighted: bool
    named: dict[str, str]  # The formula, and the arguments that were given as column names.
    dropped: int | None  # How many rows were incomplete, if those are left out.
    table: Table | None  # The predictors' source columns.


class _Predictors(NamedTuple):
    encoding: Encoding
    design: Design
    beside: dict[str, Column]  # The response, weights and so on, for the same rows.
    dropped: int
    table: Table | None = None


def is_in_parts(X: Any) -> bool:
    """Whether it is `Batches` or a Dask collection."""
    return hasattr(type(X), "__dask_graph__") or hasattr(type(X), "make_iterator")


def read_dataset(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    event: Any = None,
    weights: Any = None,
    trials: Any = None,
    offset: Any = None,
    cluster: Any = None,
    multinomial: bool = False,
    missing: str = "raise",
    context: Mapping[str, Any] | None = None,
    known: Encoding | None = None,
    classes: Classes | None = None,
) -> Dataset:
    """`X` and `y` may be a formula and its data. Given `known` and `classes` are not learned."""
    if X is None or y is None:
        raise ValueError("give the predictors X and the response y, or a formula and its data")
    if is_in_parts(X) or is_in_parts(y):
        raise ValueError("this needs the data in memory: only fit and predictions take it in parts")
    check_choice("intercept", intercept, (True, False))
    check_choice("multinomial", multinomial, (True, False))
    check_choice("missing", missing, ("raise", "drop"))
    named = {"weights": weights, "trials": trials, "offset": offset, "cluster": cluster}
    beside = {name: value for name, value in named.items() if value is not None}
    drop = missing == "drop"
    if isinstance(X, str):
        if not intercept:
            raise ValueError(
                "a formula decides on the intercept itself: write '- 1' to leave it out"
            )
        if not is_table(y):
            raise ValueError(f"a formula needs a data frame, not {type(y).__name__}")
        found = _from_table(y, beside, drop, True, known, X, context)
    elif is_table(X) and not isinstance(known, MatrixEncoding):
        found = _from_table(X, {"y": y} | beside, drop, bool(intercept), known)
    else:
        found = _from_matrix(X, {"y": y} | beside, drop, bool(intercept), known)
    try:
        outcome, classes = read_outcome(event, bool(multinomial), **found.beside, classes=classes)
    except ValueError as error:  # Its message begins with the argument at fault.
        argument, _, fault = str(error).partition(" ")
        source = (named | {"y": X.partition("~")[0].strip() if isinstance(X, str) else y}).get(
            argument
        )
        if isinstance(source := getattr(source, "name", source), str) and source:
            raise type(error)(f"{argument} ({source!r}) {fault}") from None
        raise
    return Dataset(
        found.design,
        outcome,
        classes,
        found.encoding,
        weights is not None,
        {k: v for k, v in ({"formula": X, "y": y} | beside).items() if isinstance(v, str)},
        found.dropped if drop else None,
        found.table,
    )


def _from_matrix(
    X: Any, beside: dict[str, Any], drop: bool, intercept: bool, known: Encoding | None
) -> _Predictors:
    design = known.design(X) if known else matrix_design(X, intercept)
    rows = design.rows
    series = _series(beside, None, rows)
    columns, kept = _complete(series, rows, design.incomplete_rows() if drop else None)
    design = design if kept is None else design.take(kept)
    return _Predictors(
        known or MatrixEncoding(design.size - 1, intercept), design, columns, rows - design.rows
    )


def _from_table(
    data: Any,
    beside: dict[str, Any],
    drop: bool,
    intercept: bool,
    known: Encoding | None,
    text: str | None = None,
    context: Mapping[str, Any] | None = None,
) -> _Predictors:
    table = Table.of(data)
    rows = table.rows
    reserved = [value for value in beside.values() if isinstance(value, str)]
    series = _series(beside, table, rows, data)
    formula = None if text is None else Formula(text, table, reserved, context)
    names = formula.sources if formula else [name for name in table.names if name not in reserved]
    if isinstance(known, TableEncoding) and not formula:
        names = list(known.sources)
    columns, kept = _complete(series, rows, table.incomplete_rows(names) if drop else None)
    table = table if kept is None else table.select(names, kept)
    if formula:
        columns["y"] = formula.response(table)
    if known:
        encoding, design = known, known.design(table)
    else:
        encoding, design = (
            formula.encode(table) if formula else encode_frame(table, names, intercept)
        )
    return _Predictors(encoding, design, columns, rows - table.rows, table)


def _series(
    beside: dict[str, Any], table: Table | None, rows: int, X: Any = None
) -> dict[str, Any]:
    if rows == 0:
        raise NoRows("X has no rows")
    require_same_index({"X": X} | beside)
    series = {}
    for name, value in beside.items():
        if isinstance(value, str) and table is None:
            raise ValueError(f"{name}={value!r} names a column, but X is not a data frame")
        if name == "y" and table and isinstance(value, (int, tuple)) and str(value) in table:
            raise ValueError(f"a column is named as text: write y={str(value)!r}")
        series[name] = (
            table.series(value) if table and isinstance(value, str) else as_series(value, name)
        )
    return series


def _complete(
    series: dict[str, Any], rows: int, incomplete: Array | None
) -> tuple[dict[str, Column], Array | None]:
    """The columns beside the predictors, and which rows they keep if not all."""
    columns = {name: per_row(values, name, rows) for name, values in series.items()}
    if incomplete is None:
        return columns, None
    for column in columns.values():
        incomplete |= missing_values(column)
    if incomplete.all():
        raise NoRows("every row has a missing value, so no row is left to fit")
    if not incomplete.any():
        return columns, None
    kept = np.flatnonzero(~incomplete)
    taken = {name: take_rows(series[name], column, kept) for name, column in columns.items()}
    return {name: per_row(values, name, len(kept)) for name, values in taken.items()}, kept
