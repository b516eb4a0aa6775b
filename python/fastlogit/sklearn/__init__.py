"""scikit-learn's estimators on fastlogit's solvers: change the import and nothing else."""

from fastlogit.common import optional

optional("sklearn", "sklearn")

from fastlogit.sklearn.cross_validated import LogisticRegressionCV
from fastlogit.sklearn.estimator import LogisticRegression

__all__ = ["LogisticRegression", "LogisticRegressionCV"]
