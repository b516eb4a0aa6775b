import numpy as np
import pytest

from generated import BROAD, KINKED, check

# A flag beside its sentinel, and a sentinel on its tail.
HARD = 29193, 32677


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
@pytest.mark.parametrize("seed", [*range(200), *HARD, *range(BROAD, BROAD + 20)])
def test_generated_problem(seed):
    assert check(seed).startswith(("finite", "aliased", "separated"))


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs extended precision")
@pytest.mark.parametrize("seed", [*range(KINKED + 61, KINKED + 161), 3002214, 3004913])
def test_generated_problem_with_bounds_a_lasso_or_several_classes(seed):
    assert check(seed).startswith(("finite", "aliased", "separated"))


@pytest.mark.parametrize(
    "seed", [18056, 21140, 22979], ids=["slight ridge", "cancelling columns", "duplicated sentinel"]
)
def test_at_the_limit_of_float64_a_fit_is_right_or_says_that_it_is_not(seed):
    """Which of the two depends on the rounding, and so on the instruction set."""
    assert check(seed) in ("finite", "separated", "said it did not converge")
