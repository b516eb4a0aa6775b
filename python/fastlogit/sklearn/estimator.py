"""`LogisticRegression`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn import get_config, linear_model
from sklearn.base import ClassifierMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.metadata_routing import _manual_routing, _raise_for_params, process_routing
from sklearn.utils.validation import check_is_fitted, validate_data

from fastlogit.backends import choose_engine
from fastlogit.common import Array
from fastlogit.data.arrays import as_numbers
from fastlogit.data.design import Design
from fastlogit.data.encoding import MatrixEncoding, matrix_design
from fastlogit.data.table import is_table
from fastlogit.inference.predictor import Predictor
from fastlogit.serving import row
from fastlogit.sklearn.pickles import upgraded
from fastlogit.sklearn.training import (
    Training,
    is_set,
    read_targets,
    read_weights,
    require_finite,
    solver_name,
)

_DEFAULTS = vars(linear_model.LogisticRegressionCV()) | vars(linear_model.LogisticRegression())
_FITTED = (
    "classes_",
    "coef_",
    "intercept_",
    "n_iter_",
    "n_features_in_",
    "feature_names_in_",
    "solver_",
)


class LogisticRegression(linear_model.LogisticRegression):
    """A subclass of scikit-learn's `LogisticRegression`, fitted by fastlogit.

    It minimises the weighted sum of the log losses plus
    `alpha * (l1_ratio * sum(|w|) + (1 - l1_ratio) * sum(w ** 2) / 2)`, with a free intercept.
    `C` is `1 / alpha`; give one of them. Parameters and attributes are scikit-learn's, except:

    - Every `solver` runs fastlogit's Newton solver and takes every penalty. `solver_` is the name
      that scikit-learn would choose.
    - `tol` and `max_iter` can tighten a fit, but not stop it early.
    - `dual`, `intercept_scaling`, `random_state` and `verbose` have no effect.
    - Results are NumPy arrays of float64, whatever the input.

    docs/moving.md lists every difference.
    """

    classes_: Array
    coef_: Any
    intercept_: Array

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fits to the optimum. `params` are routed to callbacks."""
        with self._fitting(X, y, sample_weight, params) as (design, codes, weights, _):
            if is_set(self.C) and self.alpha != 1:
                raise ValueError("You must set either 'alpha' or 'C', but not both.")
            alpha = 1 / float(self.C) if is_set(self.C) else float(self.alpha)
            has_l1 = alpha > 0 and self.l1_ratio > 0
            self.solver_ = solver_name(self.solver, has_l1, design.rows < design.size - 1)
            start = None
            if self.warm_start and hasattr(self, "coef_"):
                start = np.roll(self._coefficients(), -1, axis=1)
            training = Training(self, design, codes, weights)
            rows, iterations = training.alone(alpha, float(self.l1_ratio), start)
            self._keep(rows)
            self.n_iter_ = np.array([iterations], np.int32)
        return self

    def decision_function(self, X: Any) -> Array:
        """The log-odds of the second class, or with more classes a score for each."""
        if z := self._one_row(X):
            return np.array(z if len(z) == 1 else [z])
        design, coef = self._read(X)
        return _outputs(design, coef[0] if len(coef) == 1 else coef, probability=False)

    def predict_proba(self, X: Any) -> Array:
        """Rows by classes."""
        if z := self._one_row(X):
            return (
                np.array([[row.sigmoid(-z[0]), row.sigmoid(z[0])]])
                if len(z) == 1
                else row.softmax(z)
            )
        design, coef = self._read(X)
        return _outputs(design, coef * [[0], [1]] if len(coef) == 1 else coef, probability=True)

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
        """The most probable class of each row."""
        scores = self.decision_function(X)
        return self.classes_.take(
            (scores > 0).view(np.uint8) if scores.ndim == 1 else scores.argmax(1)
        )

    def to_sklearn(self) -> linear_model.LogisticRegression:
        """A copy as scikit-learn's own class, which loads where fastlogit is not installed."""
        check_is_fitted(self)
        state = vars(self) | {
            name: getattr(self, f"{name}_")
            for name in ("alpha", "l1_ratio")
            if hasattr(self, f"{name}_")
        }
        model = linear_model.LogisticRegression()
        model.set_params(**{name: state[name] for name in model.get_params() if name in state})
        vars(model).update(deepcopy({name: state[name] for name in _FITTED if name in state}))
        return model

    def set_callbacks(self, *callbacks: Any) -> Self:
        """They are called when a fit begins and when it ends, so they cannot stop it early."""
        if callbacks:
            message = "Callbacks are called when a fit begins and ends, not at each iteration."
            warnings.warn(message, stacklevel=2)
        return CallbackSupportMixin.set_callbacks(self, *callbacks)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        # The parent's tags describe its own solvers: the array API, and liblinear's two classes.
        tags = ClassifierMixin.__sklearn_tags__(self)
        tags.input_tags.sparse = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded(state))

    @contextmanager
    def _fitting(
        self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]
    ) -> Iterator[tuple[Design, Array, Array | None, Any]]:
        """Checks the arguments of a fit, and calls any callbacks around it. Gives the design, each
        row's class number and weight, and the routed metadata if routing is on."""
        if params:
            _raise_for_params(params, self, "fit")
        # Checking the defaults too would take as long as a small fit.
        changed = {k: v for k, v in vars(self).items() if v is not _DEFAULTS.get(k, ...)}
        validate_parameter_constraints(self._parameter_constraints, changed, type(self).__name__)
        if self.solver == "liblinear" and self.fit_intercept:
            warnings.warn(
                "The solver 'liblinear' was deprecated by scikit-learn, and fastlogit does not "
                "copy its penalty on the intercept. Leave solver out: the fit is the same.",
                FutureWarning,
                stacklevel=5,
            )
        design = self._design(X, bool(self.fit_intercept), reset=True)
        self.classes_, codes = read_targets(y, design.rows)
        weights = read_weights(sample_weight, self.class_weight, self.classes_, codes)
        routed = None
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=weights, **params)
        if has_callbacks := hasattr(self, "_skl_callbacks"):
            to = routed or _manual_routing({"callback": self._get_manual_callback_params(weights)})
            context, task = self._init_callback_context(), {"estimator": self, "X": X, "y": y}
            context.call_on_fit_task_begin(**task, metadata=to.callback.on_fit_task_begin)
        try:
            yield design, codes, weights, routed
        except ValueError:
            require_finite(design)
            raise
        if has_callbacks:
            context.call_on_fit_task_end(
                **task, metadata=to.callback.on_fit_task_end, reconstruction_attributes={}
            )

    def _design(self, X: Any, intercept: bool, reset: bool) -> Design:
        """Neither copies nor scans X: the passes notice what is not finite."""
        if isinstance(X, np.ma.MaskedArray):  # scikit-learn would read what lies under the mask.
            X = as_numbers(X, "X")
        is_plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and X.size > 0
        if is_plain and not hasattr(self, "feature_names_in_"):  # Spares scikit-learn's checks.
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == getattr(self, "n_features_in_", None):
                return matrix_design(X, intercept)
        as_it_is = is_plain or (
            (sparse.issparse(X) or is_table(X))
            and len(getattr(X, "shape", ())) == 2
            and all(X.shape)
        )
        options: dict[str, Any] = {"accept_sparse": True, "ensure_all_finite": False}
        if not as_it_is and getattr(X, "dtype", None) == np.object_:
            options["dtype"] = np.float64
        X = validate_data(self, X, reset=reset, skip_check_array=as_it_is, **options)
        return matrix_design(X, intercept)

    def _keep(self, rows: Array) -> None:
        self.coef_ = rows[:, :-1].copy()
        self.intercept_ = rows[:, -1].copy()

    def _coefficients(self, columns: Array | slice = slice(None)) -> Array:
        """Intercepts first. Read at each call, since `coef_` may be set by hand."""
        slopes = self.coef_
        is_sparse = type(slopes) is not np.ndarray and sparse.issparse(slopes)
        slopes = slopes[:, columns].toarray() if is_sparse else np.atleast_2d(slopes)[:, columns]
        coef = np.empty((len(slopes), 1 + slopes.shape[1]))
        coef[:, 0], coef[:, 1:] = self.intercept_, slopes
        return coef

    def _one_row(self, X: Any) -> list[float] | None:
        state = vars(self)
        slopes: Any = state.get("coef_")
        intercepts: Any = state.get("intercept_")
        is_plain = (
            type(slopes) is type(intercepts) is np.ndarray and "feature_names_in_" not in state
        )
        if (
            is_plain
            and slopes.ndim == 2
            and intercepts.shape == slopes.shape[:1]
            and row.is_one_row(X, slopes.shape[1])
        ):  # type: ignore[union-attr]
            return row.linear(X, slopes, intercepts)  # type: ignore[arg-type]
        return None

    def _read(self, X: Any) -> tuple[Design, Array]:
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        design = self._design(X, intercept=True, reset=False)
        if design.size - 1 != (width := np.shape(self.coef_)[-1]):
            raise ValueError(f"X has {design.size - 1} features, but coef_ has {width}")
        csr = design.csr
        if csr and len(csr.terms) < width / 4 and np.isfinite(csr.values).all():
            # Each entry becomes a column of its own, so that the rest of `coef_` is never read.
            # A value that is not finite goes the long way, whose error names the true column.
            terms = csr.terms[: csr.starts[-1]]
            own = csr._replace(terms=np.arange(len(csr.terms), dtype=np.int32))
            return design._replace(sparse_terms=len(terms), csr=own), self._coefficients(terms)
        return design, self._coefficients()


def _outputs(design: Design, coef: Array, probability: bool) -> Array:
    predictor = Predictor(MatrixEncoding(design.size - 1, True), coef)
    try:
        return predictor.outputs(predictor.part(design, None), probability)
    except ValueError:
        require_finite(design)
        raise
