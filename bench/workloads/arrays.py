"""Fits of dense arrays."""

from dataclasses import replace
from functools import partial
from typing import Any

import data
import judges
import peers
from contest import Workload


def dense(
    name: str, target: float | None, rows: int, columns: int, ours: Any = None, **shape: Any
) -> Workload:
    make = partial(data.dense, rows, columns, **shape)
    return Workload(
        name, target, make, ours or peers.ours(), peers.DENSE, judges.in_standard_errors
    )


def variant(name: str, target: float, **options: Any) -> Workload:
    """Of 2M x 50, against the peers that come nearest there."""
    return replace(dense(f"2M x 50 {name}", target, 2_000_000, 50, **options), peers=peers.NEWTON)


WORKLOADS = [
    dense("1k x 10", 2, 1000, 10),
    dense("50k x 30", 8, 50_000, 30),
    dense("10M x 10", 20, 10_000_000, 10),
    dense("2M x 50", 12, 2_000_000, 50),
    variant("column-major", 12, order="F"),
    variant("rare events", 10, rate=0.002),
    dense("200k x 500", 10, 200_000, 500),
    dense("1M x 100 normal", 2.5, 1_000_000, 100, kind="normal"),
    dense("1M x 100 normal float32", 6, 1_000_000, 100, kind="normal", dtype="float32"),
    variant("on numba", 2, ours=peers.ours(backend="numba")),
    replace(
        dense(
            "lbfgs, 1M x 100 normal", 2, 1_000_000, 100, peers.ours(solver="lbfgs"), kind="normal"
        ),
        peers=[peers.scikit_learn("lbfgs")],
    ),
]
