"""Estimators that were pickled when they had a `penalty` and no `alpha`."""

from typing import Any

import numpy as np


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The same model in today's parameters. Fitted attributes keep their values and shapes."""
    if "penalty" not in state or "alpha" in state or "alphas" in state:
        return state
    state = dict(state)
    penalty = state.pop("penalty")
    ratio = {"l1": 1.0, "l2": 0.0}.get(penalty)  # `penalty` overruled the ratio.
    if state["solver"] == "liblinear":  # It never penalised the intercept, and now warns of that.
        state["solver"] = "auto"
    if "coef_" in state:
        state["solver_"] = "lbfgs" if state["solver"] == "auto" else state["solver"]
    if "C" in state:
        del state["n_jobs"]
        C = np.inf if penalty in (None, "none") else state["C"]
        ratio = (state["l1_ratio"] or 0.0) if ratio is None else ratio
        return state | {"alpha": 1.0, "C": C, "l1_ratio": ratio}
    if ratio is not None or isinstance(state["l1_ratios"], str | None):
        state["l1_ratios"] = (ratio or 0.0,)
    if "C_" in state:
        C, Cs = state.pop("C_"), state.pop("Cs_")
        state |= {"_C_": C, "_Cs_": Cs, "alpha_": 1 / C, "alphas_": 1 / Cs}
    return state | {"alphas": 10, "use_legacy_attributes": bool(state["use_legacy_attributes"])}
