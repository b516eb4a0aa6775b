"""What follows a fit, at 200 rows and at a million. The fit is not timed, except a survey's.
Errors are relative, from fastlogit's answer, which a peer that passes confirms."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

import judges
from contest import Entry, Workload
from peers import Call
from rlang import in_r

TERMS = [*(f"x{j}" for j in range(7)), "flag"]
FORMULA = f"y ~ {' + '.join(TERMS)}"
AT = {"x0": [-1.0, 0.0, 1.0]}


def survey(rows: int) -> tuple[dict[str, Any]]:
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal((rows, 7)), rng.random(rows) < 0.4])
    y = rng.random(rows) < expit(X @ np.linspace(0.8, -0.6, 8))
    unit = rng.permutation(rows) % max(rows // 500, 40)
    design = {"w": rng.uniform(1, 5, rows), "unit": unit, "stratum": unit // 4}
    return (dict(zip(TERMS, X.T.copy(), strict=True)) | {"y": y * 1} | design,)


def ours(method: Callable[[Any, Any], Any], columns: dict[str, Any]) -> Call:
    import pandas as pd

    import fastlogit as fl

    model = fl.fit(FORMULA, frame := pd.DataFrame(columns))
    return lambda _: np.asarray(method(model, frame))


def fitted(name: str, columns: dict[str, Any]) -> tuple[Any, Any]:
    import pandas as pd
    import statsmodels.api as sm

    options = {"family": sm.families.Binomial()} if name == "glm" else {}
    frame = pd.DataFrame(columns)
    return getattr(sm.formula, name)(FORMULA, frame, **options).fit(disp=0), frame


def statsmodels_effects(columns: dict[str, Any]) -> Call:
    result = fitted("logit", columns)[0]
    return lambda _: result.get_margeff(dummy=True).summary_frame()["Std. Err."].to_numpy()


def marginaleffects(columns: dict[str, Any]) -> Call:
    from marginaleffects import avg_predictions

    result = fitted("logit", columns)[0]
    return lambda _: (
        avg_predictions(result, variables=AT, by=["x0", "flag"])
        .sort("x0", "flag")["std_error"]
        .to_numpy()
    )


def influence(columns: dict[str, Any]) -> Call:
    result = fitted("glm", columns)[0]

    def call(_: Any) -> Any:
        result._cache.clear()
        assert len(result.resid_deviance)
        return result.get_influence().cooks_distance[0]

    return call


def metrics(columns: dict[str, Any]) -> Call:
    """It leaves out the two fits of calibration, which `score` makes too."""
    import pandas as pd
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

    X, y = pd.DataFrame(columns)[TERMS], columns["y"]
    model = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10).fit(X, y)

    def call(_: Any) -> Any:
        p = model.predict_proba(X)[:, 1]
        return np.array([metric(y, p) for metric in (roc_auc_score, log_loss, brier_score_loss)])

    return call


def our_survey(_: Any, frame: Any) -> Any:
    import fastlogit as fl

    return fl.fit(FORMULA, frame, weights="w", strata="stratum", cluster="unit").std_err


def svyglm(columns: dict[str, Any]) -> Call:
    """Describing the design is not timed."""
    design = "design <- svydesign(~unit, strata = ~stratum, weights = ~w, data = d)"
    return in_r(
        "survey", columns, f"SE(svyglm({FORMULA}, design, family = quasibinomial()))", design
    )


def refits(model: Any, frame: Any) -> Any:
    import fastlogit as fl

    smaller = (fl.fit(f"{FORMULA} - {term}", frame, start=model, cov=None) for term in TERMS)
    return [fit.deviance - model.deviance for fit in smaller]


def races(
    name: str, targets: tuple[float, float], method: Callable[[Any, Any], Any], peer: Entry
) -> Iterator[Workload]:
    call = partial(ours, method)
    for (rows, label), target in zip([(200, "200"), (10**6, "1M")], targets, strict=True):
        yield Workload(
            f"{name}, {label} rows",
            target,
            partial(survey, rows),
            Entry("fastlogit", call),
            [peer],
            lambda columns: judges.relative_to(call(columns)(None)),
            good_enough=1e-3,
            patience=120,
        )


def peer(name: str, prepare: Callable[..., Call], environment: str | None = None) -> Entry:
    return Entry(name, prepare, environment=environment, threaded=False)


WORKLOADS = [
    *races(
        "marginal_effects",
        (2, 50),
        lambda m, d: m.marginal_effects(d).std_err,
        peer("statsmodels", statsmodels_effects),
    ),
    *races(
        "margins",
        (1, 300),
        lambda m, d: m.margins(d, at=AT, by="flag").std_err,
        peer("marginaleffects", marginaleffects, "marginaleffects"),
    ),
    *races(
        "diagnostics",
        (1, 20),
        lambda m, d: m.diagnostics(d).cooks_distance,
        peer("statsmodels", influence),
    ),
    *races(
        "score", (1, 5), lambda m, d: list(m.score(d).values())[:3], peer("scikit-learn", metrics)
    ),
    *races("survey fit", (1, 60), our_survey, peer("R survey", svyglm)),
    *races(
        "anova",
        (1, 1),
        lambda m, d: m.anova(d).statistic,
        peer("fastlogit, a fit a term", partial(ours, refits)),
    ),
]
