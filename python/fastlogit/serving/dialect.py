"""Pieces of SQL in one dialect. sqlglot writes the names, the text and each small template. They
are then joined as text, which is a hundred times quicker than as one tree."""

import math
import re
from collections.abc import Iterable
from typing import Any

from fastlogit.common import optional

_LONGEST = 50_000_000
_SLOT = re.compile(r"\b_([a-c])\b")


class Dialect:
    def __init__(self, name: str) -> None:
        self._sqlglot = optional("sqlglot", "sql")
        if not (isinstance(name, str) and name):
            raise ValueError(f"dialect must be a name such as 'duckdb' or 'postgres', not {name!r}")
        self.name = "postgres" if name.lower() == "postgresql" else name.lower()
        naming = self._sqlglot.Dialect.get_or_raise(self.name).normalization_strategy
        self.ignores_case = "INSENSITIVE" in naming.name  # In quoted names too.
        self._templates: dict[str, str] = {}

    def fill(self, template: str, *operands: str, as_written: bool = False) -> str:
        """The operands take the places of _a, _b and _c, and are not themselves searched."""
        if template not in self._templates:
            self._templates[template] = self._sqlglot.transpile(
                template if self.name == "duckdb" else template.replace("TRY_CAST", "CAST"),
                read=self.name if as_written else None,
                write=self.name,
                unsupported_level=self._sqlglot.ErrorLevel.RAISE,
            )[0]
        filled = _SLOT.sub(lambda slot: operands["abc".index(slot[1])], self._templates[template])
        require_room(len(filled))
        return f"({filled})"

    def column(self, name: str) -> str:
        """SQLite would take a name in double quotes for text, if the table lacked that column."""
        quoting = "mysql" if self.name == "sqlite" else self.name
        return self._sqlglot.exp.to_identifier(name, quoted=True).sql(quoting)

    def literal(self, value: Any) -> str:
        if isinstance(value, str):
            return self._sqlglot.exp.Literal.string(value).sql(self.name)
        return number(value)


def number(value: float) -> str:
    """With an exponent, so that no engine takes it for a decimal of fixed precision."""
    if math.isnan(value):
        return "NULL"
    text = repr(min(max(float(value), -1e308), 1e308))
    text += "e0" * ("e" not in text)
    return f"({text})" if text[0] == "-" else text


def joined(operator: str, operands: Iterable[str]) -> str:
    """In groups, since engines limit the depth of an expression."""
    parts, size = [], 0
    for operand in operands:
        parts.append(operand)
        require_room(size := size + len(operand))
    while len(parts) > 16:
        parts = [joined(operator, parts[k : k + 16]) for k in range(0, len(parts), 16)]
    return parts[0] if len(parts) == 1 else f"({f' {operator} '.join(parts)})"


def case(branches: Iterable[tuple[str, str]], otherwise: str = "", subject: str = "") -> str:
    if not (tests := " ".join(f"WHEN {test} THEN {value}" for test, value in branches)):
        return otherwise
    return " ".join(
        filter(None, ["CASE", subject, tests, otherwise and f"ELSE {otherwise}", "END"])
    )


def require_room(characters: int) -> None:
    if characters > _LONGEST:
        raise ValueError(
            f"the SQL would have over {_LONGEST:,} characters, which is the limit. Join the rows "
            "to a table of the coefficients instead"
        )
