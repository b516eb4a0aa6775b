"""A formula's text as a response and terms.

formulaic applies the grammar, to a copy in which each variable has become a plain key. So no column
name or quoted text can confuse it, and formulas of the same shape share one cached reading.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

lazy import pandas as pd
lazy from formulaic import SimpleFormula
lazy from formulaic.errors import FormulaicError
lazy from formulaic.parser import DefaultFormulaParser
lazy from formulaic.parser.algos import tokenize
lazy from formulaic.parser.types import ASTNode, Factor, Term

from fastlogit.data.expressions.syntax import QUOTED, read_expression

type Product = tuple[int, ...]  # Of variables, by position. The intercept is the empty one.

_KEY = re.compile(r"\bv(\d+)\b")


class Atom(NamedTuple):
    """A variable as written."""

    name: str
    code: str | None = None  # Unless it is a column.


class Outline(NamedTuple):
    shape: str  # The formula, with `v` and its position for each atom.
    atoms: tuple[Atom, ...]
    left: tuple[int, ...]  # The atoms before the tilde.
    has_dot: bool


class Terms(NamedTuple):
    response: int
    products: tuple[Product, ...]
    # The atoms after a minus sign, and whether each was among the terms before it.
    removed: tuple[tuple[int, bool], ...]


class _Refusal(Exception):
    """Its message has keys in the place of names."""


@lru_cache(256)
def outline(text: str) -> Outline:
    masked = re.sub(QUOTED, lambda found: "_" * len(found[0]), text, flags=re.DOTALL)
    try:
        tokens = list(tokenize(masked))
    except FormulaicError as error:
        raise _unreadable(text, _reason(error)) from None
    position: dict[Atom, int] = {}
    shape, done, left = "", 0, None
    for token in tokens:
        if token.kind.value == "operator" and "~" in token.token and left is None:
            left = tuple(position.values())
        if token.kind.value not in ("name", "python"):
            continue
        start, end = token.source_start, token.source_end + 1
        written = text[start:end]
        if token.kind.value == "name":
            atom = Atom(written.strip("`"))
        else:
            if written[0] == "{":
                written, end = written[1:], end + 1
            atom = Atom(read_expression(written).text(), written)
        first = next((other for other in position if other.code and other[0] == atom.name), atom)
        key = position.setdefault(first if atom.code else atom, len(position))
        shape, done = f"{shape}{text[done:start]} v{key} ", end
    has_dot = any(token.token == "." for token in tokens)
    return Outline(shape + text[done:], tuple(position), left or (), has_dot)


def read_terms(text: str, shape: str, atoms: Sequence[Atom], dot: tuple[int, ...]) -> Terms:
    """`dot` holds the atoms that a dot stands for."""
    try:
        return _terms(shape, dot)
    except (FormulaicError, _Refusal) as error:
        reason = _KEY.sub(lambda key: atoms[int(key[1])].name, _reason(error))
        raise _unreadable(text, reason) from None


def _reason(error: Exception) -> str:
    reason = str(error).partition("\n")[0].rstrip(".")
    if "when scaling terms" in reason:  # formulaic's own tip leads to another refusal.
        return "arithmetic goes inside I(...), as in I(x / 10)"
    if re.match(r"Unknown operator '[=<>]", reason):
        return "a comparison goes inside I(...), as in I(x == 1)"
    return reason


def _unreadable(text: str, reason: str) -> ValueError:
    return ValueError(f"cannot read the formula {text!r}: {reason}")


@lru_cache(256)
def _terms(shape: str, dot: tuple[int, ...]) -> Terms:
    parser = DefaultFormulaParser()
    context = {"__formulaic_variables_available__": [f"v{k}" for k in dot]}
    tree = parser.get_ast_from_tokens(
        parser.get_tokens_from_formula(shape, context=context), context=context
    )
    removed = tuple(_removals(tree, context))
    sides: Any = parser.get_terms_from_ast(tree, context=context)
    left, right = getattr(sides, "lhs", ()), getattr(sides, "rhs", ())
    if (
        isinstance(left, tuple)
        or isinstance(right, tuple)
        or list(map(len, map(_product, left))) != [1]
    ):
        raise _Refusal("a formula reads 'response ~ terms', with one response")
    products = sorted(map(_product, right), key=len)
    return Terms(_product(next(iter(left)))[0], tuple(products), removed)


def _product(term: Any) -> Product:
    if any(f.eval_method.value == "literal" and f.expr != "1" for f in term.factors):
        raise _Refusal(f"to scale the term {term}, write the product inside I(...)")
    return tuple(int(f.expr[1:]) for f in term.factors if f.expr != "1")


def _removals(tree: Any, context: dict[str, Any]) -> Iterator[tuple[int, bool]]:
    """It also refuses a term that the grammar would silently turn into another."""
    pending = [tree]
    while pending:
        if not isinstance(node := pending.pop(), ASTNode):
            continue
        pending += node.args
        if (symbol := node.operator.symbol) not in ("-", "*", ":", "**", "^") or len(
            node.args
        ) != 2:
            continue
        left, right = (list(side.to_terms(context=context)) for side in node.args)
        if symbol == "-":
            present = {f.expr for term in left for f in term.factors}
            keys = (f.expr for term in right for f in term.factors if _KEY.fullmatch(f.expr))
            yield from ((int(key[1:]), key in present) for key in keys)
        elif len(left) == 1 and (symbol in ("**", "^") or left == right):
            raise _Refusal(
                f"{symbol!r} crosses terms, and {left[0]} crossed with itself is only {left[0]}. "
                f"For a power write I({left[0]} ** 2)"
            )


@lru_cache(256)
def structure(
    products: tuple[Product, ...], spanning: frozenset[int]
) -> list[tuple[Product, list[tuple[int, bool]]]]:
    """For each effect: its product, and the variables in it with whether each loses a column.
    `spanning` has the variables whose columns can make a constant. Beside an intercept, a main
    effect of these always loses one. Otherwise formulaic works it out on two rows of stand-ins."""
    if products[:1] == ((),) and all(len(product) == 1 for product in products[1:]):
        return [(product, [(k, k in spanning) for k in product]) for product in products]
    stand_ins = {
        f"v{k}": pd.Categorical([0, 1]) if k in spanning else [0.0, 1.0]
        for product in products
        for k in product
    }
    one = [Factor("1", eval_method="literal")]
    terms = [Term([Factor(f"v{k}", eval_method="lookup") for k in p] or one) for p in products]
    frame = pd.DataFrame(stand_ins, index=[0, 1])
    matrix: Any = SimpleFormula(terms).get_model_matrix(frame, output="numpy", na_action="ignore")
    return [
        (_product(row.term), [(int(f.factor.expr[1:]), f.reduced) for f in scoped.factors])
        for row in matrix.model_spec.structure
        for scoped in row.scoped_terms
    ]
