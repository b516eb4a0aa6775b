"""The Wald and likelihood-ratio tests."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import chdtrc, fdtrc

from fastlogit.common import Array, listing
from fastlogit.data.arrays import as_numbers
from fastlogit.data.encoding import terms_of
from fastlogit.data.table import Table, is_table
from fastlogit.inference.model import Model


class Test(NamedTuple):
    """A chi-squared test or, for a survey, an F test on `df` and the fit's own."""

    statistic: float
    df: int
    p_value: float

    @classmethod
    def of(cls, statistic: float, df: int, residual_df: int | None = None) -> Test:
        """From the chi-squared statistic."""
        if residual_df is not None:
            return cls(
                float(statistic / df), int(df), float(fdtrc(df, residual_df, statistic / df))
            )
        return cls(float(statistic), int(df), float(chdtrc(df, statistic)))


def wald_test(fit: Model, root: Array, hypothesis: Any) -> Test:
    """`root` is that of the finite coefficients."""
    contrasts, coef = _contrasts(fit, hypothesis), fit.coef.ravel()
    if (unusable := contrasts.any(axis=0) & ~np.isfinite(coef)).any():
        names = listing(
            dict.fromkeys(fit.terms[j % len(fit.terms)] for j in np.flatnonzero(unusable))
        )
        raise ValueError(f"a Wald test needs finite estimates, which {names} lack. Use lr_test")
    if fit._covariance and (contrasts.any(axis=0).reshape(fit.coef.shape) & fit._blind()).any():
        raise ValueError(f"this hypothesis cannot be tested. {fit._covariance.why_blind()}")
    if fixed := [t for t in fit.at_bound if contrasts[:, fit.terms.index(t)].any()]:
        raise ValueError(f"{listing(fixed)} cannot be tested: a term at a bound has no error")
    spread = contrasts @ root
    lengths = np.linalg.norm(spread, axis=1)[:, None]
    if not (lengths > 0).all():
        raise ValueError("the hypothesis is empty, or has no variance to test it against")
    directions, sizes, _ = np.linalg.svd(spread / lengths, full_matrices=False)
    df = np.linalg.matrix_rank(contrasts / np.linalg.norm(contrasts, axis=1)[:, None])
    if df > len(sizes) or sizes[df - 1] < (
        1e-7 if fit._covariance and fit._covariance.clusters else 1e-13
    ):
        raise ValueError("the covariance cannot support so many restrictions: too few clusters?")
    scores = (contrasts / lengths @ np.nan_to_num(coef, posinf=0, neginf=0)) @ directions[:, :df]
    return Test.of(np.sum((scores / sizes[:df]) ** 2), df, fit.df)


def _contrasts(fit: Model, hypothesis: Any) -> Array:
    names = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if (
        isinstance(names, Iterable)
        and not hasattr(names, "columns")
        and not isinstance(names, Mapping)
        and all(isinstance(name, str) for name in names)
    ):
        chosen = {
            term
            for name in names
            for term in ([name] if name in fit.terms else terms_of(name, fit._predictor.encoding))
        }
        if not (chosen := chosen.difference(fit.aliased)):
            raise ValueError("there is no term to test: none was named, or all are aliased")
        mask = np.resize([term in chosen for term in fit.terms], fit.coef.size)
        return np.asarray(np.flatnonzero(mask)[:, None] == np.arange(len(mask)), float)
    matrix = as_contrasts(hypothesis, fit._labels)
    return matrix[matrix.any(axis=1)]


def as_contrasts(given: Any, labels: list[str]) -> Array:
    """Weights that have names, in a frame, a series or a dict, are matched by those."""
    if hasattr(given, "iloc") and given.axes[-1].inferred_type != "integer":
        given = given if given.ndim == 2 else given.to_dict()
    elif hasattr(given, "iloc"):
        given = given.to_numpy()
    size = len(labels)
    if is_table(given) and (hasattr(given, "columns") or isinstance(given, Mapping)):
        table = Table.of(given)
        if unknown := [name for name in table.names if name not in labels]:
            raise ValueError(
                f"the contrast names {listing(unknown)}, and the terms are {listing(labels, 20)}"
            )
        given = np.column_stack(
            [
                table.column(name).numbers() if name in table else np.zeros(table.rows)
                for name in labels
            ]
        )
    matrix = np.atleast_2d(as_numbers(given, "the contrast matrix")).astype(float)
    if matrix.shape[1:] != (size,) or not np.isfinite(matrix).all() or not matrix.any():
        raise ValueError(f"a contrast matrix needs {size} finite columns, not all zero")
    return matrix


def require_likelihood(fit: Model, test: str, remedy: str) -> None:
    method, kind = fit._method, fit._covariance and fit._covariance.kind
    if method.penalised or method.firth:
        raise ValueError(f"{test} does not hold for a penalised fit, Firth's included")
    method.require_weight_type(test)
    if method.weight_type == "sampling" or kind not in (None, "model"):
        raise ValueError(
            f"{test} assumes the model's own variance, so it does not hold with sampling "
            f"weights or robust or clustered errors. Use {remedy}"
        )
    if "bias correction" in method.route:
        raise ValueError(f"{test} does not hold after a bias correction. Use {remedy}")
    if fit.at_bound:
        raise ValueError(f"{test} does not hold with terms at a bound: {listing(fit.at_bound)}")
    if not fit.converged:
        raise ValueError(f"{test} needs fits that have converged")


def lr_test(small: Model, large: Model) -> Test:
    """The likelihood-ratio test of a model against a larger one, fitted to the same rows."""
    for fit in small, large:
        require_likelihood(fit, "lr_test", "wald_test")
    if small._predictor.kind != large._predictor.kind:
        raise ValueError("lr_test needs two fits of the same kind of model")
    if not small.fixed_effects.keys() <= large.fixed_effects.keys():
        raise ValueError("the second model must absorb every factor that the first does")
    a, b = small._statistics, large._statistics
    labels = {a.label_fingerprint, b.label_fingerprint} - {None}
    if a.n_obs != b.n_obs or a.fingerprint != b.fingerprint or len(labels) > 1:
        raise ValueError(
            f"the fits have different rows ({small.n_obs:,} and {large.n_obs:,} observations), or "
            "differ in row order, response, sets or weights. Drop incomplete rows before both fits"
        )
    df = large._statistics.rank - small._statistics.rank
    gain = 2 * (large.log_likelihood - small.log_likelihood)
    used = [getattr(fit._predictor.encoding, "sources", None) for fit in (small, large)]
    apart = used[0] is not None and used[1] is not None and not set(used[0]) <= set(used[1])
    if df <= 0 or apart or gain < -1e-9 * (1 + abs(small.log_likelihood)):
        raise ValueError("the first model must be nested in the second: lr_test(small, large)")
    return Test.of(max(gain, 0), df)
