"""Linear combinations of coefficients. Their text is parsed, and never run."""

import re
from typing import Any

import numpy as np

from fastlogit.common import Array, listing
from fastlogit.inference.estimates import estimates, labelled
from fastlogit.inference.model import Model
from fastlogit.inference.wald import as_contrasts

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_MOST_NESTED = 50


def contrast(fit: Model, spec: Any, level: float) -> Any:
    texts = [spec] if isinstance(spec, str) else spec
    root, coef = fit._finite_root(), fit.coef.ravel()
    if isinstance(texts, (list, tuple)) and texts and all(isinstance(text, str) for text in texts):
        names = {name: j for j, name in enumerate(fit._labels)}
        weights, labels = np.array([_Parser(text, names).whole() for text in texts]), list(texts)
        weights, constants = weights[:, :-1], weights[:, -1]
    else:
        weights, constants = as_contrasts(spec, fit._labels), np.zeros(1)
        labels = list(range(len(weights)))
    values = weights @ np.where(np.isfinite(coef), coef, 0) + constants
    errors = np.hypot.reduce(weights @ root, axis=1, initial=0)
    lost = weights[:, ~np.isfinite(coef)].any(axis=1)
    unsure = lost | weights[:, np.isnan(fit.std_err.ravel())].any(axis=1)
    values[lost], errors[unsure] = np.nan, np.nan
    frame = estimates(values, errors, labelled([("contrast", labels)]), level, fit.df)
    if unsure.any():
        reasons = np.where(lost, "is aliased or separated", "has no standard error")
        frame.attrs["notes"] = {
            labels[k]: f"it uses a term that {reasons[k]}" for k in np.flatnonzero(unsure)
        }
    return frame


class _Parser:
    """Each part of the text stands for a weight on each coefficient, and last a constant."""

    def __init__(self, text: str, names: dict[str, int]) -> None:
        self._text, self._at, self._names, self._depth = text, 0, names, 0
        self._lengths = sorted({len(name) for name in names}, reverse=True)

    def whole(self) -> Array:
        found = self._sum()
        if self._takes("="):
            found = found - self._sum()
        if self._text[self._at :].strip():
            raise self._fault("an operator")
        if not (found[:-1].any() and np.isfinite(found).all()):
            raise ValueError(f"the contrast {self._text!r} needs finite weights, not all zero")
        return found

    def _sum(self) -> Array:
        found = self._product()
        while sign := self._takes("+-"):
            found = found + (1 if sign == "+" else -1) * self._product()
        return found

    def _product(self) -> Array:
        found = self._atom()
        while operator := self._takes("*/"):
            other = self._atom()
            if other[:-1].any() and (operator == "/" or found[:-1].any()):
                raise ValueError(
                    f"the contrast {self._text!r} is not linear in the coefficients. "
                    "An interaction is written a:b"
                )
            with np.errstate(all="ignore"):
                found = (
                    found / other[-1]
                    if operator == "/"
                    else other * found[-1]
                    if other[:-1].any()
                    else found * other[-1]
                )
        return found

    def _atom(self) -> Array:
        found, sign = np.zeros(len(self._names) + 1), 1
        while (j := self._name()) is None and (given := self._takes("+-")):
            sign *= 1 if given == "+" else -1
        if j is not None:
            found[j] = 1
        elif number := _NUMBER.match(self._text, self._at):
            found[-1], self._at = float(number[0]), number.end()
        elif self._depth < _MOST_NESTED and self._takes("("):
            self._depth += 1
            found = self._sum()
            self._depth -= 1
            if not self._takes(")"):
                raise self._fault("')'")
        else:
            raise self._fault("a term or a number")
        return sign * found

    def _name(self) -> int | None:
        """The longest that the text goes on with, in backticks or not."""
        self._takes("")
        start = self._at + (quoted := self._text.startswith("`", self._at))
        for end in (start + length for length in self._lengths):
            name, following = self._text[start:end], self._text[end : end + 1]
            ends = (
                following == "`"
                if quoted
                else not (re.match(r"[\w.]", following) and re.match(r"\w", name[-1:]))
            )
            if end <= len(self._text) and name in self._names and ends:
                self._at = end + quoted
                return self._names[name]
        return None

    def _takes(self, symbols: str) -> str:
        while self._text[self._at : self._at + 1].isspace():
            self._at += 1
        symbol = self._text[self._at : self._at + 1]
        if not symbol or symbol not in symbols:
            return ""
        self._at += 1
        return symbol

    def _fault(self, wanted: str) -> ValueError:
        rest = self._text[self._at :].strip()
        return ValueError(
            f"cannot read the contrast {self._text[:200]!r}: expected {wanted} "
            f"{f'at {rest[:40]!r}' if rest else 'at its end'}. "
            f"The terms are {listing(self._names, 20)}"
        )
