"""scikit-learn's estimators on fastlogit's solvers: change the import and nothing else."""

from fastlogit.common import optional

optional("sklearn", "sklearn")

from fastlogit.sklearn.cross_validated import LogisticRegressionCV  # noqa: E402
from fastlogit.sklearn.estimator import LogisticRegression  # noqa: E402

__all__ = ["LogisticRegression", "LogisticRegressionCV"]
