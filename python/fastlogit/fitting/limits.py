"""The `bounds` option: limits on the user's coefficients."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array, listing
from fastlogit.data.encoding import Encoding, by_term, terms_of
from fastlogit.fitting.optimum import Optimum
from fastlogit.model.evaluator import Part


class Limits(NamedTuple):
    """By term, in the user's units."""

    low: Array
    high: Array

    @classmethod
    def of(cls, bounds: Any, encoding: Encoding) -> Limits:
        terms = encoding.terms
        low, high = np.full(len(terms), -np.inf), np.full(len(terms), np.inf)
        if isinstance(bounds, Mapping):
            place = {term: j for j, term in enumerate(terms)}
            for name, pair in bounds.items():
                at = [place[term] for term in _terms_named(name, encoding)]
                own = _pair(pair, f"bounds[{name!r}]")
                if not all(isinstance(limit, numbers.Real) for limit in own):
                    raise ValueError(f"bounds[{name!r}] must be (low, high), each a number or None")
                # A term that is named twice, by itself and by its column, must meet both.
                low[at], high[at] = np.maximum(low[at], own[0]), np.minimum(high[at], own[1])
        else:
            for limits, given in zip((low, high), _pair(bounds, "bounds"), strict=True):
                is_one = isinstance(given, numbers.Real)
                each = given if is_one else by_term(given, encoding, "bounds", limits[-1])
                limits[encoding.intercept :] = each
        if np.isnan(low).any() or np.isnan(high).any():
            raise ValueError("bounds hold NaN. Write None for no limit")
        if (crossed := np.flatnonzero((low > high) | (low == np.inf) | (high == -np.inf))).size:
            j = crossed[0]
            raise ValueError(
                f"bounds leave no value for {listing(terms[j] for j in crossed)}: the lower limit "
                f"{low[j]:g} is not below the upper limit {high[j]:g}"
            )
        return cls(low, high)

    def of_first_term(self) -> bool:
        return bool(np.isfinite([self.low[0], self.high[0]]).any())

    def standard(self, sample: Part) -> tuple[Array, Array]:
        """A limit on the intercept needs columns that are not centred."""
        low, high = np.full(sample.size, -np.inf), np.full(sample.size, np.inf)
        slots, scale = (
            np.arange(sample.design.size)[sample.design.slots],
            sample.for_all(sample.scaling[1], 1),
        )
        low[slots], high[slots] = self
        return low * scale, high * scale

    def exactly(self, coef: Array, optimum: Optimum, sample: Part) -> Array:
        """The user's coefficients without the rounding of their change of units."""
        coef, own = np.split(coef, [len(self.low)])
        for limit, standard in zip(self, self.standard(sample), strict=True):
            at_limit = (optimum.coef == standard)[: sample.design.size]
            coef = np.where(at_limit[sample.design.slots], limit, coef)
        # The finite part of a separated term may lie anywhere.
        return np.append(coef if optimum.boundaries else coef.clip(*self), own)


def _terms_named(name: object, encoding: Encoding) -> list[str]:
    try:
        return terms_of(name, encoding)
    except ValueError as error:
        raise ValueError(f"in bounds, {error}") from None


def _pair(pair: Any, name: str) -> tuple[Any, Any]:
    # SciPy's list of pairs would be misread for a model of two columns.
    is_scipys = isinstance(pair, list) and any(isinstance(item, tuple) for item in pair)
    if is_scipys or not isinstance(pair, (tuple, list, np.ndarray)) or len(pair) != 2:
        raise ValueError(
            f"{name} must be a pair (low, high), with None for no limit. For a pair a column, give "
            "bounds={name: (low, high)}"
        )
    low, high = pair
    return -np.inf if low is None else low, np.inf if high is None else high
