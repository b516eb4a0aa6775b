"""Rough times in nanoseconds, for choosing a route. They never decide an answer."""

import math

from fastlogit.solvers.rows import Part

LARGEST_DIRECT = 2000  # Coefficients in any matrix that a wide fit makes.


def is_wide(part: Part) -> bool:
    """Whether factoring the Hessian would cost more than some hundred passes."""
    return part.size > min(2 * direct_size(part), LARGEST_DIRECT)


def direct_size(part: Part) -> int:
    """How many coefficients a step can afford to solve for by factoring."""
    return int(min(max(5 * math.cbrt(part.design.entries * part.blocks), 125), 1000))


def hessians_are_dear(part: Part) -> bool:
    return part.size > 100 and newton_in_steps(part) > 25


def newton_in_steps(part: Part) -> float:
    """What Newton's Hessians cost, in gradient steps. With many rows, they are of a sample."""
    pairs = max(part.blocks * (part.blocks - 1) / 2, 1)
    hessians = min(250 * part.size / part.design.rows, 5)
    return hessians * (pairs * _gram(part) / 2 + 0.02 * part.size**3) / _step(part)


def dense_blocks_in_steps(part: Part) -> float:
    """What it costs to whiten the dense terms of every class."""
    dense = part.design.dense_size
    if dense > min(part.design.rows, LARGEST_DIRECT / math.sqrt(part.blocks)):
        return math.inf
    return (_gram(part) + 0.06 * part.blocks * dense**3) / _step(part)


def _gram(part: Part) -> float:
    rows, dense = part.design.rows, part.design.dense_size
    sparse = part.design.entries / rows - dense
    return rows * (1 + dense * (0.12 + 0.006 * dense + 0.05 * sparse) + 0.15 * sparse**2)


def _step(part: Part) -> float:
    rows, dense = part.design.rows, part.design.dense_size
    per_class = rows * (1 + 0.15 * dense) + 0.7 * (part.design.entries - rows * dense)
    return 7e4 + part.blocks * per_class + 15 * part.size
