"""The stored form of an encoding, with its expressions."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.common import Array
from fastlogit.data.columns import Declared
from fastlogit.data.effects import Coding, Effect
from fastlogit.data.encoding import Encoding, MatrixEncoding, TableEncoding, Variable
from fastlogit.data.expressions.bases import BASES, Basis
from fastlogit.data.expressions.functions import FUNCTIONS
from fastlogit.data.expressions.opaque import Opaque
from fastlogit.data.expressions.tree import Apply, Constant, Node, Source, nodes, sources
from fastlogit.data.kinds import Kind

type State = dict[str, Any]


def dump_encoding(encoding: Encoding) -> State:
    state = {"intercept": encoding.intercept, "flags": _listed(encoding.flags)}
    if isinstance(encoding, MatrixEncoding):
        return state | {"width": encoding.width}
    return state | {
        "keeps_blanks": encoding.keeps_blanks,
        "variables": [
            {
                "name": name,
                "expression": _dump_node(tree),
                "levels": _listed(levels),
                "optional": list(optional),
            }
            for name, _, tree, levels, optional in encoding.variables
        ],
        "effects": [dump_effect(effect) for effect in encoding.effects],
    }


def dump_effect(effect: Effect) -> State:
    codings = [
        c._asdict()
        | {"columns": c.columns.tolist(), "values": None if c.values is None else c.values.tolist()}
        for c in effect.codings
    ]
    return {"name": effect.name, "terms": list(effect.terms), "codings": codings}


def needs_pickle(encoding: Encoding) -> list[str]:
    """The variables that hold code, or values that JSON has no form for."""
    return [
        variable.name
        for variable in getattr(encoding, "variables", ())
        if any(isinstance(node, Opaque) for node in nodes(variable.expression))
        or not is_json([_dump_node(variable.expression), _listed(variable.levels)])
    ]


def is_json(value: Any) -> bool:
    if isinstance(value, (list, dict)):
        return all(map(is_json, value.values() if isinstance(value, dict) else value))
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)


def load_encoding(state: Mapping[str, Any], strict: bool) -> Encoding:
    check(isinstance(intercept := state["intercept"], bool), "intercept")
    flags = None if state["flags"] is None else tuple(state["flags"])
    if "width" in state:
        check(isinstance(state["width"], int) and state["width"] >= 0, "width")
        return MatrixEncoding(state["width"], intercept, flags)
    variables = tuple(_load_variable(variable, strict) for variable in state["variables"])
    effects = []
    for effect in state["effects"]:
        codings = tuple(_load_coding(coding, variables) for coding in effect["codings"])
        size = math.prod(coding.width for coding in codings)
        check(len(effect["terms"]) == size and bool(codings), "terms")
        effects.append(Effect(effect["name"], tuple(effect["terms"]), codings))
    encoding = TableEncoding(intercept, variables, tuple(effects), flags, state["keeps_blanks"])
    names = [*encoding.terms, *(v.name for v in variables), *(e.name for e in effects)]
    check(all(isinstance(name, str) for name in names), "names")
    check(len(set(encoding.terms)) == len(encoding.terms), "terms")
    return encoding


def _load_variable(state: State, strict: bool) -> Variable:
    tree, levels = _load_node(state["expression"], strict), state["levels"]
    if levels is not None:
        simple = all(isinstance(level, (str, int, float)) for level in levels)
        check(simple and len(set(levels := tuple(levels))) == len(levels) > 0, "levels")
    return Variable(state["name"], sources(tree), tree, levels, tuple(state["optional"]))


def _load_coding(state: State, variables: tuple[Variable, ...]) -> Coding:
    """The kernels trust these indices."""
    check(state["variable"] in range(len(variables)), "codings")
    variable, width = variables[state["variable"]], state["width"]
    columns, values = np.array(state["columns"], int), state["values"]
    if variable.levels is None:
        check(values is None and columns.shape == (width,), "codings")
        check(not variable.is_column or columns.tolist() == [0], "codings")
    else:
        values = finite(values, (len(variable.levels), columns.shape[1]), "codings")
        in_range = bool(((columns >= 0) & (columns < max(width, 1))).all())
        check(isinstance(width, int) and in_range and columns.shape == values.shape, "codings")
    return Coding(state["variable"], width, columns, values)


def _dump_node(node: Node) -> State:
    inputs = {"inputs": [_dump_node(child) for child in node.inputs]}
    match node:
        case Source(name, kind):
            return {"node": "column", "name": name, "kind": _dump_kind(kind)}
        case Constant(value, learned) if isinstance(value, float) and not math.isfinite(value):
            return {"node": "not finite", "value": str(value), "learned": learned}
        case Constant(value, learned):
            return {"node": "constant", "value": value, "learned": learned}
        case Opaque():
            kinds = list(map(_dump_kind, node.kinds))
            return {"node": "opaque"} | vars(node) | inputs | {"kinds": kinds}
    return {"node": "basis" if isinstance(node, Basis) else "apply"} | vars(node) | inputs


def _load_node(state: Any, strict: bool) -> Node:
    is_code = isinstance(state, str) or state["node"] == "opaque"
    check(not (strict and is_code), "a formula that needs evaluating")
    fields = {name: value for name, value in state.items() if name != "node"}
    if "inputs" in fields:
        fields["inputs"] = tuple(_load_node(child, strict) for child in fields["inputs"])
    match state["node"]:
        case "column" if isinstance(state["name"], str):
            return Source(state["name"], _load_kind(state["kind"]))
        case "constant":
            return Constant(**fields)
        case "not finite":
            return Constant(float(state["value"]), state["learned"])
        case "apply" if state["function"] in FUNCTIONS:
            return Apply(**fields)
        case "basis" if state["function"] in BASES:
            return Basis(**fields)
        case "opaque":
            fields["kinds"] = tuple(map(_load_kind, fields["kinds"]))
            return Opaque(**fields)
    raise ValueError("it has a bad value for an expression")


def _dump_kind(kind: Kind | None) -> State | None:
    return kind and kind._asdict() | {
        "declared": int(kind.declared),
        "levels": _listed(kind.levels),
    }


def _load_kind(state: State | None) -> Kind | None:
    if state is None:
        return None
    levels = state["levels"] and tuple(state["levels"])
    return Kind(**state)._replace(declared=Declared(state["declared"]), levels=levels)


def _listed(items: tuple[Any, ...] | None) -> list[Any] | None:
    return None if items is None else list(items)


def finite(values: Any, shape: tuple[int, ...], name: str) -> Array:
    array = np.array(values, float)
    check(array.shape == shape and bool(np.isfinite(array).all()), name)
    return array


def check(good: bool, name: str) -> None:
    if not good:
        raise ValueError(f"it has a bad value for {name}")
