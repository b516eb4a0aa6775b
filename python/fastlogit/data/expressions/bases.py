"""Polynomials and splines. formulaic learns their knots and computes their columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from formulaic.transforms import TRANSFORMS
lazy from scipy.interpolate import BSpline, CubicSpline

from fastlogit.common import Array
from fastlogit.data.columns import Column
from fastlogit.data.expressions.functions import floats
from fastlogit.data.expressions.learning import Learner
from fastlogit.data.expressions.tree import Columns, Node

BASES = ("poly", "bs", "cr", "cc")
_TOO_FEW = "the degree must be below the number of distinct values"


@dataclass(frozen=True)
class Basis(Node):
    function: str
    options: dict[str, Any]
    state: dict[str, Any]  # The knots and bounds, or the polynomials' recurrence.
    inputs: tuple[Node, ...]
    learned: bool = False

    def compute(self, values: Sequence[Any]) -> Columns:
        return self._columns(floats(values[0]), dict(self.state))

    def slope(self, values: Sequence[Any], slopes: Sequence[Any]) -> list[Array]:
        x = floats(values[0])
        own = self._polynomial_slopes(x) if self.function == "poly" else self._spline_slopes(x)
        return [column * slopes[0] for column in own]

    def _columns(self, x: Array, state: dict[str, Any]) -> Columns:
        if isinstance(state.get("constraints"), list):
            state["constraints"] = np.array(state["constraints"])
        found = TRANSFORMS[self.function](x, **self.options, _state=state)
        found = getattr(found, "__wrapped__", found)
        if self.function == "poly":
            first = 0 if self.options["raw"] else 1
            return Columns({k: Column("", v) for k, v in enumerate(found.T, first)})
        if (absent := np.isnan(x)).any():  # A spline of degree 0 would give these rows zeros.
            found = {field: np.where(absent, np.nan, v) for field, v in found.items()}
        spare = next(iter(found)) if self._sums_to_one() else None
        return Columns({field: Column("", v) for field, v in found.items()}, spare)

    def _sums_to_one(self) -> bool:
        if self.function == "bs":
            return bool(self.options["include_intercept"])
        return self.options["constraints"] is None and self.options["extrapolation"] != "zero"

    def _polynomial_slopes(self, x: Array) -> list[Array]:
        degrees = range(1, self.options["degree"] + 1)
        if self.options["raw"]:
            return [k * x ** (k - 1) for k in degrees]
        centres, norms = self.state["alpha"], self.state["norms2"]
        zero = np.zeros_like(x)
        values, slopes = [zero, zero + 1], [zero, zero]
        for k in degrees:  # The three-term recurrence, and its derivative.
            shifted, back = x - centres[k - 1], norms[k - 1] / norms[max(k - 2, 0)]
            slopes.append(values[-1] + shifted * slopes[-1] - back * slopes[-2])
            values.append(shifted * values[-1] - back * values[-2])
        return [slopes[k + 1] / np.sqrt(norms[k]) for k in degrees]

    def _spline_slopes(self, x: Array) -> list[Array]:
        knots, options = np.array(self.state["knots"]), self.options
        if self.function == "bs":
            identity = np.eye(len(knots) - options["degree"] - 1)
            spline = BSpline(
                knots, identity[:, not options["include_intercept"] :], options["degree"]
            )
            found = spline(x, 1)
        else:  # Each column is the cubic spline through its own values at the knots.
            at_knots = self._columns(knots, dict(self.state)).by_field.values()
            through = np.column_stack([column.values for column in at_knots])
            if self.function == "cc":
                through[-1] = through[0]
                found = CubicSpline(knots, through, bc_type="periodic")(x, 1)
            else:
                found = CubicSpline(knots, through, bc_type="natural")(x.clip(*knots[[0, -1]]), 1)
        if options["extrapolation"] != "extend":
            found[(x < knots[0]) | (x > knots[-1])] = 0
        return list(found.T)


def learn_basis(
    function: str,
    options: dict[str, Any],
    stated: set[str],
    node: Node,
    column: Column,
    learner: Learner,
) -> tuple[Basis, Columns]:
    """`options` has all of formulaic's, and `stated` names those that the formula gives."""
    options = {name: _plain(value) for name, value in options.items()}
    if options.get("knots") is not None:  # Out of order, formulaic's columns would be no spline.
        options["knots"] = sorted(np.ravel(options["knots"]).tolist())
    carries_on = function == "bs" and "extrapolation" not in stated
    if carries_on:  # Beyond the fitted range the end polynomials carry on, as in R.
        options["extrapolation"] = "extend"
    state: dict[str, Any] = {}
    basis, x = Basis(function, options, state, (node,)), floats(column)
    if learner.in_parts:
        state |= (
            _recurrence(options, x, learner) if function == "poly" else _knots(basis, x, learner)
        )
    elif function == "bs" and options["df"] and options["extrapolation"] == "extend":
        low, high = options["lower_bound"], options["upper_bound"]
        if low is not None or high is not None:  # As in R, values beyond these place no knot.
            basis._columns(x[x == np.clip(x, low, high)], state)
    value = basis._columns(x, state)
    state = {name: _plain(entry) for name, entry in state.items()}
    if function == "poly":
        learned = not options["raw"]
        if (
            learned
            and not learner.in_parts
            and len(np.unique(x[:1000])) <= options["degree"] >= len(np.unique(x))
        ):
            raise ValueError(_TOO_FEW)
    else:
        if (knots := state["knots"]) != sorted(knots):
            raise ValueError(
                f"its knots must lie between its bounds, {knots[0]:g} and {knots[-1]:g}. Move the "
                "knots, or state lower_bound and upper_bound"
            )
        inner = len(set(knots)) > 2 and options["knots"] is None
        unbounded = None in (options["lower_bound"], options["upper_bound"])
        learned = inner or unbounded or options.get("constraints") == "center"
    if carries_on:
        knots, degree = state["knots"], options["degree"]
        if knots[degree + 1] == knots[0] or knots[-degree - 2] == knots[-1]:
            options["extrapolation"] = "raise"  # An end piece of no width has no polynomial.
    return Basis(function, options, state, (node,), learned), value


def _recurrence(options: dict[str, Any], x: Array, learner: Learner) -> dict[str, Any]:
    """What formulaic would learn from all the parts, with a pass for each degree."""
    if options["raw"]:
        return {}
    x, moments = x[~np.isnan(x)], learner.moments(x)
    centres, norms, before, last = [moments.mean], [float(moments.rows)], 0 * x, 1 + 0 * x
    for _ in range(options["degree"]):
        back = norms[-1] / norms[max(len(norms) - 2, 0)]
        before, last = last, (x - centres[-1]) * last - back * before
        norm, moment = learner.total(lambda p=last: np.array([p @ p, (x - moments.mean) * p @ p]))  # type: ignore[misc]
        if not norm > 1e-20 * norms[-1] * moments.variance(0):
            raise ValueError(_TOO_FEW)
        centres.append(moments.mean + moment / norm)
        norms.append(norm)
    return {"alpha": centres[:-1], "norms2": norms}


def _knots(basis: Basis, x: Array, learner: Learner) -> dict[str, Any]:
    """Likewise. Told the bounds and the knots, it completes its state from any rows."""
    options, is_cubic = dict(basis.options), basis.function != "bs"
    if None in (options["lower_bound"], options["upper_bound"]):
        moments = learner.moments(x)
        for name, learned in ("lower_bound", moments.low), ("upper_bound", moments.high):
            options[name] = float(learned) if options[name] is None else options[name]
    bounds = np.array([options["lower_bound"], options["upper_bound"]], float)
    constraints = options.get("constraints")
    if options["df"] and options["knots"] is None:
        if is_cubic:
            lost = 0 if constraints is None else len(np.atleast_2d(constraints))
            count = options["df"] - 2 + lost + (basis.function == "cc")
        else:
            count = options["df"] - options["degree"] - options["include_intercept"]
        if count >= 0:  # Otherwise formulaic says what is wrong.
            shares = np.linspace(0, 1, count + 2)[1:-1]
            inner = (
                learner.quantiles(x, shares, bounds[0], bounds[1], is_cubic) if count else shares
            )
            options |= {"df": None, "knots": inner.tolist()}

    def state_of(values: Array) -> dict[str, Any]:
        state: dict[str, Any] = {}
        replace(basis, options=options)._columns(values, state)
        return state

    if constraints != "center":
        return state_of(bounds)
    sums = learner.total(lambda: np.append(state_of(x)["constraints"], 1) * len(x))
    return state_of(bounds) | {"constraints": sums[None, :-1] / sums[-1]}


def _plain(value: Any) -> Any:
    """As JSON can hold it. formulaic keeps a recurrence as a dict by degree."""
    if isinstance(value, dict):
        value = [value[k] for k in range(len(value))]
    return np.asarray(getattr(value, "value", value)).tolist()
