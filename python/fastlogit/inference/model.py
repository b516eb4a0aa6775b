"""A fitted model's figures: what inference reads, and what `Fit` adds its methods to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastlogit.common import Array, frozen
from fastlogit.data.outcome import UNSTATED
from fastlogit.inference.normal import wald_columns
from fastlogit.inference.predictor import Predictor
from fastlogit.inference.record import Covariance, Descent, Method, Statistics
from fastlogit.warnings import FitWarning


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    classes: tuple[Any, ...]
    aliased: tuple[str, ...]
    warnings: tuple[FitWarning, ...]
    # A sign for each term. With several classes, a list of them by class, with None where finite.
    _separated: dict[str, Any]
    _predictor: Predictor
    _covariance: Covariance | None
    _statistics: Statistics
    _method: Method
    _descent: Descent

    @property
    def terms(self) -> tuple[str, ...]:
        return self._predictor.terms

    @cached_property
    def coef(self) -> Array:
        """By term. NaN for an aliased term, and infinite for a separated one."""
        coef = self._predictor.reported(self._predictor.coef)
        if self.aliased or self._separated:
            signs = dict.fromkeys(self.aliased, 0) | self._separated
            for j, term in enumerate(self.terms):
                for k, sign in enumerate(
                    np.broadcast_to(signs[term], coef.shape[:-1]).flat if term in signs else ()
                ):
                    if sign is not None:
                        np.atleast_2d(coef)[k, j] = int(sign) * math.inf
        return frozen(coef)

    @property
    def separated(self) -> dict[str, int]:
        """The terms with no finite estimate, and the sign of each along a separating direction.
        With several classes it is that of the first class to have one; `coef` shows them all."""
        return {
            term: next(filter(None, signs), 0) if self._multinomial else signs
            for term, signs in self._separated.items()
        }

    @property
    def at_bound(self) -> tuple[str, ...]:
        """The terms that press on a limit of `bounds`. Their standard errors are NaN."""
        return self._method.at_bound or ()

    @property
    def fixed_effects(self) -> dict[str, Mapping[Any, float]]:
        """For each absorbed factor, each level's effect on the log-odds. It is infinite for a level
        with one outcome, and NaN for one whose rows were all left out by other levels."""
        return dict(getattr(self._predictor, "effects", {}))

    @property
    def route(self) -> str:
        """The steps that the solver took, in words."""
        return ", then ".join(self._method.route) or "not recorded"

    @property
    def l1(self) -> float:
        return self._method.l1

    @property
    def l2(self) -> float:
        return self._method.l2

    @property
    def backend(self) -> str:
        return self._method.backend

    @property
    def converged(self) -> bool:
        return self._descent.converged

    @property
    def n_iter(self) -> int:
        return len(self._descent.loss) - 1

    @cached_property
    def history(self) -> Array:
        """A record for each iteration, the start first: `loss` (the objective for each unit of
        weight), `seconds` and, after `trace=True`, `coef`."""
        return frozen(self._descent.records())

    @property
    def n_obs(self) -> float:
        self._method.require_weight_type("n_obs")
        return self._statistics.n_obs

    @property
    def log_likelihood(self) -> float:
        return self._statistics.log_likelihood

    @property
    def deviance(self) -> float:
        return self._statistics.deviance

    @property
    def null_deviance(self) -> float:
        return self._statistics.null_deviance

    @property
    def aic(self) -> float:
        return self._criterion("aic", 2)

    @property
    def bic(self) -> float:
        return self._criterion("bic", math.log(self._statistics.n_obs))

    @cached_property
    def cov(self) -> Array:
        root = self._root()
        return frozen(root @ root.T)

    @cached_property
    def std_err(self) -> Array:
        errors = np.hypot.reduce(self._root(), axis=1, initial=0)  # Squares could underflow.
        return frozen(errors.reshape(self.coef.shape) if self._multinomial else errors)

    @property
    def df(self) -> int | None:
        """A survey's residual degrees of freedom, for t and F. Otherwise None."""
        return self._covariance.df if self._covariance else None

    @property
    def z(self) -> Array:
        return wald_columns(self.coef, self.std_err)["z"]

    @property
    def p_value(self) -> Array:
        return wald_columns(self.coef, self.std_err, df=self.df)["p_value"]

    @property
    def _multinomial(self) -> bool:
        return self._predictor.coef.ndim == 2

    @property
    def _labels(self) -> list[str]:
        """A name for each coefficient."""
        if not self._multinomial:
            return list(self.terms)
        return [f"{label}: {term}" for label in self.classes[1:] for term in self.terms]

    def _require_binary(self, name: str) -> None:
        if kind := "multinomial" if self._multinomial else self._predictor.kind:
            raise ValueError(f"{name} does not apply to {kind} models")

    def _finite_root(self) -> Array:
        if self._covariance is None:
            raise ValueError(self._method.why_no_covariance())
        if self._covariance.kind == UNSTATED:
            self._method.require_weight_type("a standard error")
        return self._covariance.root

    def _blind(self) -> Array:
        """By term: whether the covariance cannot give its error."""
        blind = set(self._covariance.blind if self._covariance else ())
        return np.array([term in blind for term in self.terms] if blind else False)

    def _root(self) -> Array:
        root = self._finite_root()
        if not (self.aliased or self._separated or self._blind().any() or self.at_bound):
            return root
        root = np.pad(root, ((0, 0), (0, 1)))
        fixed = self._blind() | (bool(self.at_bound) and np.isin(self.terms, self.at_bound))
        root[np.ravel(~np.isfinite(self.coef) | fixed)] = np.nan
        return root

    def _criterion(self, name: str, price: float) -> float:
        self._method.require_weight_type(name)
        if self._method.weight_type == "sampling":
            raise ValueError(
                f"{name} needs a true likelihood, which sampling weights do not give. If the "
                "weights count rows, pass weight_type='frequency'"
            )
        return price * self._statistics.rank - 2 * self.log_likelihood
