"""The predictors of a plain data frame: a term for each number, treatment coding for the rest."""

import numpy as np

from fastlogit.common import frozen, listing, repeated
from fastlogit.data.columns import Categories, Column, is_text
from fastlogit.data.design import Design
from fastlogit.data.effects import Coding, Effect
from fastlogit.data.encoding import TableEncoding, Variable, categories_of, label_of
from fastlogit.data.table import Table
from fastlogit.data.text import require_one_spelling, require_plausible_levels

_ITSELF = frozen(np.zeros(1, int))


def encode_frame(table: Table, names: list[str], intercept: bool) -> tuple[TableEncoding, Design]:
    variables, effects, coded = [], [], dict[str, Categories]()
    spanned = intercept  # Without an intercept, the first categorical keeps all its levels.
    for k, name in enumerate(names):
        variable = Variable(name, (name,))
        if table.matrix is None and is_text(column := table.column(name)):
            variable, coded[name] = learn_levels(variable, column, explicit=False)
            levels = variable.levels or ()
            terms = [f"{name}[{'T.' * spanned}{level}]" for level in levels[spanned:]]
            effects.append(Effect(name, tuple(terms), (Coding.treatment(k, len(levels), spanned),)))
            spanned = True
        else:
            effects.append(Effect(name, (name,), (Coding(k, 1, _ITSELF),)))
        variables.append(variable)
    encoding = TableEncoding(intercept, tuple(variables), tuple(effects))
    require_distinct_terms(encoding)
    if not coded:
        return encoding, encoding.design(table)
    raw = [coded.get(name) or table.column(name) for name in names]
    return encoding, encoding.design_of(raw, table.rows)


def learn_levels(variable: Variable, column: Column, explicit: bool) -> tuple[Variable, Categories]:
    """`explicit` is whether the user asked for this variable to be categorical."""
    found, label = categories_of(variable, column), label_of(variable)
    levels = found.sorted_levels(label)
    if not found.declared:
        if not explicit:
            require_plausible_levels(levels, len(found.codes), label)
        require_one_spelling(levels, label)
    return variable._replace(levels=tuple(levels)), found


def require_distinct_terms(encoding: TableEncoding) -> None:
    if len(set(encoding.terms)) < len(encoding.terms):
        shared = listing(repeated(encoding.terms))
        raise ValueError(f"two terms would share the name {shared}: rename the column")
