"""What every plot needs."""

from collections.abc import Mapping
from typing import Any

from fastlogit.common import optional
from fastlogit.data.columns import Column
from fastlogit.data.libraries import read_column
from fastlogit.data.table import Table, require_same_index
from fastlogit.results.fit import Fit

SIDES = ("#3b75af", "#ef8636")  # The other class, then the event.
LINES = ("black", "#c53a32", "#519e3e", "#8d69b8", "#84584e")


def column_of(X: Any, values: Any, name: str, rows: int) -> Column:
    if isinstance(values, str):
        return Table.of(X).column(values)
    require_same_index({"X": X, name: values})
    return read_column(values, name, rows)


def axes(ax: Any) -> Any:
    return (
        optional("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
        if ax is None
        else ax
    )


def by_label(models: Any, two_classes: bool = True) -> Mapping[Any, Any]:
    if not isinstance(models, Mapping):
        models = models if isinstance(models, (list, tuple)) else [models]
        names = [m._method.solver if isinstance(m, Fit) else "perceptron" for m in models]
        if len(set(names)) < len(names):
            names = [f"{k}: {name}" for k, name in enumerate(names, start=1)]
        models = dict(zip(names, models, strict=True))
    if two_classes and any(model._predictor.outcomes for model in models.values()):
        raise ValueError("this plot is for models of two classes, not multinomial or ordinal ones")
    return models


def text(label: Any) -> str:
    """Matplotlib reads $...$ as mathematics, and hides a label that begins with an underscore."""
    plain = str(label).removesuffix(" 00:00:00").replace("$", r"\$")
    return f" {plain}" if plain.startswith("_") else plain
