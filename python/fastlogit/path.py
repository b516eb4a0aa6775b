"""Fits along a sequence of penalties, and cross-validation to choose among them."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.common import Array, check_amount, check_count, frozen
from fastlogit.data.arrays import as_numbers
from fastlogit.data.dataset import Options, positional, read_dataset
from fastlogit.data.folds import fold_counts
from fastlogit.inference.predictor import Placement
from fastlogit.progress import Progress
from fastlogit.results.build import build_fit
from fastlogit.results.fit import Fit
from fastlogit.results.record import Method
from fastlogit.solvers.costs import hessians_are_dear
from fastlogit.solvers.newton import newton
from fastlogit.solvers.optimum import Optimum
from fastlogit.solvers.penalty import Penalty
from fastlogit.solvers.problem import Problem
from fastlogit.solvers.proximal import Proximal
from fastlogit.solvers.rows import evaluate
from fastlogit.solvers.task import Settings, Stop
from fastlogit.warnings import ConvergenceWarning


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Arrays run over the strengths. The last four fields are None without `cv`."""

    terms: tuple[str, ...]
    strengths: Array
    coef: Array
    converged: bool
    cv_loss: Array | None = None
    cv_se: Array | None = None
    best: Fit | None = None  # At the lowest `cv_loss`.
    best_1se: Fit | None = None  # At the strongest penalty within a standard error of that.

    def __repr__(self) -> str:
        return f"<Path: {len(self.strengths)} strengths, {len(self.terms):,} terms>"


class Walker:
    """Solves one problem at penalty after penalty, each from the last."""

    def __init__(
        self, problem: Problem, settings: Settings, factors: Any, standardize: bool
    ) -> None:
        self.problem = problem
        self.settings = settings._replace(held=problem.held)
        self.penalty = Penalty(problem.rows, problem.data.encoding, factors, standardize)
        self.free_fit = problem.free_fit(self.penalty.factors)
        self._solver, self._start = Proximal(), self.free_fit

    def alone(self, l1: float, l2: float, start: Array | None = None) -> Optimum:
        """As `fit` would, without the last solution."""
        return self.problem.solve(
            newton, self.penalty.applied(self.settings, l1, l2)._replace(start=start)
        )

    def at(self, l1: float, l2: float) -> Optimum:
        settings = self.penalty.applied(self.settings, l1, l2)
        if settings.l2 is None:
            return self.alone(0, 0)
        sample = self.problem.rows.sample
        # Factoring the Hessian of many classes at every step would cost more than L-BFGS.
        afresh = not l1 and sample.blocks > 1 and hessians_are_dear(sample)
        solver = newton if afresh else self._solver
        optimum = self.problem.solve(solver, settings._replace(start=self._start))
        if not l1 and optimum.summary.stop == Stop.STALLED:  # Newton can change the basis.
            optimum = self.alone(0, l2)
        self._start = optimum.coef
        return optimum

    def along(self, strengths: Array, l1_ratio: float) -> Iterator[tuple[int, Optimum]]:
        """Strongest first, whatever their order."""
        for k in np.argsort(-strengths):
            yield int(k), self.at(strengths[k] * l1_ratio, strengths[k] * (1 - l1_ratio))

    def largest_useful_l1(self) -> float:
        """From here up, every penalised coefficient is zero."""
        units = self.penalty.l1_units
        gradient = evaluate(self.problem.rows, self.free_fit).gradient
        self.problem.require_finite(bool(np.isfinite(gradient).all()))
        return float(np.max(np.abs(gradient[units > 0]) / units[units > 0], initial=0))


def fit_path(
    X: Any = None,
    y: Any = None,
    *,
    l1_ratio: float = 1.0,
    strengths: Any = 100,
    cv: Any = None,
    seed: int | None = 0,
    standardize: bool = True,
    penalty_factor: Any = None,
    tol: float = 1e-5,
    max_iter: int = 100,
    threads: int | None = None,
    backend: str | None = None,
    progress: bool | None = None,
    **data: Any,
) -> Path:
    """Fits with `l1 = s * l1_ratio` and `l2 = s * (1 - l1_ratio)` for each strength `s`.

    `strengths` is a list, or a count to spread from the strength that zeroes every coefficient.
    `cv` is a number of folds (stratified, shuffled by `seed`, clusters kept whole) or pairs of
    training and test rows. The other arguments are those of `fit`.
    """
    if check_amount("l1_ratio", l1_ratio) > 1:
        raise ValueError(f"l1_ratio must be between 0 and 1, not {l1_ratio!r}")
    settings = Settings(
        check_amount("tol", tol, positive=True), check_count("max_iter", max_iter, 0)
    )
    engine = choose_engine(backend, threads)
    X, y = positional(X, y, data.pop("formula", None), data.pop("data", None))
    options = Options(**data)
    if cv is None or hasattr(cv, "__iter__"):
        for name, given in ("cluster", options.cluster is not None), ("seed", seed):
            if given:
                raise ValueError(f"{name} only shapes the folds that are drawn for cv=<a number>")
    dataset = read_dataset(X, y, options)
    problem = Problem(dataset, engine, options.weight_type)
    walker = Walker(problem, settings, penalty_factor, standardize)
    grid = _grid(strengths, walker, l1_ratio)
    folds = [] if cv is None else fold_counts(cv, dataset, seed)
    optima: dict[int, Optimum] = {}
    losses = np.zeros((len(folds), len(grid)))
    held_out = np.zeros(len(folds))
    short = 0
    with Progress(progress, "fit", len(grid) * (1 + len(folds))) as bar:
        for k, optimum in walker.along(grid, l1_ratio):
            optima[k] = optimum
            bar.advance()
        for f, fold in enumerate(folds):
            train, test = fold()
            training = problem.repeated(train, f)
            testing = problem.rows.sample.only(test)
            share = training.totals.weight / problem.totals.weight
            held_out[f] = testing.weight
            for k, optimum in Walker(training, settings, penalty_factor, standardize).along(
                share * grid, l1_ratio
            ):
                losses[f, k] = testing.evaluate(optimum.coef).loss
                short += optimum.summary.stop != Stop.CONVERGED
                bar.advance()

    def fit_at(k: int) -> Fit:
        l1, l2 = float(grid[k] * l1_ratio), float(grid[k] * (1 - l1_ratio))
        method = Method(
            engine.name,
            "newton",
            l1,
            l2,
            False,
            problem.weight_type,
            dataset.named,
            options.unnamed,
        )
        return build_fit(problem, optima[k], method, None, Placement(backend, threads))

    fits = [fit_at(k) for k in range(len(grid))]
    short += sum(not fit.converged for fit in fits)
    for warning in (
        w for fit in fits for w in fit.warnings if not isinstance(w, ConvergenceWarning)
    ):
        warnings.warn(warning, stacklevel=2)
    if short:
        message = f"{short} of the path's fits did not converge. Raise max_iter, or the penalties."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    path = fits[0].terms, frozen(grid), frozen(np.array([fit.coef for fit in fits])), not short
    if not folds:
        return Path(*path)
    loss, error = _mean_and_error(losses, held_out)
    best = int(loss.argmin())
    sparing = int(np.where(loss <= loss[best] + np.nan_to_num(error[best]), grid, -1).argmax())
    return Path(*path, frozen(loss), frozen(error), fits[best], fits[sparing])


def _grid(strengths: Any, walker: Walker, l1_ratio: float) -> Array:
    """As glmnet spaces them: over four decades, or two when terms outnumber rows."""
    if np.ndim(strengths) == 0:
        count = check_count("strengths", strengths, 1)
        problem = walker.problem
        top = (1 + 1e-9) * walker.largest_useful_l1() / max(l1_ratio, 1e-3)
        if top == 0:
            raise ValueError("no penalised term bears on the response, so there is no path")
        bottom = 1e-2 if problem.size > problem.totals.rows else 1e-4
        return top * np.geomspace(1, bottom * (1e-2 if l1_ratio < 1e-2 else 1), count)
    grid = np.array(as_numbers(strengths, "strengths"), float)
    if grid.ndim != 1 or not len(grid) or not (np.isfinite(grid) & (grid >= 0)).all():
        raise ValueError("strengths must be a count, or a list of finite numbers of zero or more")
    return grid


def _mean_and_error(losses: Array, weights: Array) -> tuple[Array, Array]:
    """Of the folds' mean losses, each counting by its test weight."""
    if not weights.all():
        raise ValueError(f"cv fold {weights.argmin()} has no test rows with weight")
    mean = losses.sum(axis=0) / weights.sum()
    variance = weights @ (losses / weights[:, None] - mean) ** 2 / weights.sum()
    return mean, np.sqrt(variance / (len(weights) - 1 or np.nan))
