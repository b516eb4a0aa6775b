"""`LogisticRegressionCV`."""

from collections.abc import Callable
from copy import copy
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.callback import with_callbacks
from sklearn.model_selection import check_cv
from sklearn.utils.validation import _check_method_params

from fastlogit.backends import choose_engine
from fastlogit.common import Array
from fastlogit.data.arrays import as_numbers
from fastlogit.data.design import Design
from fastlogit.data.outcome import Outcome
from fastlogit.model.evaluator import Part
from fastlogit.sklearn.estimator import LogisticRegression
from fastlogit.sklearn.training import Training, is_set, solver_name

# From a fit's coefficients, its `alpha` or `C`, and its `l1_ratio`.
_Score = Callable[[Array, float, float], float]


class LogisticRegressionCV(LogisticRegression, linear_model.LogisticRegressionCV):
    """A subclass of scikit-learn's `LogisticRegressionCV`, fitted by fastlogit.

    It scores every pair of `alphas` and `l1_ratios` on the folds of `cv`, and keeps the best as
    `alpha_` and `l1_ratio_`. `Cs` are `1 / alphas`; give one of them. `scoring` is accuracy by
    default. `scores_` is an array of folds by ratios by alphas.

    It differs from scikit-learn's as `fastlogit.sklearn.LogisticRegression` does. `n_jobs` has no
    effect, since each fit uses the cores. docs/moving.md lists every difference.
    """

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Chooses the penalty and fits. `params` are routed to `cv`, `scoring` and callbacks."""
        with self._fitting(X, y, sample_weight, params) as (design, codes, weights, routed):
            grid = self._read_grid()
            alphas, ratios = self.alphas_.tolist(), self.l1_ratios_.tolist()
            self.solver_ = solver_name(self.solver, any(ratios), design.rows < design.size - 1)
            if routed:
                split_params, score_params = routed.splitter.split, routed.scorer.score
            else:
                is_weighted = sample_weight is not None or (
                    weights is not None and _takes_weights(self._get_scorer())
                )
                split_params, score_params = {}, {"sample_weight": weights} if is_weighted else {}
            labels = codes.view(np.uint8) if codes.dtype == bool else codes
            cv = check_cv(self.cv, labels, classifier=True)
            folds = list(cv.split(X, labels, **split_params))

            shape, count = (len(folds), len(ratios), len(grid)), len(self.classes_)
            paths = np.zeros((*shape, count if count > 2 else 1, design.size))
            scores, iterations = np.zeros(shape), np.zeros(shape, np.int32)
            for f, fold in enumerate(folds):
                train, test = (np.arange(design.rows)[rows] for rows in fold)
                counts = np.bincount(train, minlength=design.rows)
                in_fold = counts if weights is None else counts * weights
                training = Training(self, design, codes, in_fold, loosest_tol=1e-5)
                score = self._test(
                    design.take(test), codes[test], _check_method_params(codes, score_params, test)
                )
                for r, a in np.ndindex(shape[1:]):
                    paths[f, r, a], iterations[f, r, a] = training.next(alphas[a], ratios[r])
                    scores[f, r, a] = score(paths[f, r, a], float(grid[a]), ratios[r])

            # A fold that could not be scored has no say, unless none could be.
            voters = np.flatnonzero(~np.isnan(scores).all(axis=(1, 2)) | np.isnan(scores).all())
            compared = scores[voters].sum(axis=0, keepdims=True) if self.refit else scores[voters]
            # Ties go to the first alpha, and then to the first ratio.
            best = compared.swapaxes(1, 2).reshape(len(compared), -1).argmax(axis=1)
            a, r = np.divmod(best, len(ratios))
            chosen = float(grid[a].mean())
            self.alpha_: Any = float(_inverse(chosen)) if is_set(self.Cs) else chosen
            self._C_: Any = chosen if is_set(self.Cs) else float(_inverse(chosen))
            self.l1_ratio_: Any = float(self.l1_ratios_[r].mean())
            if self.refit:
                training = Training(self, design, codes, weights)
                self._keep(training.alone(self.alpha_, self.l1_ratio_)[0])
            else:
                self._keep(paths[voters, r, a].mean(axis=0))
            self._report(paths if self.fit_intercept else paths[..., :-1], scores, iterations)
        return self

    @property
    def C_(self) -> Any:
        """`1 / alpha_`."""
        return self._C_

    @property
    def Cs_(self) -> Array:
        """`1 / alphas_`."""
        return self._Cs_

    def get_metadata_routing(self) -> Any:
        """To `cv`, `scoring` and any callbacks."""
        return self._add_callback_routing(super().get_metadata_routing())

    def _read_grid(self) -> Array:
        """Sets `alphas_`, `Cs_` and `l1_ratios_`. Gives whichever of the first two was asked for,
        since `refit=False` averages on that scale."""
        if is_set(self.Cs):
            if np.ndim(self.alphas) or self.alphas != 10:
                raise ValueError("You must set either 'alphas' or 'Cs', but not both.")
            Cs = self.Cs if np.ndim(self.Cs) else np.logspace(-4, 4, self.Cs)
            grid = _numbers(Cs, "Cs", "above 0", lambda C: C > 0)
            self._Cs_, self.alphas_ = grid, _inverse(grid)
        else:
            alphas = self.alphas if np.ndim(self.alphas) else np.logspace(4, -4, self.alphas)
            grid = _numbers(alphas, "alphas", "in [0, inf)", lambda a: (a >= 0) & (a < np.inf))
            self._Cs_, self.alphas_ = _inverse(grid), grid
        self.l1_ratios_ = _numbers(
            self.l1_ratios, "l1_ratios", "between 0 and 1", lambda r: (r >= 0) & (r <= 1)
        )
        return grid

    def _test(self, design: Design, codes: Array, params: dict[str, Any]) -> _Score:
        """Scores fits on these rows. The usual scores are computed here, since a scorer's checks
        would take longer than the fit."""
        weights = params.get("sample_weight")
        if weights is not None and not np.any(weights):
            return lambda *_: np.nan
        if self.scoring not in (None, "warn", "accuracy", "neg_log_loss", "neg_brier_score"):
            return self._test_by_scorer(design, codes, params)
        count = len(self.classes_)
        outcome = Outcome(codes, classes=count * (count > 2))
        part = Part.unscaled(design._replace(intercept=True), outcome, choose_engine())

        def score(found: Array, *_: float) -> float:
            coef = np.roll(found, 1, axis=1).ravel()
            if self.scoring == "neg_log_loss":
                p = part.probabilities(coef)
                right = p[np.arange(len(p)), codes] if count > 2 else np.abs(p - (codes == 0))
                # Clipped as by scikit-learn, so that one outlier does not choose the model.
                return float(np.average(np.log(right.clip(np.finfo(float).eps)), weights=weights))
            if self.scoring == "neg_brier_score":
                truth = codes[:, None] == np.arange(count) if count > 2 else codes
                squares = ((part.probabilities(coef) - truth) ** 2).reshape(len(codes), -1)
                return -float(np.average(squares.sum(axis=1), weights=weights))
            chosen = (
                part.probabilities(coef).argmax(axis=1) if count > 2 else part.product(coef) > 0
            )
            return float(np.average(chosen == codes, weights=weights))

        return score

    def _test_by_scorer(self, design: Design, codes: Array, params: dict[str, Any]) -> _Score:
        """As in scikit-learn, a scorer sees class numbers for labels, unless it names a label."""
        scorer = self._get_scorer()
        options = getattr(scorer, "_kwargs", {})
        names_labels = options.get("pos_label") is not None or "labels" in options
        classes = self.classes_ if names_labels else np.arange(len(self.classes_))
        if hasattr(scorer, "_score_func") and "labels" in signature(scorer._score_func).parameters:
            scorer = copy(scorer)
            scorer._kwargs = {"labels": classes} | options  # The fold may lack some.
        csr = design.csr
        X = csr.matrix(design.sparse_terms) if csr else np.transpose(design.dense_columns())
        y = classes.take(codes)
        shared = "fit_intercept", "class_weight", "solver", "tol", "max_iter"

        def score(found: Array, strength: float, l1_ratio: float) -> float:
            model = LogisticRegression(
                **{"C" if is_set(self.Cs) else "alpha": strength, "l1_ratio": l1_ratio},
                **{name: getattr(self, name) for name in shared},
            )
            model.classes_, model.n_features_in_ = classes, design.size - 1
            model._keep(found)
            return float(scorer(model, X, y, **params))

        return score

    def _report(self, paths: Array, scores: Array, iterations: Array) -> None:
        """Arrays come as folds by ratios by alphas. The legacy layout is by class, ratios last."""
        self.coefs_paths_: Any = paths
        self.scores_: Any = scores
        self.n_iter_ = iterations
        if is_set(self.use_legacy_attributes) and self.use_legacy_attributes:
            classes = self.classes_[-paths.shape[3] :]
            self.alpha_, self._C_, self.l1_ratio_ = (
                np.full(len(classes), value) for value in (self.alpha_, self._C_, self.l1_ratio_)
            )
            self.coefs_paths_ = dict(zip(classes, paths.transpose(3, 0, 2, 1, 4), strict=True))
            self.scores_ = {label: scores.swapaxes(1, 2) for label in classes}
            self.n_iter_ = iterations.swapaxes(1, 2)[None]


def _numbers(given: Any, name: str, bounds: str, is_within: Callable[[Array], Array]) -> Array:
    """scikit-learn's constraints do not look inside an array."""
    values = as_numbers(given, name).astype(float)
    if values.ndim != 1 or not values.size or not is_within(values).all():
        raise ValueError(f"{name} must be an array-like of numbers {bounds}; got {name}={given}")
    return values


def _inverse(values: Array | float) -> Array:
    with np.errstate(divide="ignore"):
        return np.divide(1, values)


def _takes_weights(scorer: Any) -> bool:
    """One that does not is spared those of `class_weight`."""
    parameters = signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)
