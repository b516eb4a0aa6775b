"""Every option that defines the model or its errors takes effect, or is refused."""

import inspect
import itertools
import os
from functools import cache

import numpy as np
import pytest

import fastlogit as fl
from tables import close, ordinary, quietly

OPTIONS = {
    "intercept": {"intercept": False},
    "event": {"event": 0},
    "weights": {"weights": "w"},
    "weight_type": {"weight_type": "frequency"},
    "trials": {"trials": "n"},
    "offset": {"offset": "o"},
    "l1": {"l1": 2},
    "l2": {"l2": 5},
    "penalty_factor": {"penalty_factor": [0.5, 2, 3]},
    "standardize": {"standardize": True},
    "bounds": {"bounds": {"x": (-0.05, 0.05)}},
    "firth": {"firth": True},
    "multinomial": {"multinomial": True},
    "ordinal": {"ordinal": True},
    "conditional": {"conditional": "set"},
    "absorb": {"absorb": "set"},
    "bias_correction": {"bias_correction": True},
    "cluster": {"cluster": "site"},
    "strata": {"strata": "half"},
    **{f"cov={kind}": {"cov": kind} for kind in ("hc0", "hc1", "hc3", "cluster")},
}
RUNNING = {
    "missing": "drop",
    "solver": "newton",
    "start": np.zeros(4),
    "tol": 1e-8,
    "max_iter": 50,
    "trace": True,
    "threads": 1,
    "progress": False,
    "context": {"unused": 1},
}
NEEDS = {
    "weight_type": {"weights"},
    "penalty_factor": {"l1", "l2"},
    "standardize": {"l1", "l2"},
    "cov=cluster": {"cluster"},
    "bias_correction": {"absorb"},
}
MODELS = ["multinomial", "ordinal", "conditional", "absorb"]
ERRORS = ["cluster", *(name for name in OPTIONS if name.startswith("cov="))]
CLASHES = [
    *itertools.product(["l1", "l2"], ["firth", "strata", *ERRORS]),
    *itertools.product(
        ["multinomial"], ["event", "trials", "offset", "bounds", "firth", "cov=hc3"]
    ),
    *itertools.product(["cluster", "strata"], ERRORS[1:4]),
    *itertools.combinations(MODELS, 2),
    *itertools.product(MODELS, ["firth", "cov=hc3"]),
    *itertools.product(["ordinal"], ["event", "trials", "intercept"]),
    *itertools.product(["absorb"], ["l1", "bounds"]),
    ("conditional", "trials"),
    ("event", "trials"),
]
# Each says again what the other implies.
RESTATED = {("cov=cluster", "cluster"), ("cov=hc0", "weights")}
RESTATED |= {("intercept", "conditional"), ("intercept", "absorb")}


@cache
def figures(names, seed, backend):
    d = ordinary(200, seed)
    beside = {"w": d.z, "n": 1 + d.index % 3, "o": d.t / 2, "site": d.index % 20}
    beside |= {"set": d.index % 40, "half": d.index % 2}
    if "conditional" in names:  # A weight belongs to a whole set.
        beside["w"] = d.z.to_numpy()[beside["set"]]
    options = {key: value for name in names for key, value in OPTIONS[name].items()}
    options = {k: np.asarray(beside[v]) if v in list(beside) else v for k, v in options.items()}
    model = quietly(d[["x", "age", "a"]], d.y, **options)
    errors = np.zeros(0) if model.l1 or model.l2 else model.std_err
    return model.coef, errors


def differ(found, other):
    return any(
        a.shape != b.shape or not np.allclose(a, b, rtol=1e-5)
        for a, b in zip(found, other, strict=True)
    )


def is_possible(names):
    met = all(NEEDS[name] & names for name in names if name in NEEDS)
    return met and not any(set(pair) <= names for pair in CLASHES)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FASTLOGIT_SEEDS", "10")) // 10))
@pytest.mark.parametrize("first", OPTIONS)
def test_alone_and_in_each_pair(backend, seed, first):
    for second in OPTIONS:
        if first != second and first[:4] == second[:4] == "cov=":
            continue
        if not is_possible(names := frozenset([first, second])):
            named = "|".join(name.partition("=")[0] for name in names)
            with pytest.raises(ValueError, match=named):
                figures(names, seed, backend)
        elif (first, second) not in RESTATED and is_possible(rest := names - {first}):
            assert differ(figures(names, seed, backend), figures(rest, seed, backend)), second


@pytest.mark.parametrize("name", RUNNING)
def test_a_running_option_changes_no_figure(backend, name):
    d = ordinary()
    for options in {}, {"l1": 1}, {"firth": True}:
        found = fl.fit("y ~ x + g", d, **options, **{name: RUNNING[name]})
        close(found.coef, fl.fit("y ~ x + g", d, **options).coef, 1e-4)


def test_no_option_is_left_out_here():
    tested = {key for options in OPTIONS.values() for key in options} | set(RUNNING)
    others = {"X", "y", "formula", "data", "backend", "learning_rate"}
    assert set(inspect.signature(fl.fit).parameters) == tested | others
