"""Pictures of fits. Each function takes `ax=` and returns the axes."""

from fastlogit.plot.estimates import coefficients, effect, scan
from fastlogit.plot.fitting import boundary, convergence, path
from fastlogit.plot.predictions import calibration, roc

__all__ = [
    "boundary",
    "calibration",
    "coefficients",
    "convergence",
    "effect",
    "path",
    "roc",
    "scan",
]
