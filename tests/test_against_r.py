"""Public data against R's answers, to six digits. `data/README.md` says how R made them."""

import warnings

import numpy as np
import pytest

import fastlogit as fl
from support import R_CASES, r_frame

pytestmark = pytest.mark.usefixtures("backend")


def cases_with(key):
    return [
        name
        for name, case in R_CASES.items()
        if key in case["expected"] and "classes" not in case["expected"]
    ]


def fit_case(name, **options):
    case = R_CASES[name]
    options = case["options"] | options
    if "weights" in options:  # R takes them for frequencies.
        options["weight_type"] = "frequency"
    if options.get("cov", "cluster") != "cluster":
        options.pop("cluster", None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fl.FitWarning)
        model = fl.fit(case["formula"], r_frame(name), **options)
    assert model.converged
    return model, case["expected"]


def assert_by_term(model, found, expected):
    found = dict(zip(model.terms, found, strict=True))
    np.testing.assert_allclose(
        [found[term] for term in expected], np.array(list(expected.values()), float), rtol=1e-6
    )


@pytest.mark.parametrize("name", cases_with("coef"))
def test_coefficients_and_fit_statistics(name):
    model, expected = fit_case(name)
    assert_by_term(model, model.coef, expected["coef"])
    assert model.aliased == tuple(expected.get("aliased", ()))
    assert model.separated == expected.get("separated", {})
    assert len(model.warnings) == len({"aliased", "separated"} & set(expected))
    for figure in {"n_obs", "log_likelihood", "deviance", "null_deviance", "aic"} & set(expected):
        assert getattr(model, figure) == pytest.approx(expected[figure], rel=1e-9)


@pytest.mark.parametrize(
    ("name", "cov", "key"),
    [
        (name, cov, key)
        for cov in ("model", "hc0", "hc1", "hc3", "cluster")
        for key in [f"std_err_{cov}".removesuffix("_model")]
        for name in cases_with(key)
    ],
)
def test_standard_errors(name, cov, key):
    model, expected = fit_case(name, cov=cov)
    assert_by_term(model, model.std_err, expected[key])


@pytest.mark.parametrize("name", cases_with("profile_ci"))
def test_profile_intervals(name):
    model, expected = fit_case(name)
    found = model.profile_conf_int(
        R_CASES[name]["formula"], r_frame(name), **R_CASES[name]["options"]
    )
    assert_by_term(model, found, expected["profile_ci"])
    np.testing.assert_array_equal(model.profile_conf_int(r_frame(name)), found)


@pytest.mark.parametrize("name", cases_with("marginal_effects"))
def test_marginal_effects(name):
    model, expected = fit_case(name)
    found = model.marginal_effects(R_CASES[name]["formula"], r_frame(name))
    for column, key in ("effect", "marginal_effects"), ("std_err", "marginal_effects_std_err"):
        assert found[column][list(expected[key])].to_dict() == pytest.approx(
            expected[key], rel=1e-6
        )
