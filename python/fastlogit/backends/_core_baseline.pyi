"""The extension: a back end, with Newton's loop besides."""

from typing import Any, Protocol

from fastlogit.backends import contract
from fastlogit.common import Array
from fastlogit.data.design import Design
from fastlogit.data.outcome import Outcome
from fastlogit.solvers.task import Baseline, Settings

_backend: contract.Backend
sigmoid = _backend.sigmoid
log_sigmoid = _backend.log_sigmoid
log_loss = _backend.log_loss
descend_coordinates = _backend.descend_coordinates
compiler: str

class Memory: ...

class _Kernel(contract.Kernel, Protocol):
    def minimize(
        self, outcome: Outcome, null: Baseline, settings: Settings, memory: Memory | None
    ) -> tuple[Any, ...]:
        """The fields of a `Summary`. With a memory, by proximal Newton."""

def Kernel(design: Design, scaling: contract.Scaling | None, threads: int) -> _Kernel: ...
def fit_matrix(
    X: Array, y: Array, tol: float, max_iter: int, covariance: bool, threads: int
) -> tuple[Array, Array | None, float, Array, Array] | None:
    """If it converged: the coefficients, the covariance's root, the loss, and each iteration's
    objective and seconds."""

def instruction_sets() -> list[str]:
    """Those that this CPU has, widest first."""
