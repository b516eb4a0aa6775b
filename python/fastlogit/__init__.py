"""Logistic regression that is exact by default, and fast."""

import importlib
from typing import Any

from fastlogit.api import fit
from fastlogit.backends import __version__, build_info, get_cmake_dir, get_include
from fastlogit.functions import log_loss, log_sigmoid, sigmoid
from fastlogit.inference.wald import lr_test
from fastlogit.likelihood import Likelihood
from fastlogit.many.call import fit_many
from fastlogit.many.fits import Fits
from fastlogit.parts.sources import Batches
from fastlogit.path import Path, fit_path
from fastlogit.perceptron import Perceptron, perceptron
from fastlogit.results.comparison import compare
from fastlogit.results.fit import Fit
from fastlogit.warnings import (
    CollinearityWarning,
    ConvergenceWarning,
    CovarianceWarning,
    FitWarning,
    SeparationWarning,
)

__all__ = [
    "Batches",
    "CollinearityWarning",
    "ConvergenceWarning",
    "CovarianceWarning",
    "Fit",
    "FitWarning",
    "Fits",
    "Likelihood",
    "Path",
    "Perceptron",
    "SeparationWarning",
    "__version__",
    "build_info",
    "compare",
    "fit",
    "fit_many",
    "fit_path",
    "get_cmake_dir",
    "get_include",
    "log_loss",
    "log_sigmoid",
    "lr_test",
    "perceptron",
    "sigmoid",
]


def __getattr__(name: str) -> Any:
    """Imports an optional module on first use. A lazy import would be listed by `dir`, and
    `help(fastlogit)` would then fail wherever its extra is not installed."""
    if name in ("plot", "sklearn"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
