"""What a fit can warn of."""


class FitWarning(UserWarning):
    """The fit returned, but it is not an ordinary success."""


class ConvergenceWarning(FitWarning):
    """The solver stopped short of the optimum."""


class CollinearityWarning(FitWarning):
    """Some terms are linear combinations of earlier ones."""


class SeparationWarning(FitWarning):
    """Some terms have no finite estimate."""


class CovarianceWarning(FitWarning):
    """Some terms have no robust or clustered standard error."""
