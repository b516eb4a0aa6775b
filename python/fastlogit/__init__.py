"""Logistic regression that is exact by default, and fast."""

from fastlogit.api import fit
from fastlogit.backends import __version__, build_info
from fastlogit.functions import log_sigmoid, sigmoid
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
    "SeparationWarning",
    "__version__",
    "build_info",
    "fit",
    "log_sigmoid",
    "sigmoid",
]
