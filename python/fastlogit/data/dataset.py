"""The data arguments of a fit, read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastlogit.common import Array, check_choice
from fastlogit.data.arrays import BadRow, NoRows
from fastlogit.data.columns import Column
from fastlogit.data.design import Design, require_room_for_hessian
from fastlogit.data.encoding import Encoding, MatrixEncoding, TableEncoding, matrix_design
from fastlogit.data.expressions.builder import Marks
from fastlogit.data.flags import matrix_flags, table_flags
from fastlogit.data.formulas import Formula, in_stated_order, response_column
from fastlogit.data.frames import EveryColumn
from fastlogit.data.labels import Classes
from fastlogit.data.libraries import read_column
from fastlogit.data.outcome import Outcome, read_outcome
from fastlogit.data.selection import Selection, known_values
from fastlogit.data.table import Table, is_table, require_same_index
from fastlogit.data.variables import Evaluated, require_distinct_terms

BESIDE = ("weights", "trials", "offset", "cluster")


@dataclass(slots=True)
class Options:
    """The data options of `fit`."""

    intercept: bool = True
    event: Any = None
    weights: Any = None
    weight_type: str | None = None
    trials: Any = None
    offset: Any = None
    cluster: Any = None
    multinomial: bool = False
    missing: str = "raise"
    context: Mapping[str, Any] | None = None
    _needs_hessian: bool = False  # If so, too many terms are refused before any is made.

    def __post_init__(self) -> None:
        check_choice("intercept", self.intercept, (True, False))
        check_choice("multinomial", self.multinomial, (True, False))
        check_choice("missing", self.missing, ("raise", "drop"))
        check_choice("weight_type", self.weight_type, (None, "frequency", "sampling"))
        if self.weight_type and self.weights is None:
            raise ValueError("weight_type says what weights= mean: give those, or leave it out")
        for name in ("event", "trials", "offset") if self.multinomial else ():
            if getattr(self, name) is not None:
                raise ValueError(f"{name} does not apply with multinomial=True")
        if self.event is not None and self.trials is not None:
            raise ValueError("event does not apply with trials: y counts the events")

    @property
    def beside(self) -> dict[str, Any]:
        return {name: value for name in BESIDE if (value := getattr(self, name)) is not None}

    @property
    def unnamed(self) -> tuple[str, ...]:
        """Which of the weights and trials are values, that a model cannot find again by name."""
        return tuple(
            n for n in ("weights", "trials") if not isinstance(getattr(self, n), str | None)
        )


class Dataset(NamedTuple):
    design: Design
    outcome: Outcome
    classes: Classes
    encoding: Encoding
    weighted: bool
    named: dict[str, str]  # The formula, and the arguments that were given as column names.
    dropped: int | None  # How many rows were incomplete, if those are left out.
    table: Table | None  # The predictors' source columns.
    kept: Array | None = None  # Each row's position among those given, if some were left out.
    given: int | None = None  # How many those were.


def is_in_parts(X: Any) -> bool:
    """Whether it is `Batches` or a Dask collection. xarray may hold one, or not."""
    if hasattr(type(X), "__dask_graph__"):
        return not hasattr(type(X), "coords") or X.__dask_graph__() is not None
    return hasattr(type(X), "make_iterator")


def positional(X: Any, y: Any, formula: str | None, data: Any) -> tuple[Any, Any]:
    """`formula` and `data` are other names for the first two arguments."""
    if formula is not None:
        if X is not None:
            raise ValueError(
                "give the predictors X or a formula, not both. A formula's frame is data="
            )
        X = formula
    if data is not None:
        if y is not None or not isinstance(X, str):
            raise ValueError(
                "data= is the frame of a formula, and takes the place of y: give it once"
            )
        y = data
    return X, y


def read_dataset(
    X: Any, y: Any, options: Options, known: Encoding | None = None, classes: Classes | None = None
) -> Dataset:
    """`X` and `y` may be a formula and its data. Given `known` and `classes` are not learned."""
    if is_in_parts(X) or is_in_parts(y):
        raise ValueError("this needs the data in memory: only fit and predictions take it in parts")
    return Reading(X, y, options, known).dataset(classes)


class Reading:
    """Each column is read once. Then the rows are chosen and the variables evaluated, which is all
    that a first look at data in parts needs. `dataset` learns the levels and classes."""

    def __init__(
        self, X: Any, y: Any, options: Options, known: Encoding | None, in_parts: bool = False
    ) -> None:
        if X is None or y is None:
            raise ValueError("give the predictors X and the response y, or a formula and its data")
        self._options, self._known = options, known
        self.table: Table | None = None
        self.design: Design | None = None
        self.variables: list[Evaluated] = []
        self.sources: list[str] = []  # The columns of the table that it reads.
        self._marks: Marks | None = None  # Of a response in C(...).
        text, data = (X, y) if isinstance(X, str) else (None, X)
        beside = options.beside if text else {"y": y} | options.beside
        self.named = {k: v for k, v in ({"formula": text} | beside).items() if isinstance(v, str)}
        if text and not options.intercept:
            raise ValueError("a formula decides on the intercept itself: write '- 1' for none")
        if text and not is_table(data):
            raise ValueError(f"a formula needs a data frame, not {type(data).__name__}")
        if isinstance(known, TableEncoding):
            self.table = known.table(data)
        elif known is None and is_table(data):
            self.table = Table.of(data)
        else:
            self.design = known.design(data) if known else matrix_design(data, options.intercept)
        rows = (self.table or self.design).rows  # type: ignore[union-attr]
        if rows == 0:
            raise NoRows("X has no rows")
        require_same_index({"X": data} | beside)
        columns = {name: self._beside(name, value, data, rows) for name, value in beside.items()}
        self.selection = Selection(rows, columns, options.missing == "drop")
        try:
            if self.table:
                self._from_table(self.table, text, in_parts)
            elif self.design:
                self.design = self.selection.of_matrix(self.design)
            self._require_rows()
        except BadRow as error:
            raise error.among(self.selection.kept) from None

    def dataset(self, classes: Classes | None = None) -> Dataset:
        options, selection = self._options, self.selection
        if classes is None:
            selection.beside["y"] = in_stated_order(
                selection.beside["y"], self._marks, options.event
            )
        try:
            outcome, classes = read_outcome(
                options.event, options.multinomial, **selection.beside, classes=classes
            )
            encoding, design = self._encoded(outcome)
        except BadRow as error:
            raise error.among(selection.kept) from None
        return Dataset(
            design,
            outcome,
            classes,
            encoding,
            options.weights is not None,
            self.named,
            selection.dropped if selection.drop else None,
            self.table,
            selection.kept,
            selection.given,
        )

    def _beside(self, name: str, value: Any, data: Any, rows: int) -> Column:
        table = self.table
        if isinstance(value, str):
            if not is_table(data):
                raise ValueError(f"{name}={value!r} names a column, but X is not a data frame")
            return (table or Table.of(data)).column(value)._replace(name=f"{name} ({value!r})")
        if name == "y" and table and isinstance(value, (int, tuple)) and str(value) in table:
            raise ValueError(f"a column is named as text: write y={str(value)!r}")
        own = getattr(value, "name", None)
        return read_column(
            value, f"{name} ({own!r})" if own and isinstance(own, str) else name, rows
        )

    def _from_table(self, table: Table, text: str | None, in_parts: bool) -> None:
        options, selection, known = self._options, self.selection, self._known
        reserved = [value for name, value in self.named.items() if name != "formula"]
        terms: Any
        if text:
            terms = Formula(text, table, reserved, options.context, in_parts, known is not None)
        else:
            names = [] if known else [name for name in table.names if name not in reserved]
            terms = EveryColumn(names, options.intercept)
        self._terms, sources, required = terms, terms.sources, terms.required
        if isinstance(known, TableEncoding):
            sources, required = [*sources, *known.sources], [*required, *known.required]
        table = selection.of_table(table, sources, required)
        if options.weights is not None or options.trials is not None:
            has_levels = (getattr(table.stored(name), "levels", None) for name in sources)
            if text or any(has_levels):
                table = selection.with_weight(table, sources)
        self._require_rows()

        def evaluate(table: Table) -> list[Evaluated]:
            found = known_values(known, table) if isinstance(known, TableEncoding) else []
            found += terms.evaluate(table)
            return [*found, terms.response(table, selection.kept is None)] if text else found

        self.table, self.variables = selection.evaluated(table, sources, evaluate)
        self._require_rows()
        if text:
            response = self.variables.pop()
            selection.beside["y"], self._marks = response_column(response), response.marks
        self.sources = list(dict.fromkeys(sources))

    def _require_rows(self) -> None:
        if (selection := self.selection).rows == 0:
            incomplete = selection.dropped == selection.given
            fault = "every row has a missing value" if incomplete else "weights are all zero"
            error = NoRows(f"{fault}, so no row is left to fit")
            error.dropped = selection.dropped
            raise error

    def _check_size(self, terms: int) -> None:
        if self._options._needs_hessian:
            require_room_for_hessian(terms)

    def _encoded(self, outcome: Outcome) -> tuple[Encoding, Design]:
        known, table, variables = self._known, self.table, self.variables
        if table is None:
            assert self.design
            design = self.design
            self._check_size(design.size - (not design.intercept))
            return known or MatrixEncoding(
                design.size - 1, design.intercept, matrix_flags(design)
            ), design
        if not isinstance(known, TableEncoding):
            # A grouped table has few rows for each level, and many observations.
            counts = outcome.weights if self._options.weight_type == "frequency" else outcome.trials
            observations = table.rows if counts is None else float(counts.sum(dtype=float))
            variables = [item.with_levels(observations) for item in variables]
            intercept, effects = self._terms.effects(variables, self._check_size)
            learned = tuple(item.variable for item in variables)
            known = TableEncoding(intercept, learned, tuple(effects), table_flags(table, learned))
            require_distinct_terms(known)
        values = [item.value for item in variables]
        return known, known.in_one_piece(table) or known.design(values, table.rows)
