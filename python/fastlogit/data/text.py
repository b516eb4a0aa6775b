"""Text that should not become a set of dummies without the user's say."""

import re
import unicodedata
from typing import Any

from fastlogit.common import listing

_NUMBER = re.compile(r"[-+−($€£\s]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[%$€£)\s]*")  # noqa: RUF001
_DATE = re.compile(r"\s*(\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}|\d\d?:\d\d)([ T:].*)?")
_IF_MEANT = "If the values are categories, give the column a categorical type"


def require_plausible_levels(levels: list[Any], rows: int, name: str) -> None:
    first = [str(level) for level in levels[:: 1 + len(levels) // 200]]
    for pattern, what in (_DATE, "dates"), (_NUMBER, "numbers"):
        if len(matching := [v for v in first if pattern.fullmatch(v)]) > len(first) / 2:
            odd = [
                v for v in map(str, levels[:: 1 + len(levels) // 10**5]) if not pattern.fullmatch(v)
            ]
            beside = f", beside {listing(odd, 3)}" if odd else ""
            raise ValueError(
                f"{name} holds {what} as text, such as {listing(matching, 3)}{beside}. Convert "
                f"them to numbers; the file's decimal mark or missing-value code may need stating. "
                f"{_IF_MEANT}, or write C(...) in a formula"
            )
    if len(levels) > max(20, rows / 2) or len(levels) > max(1000, rows / 5):
        raise ValueError(
            f"{name} looks like an identifier: it has {len(levels):,} distinct values in {rows:,} "
            f"rows. Leave it out. {_IF_MEANT}, or write C(...) in a formula"
        )


def require_one_spelling(levels: list[Any], name: str) -> None:
    seen: dict[str, str] = {}
    for level in levels:
        if isinstance(level, str):
            words = unicodedata.normalize("NFKC", level).casefold().split()
            other = seen.setdefault(" ".join(words), level)
            if other != level:
                raise ValueError(
                    f"{name} has the values {other!r} and {level!r}, which differ only in spaces "
                    f"or letter case, or in how a letter is encoded. Spell them alike. "
                    f"{_IF_MEANT} to keep them apart"
                )
