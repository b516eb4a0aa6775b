"""Timings of single passes, for tuning: `python3 run.py test bench`."""

import numpy as np
import pytest

import data
import fastlogit as fl
from fastlogit.backends import choose_engine
from fastlogit.data.design import Design
from fastlogit.data.outcome import Outcome
from fastlogit.model.evaluator import Part

pytestmark = pytest.mark.benchmark(max_time=0.2)


@pytest.mark.parametrize("backend", ["cpp", "numba"])
@pytest.mark.parametrize("hessian", [False, True], ids=["gradient", "hessian"])
@pytest.mark.parametrize(("order", "dtype"), [("C", "f8"), ("F", "f8"), ("C", "f4")])
@pytest.mark.parametrize("columns", [10, 50, 500])
def test_pass(benchmark, columns, order, dtype, hessian, backend):
    X, y = data.dense(10_000_000 // columns, columns, "normal", order=order, dtype=dtype)
    part = Part(Design(len(y), matrix=X), Outcome(y > 0), choose_engine(backend))
    sums = benchmark(part.evaluate, np.zeros(columns + 1), hessian)
    assert sums.loss == pytest.approx(len(y) * np.log(2))


@pytest.mark.parametrize("backend", ["cpp", "numba"])
@pytest.mark.parametrize("function", [fl.sigmoid, fl.log_sigmoid])
def test_pointwise(benchmark, function, backend):
    values = benchmark(function, np.linspace(-30, 30, 2_000_000), backend=backend)
    assert values[0] < values[-1]
