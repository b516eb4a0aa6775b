"""Formulas. formulaic parses them, decides which factors lose a level, and names the terms; the
rows never pass through it, so nothing goes dense."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import listing, optional, plain
from fastlogit.data.columns import Column, is_text
from fastlogit.data.design import Design
from fastlogit.data.effects import MOST_CELLS, Coding, Effect
from fastlogit.data.encoding import TableEncoding, Variable
from fastlogit.data.expressions import Expressions, Marked, as_columns, parse
from fastlogit.data.frames import learn_levels, require_distinct_terms
from fastlogit.data.table import Table


class _Learned(NamedTuple):
    variable: Variable
    raw: Any
    spans_intercept: bool = False
    details: Any = None  # A categorical's contrasts, or formulaic's notes on several columns.


class Formula:
    def __init__(
        self, text: str, table: Table, reserved: list[str], context: Mapping[str, Any] | None
    ) -> None:
        """A dot stands for every column but the `reserved` ones."""
        formulaic = optional("formulaic", "formula")
        self._table = table
        self._context = context or {}
        self._expressions = Expressions()
        available = {
            "__formulaic_variables_available__": [n for n in table.names if n not in reserved]
        }
        try:
            parsed = formulaic.Formula(text, _context=available)
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            reason = re.sub(r"\x1b\[[\d;]*m", "", str(error))
            raise ValueError(f"cannot read the formula: {reason}") from None
        left = list(getattr(parsed, "lhs", ()))
        self._terms = getattr(parsed, "rhs", None)
        if not isinstance(self._terms, formulaic.SimpleFormula) or [
            len(t.factors) for t in left
        ] != [1]:
            raise ValueError(f"a formula reads 'response ~ terms', with one response: {text!r}")
        self._response = self._variable(left[0].factors[0])
        factors = {f.expr: f for term in self._terms for f in term.factors if not _is_literal(f)}
        self._variables = [self._variable(factor) for factor in factors.values()]
        self.sources = list(
            dict.fromkeys(n for v in (self._response, *self._variables) for n in v.sources)
        )

    def response(self, table: Table) -> Column:
        if self._response.expression is None:
            return table.column(self._response.name)
        return Expressions(self._expressions.context, self._expressions.modules)(
            self._response, table
        )

    def categorical_columns(self, table: Table) -> list[Column]:
        """The values of the variables that have levels."""
        found = []
        for variable in self._variables:
            names = parse(variable.expression) if variable.expression else None
            if names is None or (
                names.marked_column and variable.sources == (names.marked_column,)
            ):
                marked, raw = names is not None, table.column(variable.sources[0])
            else:
                value = self._expressions.evaluate(variable, table, {})
                marked = isinstance(value, Marked)
                raw = as_columns(value, variable, table)
            if not isinstance(raw, Mapping) and (marked or is_text(raw)):
                found.append(raw)
        return found

    def encode(self, table: Table) -> tuple[TableEncoding, Design]:
        learned = [self._learn(variable, table) for variable in self._variables]
        intercept, effects = False, []
        for name, factors in _structure(self._terms, learned):
            intercept |= not factors
            if factors:
                effects.append(_effect(name, [_code(k, learned[k], cut) for k, cut in factors]))
        variables = tuple(item.variable for item in learned)
        evaluator = self._expressions if any(v.expression for v in variables) else None
        encoding = TableEncoding(intercept, variables, tuple(effects), evaluator)
        require_distinct_terms(encoding)
        return encoding, encoding.design_of([item.raw for item in learned], table.rows)

    def _variable(self, factor: Any) -> Variable:
        if factor.eval_method.value != "python":
            self._table.series(factor.expr)
            return Variable(factor.expr, (factor.expr,))
        names = parse(factor.expr)
        sources = tuple(name for name in names.values if name in self._table)
        others = [name for name in names.values if name not in sources]
        self._expressions.remember([*others, *names.functions], self._context)
        return Variable(factor.expr, sources, factor.expr)

    def _learn(self, variable: Variable, table: Table) -> _Learned:
        value = None
        if variable.expression is None:
            raw = table.column(variable.name)
        elif (marked := parse(variable.expression).marked_column) and variable.sources == (marked,):
            # C(column, ...) needs no evaluating after this, which lets the model be stored as JSON.
            value = self._expressions.run(variable, {marked: None}, {})
            variable = variable._replace(expression=None)
            raw = table.column(marked)
        else:
            value = self._expressions.evaluate(variable, table, self._expressions.state)
            raw = as_columns(value, variable, table)
        notes = getattr(value, "__formulaic_metadata__", None)
        if isinstance(raw, Mapping):
            return _Learned(variable, raw, bool(notes and notes.spans_intercept), notes)
        explicit = isinstance(value, Marked) or bool(notes and notes.kind.value == "categorical")
        if not explicit and not is_text(raw):
            return _Learned(variable, raw)
        marks = value if isinstance(value, Marked) else Marked(None)
        variable, raw = learn_levels(variable, raw, explicit)
        if marks.levels is not None:
            variable = variable._replace(levels=tuple(map(plain, marks.levels)))
        return _Learned(variable, raw, marks.spans_intercept, marks.contrasts)


def _is_literal(factor: Any) -> bool:
    return bool(factor.eval_method.value == "literal")


def _structure(terms: Any, learned: list[_Learned]) -> Iterator[tuple[str, list[tuple[int, bool]]]]:
    """Each product's name, and for each variable in it, its position and whether it loses a
    column. Beside an intercept, a main effect always does. Otherwise formulaic works it out on
    two rows of stand-ins, which takes milliseconds."""
    import pandas as pd
    from formulaic import SimpleFormula
    from formulaic.parser.types import Factor, Term

    position = {item.variable.name: k for k, item in enumerate(learned)}
    if [[f.expr for f in term.factors] for term in terms] == [["1"], *([n] for n in position)]:
        yield "1", []
        yield from ((name, [(k, learned[k].spans_intercept)]) for name, k in position.items())
        return
    stand_ins = {
        item.variable.name: pd.Categorical([0, 1]) if item.spans_intercept else [0.0, 1.0]
        for item in learned
    }
    looked_up = [
        Term(f if _is_literal(f) else Factor(f.expr, eval_method="lookup") for f in term.factors)
        for term in terms
    ]
    frame = pd.DataFrame(stand_ins, index=[0, 1])
    spec: Any = (
        SimpleFormula(looked_up)
        .get_model_matrix(frame, output="numpy", na_action="ignore")
        .model_spec
    )
    for row in spec.structure:
        name = ":".join(factor.expr for factor in row.term.factors)
        for product in row.scoped_terms:
            if product.scale != 1:
                raise ValueError(f"to scale the term {name!r}, write the product inside I(...)")
            yield name, [(position[f.factor.expr], f.reduced) for f in product.factors]


def _code(position: int, item: _Learned, reduced: bool) -> tuple[Coding, list[str]]:
    """A variable's coding within one product, and the names of its columns."""
    name, levels = item.variable.name, item.variable.levels
    if levels is not None:
        return _contrast(position, name, list(levels), item.details, reduced)
    if not isinstance(item.raw, Mapping):
        return Coding(position, 1, np.zeros(1, int)), [name]
    kept = {
        j: key for j, key in enumerate(item.raw) if not (reduced and key == item.details.drop_field)
    }
    pattern = item.details.get_format() if item.details else "{name}[{field}]"
    names = [pattern.format(name=name, field=key) for key in kept.values()]
    return Coding(position, len(kept), np.array(list(kept), int)), names


def _contrast(
    position: int, name: str, levels: list[Any], contrasts: Any, reduced: bool
) -> tuple[Coding, list[str]]:
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
    from scipy.sparse import csr_array

    if contrasts is None or isinstance(contrasts, type):
        contrasts = (contrasts or TreatmentContrasts)()
    elif not isinstance(contrasts, Contrasts):
        contrasts = CustomContrasts(contrasts)
    try:
        matrix = csr_array(contrasts.get_coding_matrix(levels, reduced, sparse=True))
        fields = contrasts.get_coding_column_names(levels, reduced)
    except ValueError as error:
        raise ValueError(
            f"cannot code {name!r}, whose levels are {listing(levels)}: {error}"
        ) from None
    counts = np.diff(matrix.indptr)
    filled = np.arange(max(counts.max(), 1)) < counts[:, None]
    columns = np.zeros(filled.shape, int)
    values = np.zeros(filled.shape)
    columns[filled], values[filled] = matrix.indices, matrix.data
    pattern = contrasts.get_factor_format(levels, reduced)
    return Coding(position, len(fields), columns, values), [
        pattern.format(name=name, field=f) for f in fields
    ]


def _effect(name: str, coded: list[tuple[Coding, list[str]]]) -> Effect:
    codings, names = zip(*coded, strict=True)
    if (cells := math.prod(len(coding.columns) for coding in codings)) > MOST_CELLS:
        raise ValueError(
            f"{name!r} has {cells:,} combinations of levels; the limit is {MOST_CELLS:,}"
        )
    terms = (":".join(reversed(parts)) for parts in itertools.product(*reversed(names)))
    return Effect(name, tuple(terms), codings)
