"""scikit-learn's conventions for labels, weights and coefficients, in fastlogit's terms."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn import exceptions
from sklearn.utils import assert_all_finite, column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from fastlogit.backends import choose_engine
from fastlogit.common import Array, check_amount, check_count
from fastlogit.data.arrays import as_numbers, one_per_row
from fastlogit.data.dataset import Dataset
from fastlogit.data.design import MOST_TERMS, Design
from fastlogit.data.encoding import MatrixEncoding
from fastlogit.data.labels import zero_or_one
from fastlogit.data.outcome import read_outcome
from fastlogit.path import Walker
from fastlogit.results.diagnosis import diagnose
from fastlogit.solvers.optimum import Optimum
from fastlogit.solvers.problem import Problem
from fastlogit.solvers.task import Settings, Stop
from fastlogit.warnings import CollinearityWarning, ConvergenceWarning

CERTAIN = 40  # Log-odds at which a probability rounds to 1.


def read_targets(y: Any, rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    if y is None:
        raise ValueError("the estimator requires y to be passed, but the target y is None")
    y = one_per_row(
        y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True), "y", rows
    )
    if (
        y.dtype.kind in "biuf"
        and (is_one := zero_or_one(y)) is not None
        and is_one.any()
        and not is_one.all()
    ):
        return np.array([0, 1], y.dtype), is_one
    assert_all_finite(y, input_name="y")
    classes = np.unique(y)
    check_classification_targets(classes.repeat(2))  # Twice, or it takes them for measurements.
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes[0]!r}; a fit needs at least 2 classes")
    return classes, np.searchsorted(classes, y)


def read_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight, "sample_weight")
    return one_per_row(
        np.broadcast_to(weights, rows) if weights.ndim == 0 else weights, "sample_weight", rows
    )


def with_class_weight(
    class_weight: Any, classes: Array, codes: Array, weights: Array | None
) -> Array | None:
    if class_weight is None:
        return weights
    codes = codes.astype(np.intp)
    totals = np.bincount(codes, weights, len(classes))
    with np.errstate(divide="ignore"):  # One row stands for each class.
        factors = compute_class_weight(
            class_weight, classes=classes, y=classes, sample_weight=totals
        )
    return np.asarray(np.where(totals > 0, factors, 0)[codes] * (1 if weights is None else weights))


class Training:
    """Fits one set of rows at any `C` and `l1_ratio`. Results are rows of `coef_`, each with its
    intercept last."""

    def __init__(
        self,
        estimator: Any,
        design: Design,
        classes: Array,
        codes: Array,
        weights: Array | None,
        loosest_tol: float = 1e-6,
    ) -> None:
        self._classes = len(classes)
        outcome, present = read_outcome(None, len(classes) > 2, codes, weights)
        self._present = np.array(present, int)
        encoding = MatrixEncoding(design.size - 1, design.intercept)
        data = Dataset(design, outcome, present, encoding, weights is not None, {}, None, None)
        # Values tuned to stop scikit-learn early would only cost accuracy here.
        tol = min(max(check_amount("tol", estimator.tol), 1e-10), loosest_tol)
        max_iter = max(check_count("max_iter", estimator.max_iter, 0), 100)
        self.walker = Walker(
            Problem(data, choose_engine(), None), Settings(tol, max_iter), None, False
        )

    def alone(self, C: float, l1_ratio: float, start: Array | None = None) -> tuple[Array, int]:
        """From nothing, or from an earlier result."""
        return self._result(self.walker.alone(*self._strengths(C, l1_ratio), self._standard(start)))

    def next(self, C: float, l1_ratio: float) -> tuple[Array, int]:
        """From the last fit."""
        return self._result(self.walker.at(*self._strengths(C, l1_ratio)))

    def _strengths(self, C: float, l1_ratio: float) -> tuple[float, float]:
        if math.inf != C:
            C = check_amount("C", C, positive=True)
            return l1_ratio / C, (1 - l1_ratio) / C
        problem = self.walker.problem
        if len(problem.data.encoding.terms) <= problem.totals.rows and problem.size <= MOST_TERMS:
            return 0, 0
        message = "There are too many features to fit without a penalty, so C=1e6 was used."
        warnings.warn(message, CollinearityWarning, stacklevel=4)
        return 0, 1e-6

    def _standard(self, start: Array | None) -> Array | None:
        sample = self.walker.problem.rows.sample
        if start is None or start.shape != (sample.blocks, sample.design.size):
            return None
        by_term = np.roll(start, 1, axis=1)[:, int(not sample.design.intercept) :]
        return np.concatenate([sample.to_standard(row) for row in by_term])

    def _result(self, optimum: Optimum) -> tuple[Array, int]:
        problem, coef = self.walker.problem, optimum.coef
        sample = problem.rows.sample
        if optimum.summary.stop != Stop.CONVERGED or optimum.aliased or optimum.boundaries:
            for warning in diagnose(optimum, problem.data.encoding.terms).warnings:
                kind = (
                    exceptions.ConvergenceWarning
                    if isinstance(warning, ConvergenceWarning)
                    else type(warning)
                )
                warnings.warn(str(warning).replace("are NaN", "are 0"), kind, stacklevel=4)
            coef = optimum.far_along(CERTAIN)
        if not optimum.penalised:
            coef = sample.centred(coef)
        by_term = sample.to_user(coef).reshape(sample.blocks, -1)
        first = int(sample.design.intercept)
        intercepts = by_term[:, :1] if first else np.zeros((sample.blocks, 1))
        rows = np.concatenate([by_term[:, first:], intercepts], axis=1)
        if self._classes > 2:
            rows[:, -1] -= rows[:, -1].mean()
            known, rows = rows, np.zeros((self._classes, rows.shape[1]))
            rows[:, -1] = -CERTAIN * sample.design.intercept  # For a class that has no weight.
            rows[self._present] = known
        return rows, max(len(optimum.objectives) - 1, 1)
