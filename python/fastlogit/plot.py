"""Pictures of fits. Each function takes `ax=` and returns the axes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.common import check_choice, optional
from fastlogit.data.arrays import as_matrix
from fastlogit.data.columns import Categories, as_series
from fastlogit.data.encoding import TableEncoding
from fastlogit.data.table import Table, per_row
from fastlogit.results.fit import Fit

_SIDES = ("#3b75af", "#ef8636")  # The other class, then the event.
_LINES = ("black", "#c53a32", "#519e3e", "#8d69b8", "#84584e")


def boundary(models: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """The points of two columns, each model's dividing line, and the first one's two sides.

    `models` is a `Fit` or a perceptron, a list of them, or a dict of them by legend label.
    """
    named, ax = _named(models), _axes(ax)
    first = next(iter(named.values()))
    points, names, as_input = _plane(first, X)
    y = _values(Table.of(X).series(y) if isinstance(y, str) else y, "y", len(points))
    for label, colour, marker in zip(first.classes, _SIDES, "o^", strict=True):
        ax.scatter(
            *points[y == label].T,
            s=16,
            c=colour,
            marker=marker,
            alpha=0.8,
            linewidths=0,
            label=_text(label),
            zorder=2,
        )
    xs, ys = np.meshgrid(*(np.linspace(a, b, 300) for a, b in (ax.get_xlim(), ax.get_ylim())))
    grid = as_input(np.column_stack([xs.ravel(), ys.ravel()]))
    for k, (label, model) in enumerate(named.items()):
        side = np.clip(model.decision_function(grid), -1e100, 1e100).reshape(xs.shape)
        style = {"color": _LINES[k % len(_LINES)], "linestyle": "--" if k else "-"}
        if model is first:
            ax.contourf(xs, ys, side, [-1e101, 0, 1e101], colors=_SIDES, alpha=0.12, zorder=1)
            for sign, colour in zip(("negative", "positive"), _SIDES, strict=True):
                ax.fill([], [], color=colour, alpha=0.2, linewidth=0, label=f"{sign} side")
        ax.contour(xs, ys, side, [0], colors=style["color"], linestyles=style["linestyle"])
        ax.plot([], [], label=_text(label), **style)
    ax.set(xlabel=_text(names[0]), ylabel=_text(names[1]))
    ax.legend(fontsize="small")
    return ax


def convergence(models: Any, *, against: str = "iterations", ax: Any = None) -> Any:
    """Each fit's loss above the lowest that any reached, against "iterations" or "seconds". For a
    perceptron, its mistakes in each epoch."""
    check_choice("against", against, ("iterations", "seconds"))
    named, ax = _named(models), _axes(ax)
    fits = [model for model in named.values() if isinstance(model, Fit)]
    if len(fits) < len(named):
        if fits or against == "seconds":
            raise ValueError("a perceptron has mistakes by epoch, and no loss or times to compare")
        for label, model in named.items():
            ax.plot(1 + np.arange(len(model.history)), model.history, ".-", label=_text(label))
        ax.set(xlabel="Epoch", ylabel="Mistakes")
    else:
        lowest = min(fit.history["loss"].min() for fit in fits)
        for label, fit in named.items():
            excess = np.maximum(fit.history["loss"] - lowest, 1e-15)
            x = fit.history["seconds"] if against == "seconds" else np.arange(len(excess))
            ax.plot(x, excess, marker="." if len(x) < 60 else "", label=_text(label))
        ax.set(xlabel=against.capitalize(), ylabel="Loss above the lowest reached", yscale="log")
    ax.xaxis.get_major_locator().set_params(integer=against == "iterations")
    ax.legend(fontsize="small")
    return ax


def _plane(model: Any, X: Any) -> tuple[Any, Any, Any]:
    """The two columns, their names, and a function from such points to the model's input."""
    encoding = model._predictor.encoding
    if named := isinstance(encoding, TableEncoding):
        names = encoding.sources
        points = np.column_stack([encoding.table(X).numbers(name) for name in names])
    else:
        points, names = as_matrix(X), model.terms[encoding.intercept :]
    if points.shape[1] != 2 or len(names) != 2:
        raise ValueError(
            f"a boundary is drawn in two columns, not {max(len(names), points.shape[1])}"
        )
    return points, names, lambda grid: dict(zip(names, grid.T, strict=True)) if named else grid


def _values(values: Any, name: str, rows: int) -> Any:
    column = per_row(as_series(values, name), name, rows)
    return column.decoded() if isinstance(column, Categories) else column


def _axes(ax: Any) -> Any:
    return (
        optional("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
        if ax is None
        else ax
    )


def _named(models: Any) -> Mapping[Any, Any]:
    if isinstance(models, Mapping):
        return models
    models = models if isinstance(models, (list, tuple)) else [models]
    names = [model._method.solver if isinstance(model, Fit) else "perceptron" for model in models]
    if len(set(names)) < len(names):
        names = [f"{k}: {name}" for k, name in enumerate(names, start=1)]
    return dict(zip(names, models, strict=True))


def _text(label: Any) -> str:
    """Matplotlib reads $...$ as mathematics, and hides a label that begins with an underscore."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
