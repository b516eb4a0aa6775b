"""The solvers by name."""

from functools import partial

from fastlogit.common import check_amount, check_choice
from fastlogit.solvers.classic import classic
from fastlogit.solvers.firth import firth
from fastlogit.solvers.fixed_rate import fixed_rate
from fastlogit.solvers.minimize import minimize
from fastlogit.solvers.task import Solver

_MAX_ITER = {"newton": 100, "bfgs": 2000, "lbfgs": 2000, "gradient": 10_000}


def choose_solver(name: str, learning_rate: float | None, use_firth: bool) -> tuple[Solver, int]:
    """The solver, and how many iterations it gets by default."""
    check_choice("solver", name, tuple(_MAX_ITER))
    if use_firth and name != "newton":
        raise ValueError(f"firth=True has a solver of its own, and cannot use solver={name!r}")
    if use_firth and learning_rate is None:
        return firth, 200
    if learning_rate is None:
        return minimize if name == "newton" else partial(classic, name), _MAX_ITER[name]
    if name != "gradient":
        raise ValueError(f"learning_rate applies to solver='gradient', not to {name!r}")
    rate = check_amount("learning_rate", learning_rate, positive=True)
    return partial(fixed_rate, rate), _MAX_ITER[name]
