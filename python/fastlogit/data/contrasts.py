"""How a formula's variables become terms. formulaic gives the contrasts and the terms' names; the
rows never pass through it, so nothing goes dense."""

import itertools
import math
from typing import Any

import numpy as np
lazy from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
lazy from scipy.sparse import csr_array

from fastlogit.common import listing
from fastlogit.data.effects import MOST_CELLS, Coding, Effect
from fastlogit.data.expressions.tree import Columns
from fastlogit.data.variables import Evaluated

type Coded = tuple[Coding, list[str]]  # With the names of its columns.


def spans_intercept(item: Evaluated) -> bool:
    if isinstance(item.value, Columns):
        return item.value.spare is not None
    return item.marks.spans_intercept if item.marks else item.is_factor


def coded(position: int, item: Evaluated, reduced: bool) -> Coded:
    """A variable within one effect. If `reduced`, it loses a column."""
    name, levels = item.variable.name, item.variable.levels
    if levels is not None:
        return _contrast(position, name, list(levels), item.marks and item.marks.contrasts, reduced)
    if not isinstance(value := item.value, Columns):
        return Coding(position, 1, np.zeros(1, int)), [name]
    kept = {j: key for j, key in enumerate(value.by_field) if not (reduced and key == value.spare)}
    names = [value.pattern.format(name=name, field=key) for key in kept.values()]
    return Coding(position, len(kept), np.array(list(kept), int)), names


def reference_first(name: str, levels: list[Any], contrasts: Any) -> list[Any]:
    """The levels of a response, whose contrasts can only choose the reference."""
    contrasts = _instance(contrasts)
    if not isinstance(contrasts, TreatmentContrasts):
        raise ValueError(
            f"{name} is the response, so the only contrasts it takes are Treatment(...)"
        )
    others = _contrast_call(name, levels, contrasts.get_coding_column_names, True)
    return [*(level for level in levels if level not in others), *others]


def _instance(contrasts: Any) -> Any:
    if contrasts is None or isinstance(contrasts, type):
        return (contrasts or TreatmentContrasts)()
    return contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)


def _contrast_call(name: str, levels: list[Any], method: Any, *options: Any, **named: Any) -> Any:
    try:
        return method(levels, *options, **named)
    except ValueError as error:
        raise ValueError(
            f"cannot code {name}, whose levels are {listing(levels)}: {error}"
        ) from None


def _contrast(position: int, name: str, levels: list[Any], contrasts: Any, reduced: bool) -> Coded:
    plain, contrasts = contrasts is None, _instance(contrasts)
    fields = _contrast_call(repr(name), levels, contrasts.get_coding_column_names, reduced)
    pattern = contrasts.get_factor_format(levels, reduced)
    names = [pattern.format(name=name, field=field) for field in fields]
    if plain:
        return Coding.treatment(position, len(levels), reduced), names
    matrix = csr_array(
        _contrast_call(repr(name), levels, contrasts.get_coding_matrix, reduced, sparse=True)
    )
    if matrix.shape[0] != len(levels):
        raise ValueError(f"the contrasts of {name!r} need a row for each level: {listing(levels)}")
    counts = np.diff(matrix.indptr)
    filled = np.arange(max(counts.max(), 1)) < counts[:, None]
    columns = np.zeros(filled.shape, int)
    values = np.zeros(filled.shape)
    columns[filled], values[filled] = matrix.indices, matrix.data
    return Coding(position, len(fields), columns, values), names


def crossed(name: str, variables: list[Coded]) -> Effect:
    codings, names = zip(*variables, strict=True)
    if (cells := math.prod(len(coding.columns) for coding in codings)) > MOST_CELLS:
        raise ValueError(
            f"{name!r} has {cells:,} combinations of levels; the limit is {MOST_CELLS:,}"
        )
    terms = (":".join(reversed(parts)) for parts in itertools.product(*reversed(names)))
    return Effect(name, tuple(terms), codings)
