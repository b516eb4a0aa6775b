"""`LogisticRegression`."""

import math
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastlogit.backends import choose_engine
from fastlogit.common import Array, check_amount, check_choice
from fastlogit.data.design import Design
from fastlogit.data.encoding import MatrixEncoding, matrix_design
from fastlogit.data.table import is_table
from fastlogit.inference.predictor import Predictor
from fastlogit.sklearn.training import Training, read_targets, read_weights, with_class_weight

SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


class LinearClassifier(ClassifierMixin, BaseEstimator):
    """Predicts from `coef_` and `intercept_` alone, so that they may be set by hand."""

    classes_: Array
    coef_: Any
    intercept_: Array

    def decision_function(self, X: Any) -> Array:
        """The log-odds of the second class, or with more classes a score for each."""
        design, coef = self._read(X)
        return self._outputs(design, coef[0] if len(coef) == 1 else coef, probability=False)

    def predict_proba(self, X: Any) -> Array:
        """Rows by classes."""
        design, coef = self._read(X)
        return self._outputs(design, coef * [[0], [1]] if len(coef) == 1 else coef, True)

    def predict_log_proba(self, X: Any) -> Array:
        """Exact even where a probability rounds to zero."""
        scores = self.decision_function(X)
        if scores.ndim == 2:
            return special.log_softmax(scores, axis=1)
        both = np.stack([-scores, scores], axis=1)
        engine = choose_engine()
        engine.module.log_sigmoid(both.ravel(), both.ravel(), engine.threads)
        return both

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_.take(
            (scores > 0).view(np.uint8) if scores.ndim == 1 else scores.argmax(1)
        )

    def sparsify(self) -> Self:
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        check_is_fitted(self)
        self.coef_ = self._dense_coef()
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _design(self, X: Any, intercept: bool, reset: bool) -> Design:
        """Neither copies nor scans X: the passes notice what is not finite."""
        is_plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and X.size > 0
        if (
            is_plain
            and not reset
            and not hasattr(self, "feature_names_in_")
            and X.shape[1] == getattr(self, "n_features_in_", None)
        ):
            return matrix_design(X, intercept)
        as_it_is = is_plain or (is_table(X) and len(getattr(X, "shape", ())) == 2 and all(X.shape))
        options = {"accept_sparse": True, "ensure_all_finite": False}
        if not (as_it_is or sparse.issparse(X)) and getattr(X, "dtype", None) == np.object_:
            options["dtype"] = np.float64  # type: ignore[assignment]
        return matrix_design(
            validate_data(self, X, reset=reset, skip_check_array=as_it_is, **options), intercept
        )

    def _training_rows(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Design, Array, Array | None]:
        check_choice("solver", self.solver, SOLVERS)
        check_choice(
            "penalty", self.penalty, ("deprecated", "l1", "l2", "elasticnet", "none", None)
        )
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        design = self._design(X, bool(self.fit_intercept), reset=True)
        self.classes_, codes = read_targets(y, design.rows)
        return design, codes, read_weights(sample_weight, design.rows)

    def _l1_ratio(self, given: float | None) -> float:
        """The older `penalty=` overrules `l1_ratio`."""
        if self.penalty == "elasticnet" and given is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        ratio = {"l1": 1.0, "l2": 0.0}.get(self.penalty, 0.0 if given is None else given)
        if check_amount("l1_ratio", ratio) > 1:
            raise ValueError(f"l1_ratio must be between 0 and 1, not {ratio!r}")
        return float(ratio)

    def _keep(self, rows: Array) -> None:
        self.coef_ = rows[:, :-1].copy()
        self.intercept_ = rows[:, -1].copy()

    def _dense_coef(self) -> Array:
        return np.asarray(self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_)

    def _read(self, X: Any) -> tuple[Design, Array]:
        check_is_fitted(self)
        slopes = self._dense_coef()
        coef = np.empty((len(slopes), 1 + slopes.shape[1]))
        coef[:, 0], coef[:, 1:] = self.intercept_, slopes
        design = self._design(X, intercept=True, reset=False)
        if design.size != coef.shape[1]:
            raise ValueError(f"X has {design.size - 1} features, but coef_ has {slopes.shape[1]}")
        return design, coef

    def _outputs(self, design: Design, coef: Array, probability: bool) -> Array:
        predictor = Predictor(MatrixEncoding(design.size - 1, True), coef)
        return predictor.outputs(predictor.part(design, None), probability)


class LogisticRegression(LinearClassifier):
    """Has the parameters, objective and attributes of scikit-learn's. Every `solver` name runs
    fastlogit's Newton solver to the optimum; docs/moving.md lists the differences."""

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty, self.C, self.l1_ratio, self.dual, self.tol = penalty, C, l1_ratio, dual, tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight, self.random_state, self.solver = class_weight, random_state, solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        design, codes, weights = self._training_rows(X, y, sample_weight)
        weights = with_class_weight(self.class_weight, self.classes_, codes, weights)
        start = None
        if self.warm_start and hasattr(self, "coef_"):
            start = np.column_stack([self._dense_coef(), self.intercept_])
        C = math.inf if self.penalty in (None, "none") else self.C
        training = Training(self, design, self.classes_, codes, weights)
        rows, iterations = training.alone(C, self._l1_ratio(self.l1_ratio), start)
        self._keep(rows)
        self.n_iter_ = np.array([iterations], np.int32)
        return self
