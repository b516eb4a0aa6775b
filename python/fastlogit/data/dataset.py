"""The data arguments of a fit, read and checked."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.data.arrangement import in_sets, require_one_weight_a_set, with_effects
from fastlogit.data.arrays import READ_ONCE, BadRow, NoRows
from fastlogit.data.columns import Column
from fastlogit.data.design import Design, require_room_for_hessian
from fastlogit.data.encoding import Encoding, MatrixEncoding, TableEncoding, matrix_design
from fastlogit.data.expressions.builder import Marks
from fastlogit.data.expressions.learning import Lessons
from fastlogit.data.fingerprint import Trace
from fastlogit.data.flags import matrix_flags, table_flags
from fastlogit.data.formulas import Formula, in_stated_order, response_column
from fastlogit.data.frames import EveryColumn
from fastlogit.data.groups import Groups
from fastlogit.data.labels import Classes
from fastlogit.data.libraries import read_column
from fastlogit.data.options import BESIDE, Options
from fastlogit.data.outcome import Outcome, read_outcome
from fastlogit.data.selection import Selection, known_values
from fastlogit.data.survey import Survey, read_survey
from fastlogit.data.table import Table, is_table, require_same_index
from fastlogit.data.variables import Evaluated, require_distinct_terms

# Of Batches, a polars LazyFrame, a DuckDB relation and a pyarrow dataset.
_STREAMS = ("make_iterator", "collect_batches", "to_view", "scanner")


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
    groups: dict[str, Groups] = {}  # noqa: RUF012 (The grouping columns but the first cluster.)
    group_names: dict[str, str] = {}  # noqa: RUF012
    survey: Survey | None = None
    counts: dict[str, int] = {}  # noqa: RUF012 (Of the sets and rows that tell nothing.)
    trace: Trace | None = None
    labels: dict[str, Column] = {}  # noqa: RUF012 (In parts: the clusters and strata, as given.)

    # These three let it stand for rows in parts.
    @property
    def sample(self) -> Dataset:
        return self

    def map(self, function: Callable[[Dataset], Dataset]) -> Dataset:
        return function(self)

    def total[T](
        self, function: Callable[[Dataset], T], combine: Any = None, if_empty: Any = None
    ) -> T:
        return function(self)

    def take(self, rows: Array) -> Dataset:
        """Without the table. The rows may come in any order."""
        return self._replace(
            design=self.design.take(rows),
            outcome=self.outcome.take(rows),
            table=None,
            kept=rows if self.kept is None else self.kept[rows],
            groups={name: groups.take(rows) for name, groups in self.groups.items()},
            survey=self.survey and self.survey._replace(units=self.survey.units[rows]),
            given=self.given or self.design.rows,
        )


def is_in_parts(X: Any) -> bool:
    """Whether it is `Batches`, a lazy source or a Dask collection. xarray may hold one, or not."""
    if hasattr(type(X), "__dask_graph__"):
        return not hasattr(type(X), "coords") or X.__dask_graph__() is not None
    return (
        any(hasattr(type(X), method) for method in _STREAMS) if type(X) is not np.ndarray else False
    )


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
        raise ValueError("this needs the data in memory: collect the columns that it uses")
    data = Reading(X, y, options, known).dataset(classes)
    if known is None and options.model:
        return arranged(data)
    return data


def arranged(data: Dataset) -> Dataset:
    if "conditional" in data.groups:
        return in_sets(data)
    return with_effects(data) if "absorb" in data.groups else data


class Reading:
    """Each column is read once. Then the rows are chosen and the variables evaluated, which is all
    that a first look at data in parts needs. `dataset` learns the levels and classes."""

    def __init__(self, X: Any, y: Any, options: Options, known: Encoding | None) -> None:
        if X is None or (y is None and options._has_response):
            raise ValueError("give the predictors X and the response y, or a formula and its data")
        self._options, self._known = options, known
        self.table: Table | None = None
        self.design: Design | None = None
        self.variables: list[Evaluated] = []
        self.sources: list[str] = []  # The columns of the table that it reads.
        self._marks: Marks | None = None  # Of a response in C(...).
        text, data = (X, y) if isinstance(X, str) else (None, X)
        beside = options.beside if text or not options._has_response else {"y": y} | options.beside
        self.named = {k: v for k, v in ({"formula": text} | beside).items() if isinstance(v, str)}
        if hasattr(type(data), "__next__"):
            raise ValueError(f"a {type(data).__name__} can be read only once. {READ_ONCE}")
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
        self._group_names = _group_names(beside)
        self._survey = (
            read_survey(columns) if "strata" in columns and not options._lessons else None
        )
        if "conditional" in columns and "weights" in columns:
            require_one_weight_a_set(columns["weights"], columns["conditional"])
        if not options._has_response:
            columns["y"] = Column("y", np.zeros(rows, bool))
        self.beside = columns  # In every row given.
        self.selection = Selection(rows, columns, options.missing == "drop")
        try:
            if self.table:
                self._from_table(self.table, text)
            elif self.design:
                self.design = self.selection.of_matrix(self.design)
            self._require_rows()
        except BadRow as error:
            raise error.among(self.selection.kept) from None

    def dataset(self, classes: Classes | None = None) -> Dataset:
        options, selection = self._options, self.selection
        beside, marks = dict(selection.beside), self._marks
        if classes is None and not (options.ordinal and marks and marks.levels is None):
            beside["y"] = in_stated_order(beside["y"], marks, options.event)
        apart = ("strata", "cluster", "cluster 2") if options._lessons else ()
        labels = {name: beside.pop(name) for name in apart if name in beside}
        try:
            groups = {
                name: Groups.of(beside.pop(name)) for name in self._group_names if name in beside
            }
            event = options.event if options._has_response else None
            outcome, classes = read_outcome(
                event, options.multinomial, **beside, classes=classes, ordinal=options.ordinal
            )
            encoding, design = self._encoded(outcome)
        except BadRow as error:
            raise error.among(selection.kept) from None
        if options.ordinal and not encoding.intercept:
            raise ValueError(
                "the thresholds are an ordinal model's intercepts, so it cannot do without"
            )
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
            groups,
            self._group_names,
            self._survey and self._survey.of_rows(selection.kept),
            labels=labels,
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

    def _from_table(self, table: Table, text: str | None) -> None:
        options, selection, known = self._options, self.selection, self._known
        reserved = {value for name, value in self.named.items() if name != "formula"}
        reserved.update(options._reserved)
        terms: Any
        if text:
            terms = Formula(
                text,
                table,
                reserved,
                options.context,
                known is not None,
                options._has_response,
            )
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

        responds = bool(text) and options._has_response

        def evaluate(lessons: Lessons | None, table: Table) -> list[Evaluated]:
            self._require_rows()
            found = known_values(known, table) if isinstance(known, TableEncoding) else []
            found += terms.evaluate(table, lessons)
            return (
                [*found, terms.response(table, selection.kept is None, lessons)]
                if responds
                else found
            )

        if (lessons := options._lessons) and lessons.earlier:
            table = selection.fit_to_learn_from(table, sources, evaluate(lessons.earlier, table))
        self.table, self.variables = selection.evaluated(table, sources, partial(evaluate, lessons))
        self._require_rows()
        if responds:
            response = self.variables.pop()
            selection.beside["y"], self._marks = response_column(response), response.marks
        self.sources = list(dict.fromkeys(sources))

    def _require_rows(self) -> None:
        if (selection := self.selection).rows == 0:
            incomplete = selection.dropped == selection.given
            fault = "every row has a missing value" if incomplete else "weights are all zero"
            error = NoRows(f"{fault}, so no row is left to fit")
            error.dropped, error.learned_again = selection.dropped, selection.learned_again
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


def _group_names(beside: dict[str, Any]) -> dict[str, str]:
    """For each grouping column but the first cluster, its own name, or `f0`, `f1` and so on."""
    names: dict[str, Any] = {}
    for key, value in beside.items():
        if key not in (*BESIDE, "y", "cluster"):
            own = value if isinstance(value, str) else getattr(value, "name", None)
            is_new = own and isinstance(own, str) and own not in names.values()
            names[key] = own if is_new else f"f{int(key.partition(' ')[2] or 1) - 1}"
    return names
