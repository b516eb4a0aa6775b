"""Single rows, and Dask."""

import atexit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import data
import judges
from contest import Entry, Workload
from peers import Call, coefficients
from workloads.blocks import scikit_learn_probabilities


def one_row() -> tuple[Any, ...]:
    import fastlogit as fl

    X, y = data.dense(1000, 10)
    return X[:1], fl.fit(X, y)


def one_record() -> tuple[Any, ...]:
    import pandas as pd

    X, y = data.dense(1000, 4, "normal")
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        city=np.resize(["Oslo", "Lima", "Pisa"], 1000)
    )
    return frame[:1].to_dict("records")[0], frame, y


def our_formula(row: Any, frame: Any, y: Any) -> Call:
    import fastlogit as fl

    model = fl.fit("y ~ bs(a, df=3) + scale(b) + c + d + city", frame.assign(y=y), tol=1e-9)
    return lambda _: model.predict_proba(row)


def pipeline(row: Any, frame: Any, y: Any) -> Call:
    """The same model. Making a frame of the row is not timed."""
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

    steps = (
        (SplineTransformer(2, include_bias=False), ["a"]),
        (StandardScaler(), ["b"]),
        (OneHotEncoder(drop="first"), ["city"]),
    )
    model = make_pipeline(
        make_column_transformer(*steps, remainder="passthrough"),
        LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12),
    ).fit(frame, y)
    first = frame[:1]
    return lambda _: model.predict_proba(first)[:, 1]


def on_cluster(fit: Callable[[Any, Any, Any], Any], X: Any, y: Any) -> Call:
    import dask.array as da
    from distributed import Client, wait

    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    atexit.register(client.close)
    parts = []
    for values in X, y:
        blocks = np.array_split(values, 16)
        futures = zip(client.scatter(blocks), blocks, strict=True)
        parts.append(
            da.concatenate([da.from_delayed(f, b.shape, float) for f, b in futures]).persist()
        )
    wait(parts)
    return partial(fit, *parts)


def our_dask(X: Any, y: Any, _: Any) -> Any:
    import fastlogit as fl

    return fl.fit(X, y, cov=None).coef


def dask_ml(X: Any, y: Any, tol: float) -> Any:
    from dask_ml.linear_model import LogisticRegression

    return coefficients(LogisticRegression(solver="newton", C=1e12, tol=tol).fit(X, y))


WORKLOADS = [
    Workload(
        "predict one row",
        5,
        one_row,
        Entry("fastlogit", lambda X, model: lambda _: model.predict_proba(X)),
        [Entry("scikit-learn", scikit_learn_probabilities, threaded=False)],
        lambda X, model: judges.relative_to(scikit_learn_probabilities(X, model)(None)),
        good_enough=1e-12,
    ),
    Workload(
        "predict one dict, with a formula",
        5,
        one_record,
        Entry("fastlogit", our_formula),
        [Entry("scikit-learn pipeline", pipeline, threaded=False)],
        lambda *given: judges.relative_to(pipeline(*given)(None)),
        good_enough=1e-8,
    ),
    Workload(
        "Dask, 2M x 50",
        10,
        partial(data.dense, 2_000_000, 50),
        Entry("fastlogit", partial(on_cluster, our_dask), compiles=True),
        [Entry("dask-ml newton", partial(on_cluster, dask_ml), (1e-1, 1e-2, 1e-4), threaded=False)],
        judges.in_standard_errors,
    ),
]
