import mpmath
import numpy as np
import pytest

import fastlogit as fl

pytestmark = pytest.mark.usefixtures("backend")

EXACT = {
    fl.sigmoid: lambda z: 1 / (1 + mpmath.exp(-z)),
    fl.log_sigmoid: lambda z: -mpmath.log1p(mpmath.exp(-z)),
}


@pytest.mark.parametrize("function", EXACT)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_within_a_few_ulp_over_the_whole_range(function, dtype):
    rng = np.random.default_rng(0)
    sizes = np.concatenate(
        [10 ** rng.uniform(-30, 30, 300), rng.uniform(0, 760, 600), rng.random(600) * 4]
    )
    z = np.concatenate([sizes, -sizes, [0]]).astype(dtype)
    with mpmath.workdps(40):
        exact = np.array([float(EXACT[function](mpmath.mpf(float(v)))) for v in z]).astype(dtype)
    found = function(z)
    assert found.dtype == dtype
    assert (np.abs(found - exact) <= 3 * np.spacing(np.abs(exact))).all()


def test_infinities_and_nan():
    z = [-np.inf, np.inf, np.nan, -1e308, 1e308]
    np.testing.assert_array_equal(fl.sigmoid(z), [0, 1, np.nan, 0, 1])
    np.testing.assert_array_equal(fl.log_sigmoid(z), [-np.inf, 0, np.nan, -1e308, 0])


def test_shapes_and_layouts_are_kept():
    z = np.arange(-30, 30).reshape(3, 4, 5)
    for view in z, z.T, z[::-1, ::2], z.transpose(1, 0, 2), z[:0], z.astype(">f8"):
        np.testing.assert_allclose(fl.sigmoid(view), 1 / (1 + np.exp(-view)), rtol=1e-15)
    assert fl.sigmoid(0) == 0.5
    assert isinstance(fl.log_sigmoid(1.0), float)


def test_text_and_complex_numbers_are_refused():
    with pytest.raises(ValueError, match="found 'high'"):
        fl.sigmoid([1, "high"])
    with pytest.raises(ValueError, match="real numbers"):
        fl.sigmoid([1j])
