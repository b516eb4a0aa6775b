"""A model as scikit-learn's own class, for exporters and for machines without fastlogit."""

from typing import Any

import numpy as np

from fastlogit.common import listing, optional
from fastlogit.data.encoding import TableEncoding
from fastlogit.inference.model import Model


def to_sklearn(fit: Model) -> Any:
    predictor, encoding = fit._predictor, fit._predictor.encoding
    if kind := predictor.kind or (predictor.offset and "offset"):
        raise ValueError(f"to_sklearn does not apply to {kind} models, which scikit-learn lacks")
    if fit.separated:
        raise ValueError(
            f"scikit-learn cannot hold the infinite estimates of {listing(fit.separated)}. "
            "Fit with l2= or firth=True, whose estimates are finite"
        )
    alpha = fit.l1 + fit.l2
    model = optional("sklearn.linear_model", "sklearn").LogisticRegression(
        alpha=alpha, l1_ratio=fit.l1 / alpha if alpha else 0.0, fit_intercept=encoding.intercept
    )
    # Its scorers take it for granted that the classes are sorted.
    order = np.argsort(classes := np.array(fit.classes))
    coef = predictor.coef if predictor.outcomes else np.stack([0 * predictor.coef, predictor.coef])
    coef = coef[order] if len(order) > 2 else np.diff(coef[order], axis=0)
    model.classes_, model.n_iter_ = classes[order], np.array([fit.n_iter], np.int32)
    model.coef_ = coef[:, encoding.intercept :].copy()
    model.intercept_ = coef[:, 0] * encoding.intercept
    model.n_features_in_ = model.coef_.shape[1]
    if isinstance(encoding, TableEncoding):
        model.feature_names_in_ = np.array(encoding.terms[encoding.intercept :], object)
    return model
