"""A small plain fit in one call to the C++ core, since the general route's Python would take
longer than the arithmetic. Whatever is not an ordinary success is left to that route."""

import zlib
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.arrays import READABLE
from fastlogit.data.encoding import MatrixEncoding
from fastlogit.data.labels import ZERO_ONE
from fastlogit.fitting.optimum import HUGE_INTERCEPT
from fastlogit.inference.predictor import Predictor
from fastlogit.inference.record import Covariance, Descent, Method, Statistics
from fastlogit.request import Request
from fastlogit.results.fit import Fit

_MOST_VALUES = 400_000


def is_small_and_plain(X: Any, y: Any) -> bool:
    return (
        type(X) is type(y) is np.ndarray
        and X.ndim == 2
        and y.shape == X.shape[:1]
        and X.size <= _MOST_VALUES
        and 0 < X.shape[1] < len(y)
        and X.dtype == np.float64
        and X.flags.aligned
        and y.dtype in READABLE
        and y.flags.aligned
    )


def small_fit(X: Array, y: Array, request: Request) -> Fit | None:
    engine, cov = request.engine, request.cov is not None
    rows, width = X.shape
    core: Any = engine.module
    found = (
        core.fit_matrix(X, y, request.tol, request.most_iterations, cov, engine.threads)
        if engine.kind == "cpp"
        else None
    )
    if found is None or abs(found[0][0]) > HUGE_INTERCEPT / 2:
        return None
    coef, root, loss, objectives, seconds, flags, route, event_bits = found
    null_loss = objectives.item(0) if len(objectives) > 1 else loss
    return Fit(
        ZERO_ONE[y.dtype.kind],
        (),
        (),
        {},
        Predictor(MatrixEncoding(width, True, flags), coef, placement=request.placement),
        Covariance("model", root, None) if cov else None,
        Statistics(
            rows,
            0,
            width + 1,
            -loss,
            2 * loss,
            2 * null_loss,
            zlib.crc32(event_bits),
        ),
        Method(engine.name, "newton", 0.0, 0.0, False, None, {}, (), tuple(route)),
        Descent(True, objectives / rows, seconds, None),
    )
