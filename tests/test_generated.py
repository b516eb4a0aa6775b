import numpy as np
import pytest

from generated import check


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
@pytest.mark.parametrize("seed", range(200))
def test_generated_problem(seed):
    assert check(seed).startswith(("finite", "aliased", "separated"))


def test_a_ridge_too_slight_to_resolve_says_so():
    assert check(18056) == "said it did not converge"
