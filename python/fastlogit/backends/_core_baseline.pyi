"""The extension: a back end, with the solver besides."""

from typing import Any

from fastlogit.backends import contract
from fastlogit.data.outcome import Outcome
from fastlogit.solvers.task import Baseline, Settings

_backend: contract.Backend
sigmoid = _backend.sigmoid
log_sigmoid = _backend.log_sigmoid
log_loss = _backend.log_loss
Kernel = _backend.Kernel
compiler: str

class Memory: ...

def minimize(
    kernel: Any, outcome: Outcome, null: Baseline, settings: Settings, memory: Memory | None
) -> tuple[Any, ...]:
    """The fields of a `Solution`. A memory makes the fit one of a path."""

def instruction_sets() -> list[str]:
    """Those that this CPU has, widest first."""
