import formulaic
import numpy as np
import pytest
from scipy import sparse, stats
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import fastlogit as fl
from support import base, people, reference, with_ones

pytestmark = pytest.mark.usefixtures("backend")
FORMULA = "bought ~ age * city + member"


def sandwich(A, y, coef, kind, weights, groups=None):
    """With sampling weights."""
    p = expit(A @ coef)
    bread = np.linalg.inv(A.T * weights * p * (1 - p) @ A)
    scores = A * (weights * (y - p))[:, None]
    if kind == "hc3":
        scores /= 1 - (weights * p * (1 - p) * np.sum(A @ bread * A, axis=1))[:, None]
    if kind == "cluster":
        codes = np.unique(groups, return_inverse=True)[1]
        scores = sparse.csr_array((np.ones(len(y)), (codes, np.arange(len(y))))) @ scores
    count = len(scores)
    factor = {"hc1": count / (count - len(coef)), "cluster": count / (count - 1)}.get(kind, 1)
    return factor * bread @ scores.T @ scores @ bread


@pytest.mark.parametrize("kind", ["hc0", "hc1", "hc3", "cluster"])
@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_sandwiches_with_sampling_weights(xy, kind, storage):
    X, y = xy[0] * (xy[0] > 1.5), xy[1]
    rng = np.random.default_rng(0)
    weights, groups = rng.lognormal(size=len(y)), rng.integers(-5, 25, len(y)) * 10**10
    options = {"cluster": groups} if kind == "cluster" else {"cov": kind}
    model = fl.fit(storage(X), y, weights=weights, **options)
    np.testing.assert_allclose(
        model.cov, sandwich(with_ones(X), y, model.coef, kind, weights, groups), rtol=1e-5
    )


@pytest.mark.parametrize("kind", ["hc0", "hc1", "hc3", "cluster"])
def test_frequency_weights_equal_copies(kind):
    frame = people(150).assign(w=np.arange(150) % 4, g=[f"g{i % 12}" for i in range(150)])
    options = {"cluster": "g"} if kind == "cluster" else {"cov": kind}
    copies = fl.fit(FORMULA, frame.loc[frame.index.repeat(frame.w)], **options)
    np.testing.assert_allclose(
        fl.fit(FORMULA, frame, weights="w", weight_type="frequency", **options).cov,
        copies.cov,
        rtol=1e-5,
    )


@pytest.mark.parametrize("shuffled", [False, True])
def test_very_many_clusters(shuffled):
    X, y = base(160_000, 60)
    groups = (np.random.default_rng(0).permutation if shuffled else np.arange)(len(y)) // 2
    model = fl.fit(X, y, cluster=groups)
    expected = sandwich(with_ones(X), y, model.coef, "cluster", np.ones(len(y)), groups)
    np.testing.assert_allclose(model.std_err, np.sqrt(expected.diagonal()), rtol=1e-5)
    assert "cluster (80,000 groups)" in model.summary()


def test_z_p_values_intervals_and_table():
    model = fl.fit(FORMULA, people(500))
    np.testing.assert_allclose(model.p_value, 2 * stats.norm.sf(np.abs(model.coef / model.std_err)))
    np.testing.assert_allclose(
        model.conf_int(0.9).T, stats.norm.interval(0.9, model.coef, model.std_err)
    )
    assert model.table().loc["age", "z"] == model.z[1]
    odds = model.table(odds_ratios=True)
    np.testing.assert_allclose(odds[["ci_low", "ci_high"]], np.exp(model.conf_int()))
    np.testing.assert_allclose(odds.odds_ratio, np.exp(model.coef))
    with pytest.raises(ValueError, match="level"):
        model.conf_int(95)


@pytest.mark.parametrize(
    ("options", "advice"), [({"cov": None}, "cov='auto'"), ({"l2": 1}, "not valid")]
)
def test_without_a_covariance(options, advice):
    X, y = base(100)
    model = fl.fit(X, y, **options)
    for ask in (
        lambda: model.p_value,
        lambda: model.wald_test("x0"),
        lambda: model.predict_interval(X),
    ):
        with pytest.raises(ValueError, match=advice):
            ask()
    assert list(model.table()) == ["coef"]
    assert "x3" in model.summary()


def test_wald_tests():
    model = fl.fit("bought ~ age * C(city) + member", people(500))
    assert model.wald_test("age") == pytest.approx((model.z[1] ** 2, 1, model.p_value[1]))
    b, cov = model.coef[2:4], model.cov[2:4, 2:4]
    statistic = b @ np.linalg.solve(cov, b)
    rows = np.eye(len(model.terms))
    for hypothesis in (
        "city",
        "C(city)",
        list(model.terms[2:4]),
        rows[2:4],
        [rows[2], rows[3], rows[2] + rows[3]],
    ):
        assert model.wald_test(hypothesis) == pytest.approx(
            (statistic, 2, stats.chi2.sf(statistic, 2))
        )
    assert model.wald_test(["age:city", "member"]).df == 3
    with pytest.raises(ValueError, match="no term or factor 'town'"):
        model.wald_test("town")
    with pytest.raises(ValueError, match="too few clusters"):
        fl.fit(FORMULA, people(500), cluster=np.arange(500) % 3).wald_test(["age", "city"])


def test_likelihood_ratio():
    X, y = base(300)
    small, large = fl.fit(X[:, :2], y), fl.fit(X, y)
    gain = 2 * (reference(X, y).log_likelihood - reference(X[:, :2], y).log_likelihood)
    assert fl.lr_test(small, large) == pytest.approx((gain, 2, stats.chi2.sf(gain, 2)))
    refused = {
        "robust": fl.fit(X, y, cov="hc1"),
        "clustered": fl.fit(X, y, cluster=np.arange(300) % 9),
        "sampling": fl.fit(X, y, weights=y + 0.5, cov=None),
        "penalised": fl.fit(X, y, l2=1),
        "different rows": fl.fit(X, np.roll(y, 1)),
        "nested": fl.fit(X[:, :1], y),
    }
    for reason, other in refused.items():
        with pytest.raises(ValueError, match=reason):
            fl.lr_test(small, other)


def test_prediction_intervals():
    frame = people(500)
    model = fl.fit(FORMULA, frame, cov="hc1")
    A = formulaic.model_matrix(FORMULA, frame).rhs.to_numpy(float)
    expected = expit(
        stats.norm.interval(0.8, A @ model.coef, np.sqrt(np.sum(A @ model.cov * A, axis=1)))
    )
    np.testing.assert_allclose(model.predict_interval(frame, 0.8), expected.T)


def test_prediction_intervals_far_from_zero():
    frame = people(500).eval("year = 2000 + age // 10")
    raw = fl.fit("bought ~ year + I(year ** 2)", frame)
    centred = fl.fit("bought ~ poly(year, 2)", frame)
    np.testing.assert_allclose(
        raw.predict_interval(frame), centred.predict_interval(frame), rtol=1e-6
    )


def test_marginal_effects_through_splines_and_interactions():
    frame = people(800).assign(w=1 + np.arange(800) % 3)
    formula = "bought ~ bs(age, df=4) + np.log(`año income`) * C(city, Treatment('Lima')) + member"
    model = fl.fit(formula, frame, weights="w", weight_type="frequency")
    spec = formulaic.model_matrix(formula, frame).rhs.model_spec
    income, inner = frame["año income"], frame.age.clip(18.0001, 78.9999)
    changes = {
        "age": ({"age": inner + 1e-4}, {"age": inner - 1e-4}, 2e-4),
        "año income": ({"año income": income + 1e-4}, {"año income": income - 1e-4}, 2e-4),
        "city[T.Cairo]": ({"city": "Cairo"}, {"city": "Lima"}, 1),
        "city[T.Oslo]": ({"city": "Oslo"}, {"city": "Lima"}, 1),
        "member[T.True]": ({"member": True}, {"member": False}, 1),
    }
    found = model.marginal_effects(frame)
    assert list(found.index) == list(changes)
    for name, (high, low, width) in changes.items():
        effect = gradient = 0
        for change, sign in (high, 1), (low, -1):
            A = spec.get_model_matrix(frame.assign(**change)).to_numpy(float)
            p, shares = expit(A @ model.coef), sign * frame.w.to_numpy() / frame.w.sum() / width
            effect, gradient = effect + shares @ p, gradient + shares * p * (1 - p) @ A
        expected = effect, np.sqrt(gradient @ model.cov @ gradient)
        np.testing.assert_allclose(found.loc[name, ["effect", "std_err"]], expected, rtol=1e-5)


@pytest.mark.parametrize("right", ["I(age > 40)", "C(age // 30)", "I(age // 10)"])
def test_a_column_cut_into_steps_has_no_slope(right):
    assert np.isnan(
        fl.fit(f"bought ~ {right}", people(300)).marginal_effects(people(300)).effect["age"]
    )


def test_marginal_effects_of_an_array():
    X, y = base(200)
    model = fl.fit(X, y)
    p = model.predict_proba(X)
    for data in (X,), (X, y):
        np.testing.assert_allclose(
            model.marginal_effects(*data).effect, model.coef[1:] * np.mean(p * (1 - p))
        )


def penalised_likelihood(A, y, b):
    z = A @ b
    information = A.T * expit(z) * expit(-z) @ A
    return log_expit(np.where(y, z, -z)).sum() + np.linalg.slogdet(information)[1] / 2


def test_firth_adds_a_half_to_each_cell_of_a_table():
    model = fl.fit([0, 0, 1], [0, 1, 1], weights=[9, 4, 6], weight_type="frequency", firth=True)
    odds = np.log([4.5 / 9.5, 6.5 / 0.5])
    np.testing.assert_allclose(model.coef, [odds[0], odds[1] - odds[0]], rtol=1e-7)


@pytest.mark.parametrize("case", ["ordinary", "flag", "complete"])
def test_firth_and_its_profile_intervals(case):
    X, y = base(60, 2)
    if case == "flag":
        X[:, 1], y[:5] = np.arange(60) < 5, 1
    elif case == "complete":
        y = 1.0 * (X[:, 0] > 0)
    A, model = with_ones(X), fl.fit(X, y, firth=True)
    best = penalised_likelihood(A, y, model.coef)
    slopes = [
        penalised_likelihood(A, y, model.coef + h) - penalised_likelihood(A, y, model.coef - h)
        for h in 1e-5 * np.eye(3)
    ]
    np.testing.assert_allclose(np.divide(slopes, 2e-5), 0, atol=1e-6)
    for (j, _), bound in np.ndenumerate(model.profile_conf_int(X, y)):
        rest = minimize(
            lambda b, j=j, bound=bound: -penalised_likelihood(A, y, np.insert(b, j, bound)),
            np.delete(model.coef, j),
        )
        assert 2 * (best + rest.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)


def test_firth_with_aliasing_and_many_rows(xy):
    X, y = xy
    with pytest.warns(fl.CollinearityWarning):
        model = fl.fit(np.column_stack([X, X[:, 0]]), y, firth=True)
    np.testing.assert_allclose(model.coef[:5], fl.fit(X, y, firth=True).coef, rtol=1e-6)


def test_inference_beside_a_separated_level():
    frame = people(300)
    frame.loc[:4, ["city", "bought"]] = "Pisa", "no"
    with pytest.warns(fl.SeparationWarning):
        model = fl.fit("bought ~ age + city", frame)
    rest = fl.fit("bought ~ age + city", frame[5:])
    bounds = model.profile_conf_int(frame)
    np.testing.assert_allclose(bounds[:4], rest.profile_conf_int(frame[5:]), rtol=1e-6)
    assert bounds[4, 0] == -np.inf
    A = formulaic.model_matrix("age + city", frame).to_numpy(float)
    pinned = reference(A[:, 1:4], (frame.bought == "yes").to_numpy(), offset=A[:, 4] * bounds[4, 1])
    assert 2 * (model.log_likelihood - pinned.log_likelihood) == pytest.approx(
        stats.chi2.ppf(0.95, 1)
    )
    np.testing.assert_allclose(
        model.predict_interval(frame)[5:], rest.predict_interval(frame[5:]), rtol=1e-5
    )
    assert model.predict_interval(frame)[0].tolist() == [0, 1]
    assert "separated -inf" in model.summary()
    assert fl.lr_test(fl.fit("bought ~ age", frame), model).df == 3
    with pytest.raises(ValueError, match=r"Pisa.*lr_test"):
        model.wald_test("city")


def test_profile_intervals_refuse_other_data():
    X, y = base(100)
    with pytest.raises(ValueError, match="very data"):
        fl.fit(X, y).profile_conf_int(X[1:], y[1:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "cluster"}, "needs cluster="),
        ({"cluster": np.zeros(100)}, "only one group"),
        ({"cluster": [None] + ["a"] * 99}, "cluster has a missing value in row 0"),
        ({"cov": "hc0", "l2": 1}, "penalised"),
        ({"firth": True, "l2": 1}, "firth"),
        ({"firth": True, "solver": "bfgs"}, "firth"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(ValueError, match=message):
        fl.fit(*base(100), **options)
