"""Pictures of predictions beside the outcomes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.common import check_count, listing
from fastlogit.data.arrays import either
from fastlogit.data.options import takes_data
from fastlogit.inference.normal import critical_value
from fastlogit.inference.revisit import read_again
from fastlogit.inference.score import by_threshold, scored
from fastlogit.plot.shared import axes, by_label, column_of, text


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
    named, ax, z = by_label(models), axes(ax), critical_value(0.95)
    cuts = np.arange(1, check_count("bins", bins, 1)) / bins
    for label, fit in named.items():
        p = fit.predict_proba(X, offset=offset)
        column = column_of(X, y, "y", len(p))
        known = ~either(np.isnan(p), column.absent())  # type: ignore[operator]
        p, seen = p[known], column.labels()[known]
        if not ((seen == fit.classes[0]) | (seen == fit.classes[1])).all():
            raise ValueError(f"y must hold the model's labels, {listing(fit.classes)}")
        w = (
            np.ones(len(p))
            if weights is None
            else column_of(X, weights, "weights", len(known)).numbers()[known]
        )
        group = np.searchsorted(np.quantile(p, cuts), p)
        sums = np.array([np.bincount(group, w * v) for v in (1, p, seen == fit.classes[1])])
        n, predicted, events = sums[:, sums[0] > 0]
        middle = (events + z * z / 2) / (n + z * z)
        margin = z * np.sqrt(events * (n - events) / n + z * z / 4) / (n + z * z)
        (line,) = ax.plot(predicted / n, events / n, "o-", markersize=4, label=text(label))
        ax.vlines(predicted / n, middle - margin, middle + margin, color=line.get_color())
    ax.axline((0, 0), slope=1, color="grey", linewidth=0.8, zorder=0)
    ax.set(xlabel="Predicted probability", ylabel="Observed share of events")
    if len(named) > 1:
        ax.legend(fontsize="small")
    return ax


@takes_data
def roc(models: Any, X: Any, y: Any = None, *, ax: Any = None, **data: Any) -> Any:
    """The share of events found against that of non-events mistaken for them, at every threshold,
    with the area under the curve. It takes the data arguments of `fit`."""
    named, ax = by_label(models), axes(ax)
    for label, fit in named.items():
        weights = np.hstack(list(by_threshold(scored(fit, read_again(fit, X, y, data, True)))))
        events, others = np.cumulative_sum(weights[:, ::-1], axis=1, include_initial=True)
        if not (events[-1] and others[-1]):
            raise ValueError("a ROC curve needs rows of both classes")
        found, mistaken = events / events[-1], others / others[-1]
        name = text(label) if isinstance(models, (Mapping, list, tuple)) else "model"
        ax.plot(mistaken, found, label=f"{name} (AUC {np.trapezoid(found, mistaken):.3f})")
    ax.axline((0, 0), slope=1, color="grey", linewidth=0.8, zorder=0)
    ax.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
    ax.legend(fontsize="small", loc="lower right")
    return ax
