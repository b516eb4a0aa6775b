"""Pictures of how fits came about."""

from typing import Any

import numpy as np

from fastlogit.common import check_choice
from fastlogit.data.arrays import as_matrix
from fastlogit.data.encoding import TableEncoding
from fastlogit.path import Path
from fastlogit.plot.shared import LINES, SIDES, axes, by_label, column_of, text
from fastlogit.results.fit import Fit


def boundary(models: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """The points of two columns, each model's dividing line, and the first one's two sides.

    `models` is a `Fit` or a perceptron, a list of them, or a dict of them by legend label.
    """
    named, ax = by_label(models), axes(ax)
    first = next(iter(named.values()))
    points, names, as_input = _plane(first, X)
    y = column_of(X, y, "y", len(points)).labels()
    for label, colour, marker in zip(first.classes, SIDES, "o^", strict=True):
        ax.scatter(
            *points[y == label].T,
            s=16,
            c=colour,
            marker=marker,
            alpha=0.8,
            linewidths=0,
            label=text(label),
            zorder=2,
        )
    xs, ys = np.meshgrid(*(np.linspace(a, b, 300) for a, b in (ax.get_xlim(), ax.get_ylim())))
    grid = as_input(np.column_stack([xs.ravel(), ys.ravel()]))
    for k, (label, model) in enumerate(named.items()):
        side = np.clip(model.decision_function(grid), -1e100, 1e100).reshape(xs.shape)
        style = {"color": LINES[k % len(LINES)], "linestyle": "--" if k else "-"}
        if model is first:
            ax.contourf(xs, ys, side, [-1e101, 0, 1e101], colors=SIDES, alpha=0.12, zorder=1)
            for sign, colour in zip(("negative", "positive"), SIDES, strict=True):
                ax.fill([], [], color=colour, alpha=0.2, linewidth=0, label=f"{sign} side")
        ax.contour(xs, ys, side, [0], colors=style["color"], linestyles=style["linestyle"])
        ax.plot([], [], label=text(label), **style)
    ax.set(xlabel=text(names[0]), ylabel=text(names[1]))
    ax.legend(fontsize="small")
    return ax


def convergence(models: Any, *, against: str = "iterations", ax: Any = None) -> Any:
    """Each fit's loss above the lowest that any reached, against "iterations" or "seconds". For a
    perceptron, its mistakes in each epoch."""
    check_choice("against", against, ("iterations", "seconds"))
    named, ax = by_label(models, two_classes=False), axes(ax)
    fits = [model for model in named.values() if isinstance(model, Fit)]
    if len(fits) < len(named):
        if fits or against == "seconds":
            raise ValueError("a perceptron has mistakes by epoch, and no loss or times to compare")
        for label, model in named.items():
            ax.plot(1 + np.arange(len(model.history)), model.history, ".-", label=text(label))
        ax.set(xlabel="Epoch", ylabel="Mistakes")
    else:
        lowest = min(fit.history["loss"].min() for fit in fits)
        for label, fit in named.items():
            excess = np.maximum(fit.history["loss"] - lowest, 1e-15)
            x = fit.history["seconds"] if against == "seconds" else np.arange(len(excess))
            ax.plot(x, excess, marker="." if len(x) < 60 else "", label=text(label))
        ax.set(xlabel=against.capitalize(), ylabel="Loss above the lowest reached", yscale="log")
    ax.xaxis.get_major_locator().set_params(integer=against == "iterations")
    ax.legend(fontsize="small")
    return ax


def path(fitted: Path, *, ax: Any = None) -> Any:
    """Each coefficient against the strength of the penalty, and the strengths that `cv` chose."""
    ax, order = axes(ax), np.argsort(fitted.strengths)
    first = int(fitted.terms[0] == "Intercept")
    coef = fitted.coef[order][..., first:].reshape(len(order), -1)
    # Those that enter first matter most, whatever their units.
    ranked = np.lexsort((-np.abs(coef[0]), -np.count_nonzero(coef, axis=0)))[:300]
    for rank, j in enumerate(ranked):
        term = fitted.terms[first + j % (len(fitted.terms) - first)]
        style = (
            {"label": text(term)} if rank < 10 else {"color": "grey", "linewidth": 0.5, "zorder": 1}
        )
        ax.plot(fitted.strengths[order], coef[:, j], **style)
    for name, dashes in ("best", "--"), ("best_1se", ":"):
        if fit := getattr(fitted, name):
            ax.axvline(fit.l1 + fit.l2, color="black", linestyle=dashes, linewidth=1, label=name)
    ax.set(xscale="log", xlabel="Strength of the penalty", ylabel="Coefficient")
    ax.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def _plane(model: Any, X: Any) -> tuple[Any, Any, Any]:
    """The two columns, their names, and a function from such points to the model's input."""
    encoding = model._predictor.encoding
    if named := isinstance(encoding, TableEncoding):
        names = encoding.sources
        points = np.column_stack([encoding.table(X).column(name).numbers() for name in names])
    else:
        points, names = as_matrix(X), model.terms[encoding.intercept :]
    if points.shape[1] != 2 or len(names) != 2:
        raise ValueError(
            f"a boundary is drawn in two columns, not {max(len(names), points.shape[1])}"
        )
    return points, names, lambda grid: dict(zip(names, grid.T, strict=True)) if named else grid
