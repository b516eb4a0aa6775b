import numpy as np
import pytest

from generated import check


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
@pytest.mark.parametrize("seed", [*range(200), 18056])  # The last has a ridge on near twins.
def test_generated_problem(seed):
    assert check(seed).startswith(("finite", "aliased", "separated"))
