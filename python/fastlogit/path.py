"""Fits along a sequence of penalties, and cross-validation to choose among them."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.backends import choose_engine
from fastlogit.common import Array, check_amount, check_count, frozen
from fastlogit.data.arrays import as_numbers
from fastlogit.data.dataset import positional
from fastlogit.data.folds import fold_counts
from fastlogit.data.options import Options, takes_data
from fastlogit.fitting.walker import Walker
from fastlogit.inference.predictor import Placement
from fastlogit.inference.record import Method
from fastlogit.model.evaluator import evaluate
from fastlogit.parts.chunks import Chunks, read_rows
from fastlogit.parts.evaluator import problem_of
from fastlogit.parts.folds import fold_shares
from fastlogit.progress import Progress
from fastlogit.results.build import build_fit
from fastlogit.results.fit import Fit
from fastlogit.results.prediction import bare_predictor
from fastlogit.solvers.task import Settings
from fastlogit.warnings import ConvergenceWarning


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Arrays run over the strengths.

    With `cv`, `cv_loss` and `cv_se` are the held-out mean loss and its standard error. `best` is
    the fit at the lowest loss, and `best_1se` that at the strongest penalty within an error of it.
    """

    terms: tuple[str, ...]
    strengths: Array
    coef: Array
    converged: bool
    cv_loss: Array | None = None
    cv_se: Array | None = None
    best: Fit | None = None
    best_1se: Fit | None = None

    def __repr__(self) -> str:
        return f"<Path: {len(self.strengths)} strengths, {len(self.terms):,} terms>"


@takes_data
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
    bounds: Any = None,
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
    training and test rows. `standardize`, `penalty_factor`, `bounds`, `tol`, `max_iter`, `threads`,
    `backend` and `progress` are those of `fit`, but the first is on by default and `tol` is 1e-5.
    """
    if check_amount("l1_ratio", l1_ratio) > 1:
        raise ValueError(f"l1_ratio must be between 0 and 1, not {l1_ratio!r}")
    settings = Settings(
        check_amount("tol", tol, positive=True), check_count("max_iter", max_iter, 0)
    )
    engine = choose_engine(backend, threads)
    X, y = positional(X, y, data.pop("formula", None), data.pop("data", None))
    options = Options(**data)
    for name in "absorb", "strata":
        if getattr(options, name) is not None:
            raise ValueError(f"{name}= does not apply to a path of penalties")
    if cv is None or hasattr(cv, "__iter__"):
        for name, given in ("cluster", options.cluster is not None), ("seed", seed):
            if given:
                raise ValueError(f"{name} only shapes the folds that are drawn for cv=<a number>")
    placement = Placement(backend, threads)
    with Progress(progress, "fit") as bar:
        rows = read_rows(X, y, options, engine, bar)
        problem = problem_of(rows, engine, options.weight_type, bounds)
        walker = Walker(problem, settings, penalty_factor, standardize)
        grid, folds = _grid(strengths, walker, l1_ratio), list[Any]()
        if cv is not None:
            folds = (
                fold_shares(cv, rows, seed)
                if isinstance(rows, Chunks)
                else fold_counts(cv, rows, seed)
            )
        bar.expect(len(grid) * (1 + len(folds)))
        losses, held_out, short = np.zeros((len(folds), len(grid))), np.zeros(len(folds)), 0
        for f, fold in enumerate(folds):
            train, test = fold()
            training, testing = problem.repeated(train, f), problem.rows.only(test)
            share = training.totals.weight / problem.totals.weight
            held_out[f] = testing.total(lambda part: part.weight)
            in_fold = Walker(training, settings, penalty_factor, standardize)
            for k, optimum in in_fold.along(share * grid, l1_ratio):
                losses[f, k] = evaluate(testing, optimum.coef).loss
                short += not optimum.converged
                bar.advance()
        scores, chosen = _choice(losses, held_out, grid) if folds else ((), ())

        # A path of wide fits is large, so only the chosen ones are kept whole.
        sample, kept, found = problem.rows.sample, {}, []
        several = sample.family.has_reference
        layout = bare_predictor(
            problem,
            sample.to_user(problem.baseline.coef).reshape(*[sample.equations] * several, -1),
            placement,
        )
        coef = np.empty((len(grid), *[sample.equations - 1] * several, len(layout.terms)))
        for k, optimum in walker.along(grid, l1_ratio):
            short += not optimum.converged
            bar.advance()
            if k not in chosen and not (optimum.aliased or optimum.boundaries):
                coef[k] = layout.reported(problem.coefficients(optimum))
                continue
            l1, l2 = float(grid[k] * l1_ratio), float(grid[k] * (1 - l1_ratio))
            weight_type, named = problem.weight_type, problem.data.named
            method = Method(
                engine.name, "newton", l1, l2, False, weight_type, named, options.unnamed
            )
            kept[k] = fit = build_fit(problem, optimum, method, None, placement)
            coef[k] = fit.coef
            found += [w for w in fit.warnings if not isinstance(w, ConvergenceWarning)]
    if short:
        message = f"{short} of the path's fits did not converge. Raise max_iter, or the penalties."
        found.append(ConvergenceWarning(message))
    for warning in found:
        warnings.warn(warning, stacklevel=2)
    fits = [kept[k] for k in chosen]
    return Path(layout.terms, frozen(grid), frozen(coef), not short, *scores, *fits)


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


def _choice(losses: Array, weights: Array, grid: Array) -> tuple[Any, Any]:
    """The mean and standard error of the folds' mean losses, each counting by its test weight. Then
    the positions of the best strength, and of the strongest within a standard error of it."""
    if not weights.all():
        raise ValueError(f"cv fold {weights.argmin()} has no test rows with weight")
    mean = losses.sum(axis=0) / weights.sum()
    variance = weights @ (losses / weights[:, None] - mean) ** 2 / weights.sum()
    error, best = np.sqrt(variance / (len(weights) - 1 or np.nan)), int(mean.argmin())
    sparing = int(np.where(mean <= mean[best] + np.nan_to_num(error[best]), grid, -1).argmax())
    return (frozen(mean), frozen(error)), (best, sparing)
