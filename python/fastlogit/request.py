"""The model and solver options of a fit: checked once, and then applied to any rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fastlogit.backends import Engine, choose_engine
from fastlogit.common import Array, check_amount, check_choice, check_count
from fastlogit.data.arrays import as_coefficients
from fastlogit.data.dataset import Dataset
from fastlogit.data.groups import numbered
from fastlogit.data.options import Options
from fastlogit.data.outcome import UNSTATED
from fastlogit.fitting.effects import bias_corrected, without_separated_levels
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.fitting.strengths import Strengths
from fastlogit.inference.covariance import KINDS
from fastlogit.inference.predictor import Placement
from fastlogit.inference.record import NO_ERRORS_IF_PENALISED, Method
from fastlogit.results.build import build_fit
from fastlogit.results.fit import Fit
from fastlogit.results.prediction import bare_predictor
from fastlogit.solvers.choice import choose_solver
from fastlogit.solvers.task import Settings, Solver

_COVARIANCES = ("auto", *KINDS, None)

type Watch = Callable[[int, float], None] | None


@dataclass(slots=True)
class Request:
    l1: float = 0
    l2: float = 0
    penalty_factor: Any = None
    standardize: bool = False
    bounds: Any = None
    firth: bool = False
    bias_correction: bool = False
    cov: str | None = "auto"
    solver: str = "newton"
    learning_rate: float | None = None
    start: Any = None
    tol: float = 1e-6
    max_iter: int | None = None
    trace: bool = False
    threads: int | None = None
    backend: str | None = None
    engine: Engine = field(init=False)
    most_iterations: int = field(init=False)
    _minimize: Solver = field(init=False)

    def __post_init__(self) -> None:
        self.l1, self.l2 = check_amount("l1", self.l1), check_amount("l2", self.l2)
        self.tol = check_amount("tol", self.tol, positive=True)
        check_choice("firth", self.firth, (True, False))
        check_choice("bias_correction", self.bias_correction, (True, False))
        check_choice("cov", self.cov, _COVARIANCES)
        solver, penalised = self.solver, self.l1 or self.l2
        if self.firth and penalised:
            raise ValueError("firth=True is itself a penalty, and cannot be combined with another")
        if self.l1 and solver != "newton":
            raise ValueError(
                f"l1 needs the default solver: solver={solver!r} cannot reach exact zeros"
            )
        if not penalised and (self.standardize or self.penalty_factor is not None):
            option = "standardize" if self.standardize else "penalty_factor"
            raise ValueError(
                f"{option} shapes a penalty, and there is none: give l1 or l2, or leave it out"
            )
        if self.bounds is not None and solver != "newton":
            raise ValueError(
                f"bounds need the default solver: solver={solver!r} cannot keep to them"
            )
        self._minimize, usual = choose_solver(solver, self.learning_rate, self.firth)
        self.most_iterations = (
            usual if self.max_iter is None else check_count("max_iter", self.max_iter, 0)
        )
        self.engine = choose_engine(self.backend, self.threads)

    @property
    def placement(self) -> Placement:
        return Placement(self.backend, self.threads)

    def check_against(self, options: Options) -> None:
        """Refuses the pairs of options that have no meaning together."""
        model, cov = options.model, self.cov
        absorbs = options.absorb is not None
        refused = model and {
            "firth": self.firth,
            "cov='hc3'": cov == "hc3",
            "learning_rate": self.learning_rate is not None,
            f"solver={self.solver!r}": self.solver != "newton" and not options.multinomial,
            "l1": self.l1 and absorbs,
            "bounds": self.bounds is not None and absorbs,
        }
        if refused and (option := next((name for name, given in refused.items() if given), None)):
            raise ValueError(f"{option} does not apply with {model}")
        if self.bias_correction:
            if not absorbs or len(numbered("absorb", options.absorb)) > 2:
                raise ValueError("bias_correction=True needs one or two factors in absorb=")
            if self.l2:
                raise ValueError("bias_correction=True corrects the unpenalised fit: leave l2 out")
        design = (
            "strata=" if options.strata is not None else "cluster=" * (options.cluster is not None)
        )
        if (self.l1 or self.l2) and (design or cov not in ("auto", None)):
            raise ValueError(f"{design or f'cov={cov!r}'} does not apply: {NO_ERRORS_IF_PENALISED}")
        if cov == "cluster" and options.cluster is None:
            raise ValueError("cov='cluster' needs cluster=, a group label for each row")
        if design and cov not in ("auto", "cluster"):
            raise ValueError(
                f"cov={cov!r} would ignore {design}. Leave cov out for the errors that it gives, "
                f"or {design[:-1]} for the others"
            )

    def method(self, data: Dataset, weight_type: str | None, unnamed: tuple[str, ...]) -> Method:
        return Method(
            self.engine.name,
            self.solver,
            self.l1,
            self.l2,
            bool(self.firth),
            weight_type,
            data.named,
            unnamed,
        )

    def covariance_kind(self, data: Dataset, weight_type: str | None) -> str | None:
        cov = self.cov
        if "strata" in data.group_names:
            return "survey"
        if data.outcome.cluster is not None or data.labels:
            return "cluster"
        if self.l1 or self.l2:
            return None
        if weight_type == UNSTATED and cov not in ("model", None):
            return UNSTATED
        return cov if cov != "auto" else "hc0" if weight_type == "sampling" else "model"

    def fit(self, problem: Problem, unnamed: tuple[str, ...] = (), watch: Watch = None) -> Fit:
        method = self.method(problem.data, problem.weight_type, unnamed)
        cov = self.covariance_kind(problem.data, problem.weight_type)
        if self.firth or self.bias_correction:
            method.require_weight_type("a Firth fit" if self.firth else "the bias correction")
        settings = self.settings(problem, cov is not None, watch)
        optimum = self.solve(problem, settings)
        if problem.rows.sample.family.absorbs:
            problem, optimum = without_separated_levels(problem, optimum, settings)
        if not self.bias_correction:
            return build_fit(problem, optimum, method, cov, self.placement)
        optimum, warnings = bias_corrected(problem, optimum, settings)
        fit = build_fit(problem, optimum, method, cov, self.placement)
        return replace(fit, warnings=(*fit.warnings, *warnings))

    def settings(self, problem: Problem, want_hessian: bool, watch: Watch = None) -> Settings:
        penalty = problem.penalty
        if self.l1 or self.l2:
            strengths = Strengths(
                problem.rows, problem.data.encoding, self.penalty_factor, self.standardize
            )
            penalty = strengths.added_to(penalty, self.l1, self.l2)
            if self.penalty_factor is not None:
                problem.free_fit(strengths.factors)
        start = None if self.start is None else _start(self.start, problem)
        return Settings(
            self.tol,
            self.most_iterations,
            start,
            penalty,
            want_hessian,
            bool(self.trace),
            watch=watch,
        )

    def solve(self, problem: Problem, settings: Settings) -> Optimum:
        minimize = self._minimize
        if (
            self.firth and problem.weight_type == "sampling"
        ):  # Their scale must not dilute the prior.
            minimize = partial(minimize, unit=problem.totals.copies / problem.totals.rows)  # type: ignore[call-arg]
        optimum = problem.solve(minimize, settings)
        if self.firth and optimum.at_bound and optimum.basis.source is not problem.rows:
            raise ValueError("firth=True with bounds needs terms that are not collinear: drop some")
        return optimum


def _start(start: Any, problem: Problem) -> Array:
    sample, encoding = problem.rows.sample, problem.data.encoding
    family, width = sample.family, len(encoding.terms)
    terms = bare_predictor(problem, np.zeros(width + family.own), Placement()).terms
    equations = sample.equations - family.has_reference
    if isinstance(start, Fit):
        earlier = np.atleast_2d(start._predictor.reported(start._predictor.coef))
        known = dict(zip(start.terms, earlier.T, strict=True))
        start = np.transpose([known.get(term, np.zeros(len(earlier))) for term in terms])
    coef = as_coefficients(np.ravel(start), "start", equations * len(terms)).astype(float)
    if sample.outcome.structure is None:
        reference = np.zeros(sample.design.size * family.has_reference)
        return np.concatenate([reference, *map(sample.to_standard, coef.reshape(equations, -1))])
    thresholds, slopes = np.split(coef, [len(terms) - width + encoding.intercept])
    found, size = problem.baseline.coef.copy(), sample.design.size
    standard = sample.to_standard(np.append(np.zeros(int(encoding.intercept)), slopes))
    found[1:size] = standard[1:]
    if len(thresholds) and (np.diff(thresholds) > 0).all():
        found[0], found[size:] = standard[0] - thresholds[0], thresholds[1:] - thresholds[0]
    return found
