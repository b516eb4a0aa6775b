"""The figures of some members, as they are filled in."""

import zlib
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from fastlogit.common import Array
from fastlogit.fitting.optimum import HUGE_INTERCEPT
from fastlogit.results.fit import Fit


class Status(IntEnum):
    OK = 0
    ALIASED = 1
    SEPARATED = 2
    FIRTH = 3
    ONE_CLASS = 4
    NOT_CONVERGED = 5

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


class Found(NamedTuple):
    """What the core says of a tile of members. It has a history only for an ordinary success."""

    coef: Array
    roots: Array  # Of the covariances.
    # A row each: the history's length, the loss, the null loss, the rows, their weight, that of
    # their events, and the checksum of those.
    figures: Array
    objectives: Array  # The histories, one after another.
    seconds: Array
    route: Array  # Positions in `routes`.
    routes: list[list[str]]

    @property
    def is_ordinary(self) -> Array:
        return np.asarray((self.figures[:, 0] > 0) & (np.abs(self.coef[:, 0]) < HUGE_INTERCEPT / 2))

    def history(self, k: int) -> slice:
        first = int(self.figures[:k, 0].sum())
        return slice(first, first + int(self.figures[k, 0]))

    def fingerprint(self, k: int) -> int:
        """As `Trace.fingerprint`."""
        rows, weight, events, code = self.figures[k, 3:].tolist()
        return int(code) if weight == rows else zlib.crc32(f"{events:.9g}".encode(), int(code))


@dataclass
class Ledger:
    coef: Array
    std_err: Array
    n_obs: Array
    log_likelihood: Array
    status: Array
    df: Array | None = None  # Of a survey.
    # What makes a `Fit` of a member: the core's figures, or the fit itself where it was needed.
    found: Found | None = None
    whole: dict[int, Fit] = field(default_factory=dict)
    classes: dict[int, tuple[Any, ...]] = field(default_factory=dict)  # Unless they are the usual.

    @classmethod
    def blank(cls, count: int, terms: int) -> Ledger:
        """Until a member is entered, it has not converged."""
        coef, std_err = np.full((2, count, terms), np.nan)
        status = np.full(count, Status.NOT_CONVERGED, np.int8)
        return cls(coef, std_err, np.zeros(count), np.full(count, np.nan), status)

    @property
    def open(self) -> list[int]:
        return np.flatnonzero(self.status == Status.NOT_CONVERGED).tolist()

    def enter_found(self, found: Found, counts_copies: bool) -> None:
        good = found.is_ordinary
        self.found, self.status[good] = found, Status.OK
        self.coef[good], self.log_likelihood[good] = found.coef[good], -found.figures[good, 1]
        self.n_obs[:] = found.figures[:, 4 if counts_copies else 3]
        if found.roots.size:
            self.std_err[good] = np.hypot.reduce(found.roots, axis=2)[good]

    def enter_fit(self, k: int, fit: Fit, shown: slice, has_errors: bool) -> None:
        """The status is that of the terms shown."""
        terms, self.n_obs[k] = fit.terms[shown], fit._statistics.n_obs
        if not fit.converged:
            return
        self.coef[k], self.log_likelihood[k] = fit.coef[shown], fit.log_likelihood
        if has_errors and fit._covariance:
            self.std_err[k] = fit.std_err[shown]
            if fit.df is not None:
                self.df = np.full(len(self.status), np.nan) if self.df is None else self.df
                self.df[k] = fit.df
        separated, aliased = (
            not set(terms).isdisjoint(own) for own in (fit.separated, fit.aliased)
        )
        self.status[k] = Status.SEPARATED if separated else Status.ALIASED if aliased else Status.OK
