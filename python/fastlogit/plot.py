"""Pictures of fits. Each function takes `ax=` and returns the axes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.common import check_choice, check_count, listing, optional
from fastlogit.data.arrays import as_matrix, either
from fastlogit.data.columns import Column
from fastlogit.data.encoding import TableEncoding
from fastlogit.data.libraries import read_column
from fastlogit.data.table import Table, require_same_index
from fastlogit.inference.normal import critical_value
from fastlogit.path import Path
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
    y = _column(X, y, "y", len(points)).labels()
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
    named, ax = _named(models, two_classes=False), _axes(ax)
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


def coefficients(
    models: Any, *, odds_ratios: bool = False, level: float = 0.95, ax: Any = None
) -> Any:
    """Each term's estimate and interval, without the intercept, for one model or several."""
    named, ax = _named(models), _axes(ax)
    terms = list(dict.fromkeys(t for fit in named.values() for t in fit.terms if t != "Intercept"))
    row_of = {term: k for k, term in enumerate(terms)}
    shown = np.exp if odds_ratios else np.asarray
    for k, (label, fit) in enumerate(named.items()):
        first = int(fit.terms[0] == "Intercept")
        shift = 0.6 * ((k + 0.5) / len(named) - 0.5)
        rows = np.array([row_of[term] for term in fit.terms[first:]]) + shift
        coef = fit.coef[first:]
        (dots,) = ax.plot(
            shown(np.where(np.isfinite(coef), coef, np.nan)),
            rows,
            "o",
            markersize=4,
            label=_text(label),
        )
        if fit._covariance:
            ax.hlines(rows, *shown(fit.conf_int(level)[first:]).T, color=dots.get_color())
        for j in np.flatnonzero(~np.isfinite(coef)):
            note = (
                "aliased"
                if fit.terms[first + j] in fit.aliased
                else f"separated ({coef[j]:+})".replace(" (+nan)", "")
            )
            ax.annotate(
                note,
                (shown(0), rows[j]),
                (4, 0),
                textcoords="offset points",
                va="center",
                color=dots.get_color(),
                fontsize="small",
            )
    ax.axvline(shown(0), color="grey", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(terms)), map(_text, terms))
    ax.set_ylim(len(terms) - 0.5, -0.5)
    ax.set_xlabel("Odds ratio" if odds_ratios else "Coefficient (log-odds)")
    if odds_ratios:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    if len(named) > 1:
        ax.legend(fontsize="small")
    return ax


def calibration(
    models: Any,
    X: Any,
    y: Any,
    *,
    bins: int = 10,
    weights: Any = None,
    offset: Any = None,
    ax: Any = None,
) -> Any:
    """The share of events against the predicted probability, in bins of about equal size, with
    95% Wilson intervals."""
    named, ax, z = _named(models), _axes(ax), critical_value(0.95)
    cuts = np.arange(1, check_count("bins", bins, 1)) / bins
    for label, fit in named.items():
        p = fit.predict_proba(X, offset=offset)
        column = _column(X, y, "y", len(p))
        known = ~either(np.isnan(p), column.absent())  # type: ignore[operator]
        p, seen = p[known], column.labels()[known]
        if not ((seen == fit.classes[0]) | (seen == fit.classes[1])).all():
            raise ValueError(f"y must hold the model's labels, {listing(fit.classes)}")
        w = (
            np.ones(len(p))
            if weights is None
            else _column(X, weights, "weights", len(known)).numbers()[known]
        )
        group = np.searchsorted(np.quantile(p, cuts), p)
        sums = np.array([np.bincount(group, w * v) for v in (1, p, seen == fit.classes[1])])
        n, predicted, events = sums[:, sums[0] > 0]
        middle = (events + z * z / 2) / (n + z * z)
        margin = z * np.sqrt(events * (n - events) / n + z * z / 4) / (n + z * z)
        (line,) = ax.plot(predicted / n, events / n, "o-", markersize=4, label=_text(label))
        ax.vlines(predicted / n, middle - margin, middle + margin, color=line.get_color())
    ax.axline((0, 0), slope=1, color="grey", linewidth=0.8, zorder=0)
    ax.set(xlabel="Predicted probability", ylabel="Observed share of events")
    if len(named) > 1:
        ax.legend(fontsize="small")
    return ax


def path(fitted: Path, *, ax: Any = None) -> Any:
    """Each coefficient against the strength of the penalty, and the strengths that `cv` chose."""
    ax, order = _axes(ax), np.argsort(fitted.strengths)
    first = int(fitted.terms[0] == "Intercept")
    coef = fitted.coef[order][..., first:].reshape(len(order), -1)
    # Those that enter first matter most, whatever their units.
    ranked = np.lexsort((-np.abs(coef[0]), -np.count_nonzero(coef, axis=0)))[:300]
    for rank, j in enumerate(ranked):
        term = fitted.terms[first + j % (len(fitted.terms) - first)]
        style = (
            {"label": _text(term)}
            if rank < 10
            else {"color": "grey", "linewidth": 0.5, "zorder": 1}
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


def _column(X: Any, values: Any, name: str, rows: int) -> Column:
    if isinstance(values, str):
        return Table.of(X).column(values)
    require_same_index({"X": X, name: values})
    return read_column(values, name, rows)


def _axes(ax: Any) -> Any:
    return (
        optional("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
        if ax is None
        else ax
    )


def _named(models: Any, two_classes: bool = True) -> Mapping[Any, Any]:
    if not isinstance(models, Mapping):
        models = models if isinstance(models, (list, tuple)) else [models]
        names = [m._method.solver if isinstance(m, Fit) else "perceptron" for m in models]
        if len(set(names)) < len(names):
            names = [f"{k}: {name}" for k, name in enumerate(names, start=1)]
        models = dict(zip(names, models, strict=True))
    if two_classes and any(model.coef.ndim > 1 for model in models.values()):
        raise ValueError("this plot is for models of two classes, not multinomial ones")
    return models


def _text(label: Any) -> str:
    """Matplotlib reads $...$ as mathematics, and hides a label that begins with an underscore."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
