"""From the stored state of format version 1 to that of version 2."""

from collections.abc import Mapping
from typing import Any

from fastlogit.results.stored_encoding import State, check, dump_effect


def upgraded(state: Mapping[str, Any]) -> State:
    """It has no checksum, so its fields are checked against each other as they load."""
    check("checksum" not in state, "version")
    method, covariance = state["method"], state["covariance"]
    weights_were_an_array = method["weight_type"] and "weights" not in method["named"]
    return dict(state) | {
        "encoding": upgraded_encoding(state["encoding"]),
        "undetermined": None,
        "covariance": covariance and covariance | {"blind": []},
        "statistics": state["statistics"] | {"label_fingerprint": None},
        "method": method | {"unnamed": ["weights"] if weights_were_an_array else []},
    }


def upgraded_encoding(state: Mapping[str, Any]) -> State:
    if "width" in state:
        return {**state, "flags": None}
    variables = [
        {
            "name": variable["name"],
            "expression": _tree(variable, state.get("expressions", {})),
            "levels": variable["levels"],
            "optional": [],
        }
        for variable in state["variables"]
    ]
    return {**state, "flags": None, "keeps_blanks": True, "variables": variables}


def encoding_state(encoding: Any) -> State:
    """Of the object that a perceptron's pickle held, whose fields were those of version 1."""
    fields = vars(encoding)
    if "width" in fields:
        return fields
    return {
        "intercept": fields["intercept"],
        "variables": [variable._asdict() for variable in fields["variables"]],
        "effects": list(map(dump_effect, fields["effects"])),
        "expressions": fields["evaluator"] and vars(fields["evaluator"]),
    }


def _tree(variable: Mapping[str, Any], scope: Mapping[str, Any]) -> State:
    """An expression was Python code run on its columns. As an opaque node, it still is."""
    names, code = variable["sources"], variable["expression"]
    columns = [{"node": "column", "name": name, "kind": None} for name in names]
    if code is None:
        check(len(columns) == 1, "variables")
        return columns[0]
    opaque = {"text": code, "code": code, "names": tuple(names), "kinds": [None] * len(names)}
    return {"node": "opaque", "inputs": columns} | opaque | dict(scope)
