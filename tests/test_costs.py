"""Inputs that look small or ordinary, and must not take far more memory or work than they need."""

import sys
import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastlogit as fl
from support import assert_matches, draw, reference, run_python, several
from test_inference import sandwich

pytestmark = pytest.mark.usefixtures("backend")


def grouped(rows, levels):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.integers(levels, size=rows)})
    return frame.assign(y=draw(frame.x + frame.g % 2 - 0.5), c=rng.integers(rows // 2, size=rows))


@pytest.mark.parametrize(
    "terms", ["x + C(g, Sum)", "x * C(g, Helmert)", "C(g, Poly) + C(c % 2, Sum)"]
)
@pytest.mark.parametrize("levels", [3, 12])
def test_contrasts_with_many_entries_equal_their_matrix(terms, levels):
    frame, formula = grouped(900, levels), f"y ~ {terms}"
    X, y = formulaic.model_matrix(terms, frame).to_numpy()[:, 1:], frame.y.to_numpy()
    model = fl.fit(formula, frame)
    assert_matches(model, reference(X, y))
    np.testing.assert_allclose(
        model.predict_interval(frame), fl.fit(X, y).predict_interval(X), 1e-5
    )
    labels = several(900)[1]
    for options in (
        {"l1": 2, "standardize": True},
        {"cov": "hc3"},
        {"cluster": frame.c.to_numpy()},
        {"multinomial": True},
    ):
        y = labels if "multinomial" in options else frame.y.to_numpy()
        found, expected = fl.fit(formula, frame.assign(y=y), **options), fl.fit(X, y, **options)
        np.testing.assert_allclose(found.coef, expected.coef, atol=1e-5)
        if "l1" not in options:
            np.testing.assert_allclose(found.std_err, expected.std_err, rtol=1e-5)


@pytest.mark.parametrize("rows", [8000, 140_000])
def test_many_levels_and_many_clusters(rows):
    frame = grouped(rows, 150)
    A = np.column_stack([np.ones(rows), frame.x, np.eye(150)[frame.g, 1:]])
    model = fl.fit("y ~ x + C(g)", frame, cluster="c")
    expected = sandwich(A, frame.y.to_numpy(), model.coef, "cluster", np.ones(rows), frame.c)
    np.testing.assert_allclose(model.std_err, np.sqrt(expected.diagonal()), rtol=1e-5)


def test_a_path_on_hashed_columns_keeps_little_beside_its_result():
    rng = np.random.default_rng(0)
    where = np.arange(300).repeat(10), rng.integers(200, size=3000) * 641
    X = sparse.csr_array((np.ones(3000), where), (300, 2**17))
    y = draw(X @ rng.normal(size=2**17))
    tracemalloc.start()
    path = fl.fit_path(X, y, strengths=30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.converged
    assert peak < 3 * path.coef.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of memory")
def test_too_many_terms_are_refused_before_the_process_grows():
    code = """
        import numpy as np, pytest, fastlogit as fl
        from scipy import sparse
        k = np.arange(8000)
        X = sparse.csr_array((k + 1.0, (k, k)), (8000, 2**28))
        table = {"a": k % 4000, "b": k // 2, "y": k % 3 == 0}
        for arguments in (X, table["y"]), ("y ~ C(a):C(b)", table):
            with pytest.raises(ValueError, match="the limit is 10,000 terms"):
                fl.fit(*arguments)
        print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
    """
    assert int(run_python(code)) < 500_000  # Kilobytes.


def test_a_slight_lasso_on_text_with_duplicate_rare_words():
    rng = np.random.default_rng(0)
    words = (10 * 700 ** rng.random(1500 * 30) - 10).astype(int)
    X = sparse.csr_array((np.ones(len(words)), (np.arange(1500).repeat(30), words)))
    y = draw(X @ rng.normal(size=X.shape[1]) / 5)
    assert fl.fit_path(X, y, strengths=[10, 3, 1]).converged
