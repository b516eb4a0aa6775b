import numpy as np
import pytest
from matplotlib.figure import Figure

import fastlogit as fl
from support import base, customers, people, run_python, with_ones


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.draw_without_rendering()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_boundary_draws_each_line_where_the_log_odds_are_zero(ax):
    X, y = base(100, 2)
    y = np.where(y, "$a_$", "_b")
    models = [fl.fit(X, y), fl.fit(X, y, l2=30, solver="bfgs")]
    assert fl.plot.boundary(models, X, y, ax=ax) is ax
    for model, line in zip(models, ax.collections[-2:], strict=True):
        np.testing.assert_allclose(
            with_ones(line.get_paths()[0].vertices) @ model.coef, 0, atol=1e-9
        )
    assert legend(ax) == [r"\$a_\$", " _b", "negative side", "positive side", "newton", "bfgs"]


def test_boundary_needs_two_columns(ax):
    with pytest.raises(ValueError, match="two columns"):
        fl.plot.boundary(fl.fit(*base(100)), *base(100), ax=ax)


def test_convergence(ax):
    models = {"slow": fl.fit(*base(100), solver="gradient"), "quick": fl.fit(*base(100))}
    fl.plot.convergence(models, against="seconds", ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), models["slow"].history.seconds)
    assert legend(ax) == ["slow", "quick"]


def test_a_missing_extra_is_named():
    code = """
        import sys, fastlogit as fl, support
        sys.modules["matplotlib"] = None
        try:
            fl.plot.convergence(fl.fit(*support.base(100)))
        except ImportError as error:
            print(error)
    """
    assert "'plot' extra" in run_python(code)


def test_coefficients(ax):
    model = fl.fit(*base(300))
    fl.plot.coefficients(model, odds_ratios=True, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), np.exp(model.coef[1:]))
    spans = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(spans, np.exp(model.conf_int()[1:]))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x0", "x1", "x2", "x3"]


def test_calibration(ax):
    frame = people(20_000)
    fl.plot.calibration(fl.fit(frame, "bought"), frame, "bought", bins=5, ax=ax)
    predicted, observed = ax.lines[0].get_data()
    assert observed.mean() == pytest.approx((frame.bought == "yes").mean())
    np.testing.assert_allclose(observed, predicted, atol=0.02)


def test_path(ax):
    path = fl.fit_path(*base(300), strengths=9, cv=3)
    fl.plot.path(path, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), path.coef[::-1, 1])
    assert legend(ax)[::4] == ["x0", "best"]


def test_effect_draws_the_margins_of_each_group(ax):
    d = customers().rename(columns={"city": "$c"})
    model = fl.fit("y ~ bs(age, df=4) * `$c`", d)
    fl.plot.effect(model, d, "age", by="$c", ax=ax)
    ages, heights = ax.lines[1].get_data()
    np.testing.assert_allclose(heights, model.predict_proba({"age": ages, "$c": ["Lima"] * 50}))
    assert legend(ax) == [rf"\$c = {name}" for name in ("Cairo", "Lima", "Oslo")]


def test_roc_encloses_the_auc(ax):
    model = fl.fit("y ~ age", d := customers())
    across, up = fl.plot.roc(model, d, ax=ax).lines[0].get_data()
    assert np.trapezoid(up, across) == pytest.approx(model.score(d)["auc"])


def test_scan_marks_each_test_and_each_separated_column(ax):
    d = customers().eval("rare = y * (age == 30)")
    with pytest.warns(fl.FitWarning, match="1 separated"):
        fits = fl.fit_many("y ~ city", d, each=["pay", "x", "rare"])
    low, high, _, separated = fl.plot.scan(fits, ax=ax).lines
    assert [own.get_xdata().tolist() for own in (low, high, separated)] == [[0], [1], [2]]
    assert high.get_ydata() == -fits.log10_p[1]
