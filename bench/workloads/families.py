"""Ordinal, conditional and absorbed fits, with their standard errors. Answers are the slopes."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import data
import judges
from contest import Entry, Workload
from peers import LADDER, Call
from rlang import in_r


def our_fit(option: str, X: Any, y: Any, groups: Any = True, **options: Any) -> Any:
    import fastlogit as fl

    options[option] = list(groups) if option == "absorb" else groups
    return fl.fit(X, y, **options)


def ours(option: str, X: Any, *others: Any) -> Call:
    return lambda _: our_fit(option, X, *others).coef[-X.shape[1] :]


def judge(option: str, X: Any, *others: Any) -> judges.Judge:
    """fastlogit at a tight tolerance. A peer that passes confirms it."""
    model, slopes = our_fit(option, X, *others, tol=1e-9), slice(-X.shape[1], None)
    return partial(judges.distance, model.coef[slopes], model.std_err[slopes])


def named(X: Any, **others: Any) -> tuple[dict[str, Any], str]:
    """The columns, and the predictors as a formula has them."""
    columns = {f"x{j}": column for j, column in enumerate(X.T)}
    return columns | others, " + ".join(columns)


def orm(X: Any, y: Any) -> Call:
    answer = f"""{{
        fit <- orm.fit(X, d$y, eps = tol, gradtol = 1e9, paramtol = 1e9)
        covariance <- infoMxop(fit$info.matrix, i = "x")
        tail(coef(fit), {X.shape[1]})
    }}"""
    return in_r("rms", named(X, y=y)[0], answer, "X <- as.matrix(d[names(d) != 'y'])")


def clogit(X: Any, y: Any, sets: Any) -> Call:
    columns, terms = named(X, y=y, set=sets)
    return in_r(
        "survival",
        columns,
        f"coef(clogit(y ~ {terms} + strata(set), d, control = coxph.control(eps = tol)))",
    )


def xlogit(X: Any, y: Any, sets: Any) -> Call:
    """Its BFGS gets standardised columns, timed, and gives the errors, which is its quick way."""
    from xlogit import MultinomialLogit

    names, alternatives = list(named(X)[0]), np.arange(len(y)) % np.count_nonzero(sets == 0)

    def call(tol: float) -> Any:
        model, limits = MultinomialLogit(), {"ftol": tol, "gtol": tol}
        model.fit(
            X / (scale := X.std(axis=0)),
            y,
            names,
            alternatives,
            sets,
            verbose=0,
            tol_opts=limits,
            num_hess=False,
        )
        return model.coeff_ / scale

    return call


def with_factors(X: Any, y: Any, factors: Any) -> tuple[dict[str, Any], str]:
    absorbed = {f"f{k}": codes for k, codes in enumerate(factors)}
    columns, terms = named(X, y=y, **absorbed)
    return columns, f"y ~ {terms} | {' + '.join(absorbed)}"


def fereg(*given: Any) -> Call:
    import pandas as pd
    from fereg import feglm

    columns, formula = with_factors(*given)
    frame, options = pd.DataFrame(columns), {"vcov": "iid", "copy_data": False, "store_data": False}
    return lambda tol: feglm(formula, frame, "logit", iwls_tol=tol, **options).coef().to_numpy()


def fixest(*given: Any) -> Call:
    columns, formula = with_factors(*given)
    options = f"vcov = 'iid', glm.tol = tol, notes = FALSE, nthreads = {os.cpu_count()}"
    return in_r("fixest", columns, f"coef(feglm({formula}, d, 'logit', {options}))")


def race(name: str, target: float, make: Callable[[], Any], option: str, *peers: Entry) -> Workload:
    return Workload(
        name, target, make, Entry("fastlogit", partial(ours, option)), peers, partial(judge, option)
    )


WORKLOADS = [
    race(
        "ordinal, 450k x 23",
        25,
        partial(data.ratings, 450_000, 23, 6),
        "ordinal",
        Entry("R rms", orm, (1e5, 1e3, 10, 0.1, 1e-3), threaded=False),
    ),
    race(
        "choices, 170k sets of 6",
        10,
        partial(data.sets, 170_000, 6, 14, (1, 1)),
        "conditional",
        Entry("xlogit", xlogit, LADDER, environment="xlogit"),
    ),
    race(
        "panel, 40k sets of 12",
        50,
        partial(data.sets, 40_000, 12, 8, (1, 5)),
        "conditional",
        Entry("R survival", clogit, LADDER[2:], threaded=False),
    ),
    race(
        "absorb, 2.4M x 6",
        3,
        partial(data.with_effects, 2_400_000, 6, (150_000, 8000, 20)),
        "absorb",
        Entry("fereg", fereg, LADDER[2:], environment="fereg", threaded=False),
        Entry("R fixest", fixest, LADDER[2:], threaded=False),
    ),
]
