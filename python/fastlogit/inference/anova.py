"""Type II tests: each formula term, without the interactions that contain it."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from fastlogit.common import optional
from fastlogit.data.encoding import Encoding, TableEncoding
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.inference.model import Model
from fastlogit.inference.wald import Test, wald_test
from fastlogit.solvers.cholesky import inverse_root
from fastlogit.solvers.minimize import minimize
from fastlogit.solvers.task import Settings

# From the terms that are set to zero, by position, to a chi-squared statistic and its df.
type Statistic = Callable[[frozenset[int]], tuple[float, int]]


def wald_anova(fit: Model) -> Any:
    root, terms = fit._finite_root(), fit._predictor.encoding.terms

    def statistic(held: frozenset[int]) -> tuple[float, int]:
        if not (names := [terms[j] for j in held if terms[j] not in fit.aliased]):
            return 0, 0
        test = wald_test(fit, root, names)
        return test.statistic * (1 if fit.df is None else test.df), test.df

    return _table(fit, statistic)


def lr_anova(fit: Model, problem: Problem, optimum: Optimum) -> Any:
    """Each smaller model starts from where the full one's quadratic would put it."""
    sample, coef = problem.rows.sample, optimum.coef
    slots = np.arange(sample.design.size)[sample.design.slots]
    is_ordinary = (
        optimum.basis.matrix is None and not optimum.boundaries and not sample.family.absorbs
    )
    root = inverse_root(optimum.hessian(), optimum.basis.held) if is_ordinary else None

    def statistic(dropped: frozenset[int]) -> tuple[float, int]:
        if not dropped:
            return 0, 0
        held, start = sample.held(tuple(slots[sorted(dropped)].tolist())), None
        if root is not None and np.isfinite(root).all():
            start = coef - root @ np.linalg.lstsq(root[list(held)], coef[list(held)])[0]
            start[list(held)] = 0
        smaller = problem.solve(
            minimize, Settings(start=start, penalty=problem.penalty._replace(held=held))
        )
        if not smaller.converged:
            raise ValueError("the fit without it did not converge")
        lost = len(dropped) + len(smaller.aliased) - len(optimum.aliased)
        return 2 * (smaller.solution.loss - optimum.solution.loss), lost * (
            sample.equations - sample.family.has_reference
        )

    return _table(fit, statistic)


def _table(fit: Model, statistic: Statistic) -> Any:
    pandas, once, lines, notes = optional("pandas", "formula"), cache(statistic), {}, {}
    effects = _effects(fit._predictor.encoding)
    interactions = [own for own in effects.values() if len(own[0]) > 1]
    for name, (variables, terms) in effects.items():
        containing = frozenset(j for others, own in interactions if variables < others for j in own)
        try:
            (larger, more), (smaller, fewer) = once(containing | terms), once(containing)
            if more == fewer:
                raise ValueError("the other terms leave it nothing to explain")
            lines[name] = Test.of(max(larger - smaller, 0), more - fewer, fit.df)
        except ValueError as error:
            lines[name], notes[name] = Test(np.nan, 0, np.nan), str(error)
    frame = pandas.DataFrame(
        list(lines.values()), pandas.Index(list(lines), name="term"), Test._fields
    )
    if notes:
        frame.attrs["notes"] = notes
    return frame


def _effects(encoding: Encoding) -> dict[str, tuple[frozenset[str], frozenset[int]]]:
    """Each formula term's variables, and the positions of its columns."""
    first = int(encoding.intercept)
    if not isinstance(encoding, TableEncoding):
        return {
            name: (frozenset([name]), frozenset([j]))
            for j, name in enumerate(encoding.terms)
            if j >= first
        }
    found: dict[str, tuple[frozenset[str], frozenset[int]]] = {}
    for effect in encoding.effects:  # One term's columns may come in several pieces.
        variables, terms = found.get(effect.name, (frozenset(), frozenset()))
        variables |= {encoding.variables[coding.variable].name for coding in effect.codings}
        found[effect.name] = (
            variables,
            terms.union(range(first, first := first + len(effect.terms))),
        )
    return found
