"""Margins, contrasts, tests of terms, diagnostics, scores and designs, against R and plain sums."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import metrics

import fastlogit as fl
from support import R_FAMILIES, base, customers, people, r_frame, with_ones
from tables import close, ordinary, quietly

pytestmark = pytest.mark.usefixtures("backend")
d = ordinary().assign(k=lambda d: np.digitize(d.x + 2 * d.y + np.cos(d.age), [0.5, 1.5, 2.5]))


def cases(group, key="n_obs"):
    return [
        n for n, case in R_FAMILIES.items() if case["group"] == group and key in case["expected"]
    ]


def fitted(name):
    case, frame = R_FAMILIES[name], r_frame(name)
    return fl.fit(case["formula"], frame, **case["options"]), frame, case["expected"]


@pytest.mark.parametrize("name", cases("margins"))
@pytest.mark.parametrize("method", ["margins", "marginal_effects"])
def test_margins_against_r(name, method):
    fit, frame, expected = fitted(name)
    for call in expected.get(method, [{"arguments": {}, "rows": []}]):
        found = getattr(fit, method)(frame, **call["arguments"])
        assert len(found) == (len(call["rows"]) or len(fit.classes))
        for row in call["rows"]:
            key = (
                *row.get("at", {}).values(),
                *(row[k] for k in ("by", "variable", "class") if k in row),
            )
            line = found.loc[key] if len(key) > 1 else found.loc[key[0]] if key else found.iloc[0]
            row = row | {"std_err": row.get("std_err", row.get("std_err_log"))}
            for column in {"effect", "std_err", "ci_low", "ci_high"} & set(row):
                assert line[column] == pytest.approx(row[column], rel=1e-5)


@pytest.mark.parametrize("name", cases("margins", "score"))
def test_tests_and_checks_against_r(name):
    fit, frame, expected = fitted(name)
    for key, found in ("anova_lr", fit.anova(frame)), ("anova_wald", fit.anova()):
        pd.testing.assert_frame_equal(
            found,
            pd.DataFrame(expected[key]).T,
            check_like=True,
            check_dtype=False,
            check_names=False,
        )
    pd.testing.assert_frame_equal(fit.diagnostics(frame)[:5], pd.DataFrame(expected["diagnostics"]))
    assert fit.score(frame.query(R_FAMILIES[name]["score_query"])) == pytest.approx(
        expected["score"]
    )
    close(fit.design_matrix(frame) @ fit.coef, fit.decision_function(frame))


@pytest.mark.parametrize("name", cases("design"))
def test_designs_against_r(name):
    fit, frame, expected = fitted(name)
    errors = expected.get("std_err_cluster", expected["std_err"])
    assert dict(zip(fit.terms, fit.std_err, strict=True)) == pytest.approx(errors, rel=2e-6)
    assert fl.Fit.from_dict(fit.to_dict()).df == fit.df == expected.get("df")
    if fit.df:
        assert fit.table().p_value.to_dict() == pytest.approx(expected["p_value"], rel=1e-3)
        assert fit.wald_test(fit.terms[1]).p_value == pytest.approx(fit.p_value[1])
        test, effects = fit.wald_test(fit.terms[1:3]), fit.marginal_effects(frame)
        assert test.p_value == pytest.approx(stats.f.sf(test.statistic, 2, fit.df))
        close(effects.ci_high - effects.effect, stats.t.ppf(0.975, fit.df) * effects.std_err)
        assert "P>|t|" in fit.summary()


@pytest.mark.parametrize(
    "options",
    [{}, {"multinomial": True}, {"ordinal": True}, {"ordinal": True, "offset": "z"}],
    ids=str,
)
def test_every_family_against_differences_of_predictions(options, monkeypatch):
    monkeypatch.setattr("fastlogit.inference.averager._SCORES_AT_ONCE", 1)
    rows = pd.concat([d] * 3, ignore_index=True)
    fit = fl.fit(
        f"{'k' if options else 'y'} ~ poly(z, 2) * t + g + x + age",
        rows,
        weights="age",
        weight_type="sampling",
        **options,
    )

    def averages(coef):
        predictor = replace(fit._predictor, coef=coef)

        def mean(**changes):
            p = predictor.predict(rows.assign(**{"age": 40} | changes), None, True)
            return np.array(
                [np.average(p[rows.a == a], 0, rows.age[rows.a == a]) for a in (False, True)]
            )

        slopes = [
            (mean(**{n: v + 2e-4}) - mean(**{n: v - 2e-4})) / 4e-4
            for n, v in (("z", rows.z), ("age", 40))
        ]
        return np.append(mean(), np.stack([mean(t=1) - mean(t=0), *slopes], axis=1))

    asked = {"at": {"age": 40}, "by": "a"}
    found = pd.concat(
        [
            fit.margins(rows, **asked).reset_index(),
            fit.marginal_effects(rows, variables=["t", "z", "age"], **asked).reset_index(),
        ]
    )
    coef = fit._predictor.coef
    steps = 1e-4 * np.eye(coef.size).reshape(-1, *coef.shape)
    jacobian = np.array([averages(coef + h) - averages(coef - h) for h in steps]) / 2e-4
    reported = np.array([fit._predictor.reported(h).ravel() for h in steps]) / 1e-4
    gradient = np.linalg.lstsq(reported, jacobian)[0]
    close(found.effect, averages(coef), 1e-6)
    close(found.std_err, np.sqrt(np.diag(gradient.T @ fit.cov @ gradient)), 1e-3)


def test_a_matrix_has_the_margins_of_its_frame():
    X = d[["x", "t", "age"]]
    named = fl.fit(X, d.y).marginal_effects(X, at={"age": [30, 60]}, by=d.g)
    for given in X.to_numpy(float), sparse.csr_array(X.to_numpy(float)):
        fit = fl.fit(given, d.y)
        close(fit.marginal_effects(given, at={"x2": [30, 60]}, by=d.g.to_numpy()), named)
        close(fit.design_matrix(given) @ fit.coef, fit.decision_function(given))


def test_absorbed_and_conditional_fits_give_what_is_identified():
    absorbed, plain = fl.fit("y ~ x + t", d, absorb="g"), fl.fit("y ~ x + t + g", d)
    found = absorbed.marginal_effects(d)
    close(found.effect, plain.marginal_effects(d).effect[:2])
    assert "absorbed effects" in found.attrs["notes"]["x"]
    close(absorbed.anova(d), plain.anova(d)[:2])
    assert absorbed.score(d) == pytest.approx(plain.score(d), abs=1e-6)
    conditional = fl.fit("y ~ x + t", d, conditional="age")
    smaller = fl.fit("y ~ x", d, conditional="age")
    close(conditional.anova(d).loc["t"], fl.lr_test(smaller, conditional))
    with pytest.raises(ValueError, match="no average"):
        conditional.margins(d)


@pytest.mark.parametrize("model", ["multinomial", "ordinal"])
def test_anova_and_score_with_several_classes(model):
    fit, smaller = (fl.fit(f"k ~ {right}", d, **{model: True}) for right in ("x + g", "x"))
    close(fit.anova(d).loc["g"], fl.lr_test(smaller, fit))
    close(fit.anova().loc["g"], fit.wald_test("g"))
    p = fit.predict_proba(d)
    close(
        [fit.score(d)[k] for k in ("log_loss", "brier")],
        [metrics.log_loss(d.k, p), metrics.brier_score_loss(d.k, p)],
    )


def test_contrasts_are_parsed_and_never_run():
    fit = fl.fit("bought ~ age * city + I(age ** 2) + `año income`", people(500))
    b = dict(zip(fit.terms, np.eye(len(fit.terms)), strict=True))
    texts = {
        "city[T.Lima] + 10 * age:city[T.Lima]": b["city[T.Lima]"] + 10 * b["age:city[T.Lima]"],
        "-(age - I(age ** 2)) / 2e0": (b["I(age ** 2)"] - b["age"]) / 2,
        "`año income` * 3 = año income": 2 * b["año income"],
    }
    found, L = fit.contrast(list(texts)), np.array(list(texts.values()))
    close(found[["effect", "std_err"]].T, [L @ fit.coef, np.sqrt(np.diag(L @ fit.cov @ L.T))])
    close(fit.contrast(L), found)
    close(fit.contrast("age = 1").effect, [fit.coef[1] - 1])
    for text in (
        "age * age",
        "ages",
        "print(1)",
        "age +",
        "3",
        "age / 0",
        "(" * 999 + "age",
        "age.real",
    ):
        with pytest.raises(ValueError, match="contrast"):
            fit.contrast(text)


def test_what_cannot_be_estimated_is_nan_with_its_reason():
    frame = d.assign(y=d.y * (d.g != "r"), twice=2 * d.x)
    fit = quietly("y ~ x + twice + g", frame)
    for table, lines in (
        (fit.contrast(["twice", "g[T.r]", "g[T.q]"]), {"twice", "g[T.r]"}),
        (fit.margins(frame, by="g"), {"r"}),
        (fit.anova(), {"twice", "g"}),
        (fit.anova(frame), {"x", "twice"}),
    ):
        assert set(table.index[table.p_value.isna()]) == set(table.attrs["notes"]) == lines
    found = fit.diagnostics(frame)
    assert found.leverage.sum() == pytest.approx(3, rel=1e-5)
    assert (found[frame.g == "r"] == 0).all(axis=None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.margins(d, at={"nothing": 1}), "no column of the model"),
        (lambda fit: fit.margins(d, at={"g": "new"}), "does not know"),
        (lambda fit: fit.margins(d, at={"x": [np.nan]}), "missing"),
        (lambda fit: fit.margins(d, by="nothing"), "no column"),
        (lambda fit: fit.marginal_effects(d, scale="ratio"), "would have a slope"),
        (lambda fit: fit.marginal_effects(d, variables={"x": 3}), "two values"),
        (lambda fit: fit.diagnostics(d[1:]), "very data"),
        (lambda fit: fit.anova(d[1:]), "very data"),
        (lambda fit: fl.fit("y ~ x", d, cov="hc0").anova(d), "Use anova"),
        (lambda fit: fl.fit("y ~ x", d, l2=1).contrast("x"), "penalised"),
        (lambda fit: fl.fit("y ~ x", d, strata=d.index > 0), "one sampling unit.*False"),
        (lambda fit: fl.fit("y ~ x", d, cluster=["g", "age", "t"]), "at most 2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(fl.fit("y ~ x + g", d))


def test_scores_with_ties_weights_and_one_class():
    fit, weights = fl.fit("y ~ g + t", d), d.age.to_numpy()
    p = fit.predict_proba(d)
    assert fit.score(d)["auc"] == pytest.approx(metrics.roc_auc_score(d.y, p))
    assert fit.score(d, weights=weights) == pytest.approx(fit.score(d.loc[d.index.repeat(weights)]))
    with pytest.warns(fl.FitWarning, match="only one class: auc, calibration"):
        found = fit.score(d[d.y == 1])
    assert found["log_loss"] == pytest.approx(-np.log(p[d.y == 1]).mean())


def test_a_subgroup_keeps_its_units_in_the_design():
    X, y = base(400, 2)
    strata, units, inside = (
        np.arange(400) // 100,
        np.arange(400) // 20 % 5,
        np.arange(400) % 100 >= 30,
    )
    fit = fl.fit(X, y, strata=strata, cluster=units, weights=2.0 * inside)
    totals = (
        (with_ones(X) * (inside * (y - fit.predict_proba(X)))[:, None])
        .reshape(4, 5, 20, 3)
        .sum(axis=2)
    )
    centred, bread = (
        (totals - totals.mean(axis=1, keepdims=True)).reshape(20, 3),
        fl.fit(X[inside], y[inside]).cov,
    )
    close(fit.cov, bread @ centred.T @ centred @ bread * 5 / 4, 1e-5)
    dropped = fl.fit(
        np.where(inside[:, None], X, np.nan), y, strata=strata, cluster=units, missing="drop"
    )
    close(dropped.cov, fit.cov, 1e-5)
    assert dropped.df == fit.df == 16 - 4 + 1 - 3


def test_negative_eigenvalues_of_a_two_way_covariance_become_zero():
    X, y = base(300, 6)
    X *= np.arange(1, 7)
    a, b = np.arange(300) % 5, np.arange(300) // 50
    fit = fl.fit(X, y, cluster=[a, b])
    one, other, both = (fl.fit(X, y, cluster=groups).cov for groups in (a, b, 6 * a + b))
    values, vectors = np.linalg.eigh(one + other - both)
    assert values[0] < 0
    close(fit.cov, vectors * values.clip(0) @ vectors.T, 1e-6)
    assert "set to zero" in fit.summary()


def test_comparisons_keep_names_as_text():
    frame = d.rename(columns={"x": "<b>$x"})
    with warnings.catch_warnings(action="ignore"):
        fits = {
            "<i>": fl.fit("y ~ `<b>$x`", frame),
            "large": fl.fit("y ~ `<b>$x` + g", frame[1:], l2=1),
        }
    found = fl.compare(fits)
    assert "<b>$x" in found
    assert "do not compare" in found
    assert "<b>" not in found._repr_html_()
    assert "<i>" not in found._repr_html_()
    assert found.table().loc["<b>$x", ("<i>", "std_err")] == fits["<i>"].std_err[1]


def test_other_columns_with_the_same_likelihood_are_not_the_fits_data():
    d = customers()
    model = fl.fit("y ~ x + age", d)
    for other in d.eval("x = x + age"), d.eval("x = 10 * x"), d.eval("y = 1 - y"):
        for method in model.anova, model.profile_conf_int:
            with pytest.raises(ValueError, match="the very data"):
                method(other)
    with pytest.raises(ValueError, match="labels that the model does not know"):
        model.score(d.eval("y = 2 - y"))
    with pytest.raises(TypeError, match="by= is neither"):
        model.score(d, by="city")


def test_weights_with_names_are_matched_by_them():
    model = fl.fit("y ~ x + age", customers())
    for spec in (
        {"age": 1},
        pd.Series({"age": 1, "Intercept": 0}),
        pd.DataFrame({"age": [1], "x": 0, "Intercept": 0}),
    ):
        assert model.contrast(spec).effect.item() == model.coef[2]
        assert model.wald_test(spec) == model.wald_test("age")
    with pytest.raises(ValueError, match="'pay'"):
        model.contrast({"pay": 1})


def test_averages_leave_out_the_rows_that_lack_a_response_and_can_set_a_date():
    d = customers()
    d["y"] = d.y.where(d.x < 1)
    model = fl.fit("y ~ x + I(day.dt.day)", d, missing="drop")
    assert model.margins(d).effect.item() == pytest.approx(d.y.mean())
    everyone, first = d.drop(columns="y"), d.day.min()
    expected = model.predict_proba(everyone.assign(day=first)).mean()
    for day in first, first.to_datetime64().astype("M8[ns]"), first.date():
        assert model.margins(everyone, at={"day": day}).effect.item() == pytest.approx(expected)


def test_a_surveys_diagnostics_ignore_the_unit_of_its_weights():
    d = customers()
    small, large = (
        fl.fit("y ~ x", e, weights="w").diagnostics(e) for e in (d, d.eval("w = 1000 * w"))
    )
    pd.testing.assert_frame_equal(small, large)
    with pytest.warns(fl.CovarianceWarning, match="no degree of freedom"):
        fl.fit("y ~ x + age + pay", d, strata="member", cluster=d.x > 0)
