"""scikit-learn's conventions for labels, weights and coefficients, in fastlogit's terms."""

import re
import warnings
from typing import Any

import numpy as np
from sklearn import exceptions
from sklearn.utils import (
    assert_all_finite,
    check_consistent_length,
    column_or_1d,
    compute_class_weight,
)
from sklearn.utils.multiclass import check_classification_targets

from fastlogit.backends import choose_engine
from fastlogit.common import Array
from fastlogit.data.arrays import as_numbers, one_per_row
from fastlogit.data.dataset import Dataset
from fastlogit.data.design import MOST_TERMS, Design
from fastlogit.data.encoding import MatrixEncoding
from fastlogit.data.labels import zero_or_one
from fastlogit.data.outcome import Outcome
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.fitting.separation import beyond
from fastlogit.fitting.walker import Walker
from fastlogit.inference.predictor import Predictor
from fastlogit.results.diagnosis import diagnose
from fastlogit.solvers.task import Settings
from fastlogit.warnings import CollinearityWarning, ConvergenceWarning

CERTAIN = 40  # Log-odds at which a probability rounds to 1.


def is_set(value: Any) -> bool:
    """scikit-learn's default for `C`, `Cs` and some others is the word "deprecated"."""
    return not isinstance(value, str)


def solver_name(solver: str, has_l1: bool, is_wide: bool) -> str:
    """What scikit-learn reports as `solver_`."""
    if solver != "auto":
        return solver
    return ("newton-cd" if is_wide else "newton-cd-gram") if has_l1 else "lbfgs"


@np.errstate(invalid="ignore")
def require_finite(design: Design) -> None:
    """Raises scikit-learn's error, which programs may look for. It scans X, so it is called only
    after a pass has failed, or where there is no pass."""
    for values in design.matrix, *design.columns, design.csr and design.csr.values:
        if values is not None:
            assert_all_finite(values, input_name="X")


def read_targets(y: Any, rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them: booleans, if there are two."""
    if y is None:
        raise ValueError("the estimator requires y to be passed, but the target y is None")
    if type(y) is not np.ndarray or y.ndim != 1:
        if isinstance(y, np.ma.MaskedArray) and y.mask.any():
            raise ValueError("y has masked values")
        y = column_or_1d(y, warn=True)
    if len(y) != rows:
        check_consistent_length(range(rows), y)
    y = y if y.dtype.isnative else y.astype(y.dtype.newbyteorder())
    if (
        y.dtype.kind in "biuf"
        and (is_one := zero_or_one(y)) is not None
        and is_one.any()
        and not is_one.all()
    ):
        return np.array([0, 1], y.dtype), is_one
    try:
        assert_all_finite(y, input_name="y")
        classes = np.unique(y)
    except TypeError as error:
        raise ValueError("y has missing labels, or labels of different types") from error
    check_classification_targets(classes.repeat(2))  # Twice, or it takes them for measurements.
    if len(classes) < 2:
        raise ValueError(
            f"A fit needs at least 2 classes, but the data contains only one class: {classes[0]}"
        )
    codes = np.searchsorted(classes, y)
    return classes, codes if len(classes) > 2 else codes == 1


def read_weights(
    sample_weight: Any, class_weight: Any, classes: Array, codes: Array
) -> Array | None:
    """Each row's own weight times that of its class."""
    weights = None
    if sample_weight is not None:
        weights = as_numbers(sample_weight, "sample_weight").astype(float, copy=False)
        weights = np.full(len(codes), weights) if weights.ndim == 0 else weights
        weights = _checked(one_per_row(weights, "sample_weight", len(codes)), "sample_weight")
    if class_weight is None:
        return weights
    totals = np.bincount(codes, weights, len(classes))
    with np.errstate(divide="ignore"):  # One row stands for each class.
        factors = compute_class_weight(
            class_weight, classes=classes, y=classes, sample_weight=totals
        )
    factors = _checked(np.where(totals > 0, factors, 0), "class_weight").take(codes)
    return factors if weights is None else factors * weights


def _checked(weights: Array, name: str) -> Array:
    least, most = weights.min(), weights.max()
    if not 0 <= least <= most < np.inf:
        raise ValueError(
            f"{name} must be finite and not negative, but holds {most if least >= 0 else least}"
        )
    if most == 0:
        raise ValueError(f"{name} leaves every weight zero; at least one must be non-zero")
    return weights


class Training:
    """Fits one set of rows at any `alpha` and `l1_ratio`. Results are rows of `coef_`, each with
    its intercept last, and a count of iterations.

    The solvers need weight in every class. The intercept of a class without any tends to minus
    infinity, so that class is left out of the fit and then placed far below the rest.
    """

    def __init__(
        self,
        estimator: Any,
        design: Design,
        codes: Array,
        weights: Array | None,
        loosest_tol: float = 1e-6,
    ) -> None:
        count = len(estimator.classes_)
        self._present = np.ones(count, bool)
        if weights is not None and not (totals := np.bincount(codes, weights, count)).all():
            if design.intercept or not totals.any():
                self._present = totals > 0
                if count > 2:
                    codes = np.maximum(self._present.cumsum() - 1, 0)[codes]
            else:  # With no intercept the class has finite slopes, which a trace of weight keeps.
                weights = np.where(totals.take(codes) > 0, weights, 1e-30 * totals.sum())
        self._size = design.size
        fitted = tuple(range(np.count_nonzero(self._present)))
        self._is_settled = len(fitted) < 2
        if self._is_settled:
            require_finite(design)
            return
        outcome = Outcome(codes, weights, classes=len(fitted) if count > 2 else 0)
        encoding = MatrixEncoding(design.size - 1, design.intercept)
        data = Dataset(design, outcome, fitted, encoding, weights is not None, {}, None, None)
        # Values tuned to stop scikit-learn early would only cost accuracy here.
        tol = min(max(float(estimator.tol), 1e-10), loosest_tol)
        settings = Settings(tol, max(int(estimator.max_iter), 100))
        self.walker = Walker(Problem(data, choose_engine(), None), settings, None, False)

    def alone(self, alpha: float, l1_ratio: float, start: Array | None = None) -> tuple[Array, int]:
        """From nothing, or from an earlier result."""
        if self._is_settled:
            return self._settled(), 0
        strengths = self._strengths(alpha, l1_ratio)
        return self._result(self.walker.alone(*strengths, self._standard(start)), any(strengths))

    def next(self, alpha: float, l1_ratio: float) -> tuple[Array, int]:
        """From the last fit."""
        if self._is_settled:
            return self._settled(), 0
        strengths = self._strengths(alpha, l1_ratio)
        return self._result(self.walker.at(*strengths), any(strengths))

    def _settled(self) -> Array:
        """Certainty of the one class that has weight, or even odds if none has."""
        rows = np.zeros((len(self._present), self._size))
        rows[:, -1] = CERTAIN * (self._present - self._present.mean())
        return rows if len(rows) > 2 else rows[1:] - rows[:1]

    def _strengths(self, alpha: float, l1_ratio: float) -> tuple[float, float]:
        if alpha > 0:
            return alpha * l1_ratio, alpha * (1 - l1_ratio)
        problem = self.walker.problem
        if len(problem.data.encoding.terms) <= problem.totals.rows and problem.size <= MOST_TERMS:
            return 0, 0
        message = "There are too many features to fit without a penalty, so alpha=1e-6 was used."
        warnings.warn(message, CollinearityWarning, stacklevel=5)
        return 0, 1e-6

    def _standard(self, start: Array | None) -> Array | None:
        sample = self.walker.problem.rows.sample
        if start is None or start.shape != (sample.equations, sample.design.size):
            return None
        by_term = np.roll(start, 1, axis=1)[:, int(not sample.design.intercept) :]
        return np.concatenate([sample.to_standard(row) for row in by_term])

    def _result(self, optimum: Optimum, penalised: bool) -> tuple[Array, int]:
        problem, coef = self.walker.problem, optimum.coef
        sample = problem.rows.sample
        if not optimum.converged or optimum.aliased or optimum.boundaries:
            for warning in diagnose(
                optimum, Predictor(problem.data.encoding, problem.coefficients(optimum))
            ).warnings:
                kind = (
                    exceptions.ConvergenceWarning
                    if isinstance(warning, ConvergenceWarning)
                    else type(warning)
                )
                message = re.sub("are NaN.*", "are 0.", str(warning))
                warnings.warn(message, kind, stacklevel=5)
            coef = beyond(optimum.boundaries, problem.rows, coef, CERTAIN)
        if not penalised:
            coef = sample.centred(coef)
        by_term = sample.to_user(coef).reshape(sample.equations, -1)
        first = int(sample.design.intercept)
        intercepts = by_term[:, :1] if first else np.zeros((sample.equations, 1))
        rows = np.concatenate([by_term[:, first:], intercepts], axis=1)
        if sample.equations > 1:
            rows[:, -1] -= rows[:, -1].mean()
            # The mean score of the fitted classes is never above the best, wherever a row lies.
            known, rows = rows, np.tile(rows.mean(axis=0), (len(self._present), 1))
            rows[:, -1] = -CERTAIN
            rows[self._present] = known
        return rows, max(optimum.solution.iterations, 1)
