"""Text that should not become a set of dummies without the user's say."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from fastlogit.common import listing

_NUMBER = re.compile(r"[-+−($€£\s]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[%$€£)\s]*")  # noqa: RUF001
_MONTH = r"(?i:(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)\.?"
_DATE = re.compile(
    r"\s*(\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}|\d\d?:\d\d"
    rf"|\d\d? ?{_MONTH} ?\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})([ T:].*)?"
)
# A number after a currency, or before a unit such as "kg", "°C" or "kg/m2".
_QUANTITY = re.compile(
    r"(?:(?P<currency>USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|[A-Z]*\$|[¥₹₩₽]|Rs\.?|kr\.?) ?)?"
    r"[-+−]?(?P<number>\d[\d,]*(?:\.\d+)?|\.\d+) ?(?P<unit>(?:[^\W\d_]|[°‰'\"/])\D*[23]?)?"  # noqa: RUF001
)
_DECIMALS = re.compile(r"\.\d|,(?!\d{3}(?!\d))")
# As R, spreadsheets, databases and `astype(str)` write a missing value.
_MARKERS = frozenset(["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null"])
_IF_MEANT = "If the values are categories, give the column a categorical type"
_OR_MARK = ", or write C(...) in a formula"


def require_plausible_levels(levels: list[Any], observations: float, name: str) -> None:
    """Of plain text."""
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
                f"{_IF_MEANT}{_OR_MARK}"
            )
    require_no_marker(levels, name)
    if _are_measurements(first):
        raise ValueError(
            f"{name} holds numbers with a unit as text, such as {listing(first, 3)}. Take the unit "
            f"off and convert them to numbers. {_IF_MEANT}{_OR_MARK}"
        )
    if len(levels) > max(20, observations / 2) or len(levels) > max(1000, observations / 5):
        raise ValueError(
            f"{name} looks like an identifier: it has {len(levels):,} distinct values in "
            f"{observations:,.0f} rows. Leave it out. {_IF_MEANT}{_OR_MARK}"
        )


def _are_measurements(levels: list[str]) -> bool:
    """A few whole numbers with a unit, such as the terms of a loan, are ordinary categories."""
    units, decimals = set(), False
    for level in levels:
        if not (found := _QUANTITY.fullmatch(level.strip())):
            return False
        units.add((found["currency"], (found["unit"] or "").lower().removesuffix("s")))
        decimals |= bool(_DECIMALS.search(found["number"]))
    return len(units) == 1 and (decimals or len(levels) > 20)


def require_no_marker(levels: Iterable[Any], name: str, can_mark: bool = True) -> None:
    if found := [v for v in levels if isinstance(v, str) and v.strip() in _MARKERS]:
        raise ValueError(
            f"{name} holds the text {listing(found)}, which may or may not mean a missing value. "
            f"If it does, replace it with a null. {_IF_MEANT}{_OR_MARK * can_mark}"
        )


def require_unmixed(levels: list[Any], name: str) -> None:
    """As when a statistics package labels one value of a number, such as the highest age."""
    text = [level for level in levels if isinstance(level, str)]
    if text and any(isinstance(level, (int, float)) for level in levels):
        raise ValueError(
            f"{name} must hold numbers or text, not both: it has {listing(text)} among numbers. "
            "Replace that text with numbers or nulls. If the values are categories, make them all "
            f"text{_OR_MARK}"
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
