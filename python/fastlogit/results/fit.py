"""The result of a fit."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastlogit.common import Array, check_amount
from fastlogit.data.dataset import is_in_parts
from fastlogit.data.options import takes_data
from fastlogit.data.unseen import CHOICES
from fastlogit.inference import anova, revisit, wald
from fastlogit.inference.contrast import contrast
from fastlogit.inference.diagnostics import diagnostics
from fastlogit.inference.margins import Margins
from fastlogit.inference.model import Model
from fastlogit.inference.normal import critical_value, wald_columns
from fastlogit.inference.predictor import labels
from fastlogit.inference.score import score
from fastlogit.parts.sources import map_rows
from fastlogit.results import state
from fastlogit.results.summary import Summary, table
from fastlogit.serving import row
from fastlogit.serving.scikit import to_sklearn
lazy from fastlogit.serving.sql import to_sql


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Model):
    """A fitted logistic regression: immutable, small and free of the training rows."""

    def conf_int(self, level: float = 0.95) -> Array:
        """Wald intervals at this confidence `level`, terms by 2."""
        columns = wald_columns(self.coef, self.std_err, level, self.df)
        return np.stack([columns["ci_low"], columns["ci_high"]], axis=-1)

    def wald_test(self, terms: Any) -> wald.Test:
        """Tests that coefficients are all zero: a term, a factor or a list of them. Or, for a
        contrast matrix L, that `L @ coef` is."""
        return wald.wald_test(self, self._finite_root(), terms)

    @takes_data
    def profile_conf_int(
        self, X: Any = None, y: Any = None, *, level: float = 0.95, **data: Any
    ) -> Array:
        """Profile-likelihood intervals at this `level`, terms by 2, from the fit's own data."""
        self._require_binary("profile_conf_int")
        return revisit.profile_conf_int(self, X, y, level, data)

    def contrast(self, spec: Any, *, level: float = 0.95) -> Any:
        """A data frame of linear combinations of the coefficients, from text such as
        "smoke + 10 * age", a list of such texts, or a matrix with a column for each coefficient.
        `level` is that of the intervals."""
        return contrast(self, spec, level)

    @takes_data
    def anova(self, X: Any = None, y: Any = None, **data: Any) -> Any:
        """A data frame with a test of each formula term, without the interactions that contain it.
        With the data arguments of the fit they are likelihood-ratio tests, and otherwise Wald's."""
        if X is None and y is None and all(value is None for value in data.values()):
            return anova.wald_anova(self)
        wald.require_likelihood(self, "anova with data", "anova() for Wald tests")
        if self._method.at_bound is not None:
            raise ValueError("anova with data does not apply to a fit with bounds. Use anova()")
        rows = revisit.read_again(self, X, y, data, needs_response=True)
        return anova.lr_anova(self, *revisit.refitted(self, rows, "likelihood-ratio tests"))

    @takes_data
    def margins(
        self,
        X: Any = None,
        y: Any = None,
        *,
        at: Any = None,
        by: Any = None,
        level: float = 0.95,
        **data: Any,
    ) -> Any:
        """A data frame of the probability, averaged over the rows of these data arguments.

        `at={"age": [30, 50]}` sets columns in all the rows, with a line for each combination.
        `by` averages within the groups of a column, a list of them, or an array. `level` is that of
        the intervals.
        """
        return Margins(
            self, revisit.read_again(self, X, y, data, False, by), at, level
        ).of_predictions()

    @takes_data
    def marginal_effects(
        self,
        X: Any = None,
        y: Any = None,
        *,
        variables: Any = None,
        at: Any = None,
        by: Any = None,
        scale: str = "difference",
        level: float = 0.95,
        **data: Any,
    ) -> Any:
        """A data frame of each source column's effect on the probability, averaged over the rows of
        these data arguments: a slope, or the change from 0 to 1 or from a factor's reference.

        `variables` lists some of the columns, or maps them to two values to compare. `at`, `by` and
        `level` are those of `margins`. `scale="ratio"` turns changes into adjusted risk ratios.
        """
        return Margins(self, revisit.read_again(self, X, y, data, False, by), at, level).of_effects(
            variables, scale
        )

    @takes_data
    def diagnostics(self, X: Any = None, y: Any = None, **data: Any) -> Any:
        """A data frame of each row's probability, residuals, leverage and Cook's distance, from the
        data arguments of the fit."""
        self._require_binary("diagnostics")
        given = (
            own for own in (X, y, data.get("data")) if hasattr(own, "iloc") and not is_in_parts(own)
        )
        index = getattr(next(given, None), "index", None)
        return diagnostics(self, revisit.read_again(self, X, y, data, needs_response=True), index)

    @takes_data
    def score(self, X: Any = None, y: Any = None, **data: Any) -> dict[str, float]:
        """How well it predicts the rows of these data arguments: `auc`, `log_loss`, `brier`,
        `calibration_intercept`, `calibration_slope` and `mcfadden_r2`."""
        return score(self, revisit.read_again(self, X, y, data, needs_response=True))

    @takes_data
    def design_matrix(self, X: Any = None, y: Any = None, **data: Any) -> Any:
        """The columns that `coef` multiplies, but for any thresholds: a pandas frame for a model of
        named columns, and otherwise an array or a sparse matrix, as X is."""
        return revisit.design_matrix(self, X, y, data)

    def decision_function(
        self, X: Any, offset: Any = None, *, absorb: Any = None, unseen: str = "raise"
    ) -> Array:
        """The log-odds of the event, or of each further class against the first. For an ordinal or
        a conditional model it is X b, plus any offset. Its arguments are `predict_proba`'s."""
        if offset is absorb is None and unseen in CHOICES and (z := self._row.scores(X)):
            return np.array(z) if len(z) == 1 else np.array([[own - z[0] for own in z[1:]]])
        predictor, groups = self._predictor.meeting(unseen), self._groups(None, absorb)
        if is_in_parts(X):
            return self._in_parts(
                X, offset, groups, predictor.log_odds, float, self.coef.shape[:-1]
            )
        return predictor.log_odds(X, offset, groups)

    def predict_proba(
        self,
        X: Any,
        offset: Any = None,
        *,
        conditional: Any = None,
        absorb: Any = None,
        unseen: str = "raise",
    ) -> Array:
        """The probability of the event, or rows by classes if multinomial or ordinal. For a
        conditional model it is each row's chance of being its set's one event.

        `offset`, `conditional` and `absorb` are needed if the fit had them as arrays. For a level
        that the fit did not see, `unseen` is "raise", "nan", or "reference" to treat it as that.
        """
        if (
            offset is conditional is absorb is None
            and unseen in CHOICES
            and (z := self._row.scores(X))
        ):
            return np.array([row.sigmoid(z[0])]) if len(z) == 1 else row.softmax(z)
        predictor, groups = self._predictor.meeting(unseen), self._groups(conditional, absorb)
        if is_in_parts(X):
            compute = partial(predictor.predict, probability=True)
            return self._in_parts(X, offset, groups, compute, float, predictor.outcomes)
        return predictor.predict(X, offset, True, groups)

    def predict(
        self,
        X: Any,
        threshold: float = 0.5,
        offset: Any = None,
        *,
        conditional: Any = None,
        absorb: Any = None,
        unseen: str = "raise",
    ) -> Array:
        """Labels: the event where its probability is above `threshold`, or the likeliest class.
        The other arguments are those of `predict_proba`."""
        is_plain = (
            offset is conditional is absorb is None and unseen in CHOICES and threshold == 0.5
        )
        if is_plain and (z := self._row.scores(X)):
            return np.array(self.classes).take([z[0] > 0 if len(z) == 1 else z.index(max(z))])
        predictor, groups = self._predictor.meeting(unseen), self._groups(conditional, absorb)
        if is_in_parts(X):
            dtype = object if predictor.may_give_nan else np.array(self.classes).dtype
            return self._in_parts(
                X,
                offset,
                groups,
                lambda X, o: self.predict(X, threshold, o, unseen=unseen),
                dtype,
                (),
            )
        if predictor.outcomes:
            if threshold != 0.5:
                self._require_binary("threshold")
            scores = predictor.predict(X, offset, probability=not self._multinomial)
            return labels(scores.argmax(axis=1), self.classes, np.isnan(scores[:, 0]))
        if check_amount("threshold", threshold) > 1:
            raise ValueError(f"threshold is a probability, so it cannot be {threshold!r}")
        if predictor.kind == "conditional":
            values, cut = predictor.predict(X, offset, True, groups), threshold
        else:
            with np.errstate(divide="ignore"):
                cut = np.log(threshold) - np.log(1 - threshold)
            values = predictor.log_odds(X, offset, groups)
        return labels(
            values > cut, self.classes, np.isnan(values) if predictor.may_give_nan else None
        )

    def predict_interval(
        self, X: Any, level: float = 0.95, offset: Any = None, *, unseen: str = "raise"
    ) -> Array:
        """Rows by 2: a Wald interval on the log-odds at this `level`, as probabilities. `offset`
        and `unseen` are those of `predict_proba`."""
        self._require_binary("predict_interval")
        root, z = self._finite_root(), critical_value(level, self.df)
        compute = partial(
            self._predictor.meeting(unseen).interval, root=root, z=z, blind=self._blind()
        )
        return (
            self._in_parts(X, offset, None, compute, float, (2,))
            if is_in_parts(X)
            else compute(X, offset)
        )

    @cached_property
    def _row(self) -> row.Row:
        return row.Row(self._predictor)

    def _groups(self, conditional: Any, absorb: Any) -> Any:
        for option, value in ("conditional", conditional), ("absorb", absorb):
            if value is not None and option != self._predictor.option:
                raise ValueError(f"{option}= does not apply: the model was fitted without it")
        return absorb if conditional is None else conditional

    def _in_parts(self, X: Any, offset: Any, groups: Any, *how: Any) -> Any:
        if self._predictor.kind == "conditional":
            raise ValueError("a set may span several parts, so predict for rows in memory")
        if groups is not None:
            raise ValueError("in parts, the absorbed factors must be columns with the fit's names")
        return map_rows(X, offset, self._predictor.columns_read, *how)

    def summary(self) -> Summary:
        """The model as text, which a notebook shows as a table."""
        return Summary.of(self)

    def table(self, odds_ratios: bool = False, level: float = 0.95) -> Any:
        """The coefficients and their inference as a pandas data frame, indexed by term. It has
        intervals at this `level`, and with `odds_ratios` their exponentials and the estimates'."""
        return table(self, odds_ratios, level)

    def to_dict(self) -> dict[str, Any]:
        """The whole model as strict JSON values."""
        return state.dump(self, strict=True)

    def to_sql(self, dialect: str = "duckdb") -> Any:
        """The probability as one SQL expression in the source columns, or a dict of them by class.
        `dialect` is "duckdb", "sqlite", "postgres" or another that sqlglot writes."""
        return to_sql(self, dialect)

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.linear_model.LogisticRegression`. Its features are the columns of
        `design_matrix` but the intercept, and its classes are sorted."""
        return to_sklearn(self)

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
