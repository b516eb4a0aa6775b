"""`LogisticRegressionCV`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing

from fastlogit.backends import choose_engine
from fastlogit.common import Array, check_count
from fastlogit.data.design import Design
from fastlogit.data.outcome import Outcome
from fastlogit.sklearn.estimator import LinearClassifier, LogisticRegression
from fastlogit.sklearn.training import CERTAIN, Training, with_class_weight
from fastlogit.solvers.rows import Part


class LogisticRegressionCV(LinearClassifier):
    """Chooses `C` and `l1_ratio` by cross-validation, as scikit-learn's does."""

    __metadata_request__score = {"sample_weight": UNUSED}  # noqa: RUF012 (The scorer asks for it.)

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = "warn",
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = "warn",
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool | str = "warn",
    ) -> None:
        self.Cs, self.l1_ratios, self.fit_intercept, self.cv = Cs, l1_ratios, fit_intercept, cv
        self.dual, self.penalty, self.scoring, self.solver = dual, penalty, scoring, solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose, self.refit, self.intercept_scaling = verbose, refit, intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        design, codes, weights = self._training_rows(X, y, sample_weight)
        split_params, score_params = self._routed("fit", sample_weight, params)
        fit_weights = with_class_weight(self.class_weight, self.classes_, codes, weights)
        unstated = self.l1_ratios is None or isinstance(self.l1_ratios, str)
        self.l1_ratios_ = np.asarray([None] if unstated else self.l1_ratios)
        ratios = [self._l1_ratio(ratio) for ratio in self.l1_ratios_.tolist()]
        is_count = np.ndim(self.Cs) == 0
        self.Cs_ = (
            np.logspace(-4, 4, check_count("Cs", self.Cs, 1)) if is_count else np.asarray(self.Cs)
        )
        labels = codes.view(np.uint8) if codes.dtype == bool else codes
        folds = list(check_cv(self.cv, labels, classifier=True).split(X, labels, **split_params))

        shape = len(folds), len(ratios), len(self.Cs_)
        paths = np.zeros((*shape, len(self.classes_) if len(self.classes_) > 2 else 1, design.size))
        scores, iterations = np.zeros(shape), np.zeros(shape, np.int32)
        for f, (train, test) in enumerate(folds):
            counts = np.bincount(np.arange(design.rows)[train], minlength=design.rows)
            fit = self._train(
                design, codes, counts if fit_weights is None else counts * fit_weights
            )
            score = self._test(design, codes, np.arange(design.rows)[test], score_params)
            for r, c in np.ndindex(shape[1:]):
                paths[f, r, c], iterations[f, r, c] = fit(float(self.Cs_[c]), ratios[r])
                scores[f, r, c] = score(paths[f, r, c])

        # Ties go to the first C, and then to the first ratio.
        compared = scores.sum(axis=0, keepdims=True) if self.refit else scores
        c, r = np.unravel_index(
            compared.swapaxes(1, 2).reshape(len(compared), -1).argmax(1), shape[:0:-1]
        )
        C = float(self.Cs_[c].mean())
        ratio = float(np.mean(np.take(ratios, r)))
        if self.refit:
            self._keep(Training(self, design, self.classes_, codes, fit_weights).alone(C, ratio)[0])
        else:
            self._keep(paths[np.arange(len(folds)), r, c].mean(axis=0))
        self._report(
            C, ratio, paths if self.fit_intercept else paths[..., :-1], scores, iterations, unstated
        )
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """By `scoring`."""
        return float(self._scorer()(self, X, y, **self._routed("score", sample_weight, params)[1]))

    def get_metadata_routing(self) -> Any:
        splits = MethodMapping().add(caller="fit", callee="split")
        scores = (
            MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        )
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=splits).add(
            scorer=self._scorer(), method_mapping=scores
        )

    def _scorer(self) -> Any:
        return get_scorer("accuracy" if self.scoring in (None, "warn") else self.scoring)

    def _routed(self, method: str, sample_weight: Any, params: dict[str, Any]) -> tuple[Any, Any]:
        """The arguments for the splitter and for the scorer."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **weights, **params)
            return routed.splitter.split if method == "fit" else {}, routed.scorer.score
        if params:
            raise ValueError(
                f"Passing extra keyword arguments to {method} is only supported if "
                f"enable_metadata_routing=True: {sorted(params)}"
            )
        return {}, weights

    def _train(
        self, design: Design, codes: Array, weights: Array
    ) -> Callable[[float, float], tuple[Array, int]]:
        """From `C` and `l1_ratio` to a fold's fit. A fold with one class is certain of it."""
        present = np.bincount(codes, weights, len(self.classes_)) > 0
        if present.sum() != 1:
            return Training(self, design, self.classes_, codes, weights, loosest_tol=1e-5).next
        rows = np.zeros((len(present), design.size))
        rows[:, -1] = np.where(present, CERTAIN, -CERTAIN) * design.intercept
        return lambda C, ratio: (rows if len(rows) > 2 else rows[1:], 0)

    def _test(
        self, design: Design, codes: Array, rows: Array, params: dict[str, Any]
    ) -> Callable[[Array], float]:
        """From coefficients to their score on these rows. The usual scores are computed here: a
        scorer's checks would take longer than the fit, and refuse rows that lack a class."""
        params = {
            name: np.asarray(value)[rows]
            if np.asarray(value).shape[:1] == (design.rows,)
            else value
            for name, value in params.items()
        }
        design = design.take(rows)._replace(intercept=True)
        codes = codes[rows]
        count = len(self.classes_)
        weights = params.get("sample_weight")
        weights = (
            None if weights is None else np.broadcast_to(np.asarray(weights, float), len(rows))
        )
        part = Part.unscaled(
            design, Outcome(codes, weights, classes=count * (count > 2)), choose_engine()
        )

        def score(found: Array) -> float:
            coef = np.roll(found, 1, axis=1).ravel()
            if self.scoring == "neg_log_loss":
                p = part.probabilities(coef)
                right = p[np.arange(len(p)), codes] if count > 2 else np.abs(p - (codes == 0))
                # Clipped as by scikit-learn, so that one outlier does not choose the model.
                return float(np.average(np.log(right.clip(np.finfo(float).eps)), weights=weights))
            if self.scoring == "neg_brier_score":
                truth = codes[:, None] == np.arange(count) if count > 2 else codes
                squares = ((part.probabilities(coef) - truth) ** 2).reshape(len(rows), -1)
                return -float(np.average(squares.sum(axis=1), weights=weights))
            if self.scoring in (None, "warn", "accuracy"):
                chosen = (
                    part.probabilities(coef).argmax(axis=1) if count > 2 else part.product(coef) > 0
                )
                return float(np.average(chosen == codes, weights=weights))
            model = LogisticRegression()
            model.classes_ = self.classes_
            model._keep(found)
            X = (
                design.csr.matrix(design.sparse_terms)
                if design.csr
                else np.transpose(design.dense_columns())
            )
            return float(self._scorer()(model, X, self.classes_[codes.astype(int)], **params))

        return score

    def _report(
        self, C: float, ratio: float, paths: Array, scores: Array, iterations: Array, unstated: bool
    ) -> None:
        """Arrays come as folds by ratios by Cs. The older layout is by class, ratios last."""
        self.C_: Any = C
        self.l1_ratio_: Any = ratio
        self.coefs_paths_: Any = paths
        self.scores_: Any = scores
        self.n_iter_ = iterations
        if not self.use_legacy_attributes:
            return

        def older(values: Array) -> Array:
            return values[:, 0] if unstated else values.swapaxes(1, 2)

        classes = self.classes_[-paths.shape[3] :]
        self.C_ = np.full(len(classes), C)
        self.l1_ratio_ = np.full(len(classes), None if unstated and self.refit else ratio)
        self.coefs_paths_ = {label: older(paths[:, :, :, k]) for k, label in enumerate(classes)}
        self.scores_ = {label: older(scores) for label in classes}
        self.n_iter_ = older(iterations)[None]
