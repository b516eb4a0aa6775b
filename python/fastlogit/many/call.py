"""`fit_many`, the front door."""

import warnings
from collections.abc import Mapping
from typing import Any

from fastlogit.common import check_choice
from fastlogit.data.dataset import is_in_parts, positional
from fastlogit.data.options import Options
from fastlogit.data.table import require_same_index
from fastlogit.many.columns import is_matrix
from fastlogit.many.fits import Fits
from fastlogit.many.form import Form, Job
from fastlogit.many.groups import ByGroup
from fastlogit.many.outcomes import Outcomes
from fastlogit.many.resamples import Resamples
from fastlogit.many.scan import Scan
from fastlogit.progress import Progress
from fastlogit.request import Request


def fit_many(
    X: Any = None,
    y: Any = None,
    *,
    each: Any = None,
    outcomes: Any = None,
    by: Any = None,
    resamples: Any = None,
    seed: int | None = 0,
    formula: str | None = None,
    data: Any = None,
    intercept: bool = True,
    event: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    trials: Any = None,
    offset: Any = None,
    l1: float = 0,
    l2: float = 0,
    penalty_factor: Any = None,
    standardize: bool = False,
    bounds: Any = None,
    firth: bool | str = False,
    cov: str | None = "auto",
    cluster: Any = None,
    strata: Any = None,
    missing: str = "raise",
    solver: str = "newton",
    learning_rate: float | None = None,
    start: Any = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    trace: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    progress: bool | None = None,
    context: Mapping[str, Any] | None = None,
    **other_models: Any,
) -> Fits:
    """Many binary fits, each with the answer that `fit` would give. docs/many.md has the details.

    Give one of these, for one fit for each:
        each: Column of a matrix or a frame, or of a list of column names. It is added to the terms,
            and it alone is reported. `X` may be None.
        outcomes: Named column, as the response to `X` or to a formula such as "~ x + z". A matrix
            or a frame as `y` does the same.
        by: Group of rows, from a column's name, a list of names or an array.
        resamples: Bootstrap sample, of the rows or with `cluster` of the clusters, drawn from
            `seed`. Or for each row of a matrix of frequency weights, fits by rows.

    The other arguments are those of `fit`, and `firth="fallback"` refits the separated fits by
    Firth's method. With `missing="drop"`, a gap in a scanned column or in an outcome drops its row
    from that fit alone.
    """
    for name, value in other_models.items():
        if name not in ("multinomial", "ordinal", "conditional", "absorb", "bias_correction"):
            raise TypeError(f"fit_many() got an unexpected keyword argument {name!r}")
        if value is not None and value is not False:
            raise ValueError(f"{name} does not apply: fit_many is for plain binary models")
    check_choice("firth", firth, (True, False, "fallback"))
    fallback = firth == "fallback"
    request = Request(
        l1,
        l2,
        penalty_factor,
        standardize,
        bounds,
        bool(firth),
        False,
        cov,
        solver,
        learning_rate,
        start,
        tol,
        max_iter,
        trace,
        threads,
        backend,
    )
    options = Options(
        intercept,
        event,
        weights,
        weight_type,
        trials,
        offset,
        cluster,
        False,
        missing,
        context,
        strata=strata,
        _needs_hessian=not (l1 or l2),
    )
    X, y = positional(X, y, formula, data)
    if is_in_parts(X) or is_in_parts(y):
        raise ValueError("fit_many needs the data in memory. Only each= may be a Dask array")
    many_y = not isinstance(X, str) and is_matrix(y)
    forms = {
        "each=": each,
        "outcomes=": outcomes,
        "by=": by,
        "resamples=": resamples,
        "a matrix y": y if many_y else None,
    }
    given = [name for name, value in forms.items() if value is not None]
    if len(given) != 1:
        choices = "one of each=, outcomes= (or a matrix y), by= and resamples="
        raise ValueError(
            f"fit_many takes {choices}, not {' and '.join(given)}"
            if given
            else f"give {choices}. For a single model, use fit"
        )
    if seed != 0 and (resamples is None or is_matrix(resamples)):
        raise ValueError("seed only shapes the samples that are drawn for resamples=<a number>")

    frames = {"X": y} if isinstance(X, str) else {"X": X, "y": y}
    require_same_index(frames | {"each": each, "outcomes": outcomes} | options.beside)
    job = Job.of(request, options, fallback)
    form: Form
    if each is not None:
        form = Scan(job, X, y, each)
    elif by is not None:
        form = ByGroup(job, X, y, by)
    elif resamples is not None:
        form = Resamples(job, X, y, resamples, seed)
    else:
        form = Outcomes(job, X, y, outcomes)
    with Progress(progress, "fit", len(form.keys)) as bar:
        fits = form.run(bar)
    for warning in fits.warnings:
        warnings.warn(warning, stacklevel=2)
    return fits
