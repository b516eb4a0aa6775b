"""The result of a fit."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastlogit.common import Array, check_amount, frozen
from fastlogit.data.dataset import is_in_parts
from fastlogit.data.outcome import UNSTATED
from fastlogit.inference import revisit, wald
from fastlogit.inference.predictor import Predictor, labels, reported
from fastlogit.parts.sources import map_rows
from fastlogit.results import state
from fastlogit.results.record import Covariance, Descent, Method, Statistics
from fastlogit.results.summary import Summary, table
from fastlogit.warnings import FitWarning


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted logistic regression: immutable, small and free of the training rows."""

    classes: tuple[Any, ...]
    aliased: tuple[str, ...]
    warnings: tuple[FitWarning, ...]
    _separated: dict[str, int]
    _predictor: Predictor
    _covariance: Covariance | None
    _statistics: Statistics
    _method: Method
    _descent: Descent

    @property
    def terms(self) -> tuple[str, ...]:
        return self._predictor.encoding.terms

    @cached_property
    def coef(self) -> Array:
        """By term. NaN for an aliased term, and infinite for a separated one."""
        coef = reported(self._predictor.coef, self._multinomial)
        if self.aliased or self._separated:
            signs = dict.fromkeys(self.aliased, 0) | self._separated
            for j, term in enumerate(self.terms):
                if term in signs:
                    coef[..., j] = signs[term] * math.inf
        return frozen(coef)

    @property
    def separated(self) -> dict[str, int]:
        """The terms with no finite estimate, and the sign of each along a separating direction."""
        return dict(self._separated)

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
    def z(self) -> Array:
        return wald.wald_columns(self.coef, self.std_err)["z"]

    @property
    def p_value(self) -> Array:
        return wald.wald_columns(self.coef, self.std_err)["p_value"]

    def conf_int(self, level: float = 0.95) -> Array:
        """Wald intervals, terms by 2."""
        columns = wald.wald_columns(self.coef, self.std_err, level)
        return np.stack([columns["ci_low"], columns["ci_high"]], axis=-1)

    def wald_test(self, terms: Any) -> wald.Test:
        """Tests that coefficients are all zero: a term, a factor or a list of them. Or, for a
        contrast matrix L, that `L @ coef` is."""
        return wald.wald_test(self, self._finite_root(), terms)

    def profile_conf_int(
        self, X: Any = None, y: Any = None, *, level: float = 0.95, **data: Any
    ) -> Array:
        """Profile-likelihood intervals, terms by 2, from the data arguments of the fit."""
        self._require_two_classes("profile_conf_int")
        return revisit.profile_conf_int(self, X, y, level, data)

    def marginal_effects(
        self, X: Any = None, y: Any = None, *, level: float = 0.95, **data: Any
    ) -> Any:
        """A data frame of each source variable's effect on the probability, averaged over the
        rows of these data arguments. A factor's levels are compared with its reference."""
        self._require_two_classes("marginal_effects")
        return revisit.marginal_effects(self, X, y, level, data)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The log-odds of the event, or of each further class against the first."""
        if is_in_parts(X):
            return map_rows(X, offset, self.decision_function, float, self.coef.shape[:-1])
        scores = self._predictor.predict(X, offset, probability=False)
        return scores[:, 1:] - scores[:, :1] if self._multinomial else scores

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """The probability of the event, or rows by classes if multinomial."""
        if is_in_parts(X):
            return map_rows(X, offset, self.predict_proba, float, self._predictor.coef.shape[:-1])
        return self._predictor.predict(X, offset, probability=True)

    def predict(self, X: Any, threshold: float = 0.5, offset: Any = None) -> Array:
        """Labels: the event where its probability is above `threshold`, or the likeliest class."""
        if is_in_parts(X):
            return map_rows(
                X,
                offset,
                lambda X, offset: self.predict(X, threshold, offset),
                object if self._predictor.may_give_nan else np.array(self.classes).dtype,
                (),
            )
        if self._multinomial:
            if threshold != 0.5:
                self._require_two_classes("threshold")
            scores = self._predictor.predict(X, offset, probability=False)
            return labels(scores.argmax(axis=1), self.classes, np.isnan(scores[:, 0]))
        if check_amount("threshold", threshold) > 1:
            raise ValueError(f"threshold is a probability, so it cannot be {threshold!r}")
        with np.errstate(divide="ignore"):
            cut = np.log(threshold) - np.log(1 - threshold)
        log_odds = self.decision_function(X, offset)
        absent = np.isnan(log_odds) if self._predictor.may_give_nan else None
        return labels(log_odds > cut, self.classes, absent)

    def predict_interval(self, X: Any, level: float = 0.95, offset: Any = None) -> Array:
        """Rows by 2: a Wald interval on the log-odds, as probabilities."""
        self._require_two_classes("predict_interval")
        if is_in_parts(X):
            return map_rows(X, offset, lambda X, o: self.predict_interval(X, level, o), float, (2,))
        root, z = self._finite_root(), wald.critical_value(level)
        return self._predictor.interval(X, offset, root, z, self._blind())

    def summary(self) -> Summary:
        """The model as text, which a notebook shows as a table."""
        return Summary.of(self)

    def table(self, odds_ratios: bool = False, level: float = 0.95) -> Any:
        """The coefficients and their inference as a pandas data frame, indexed by term."""
        return table(self, odds_ratios, level)

    def to_dict(self) -> dict[str, Any]:
        """The whole model as strict JSON values."""
        return state.dump(self, strict=True)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Fit:
        """The reverse of `to_dict`. It runs no code."""
        return cls(*state.load(stored, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return state.dump(self, strict=False)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        Fit.__init__(self, *state.load(stored, strict=False))

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "not converged"
        return f"<Fit: {len(self.terms)} terms, {self._statistics.n_obs:,} observations, {outcome}>"

    @property
    def _multinomial(self) -> bool:
        return self._predictor.coef.ndim == 2

    def _require_two_classes(self, name: str) -> None:
        if self._multinomial:
            raise ValueError(f"{name} does not apply to a multinomial model")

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
        if not (self.aliased or self._separated or (self._covariance and self._covariance.blind)):
            return root
        root = np.pad(root, ((0, 0), (0, 1)))
        root[np.ravel(~np.isfinite(self.coef) | self._blind())] = np.nan
        return root

    def _criterion(self, name: str, price: float) -> float:
        self._method.require_weight_type(name)
        if self._method.weight_type == "sampling":
            raise ValueError(
                f"{name} needs a true likelihood, which sampling weights do not give. If the "
                "weights count rows, pass weight_type='frequency'"
            )
        return price * self._statistics.rank - 2 * self.log_likelihood
