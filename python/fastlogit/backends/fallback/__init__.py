"""The back end for installs without the C++ core: numba kernels on a pool of Python threads.

numba's own threading layers are avoided, since each is unsafe after a fork or from two threads.
"""

import operator
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import reduce
from typing import Any

import numpy as np

from fastlogit.backends.contract import Scaling
from fastlogit.backends.fallback import absorbed, conditional, ordinal, passes, softmax
from fastlogit.backends.fallback.blocks import BLOCK, TYPES, Views
from fastlogit.common import Array
from fastlogit.data.design import Csr, Design
from fastlogit.data.outcome import Outcome

_SATURATION = 700  # Beyond these log-odds a row's curvature underflows.
_MODELS: dict[str, Any] = {"ordinal": ordinal, "conditional": conditional, "absorbed": absorbed}
_NO_CSR = Csr(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0))


class Kernel:
    def __init__(self, design: Design, scaling: Scaling | None, threads: int) -> None:
        self.design, self.threads = design, threads
        self.centre, self.scale = scaling or _probe_scaling(design)
        factors = design.factors
        tables = np.cumsum([0] + [len(factor.terms) for factor in factors])
        self._views = Views(
            _columns(*design.dense_columns()),
            np.array(self.centre),
            1 / self.scale,
            np.array(
                [[*_columns(f.codes, f.multiplier).flat, tables[k]] for k, f in enumerate(factors)],
                np.int64,
            ).reshape(-1, 7),
            np.concatenate([_NO_CSR.terms, *(factor.terms[:, 0] for factor in factors)]),
            np.concatenate([_NO_CSR.values, *(factor.values[:, 0] for factor in factors)]),
            *(np.require(array, requirements="W") for array in design.csr or _NO_CSR),
        )
        entries = len(factors) + len(self._views.values) / max(design.rows, 1)
        self._row_width = design.dense_size + entries

    def evaluate(self, outcome: Outcome, coef: Array, hessian: bool) -> tuple[float, Array, Any]:
        if outcome.structure:
            return _MODELS[outcome.structure.model].evaluate(self, outcome, coef, hessian)
        equations = outcome.classes or 1
        cost = equations * self._row_width * (1 + hessian * equations * self._row_width / 16)
        kernel = softmax.evaluate if outcome.classes else passes.evaluate
        shape = 2 + hessian * len(coef), len(coef)
        offset = outcome.offset  # With several classes, it has a column for each.
        offsets = [offset] if offset is None or offset.ndim == 1 else list(offset.T)
        columns = _columns(outcome.y, outcome.weights, *offsets)
        sums = self._sum(kernel, shape, columns, np.array(coef, float), cost=cost)
        return float(sums[0, 0]), sums[1].copy(), sums[2:] + sums[2:].T if hessian else None

    def largest_move(self, outcome: Outcome, coef: Array, step: Array) -> float:
        if outcome.structure:
            model = _MODELS[outcome.structure.model]
            return model.largest_move(self, outcome, coef, step, _SATURATION)
        if outcome.classes:
            margin = self.predict_classes(coef, False)[0]
            margin += 0 if outcome.offset is None else outcome.offset
            move = self.predict_classes(step, False)[0]
            top = margin.argmax(axis=1)[:, None]
            margin -= np.take_along_axis(margin, top, 1)
            move -= np.take_along_axis(move, top, 1)
        else:
            margin = self.predict(coef, outcome.offset, False)[0]
            move = self.predict(step, None, False)[0]
        np.abs(margin, out=margin)
        margin -= np.abs(move, out=move)
        counts = margin.T < _SATURATION
        if outcome.weights is not None:
            counts &= outcome.weights > 0
        return float(move.T.max(where=counts, initial=0)) * (2 if outcome.classes else 1)

    set_residuals, within = conditional.set_residuals, absorbed.within

    def transposed(self, values: Array) -> Array:
        return self.group_sums(values, np.broadcast_to(0, len(values)), 1)[:, 0]

    def gram(self, weights: Array) -> Array:
        plain = Outcome(np.broadcast_to(False, len(weights)), weights)
        return np.asarray(4 * self.evaluate(plain, np.zeros(self.design.size), True)[2])

    def matrix(self, rows: slice) -> Array:
        some = Kernel(self.design.take(rows), (self.centre, self.scale), 1)
        count = some.design.rows
        return some.group_sums(np.ones(count), np.arange(count), count).T

    def predict_classes(self, coef: Array, probability: bool) -> tuple[Array, bool]:
        out = np.empty((self.design.rows, len(coef) // self.design.size))
        arguments = self._views, np.array(coef, float), probability, out
        finite = list(
            _chunks(
                softmax.predict, len(out), self._row_width * out.shape[1], self.threads, arguments
            )
        )
        return out, all(finite)

    def hessian_product(self, curvature: Array, v: Array) -> Array:
        return self._sum(passes.hessian_product, len(v), _columns(curvature)[0], np.array(v, float))

    def softmax_product(self, probabilities: Array, weights: Array | None, v: Array) -> Array:
        return self._sum(
            softmax.product, len(v), probabilities, _columns(weights)[0], np.array(v, float)
        )

    def moments(self, weights: Array | None) -> Array:
        return self._sum(passes.moments, (2, self.design.size), _columns(weights)[0])

    def _sum(
        self, kernel: Callable[..., None], shape: Any, *arguments: Any, cost: float = 0
    ) -> Array:
        def chunk(first: int, last: int) -> Array:
            kernel(first, last, self._views, *arguments, sums := np.zeros(shape))
            return sums

        cost, size = cost or self._row_width, int(np.prod(shape))
        return reduce(operator.iadd, _chunks(chunk, self.design.rows, cost, self.threads, (), size))

    def predict(self, coef: Array, offset: Array | None, probability: bool) -> tuple[Array, bool]:
        out = np.empty(self.design.rows)
        arguments = self._views, _columns(offset)[0], np.array(coef, float), probability, out
        finite = list(_chunks(passes.predict, len(out), self._row_width, self.threads, arguments))
        return out, all(finite)

    def quadratic_forms(self, form: Array) -> Array:
        out = np.empty(self.design.rows)
        arguments = (self._views, np.array(form, float, order="C"))
        list(
            _chunks(
                passes.quadratic_forms,
                len(out),
                self._row_width**2,
                self.threads,
                (*arguments, out),
            )
        )
        return out

    def longest_row(self) -> float:
        return float(self.quadratic_forms(np.eye(self.design.size)).max() ** 0.5)

    def group_sums(self, factor: Array, group: Array, groups: int) -> Array:
        return self._sum(passes.group_sums, (groups, self.design.size), _columns(factor, group)).T

    def perceptron_epoch(
        self, y: Array, order: Array | None, rate: float, intercept: bool, coef: Array
    ) -> tuple[Array, int]:
        if order is None:
            coef = np.array(coef, float)
            arguments = self._views, _columns(y)[0], rate, intercept, coef
            counts = list(_chunks(passes.perceptron, len(y), self._row_width, 1, arguments))
        else:
            counts = []
            for rows in np.array_split(order, 1 + int(len(y) * self._row_width) // 2**18):
                gathered = Kernel(self.design.take(rows), (self.centre, self.scale), 1)
                coef, mistakes = gathered.perceptron_epoch(y[rows], None, rate, intercept, coef)
                counts.append(mistakes)
        return coef, -1 if min(counts) < 0 else sum(counts)


def sigmoid(z: Array, out: Array, threads: int) -> None:
    list(_chunks(passes.elementwise, len(z), 1, threads, (_columns(z)[0], False, out)))


def log_sigmoid(z: Array, out: Array, threads: int) -> None:
    list(_chunks(passes.elementwise, len(z), 1, threads, (_columns(z)[0], True, out)))


def log_loss(outcome: Outcome, prediction: Array, logits: bool, threads: int) -> float:
    arguments = _columns(*outcome[:2]), _columns(prediction)[0], logits
    return float(sum(_chunks(passes.log_loss, len(prediction), 1, threads, arguments)))


def _chunks(
    kernel: Callable[..., Any],
    rows: int,
    row_cost: float,
    threads: int,
    arguments: tuple[Any, ...],
    result_size: int = 0,
) -> Iterator[Any]:
    """A kernel's results on ranges of rows, in order. The ranges, of a few milliseconds each, do
    not depend on the thread count, and so neither do sums of the results."""
    length = BLOCK * int(1 + (4e6 + 10 * result_size) / (20 + row_cost) / BLOCK)
    ranges = [(first, min(first + length, rows)) for first in range(0, max(rows, 1), length)]
    if threads == 1 or len(ranges) == 1:
        yield from (kernel(*bounds, *arguments) for bounds in ranges)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Any]] = deque()  # Few, to bound memory and the wait after Ctrl-C.
        for bounds in ranges:
            pending.append(pool.submit(kernel, *bounds, *arguments))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _columns(*arrays: Array | None) -> Array:
    """The kernels read through raw addresses, so a wrong layout would crash or misread."""
    if not all(a is None or (a.dtype.isnative and a.flags.aligned) for a in arrays):
        raise TypeError("expected aligned numbers in the machine's byte order")
    described = [
        (0, 0, 0)
        if a is None
        else (
            a.__array_interface__["data"][0],
            a.strides[0] // a.itemsize,
            TYPES.index(a.dtype.str[1:].replace("b", "u")),
        )
        for a in arrays
    ]
    return np.array(described, np.int64).reshape(-1, 3)


def _probe_scaling(design: Design) -> Scaling:
    """The median of a few evenly spread rows, and their median nonzero distance from it."""
    count = min(15, design.rows)
    picked = (2 * np.arange(count) + 1) * design.rows // (2 * max(count, 1))
    centre, scale = np.zeros(design.size), np.ones(design.size)
    for slot, column in enumerate(design.dense_columns(), start=1):
        values = sorted(float(x) for x in column[picked].tolist() if abs(x) < np.inf)
        middle = centre[slot] = values[len(values) // 2] if values and design.intercept else 0.0
        distances = sorted(d for x in values if 1e-307 < (d := abs(x - middle)) < np.inf)
        if distances:
            scale[slot] = distances[len(distances) // 2]
    return centre, scale
