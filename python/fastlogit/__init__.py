"""Logistic regression that is exact by default, and fast."""

import importlib
from typing import Any

from fastlogit.api import fit
from fastlogit.backends import __version__, build_info
from fastlogit.functions import log_loss, log_sigmoid, sigmoid
from fastlogit.inference.wald import lr_test
from fastlogit.likelihood import Likelihood
from fastlogit.perceptron import Perceptron, perceptron
from fastlogit.results.fit import Fit
from fastlogit.warnings import (
    CollinearityWarning,
    ConvergenceWarning,
    FitWarning,
    SeparationWarning,
)

__all__ = [
    "CollinearityWarning",
    "ConvergenceWarning",
    "Fit",
    "FitWarning",
    "Likelihood",
    "Perceptron",
    "SeparationWarning",
    "__version__",
    "build_info",
    "fit",
    "log_loss",
    "log_sigmoid",
    "lr_test",
    "perceptron",
    "sigmoid",
]


def __getattr__(name: str) -> Any:
    """Lets `fastlogit.plot` be used without importing it first."""
    if name == "plot":
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
