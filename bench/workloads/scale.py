"""Very many small fits, single rows, and Dask."""

import atexit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import data
import judges
from contest import Entry, Workload
from peers import Call, coefficients, with_ones
from workloads.blocks import scikit_learn_probabilities


def resamples() -> tuple[Any, ...]:
    X, y = data.dense(500, 5)
    return X, y, np.random.default_rng(0).integers(500, size=(1000, 500))


def our_bootstrap(X: Any, y: Any, draws: Any) -> Call:
    import fastlogit as fl

    samples = [(X[rows], y[rows]) for rows in draws]
    return lambda _: np.array([fl.fit(*sample).std_err for sample in samples])


def statsmodels_bootstrap(X: Any, y: Any, draws: Any) -> Call:
    from statsmodels.discrete.discrete_model import Logit

    samples = [(y[rows], with_ones(X[rows])) for rows in draws]
    return lambda tol: np.array(
        [Logit(*sample, check_rank=False).fit(disp=0, tol=tol).bse for sample in samples]
    )


def one_row() -> tuple[Any, ...]:
    import fastlogit as fl

    X, y = data.dense(1000, 10)
    return X[:1], fl.fit(X, y)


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
        "1,000 bootstrap fits, 500 x 5",
        5,
        resamples,
        Entry("fastlogit", our_bootstrap),
        [Entry("statsmodels", statsmodels_bootstrap, (1e-2, 1e-4, 1e-8))],
        lambda *samples: judges.relative_to(statsmodels_bootstrap(*samples)(1e-10)),
        good_enough=1e-5,
    ),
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
        "Dask, 2M x 50",
        10,
        partial(data.dense, 2_000_000, 50),
        Entry("fastlogit", partial(on_cluster, our_dask), compiles=True),
        [Entry("dask-ml newton", partial(on_cluster, dask_ml), (1e-1, 1e-2, 1e-4), threaded=False)],
        judges.in_standard_errors,
    ),
]
