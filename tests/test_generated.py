import numpy as np
import pytest

from generated import BROAD, check

# Large columns that nearly cancel, a flag beside its sentinel, and a sentinel on its tail.
HARD = 21140, 29193, 32677


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
@pytest.mark.parametrize("seed", [*range(200), *HARD, *range(BROAD, BROAD + 20)])
def test_generated_problem(seed):
    assert check(seed).startswith(("finite", "aliased", "separated"))


@pytest.mark.parametrize("seed", [18056, 22979], ids=["slight ridge", "duplicated sentinel"])
def test_a_ridge_that_float64_cannot_resolve_says_so(seed):
    assert check(seed) == "said it did not converge"
