"""A column of a spline or of a polynomial basis, as polynomials between breaks."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from fastlogit.common import Array
from fastlogit.data.columns import Column
from fastlogit.data.expressions.bases import Basis
from fastlogit.data.expressions.tree import Apply, Constant, Node


@dataclass(frozen=True)
class Piecewise(Node):
    """Piece k ends just below breaks[k], and the last never ends."""

    breaks: list[float]
    centres: list[float]
    # For each piece, of the powers of x - centre, the highest first. NaN where it is undefined.
    coefficients: list[list[float]]
    inputs: tuple[Node, ...]


def columns_of(basis: Basis) -> list[Piecewise]:
    """Each piece is interpolated through the basis's own values, so the two cannot disagree."""
    options, state, (x,) = basis.options, basis.state, basis.inputs
    degree = options.get("degree", 3)
    if basis.function == "poly":
        if options["raw"]:
            return [Piecewise([], [0], [[1.0] + [0.0] * k], (x,)) for k in range(1, degree + 1)]
        middle, reach = state["alpha"][0], 2 * math.sqrt(state["norms2"][1] / state["norms2"][0])
        breaks, spans = [], [(middle - reach, middle + reach, degree)]
    else:
        knots, beyond = sorted(set(state["knots"])), options["extrapolation"]
        low, high = knots[0], knots[-1]
        width = high - low
        if basis.function == "cc" and beyond == "extend":
            around = Apply("remainder", (Apply("subtract", (x, Constant(low))), Constant(width)))
            x, beyond = Apply("add", (around, Constant(low))), "clip"
        outer = 0 if beyond != "extend" else degree if basis.function == "bs" else 1
        # The upper bound is a piece by itself, since it counts as inside.
        breaks = [*knots, math.nextafter(high, math.inf)]
        spans = [(a, b, degree) for a, b in itertools.pairwise(knots)]
        spans = [(low - width, low, outer), *spans, (high, high, 0), (high, high + width, outer)]
    pieces = [_interpolated(basis, *span) for span in spans]
    centres, count = [(a + b) / 2 for a, b, _ in spans], max(piece.shape[1] for piece in pieces)
    by_column = (np.broadcast_to(piece, (len(piece), count)).T.tolist() for piece in pieces)
    return [Piecewise(breaks, centres, list(own), (x,)) for own in zip(*by_column, strict=True)]


def _interpolated(basis: Basis, low: float, high: float, degree: int) -> Array:
    """Powers by columns."""
    centre, half = (low + high) / 2, (high - low) / 2 or 1
    x = centre + (high - low) / 2 * np.polynomial.chebyshev.chebpts1(degree + 1)
    try:
        found = basis.compute([Column("", x)]).by_field.values()
    except ValueError:  # It refuses values beyond its bounds.
        return np.full((1, 1), np.nan)
    values = np.column_stack([column.values for column in found])
    scaled = np.linalg.solve(np.vander((x - centre) / half), values)
    return scaled / half ** np.arange(degree, -1, -1.0)[:, None]
