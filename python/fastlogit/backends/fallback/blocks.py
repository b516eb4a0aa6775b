"""Blocks of rows, and products with them.

A column travels as (address, stride, type), so one compiled function serves every layout and dtype,
and the cache on disk holds a single version of it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np
from numba.extending import intrinsic

from fastlogit.common import Array

BLOCK = 128
TYPES = ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1")
F = TypeVar("F", bound=Callable[..., Any])


class Views(NamedTuple):
    """A design in arrays of fixed types."""

    dense: Array  # One column's (address, stride, type) in each row.
    centre: Array
    inverse_scale: Array
    factors: Array  # Of each: the codes' column, the multiplier's, and the start of its tables.
    factor_terms: Array
    factor_values: Array
    starts: Array
    terms: Array
    values: Array


def compiled(reorder: bool = False) -> Callable[[F], F]:
    """`reorder` lets sums be vectorised; NaN and infinity keep their meaning."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    fastmath = {"reassoc", "contract"} if reorder else False

    def compile_(function: F) -> Any:
        try:
            return numba.njit(cache=True, fastmath=fastmath, **options)(function)
        except RuntimeError:  # Neither the install folder nor the user's cache can be written.
            return numba.njit(fastmath=fastmath, **options)(function)

    return compile_


def _address_as_pointer(typing_context: Any, address: Any, dtype: Any) -> Any:
    pointer = numba.types.CPointer(dtype.instance_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(address, dtype), generate


_pointer: Any = intrinsic(_address_as_pointer)


@compiled()
def _copy(values: Any, stride: int, first: int, out: Array) -> None:
    if stride == 1:
        for i in range(len(out)):
            out[i] = values[first + i]
    else:
        for i in range(len(out)):
            out[i] = values[(first + i) * stride]


@compiled()
def read(column: Array, first: int, out: Array, default: float) -> None:
    address, stride, kind = column[0], column[1], column[2]
    # fmt: off
    if address == 0: out[:] = default
    elif kind == 0: _copy(_pointer(address, np.float64), stride, first, out)
    elif kind == 1: _copy(_pointer(address, np.float32), stride, first, out)
    elif kind == 2: _copy(_pointer(address, np.int64), stride, first, out)
    elif kind == 3: _copy(_pointer(address, np.int32), stride, first, out)
    elif kind == 4: _copy(_pointer(address, np.int16), stride, first, out)
    elif kind == 5: _copy(_pointer(address, np.int8), stride, first, out)
    elif kind == 6: _copy(_pointer(address, np.uint64), stride, first, out)
    elif kind == 7: _copy(_pointer(address, np.uint32), stride, first, out)
    elif kind == 8: _copy(_pointer(address, np.uint16), stride, first, out)
    else: _copy(_pointer(address, np.uint8), stride, first, out)
    # fmt: on


@compiled()
def new_tile(views: Views) -> Array:
    """Room for a block's dense terms, one in each row, padded with zeros to a multiple of four."""
    return np.zeros(((len(views.dense) + 4) // 4 * 4, BLOCK))


@compiled()
def load(views: Views, first: int, count: int, tile: Array) -> tuple[Array, Array, Array]:
    """Fills the tile in standard coordinates, and returns the block's sparse rows."""
    tile[0] = 1.0
    for j in range(1, len(views.dense) + 1):
        x, centre, factor = tile[j, :count], views.centre[j], views.inverse_scale[j]
        read(views.dense[j - 1], first, x, 0.0)
        for i in range(count):
            x[i] = (x[i] - centre) * factor
    if len(views.starts):
        return views.starts[first : first + count + 1], views.terms, views.values
    width = len(views.factors)
    terms, values = np.empty(count * width, np.int32), np.empty(count * width)
    codes, multiplier = np.empty(count), np.empty(count)
    for f in range(width):
        read(views.factors[f, 0:3], first, codes, 0.0)
        read(views.factors[f, 3:6], first, multiplier, 1.0)
        for i in range(count):
            at = views.factors[f, 6] + int(codes[i])
            terms[i * width + f] = views.factor_terms[at]
            values[i * width + f] = views.factor_values[at] * multiplier[i]
    return np.arange(count + 1) * width, terms, values


@compiled(reorder=True)
def add_product(tile: Array, dense: int, sparse: Any, b: Array, z: Array) -> None:
    """z += X b"""
    starts, terms, values = sparse
    for j in range(dense):
        x, slope = tile[j], b[j]
        for i in range(len(z)):
            z[i] += x[i] * slope
    for i in range(len(z)):
        for e in range(starts[i], starts[i + 1]):
            z[i] += values[e] * b[dense + terms[e]]


@compiled(reorder=True)
def add_transposed(tile: Array, dense: int, sparse: Any, r: Array, g: Array) -> None:
    """g += X' r"""
    starts, terms, values = sparse
    for j in range(dense):
        x, total = tile[j], 0.0
        for i in range(len(r)):
            total += x[i] * r[i]
        g[j] += total
    for i in range(len(r)):
        for e in range(starts[i], starts[i + 1]):
            g[dense + terms[e]] += values[e] * r[i]


@compiled(reorder=True)
def add_gram(tile: Array, dense: int, sparse: Any, w: Array, gram: Array) -> None:
    """Adds a matrix M with M + M' = X' diag(w) X, two by four entries at a time."""
    for j in range(0, dense, 2):
        u, v = tile[j, : len(w)] * w, tile[j + 1, : len(w)] * w
        for k in range(0, j + 2, 4):
            a, b, c, d = tile[k], tile[k + 1], tile[k + 2], tile[k + 3]
            ua = ub = uc = ud = va = vb = vc = vd = 0.0
            for i in range(len(w)):
                ua, ub, uc, ud = (
                    ua + u[i] * a[i],
                    ub + u[i] * b[i],
                    uc + u[i] * c[i],
                    ud + u[i] * d[i],
                )
                va, vb, vc, vd = (
                    va + v[i] * a[i],
                    vb + v[i] * b[i],
                    vc + v[i] * c[i],
                    vd + v[i] * d[i],
                )
            for n, total in enumerate((ua, ub, uc, ud, va, vb, vc, vd)):
                row, column = j + n // 4, k + n % 4
                if column <= row < dense:
                    gram[row, column] += total if column < row else total / 2
    starts, terms, values = sparse
    for i in range(len(w)):
        for e in range(starts[i], starts[i + 1]):
            line, weighted = gram[dense + terms[e]], w[i] * values[e]
            for j in range(dense):
                line[j] += weighted * tile[j, i]
            for other in range(starts[i], e):
                line[dense + terms[other]] += weighted * values[other]
            line[dense + terms[e]] += weighted * values[e] / 2
