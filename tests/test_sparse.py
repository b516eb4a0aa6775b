import numpy as np
import pytest
from scipy import sparse

import fastlogit as fl
from support import assert_matches, reference


def with_duplicates(X):
    """Each entry as two halves, in no order within its row."""
    coo = sparse.coo_array(X)
    rows, columns, values = (np.tile(a, 2) for a in (coo.row, coo.col, coo.data / 2))
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), rows))
    starts = np.searchsorted(rows[order], np.arange(len(X) + 1))
    return sparse.csr_array((values[order], columns[order], starts), shape=X.shape)


def with_wide_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = {
    "csr": sparse.csr_array,
    "csr matrix": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "float32": lambda X: sparse.csr_array(X, dtype=np.float32),
    "integers": lambda X: sparse.csr_array(X, dtype=np.int16),
    "64-bit indices": with_wide_indices,
    "duplicates": with_duplicates,
}


def thin(X):
    return np.round(X * 8) * (np.random.default_rng(1).random(X.shape) < 0.3)


@pytest.mark.parametrize("form", FORMS)
def test_equals_the_dense_fit(xy, form):
    X, y = thin(xy[0]), xy[1]
    matrix = FORMS[form](X)
    before = matrix.data.copy()
    model = fl.fit(matrix, y)
    assert_matches(model, reference(X, y))
    np.testing.assert_allclose(model.predict_proba(matrix), model.predict_proba(X))
    np.testing.assert_array_equal(matrix.data, before)


def test_columns_far_from_zero(xy):
    X, y = thin(xy[0]), xy[1]
    year = np.round(2000 + 2 * xy[0][:, 0])
    X = np.column_stack([X, year, year**2])
    model, answer = fl.fit(sparse.csr_array(X), y), reference(X, y)
    assert_matches(model, answer)


def test_rare_events_and_other_solvers(xy):
    X, y = thin(xy[0]), xy[1] * (np.arange(len(xy[1])) % (1 + len(xy[1]) // 5000) == 0)
    for solver in "newton", "lbfgs":
        assert_matches(fl.fit(sparse.csr_array(X), y, solver=solver), reference(X, y))
    with pytest.warns(fl.ConvergenceWarning):
        lines = [fl.perceptron(held, y, max_epochs=2, seed=0) for held in (X, sparse.csr_array(X))]
    np.testing.assert_array_equal(lines[0].coef, lines[1].coef)


def test_bad_entries(xy):
    X, y = thin(xy[0]), xy[1]
    X[60, 2] = np.nan
    matrix = sparse.csr_array(X)
    with pytest.raises(ValueError, match="'x2', row 60"):
        fl.fit(matrix, y)
    assert fl.fit(matrix, y, missing="drop").n_obs == len(y) - 1
    matrix.indices[5] = 99
    with pytest.raises(ValueError, match="out of range"):
        fl.fit(matrix, y)
