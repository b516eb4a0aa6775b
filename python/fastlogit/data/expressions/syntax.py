"""The text of one expression as Python's syntax tree, with any column name allowed in it."""

import ast
import keyword
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

QUOTED = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_WORD = re.compile(rf"{QUOTED}|[^\W\d]\w*", re.DOTALL)
_OPERATORS = {"and", "or", "not", "in", "is", "if", "else", "for", "lambda"}
_KEYWORDS = set(keyword.kwlist) - {"True", "False", "None"}


class Expression(NamedTuple):
    """Shared through a cache, so the tree must not be changed."""

    body: ast.expr
    spellings: dict[str, str]  # The text behind each stand-in for a name that Python would misread.

    def name_of(self, node: ast.Name) -> str:
        return self.spellings.get(node.id, node.id).strip("`")

    def text(self, node: ast.AST | None = None) -> str:
        """Spaced and quoted as formulaic names a term."""
        code = ast.unparse(node or self.body)
        if not self.spellings:
            return code
        return re.sub("|".join(self.spellings), lambda found: self.spellings[found[0]], code)


@lru_cache(1024)
def read_expression(text: str) -> Expression:
    try:
        expression = _parse(text, _KEYWORDS - _OPERATORS)
    except SyntaxError as error:
        try:
            expression = _parse(text, _KEYWORDS)  # A column may be called `lambda`.
        except SyntaxError:
            raise ValueError(
                f"cannot read the formula: {error.msg} in {text!r}. A column name with spaces or "
                "signs goes in `backticks`, and a chain of calls inside I(...)"
            ) from None
    for node in ast.walk(expression.body):
        _require_one_reading(node, text)
    return expression


def _parse(text: str, keywords: set[str]) -> Expression:
    spellings: dict[str, str] = {}
    prefix = "_name"
    while prefix in text:
        prefix += "_"

    def stand_in(found: re.Match[str]) -> str:
        word = found[0]
        # Python would read the µ of a unit as the Greek letter, and so miss the column.
        if word[0] in "'\"" or (
            word[0] != "`" and word not in keywords and unicodedata.is_normalized("NFKC", word)
        ):
            return word
        spellings[name := f"{prefix}{len(spellings)}_"] = word
        return f" {name} "

    return Expression(ast.parse(f"({_WORD.sub(stand_in, text)})", mode="eval").body, spellings)


def _require_one_reading(node: ast.AST, text: str) -> None:
    """Refuses what Python and R would both accept, and read differently."""
    match node:
        case ast.BinOp(ast.Constant(), ast.BitXor()) | ast.BinOp(_, ast.BitXor(), ast.Constant()):
            raise caret_error(text)
        case ast.Compare(left, _, [*middle, right]):
            # An operand in parentheses starts or ends within the comparison.
            bare = [*middle, *[left] * (left.col_offset == node.col_offset)]
            bare += [right] * (right.end_col_offset == node.end_col_offset)
            if any(isinstance(getattr(side, "op", None), (ast.BitAnd, ast.BitOr)) for side in bare):
                raise ValueError(
                    f"in {text!r}, Python would apply & or | before the comparison. Add "
                    "parentheses, as in (x > 1) & (z < 2)"
                )


def caret_error(text: str) -> ValueError:
    return ValueError(f"in {text!r}, ^ would be Python's exclusive or. For a power write **")
