"""The result of a fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.common import Array, check_amount
from fastlogit.data.dataset import is_in_parts
from fastlogit.inference import revisit, wald
from fastlogit.inference.model import Model
from fastlogit.inference.normal import critical_value, wald_columns
from fastlogit.inference.predictor import labels
from fastlogit.parts.sources import map_rows
from fastlogit.results import state
from fastlogit.results.summary import Summary, table


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Model):
    """A fitted logistic regression: immutable, small and free of the training rows."""

    def conf_int(self, level: float = 0.95) -> Array:
        """Wald intervals, terms by 2."""
        columns = wald_columns(self.coef, self.std_err, level)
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
        return self._predictor.log_odds(X, offset)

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
        root, z = self._finite_root(), critical_value(level)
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
