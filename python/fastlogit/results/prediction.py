"""From an optimum to the predictor of its kind of model."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastlogit.common import Array, listing, repeated
from fastlogit.data.groups import of_option
from fastlogit.data.linkage import Link, links
from fastlogit.data.structures import Effects, Ordered, Sets
from fastlogit.fitting.basis import outside_the_rows
from fastlogit.fitting.optimum import Optimum
from fastlogit.fitting.problem import Problem
from fastlogit.fitting.separation import Boundary
from fastlogit.inference.predictor import Placement, Predictor
from fastlogit.inference.predictors import AbsorbedPredictor, ConditionalPredictor, OrdinalPredictor
from fastlogit.model.evaluator import Part


def bare_predictor(problem: Problem, coef: Array, placement: Placement) -> Predictor:
    """It knows its terms and how to report them, and nothing of any hard case."""
    data = problem.data
    offset = data.named.get("offset", data.outcome.offset is not None)
    fields = data.encoding, coef, (), None, offset, data.dropped is not None, placement
    match data.outcome.structure:
        case Ordered():
            predictor = OrdinalPredictor(*fields, data.classes)
            if shared := repeated(predictor.terms):
                raise ValueError(f"a threshold would share the name {listing(shared)}: rename it")
            return predictor
        case Sets():
            coef[: data.encoding.intercept] = 0
            return ConditionalPredictor(*fields, (data.named.get("conditional"),))
        case Effects():
            keys = of_option("absorb", {key: key for key in data.groups})
            labels = {data.group_names[key]: data.groups[key].labels for key in keys}
            return AbsorbedPredictor(*fields, tuple(map(data.named.get, keys)), labels)
    return Predictor(*fields)


def build_predictor(
    problem: Problem, optimum: Optimum, placement: Placement
) -> tuple[Predictor, int]:
    """Also gives the count of the absorbed effects that were estimated."""
    predictor = bare_predictor(problem, problem.coefficients(optimum), placement)
    sample = problem.rows.sample
    if optimum.boundaries or optimum.null:
        boundaries = tuple(
            Boundary(by_term(sample, d), tolerance) for d, tolerance in optimum.boundaries
        )
        undetermined = None
        if optimum.null:
            direction, tolerance = outside_the_rows(problem.rows, list(optimum.null))
            undetermined = Boundary(sample.to_user(direction), tolerance)
        predictor = replace(predictor, boundaries=boundaries, undetermined=undetermined)
    if isinstance(predictor, AbsorbedPredictor):
        return _with_effects(predictor, optimum.basis.source.sample, sample)
    return predictor, 0


def by_term(sample: Part, direction: Array) -> Array:
    """A direction in the user's units, without the rounding that undoing the centring leaves. With
    several equations, a row for each."""
    centre, scale = sample.scaling
    if sample.equations > 1 and len(direction) > len(scale):
        return np.array([by_term(sample, own) for own in np.split(direction, sample.equations)])
    found = sample.to_user(direction)
    rounding = 1e-10 * np.abs(direction[: len(scale)] * centre / scale).sum()
    if sample.design.intercept and abs(found[0]) < rounding:
        found[0] = 0
    return found


def _with_effects(predictor: AbsorbedPredictor, last: Part, sample: Part) -> tuple[Predictor, int]:
    """Moves the intercept into the effects, pins those that only their sums determine, and puts the
    factors in the user's order. `last` has the rows that no boundary decides."""
    effects: Effects = sample.outcome.structure
    width, intercept = len(predictor.encoding.terms), predictor.encoding.intercept
    edges = np.cumsum([0, *effects.sizes])
    order = np.concatenate([np.arange(*edges[k : k + 2]) for k in np.argsort(effects.given)])
    used = None if last.outcome.weights is None else last.outcome.weights > 0
    (linked, has_rows), coef = links(effects, used), predictor.coef.copy()
    coef[width:][order[: len(next(iter(predictor.labels.values())))]] += coef[0] * intercept
    coef[:intercept] = 0
    for link in reversed(linked):
        firsts = np.zeros(link.size + 1, int)
        firsts[link.components[::-1]] = np.arange(len(link.components))[::-1]
        link.shifted(coef[width:], coef[width:][link.factor][firsts[:-1]])

    def in_order(vector: Array) -> Array:
        return np.append(vector[:width], vector[width:][order])

    def of_effects(own: Array, tolerance: float) -> Boundary:
        return Boundary(np.append(np.zeros(width), own[order]), tolerance)

    fields: dict[str, Any] = {
        "coef": in_order(coef),
        "without_rows": np.flatnonzero(~has_rows[order]),
    }
    fields["boundaries"] = (
        *(of_effects(own, 0.5) for own in effects.separating),
        *(
            Boundary(in_order(direction), tolerance)
            for direction, tolerance in predictor.boundaries
        ),
    )
    # What is aliased among the rows in use has no bearing on those that are separated.
    direction, tolerance = predictor.undetermined or (np.zeros(len(coef)), 1e-9)
    direction = (
        in_order(direction) + of_effects(1e6 * tolerance * _loose(linked, has_rows), 0).direction
    )
    if predictor.undetermined or (linked and direction.any()):
        fields["unlinked"], fields["undetermined"] = Boundary(direction, tolerance), None
    # Separating directions are arbitrary between parts of the data that no row joins at all.
    if any(link.size > 1 for link in linked) and (apart := _loose(*links(effects, None))).any():
        fields["undetermined"] = of_effects(apart, 1e-9)
    return replace(predictor, **fields), int(has_rows.sum()) - sum(link.size for link in linked)


def _loose(linked: list[Link], has_rows: Array) -> Array:
    """One random mixture of the changes to the effects that no row notices. A shift of a whole
    factor against another is not among them, as no new row would notice it either."""
    rng, loose = np.random.default_rng(0), np.zeros(len(has_rows))
    loose[~has_rows] = 1 + rng.random(np.count_nonzero(~has_rows))
    for link in linked:
        link.shifted(loose, rng.permutation(link.size) * (1 + rng.random()))
    return loose
