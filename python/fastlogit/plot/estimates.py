"""Pictures of estimates."""

from functools import partial
from typing import Any

import numpy as np

from fastlogit.common import listing
from fastlogit.data.options import takes_data
from fastlogit.inference.margins import Margins
from fastlogit.inference.normal import critical_value
from fastlogit.inference.revisit import read_again
from fastlogit.many.fits import Fits
from fastlogit.plot.shared import SIDES, axes, by_label, text
from fastlogit.results.fit import Fit


def coefficients(
    models: Any, *, odds_ratios: bool = False, level: float = 0.95, ax: Any = None
) -> Any:
    """Each term's estimate and interval, without the intercept, for one model or several."""
    named, ax = by_label(models, two_classes=False), axes(ax)
    if any(fit.coef.ndim > 1 for fit in named.values()):
        raise ValueError("this plot is for models of two classes, not multinomial ones")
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
            label=text(label),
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
    ax.set_yticks(range(len(terms)), map(text, terms))
    ax.set_ylim(len(terms) - 0.5, -0.5)
    ax.set_xlabel("Odds ratio" if odds_ratios else "Coefficient (log-odds)")
    if odds_ratios:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    if len(named) > 1:
        ax.legend(fontsize="small")
    return ax


@takes_data
def effect(
    model: Fit,
    data: Any,
    name: str,
    by: Any = None,
    *,
    at: Any = None,
    level: float = 0.95,
    ax: Any = None,
    **options: Any,
) -> Any:
    """`margins` along one column, with its interval: over the column's range, or at its levels.

    `by` draws a line for each group of rows. `at` sets other columns, with a line for each value,
    and may give this column's own values. `options` are the data arguments of `fit`.
    """
    if not (isinstance(model, Fit) and isinstance(name, str)):
        raise ValueError("effect takes one fit, its data and the name of one column")
    rows, ax = read_again(model, data, None, options, False, by), axes(ax)
    values, is_range = Margins(model, rows, None, level).values_of(name)
    at = {name: values} | dict(at or {})
    table = Margins(model, rows, at, level).of_predictions()
    if table.effect.isna().all():
        raise ValueError(f"there is nothing to draw: {next(iter(table.attrs['notes'].values()))}")
    others = list(range(1, table.index.nlevels))
    lines = list(table.groupby(level=others, sort=False)) if others else [((), table)]
    for k, (key, line) in enumerate(lines):
        pairs = zip(table.index.names[1:], key if isinstance(key, tuple) else [key], strict=True)
        label = text(", ".join(f"{column} = {value}" for column, value in pairs))
        x = (
            line.index.get_level_values(0)
            if is_range
            else np.arange(len(line)) + 0.4 * ((k + 0.5) / len(lines) - 0.5)
        )
        (drawn,) = ax.plot(x, line.effect, "-" if is_range else "o", label=label)
        if "ci_low" in line:
            band = partial(ax.fill_between, alpha=0.2, linewidth=0) if is_range else ax.vlines
            band(x, line.ci_low.clip(0), line.ci_high.clip(upper=1), color=drawn.get_color())
    if not is_range:
        ax.set_xticks(range(len(line)), map(text, line.index.get_level_values(0)))
    event = (
        ""
        if model._predictor.outcomes
        else f" of {model.classes[-1]}" * isinstance(model.classes[-1], str)
    )
    ax.set(xlabel=text(name), ylabel=text(f"Average probability{event}"))
    if others:
        ax.legend(fontsize="small")
    return ax


def scan(fits: Fits, *, term: str | None = None, level: float = 0.05, ax: Any = None) -> Any:
    """Minus each fit's `log10_p`, in the order of the keys, with Bonferroni's line for `level`. The
    strongest fits above it are named. Give `term` if there are several besides an intercept."""
    if not isinstance(fits, Fits):
        raise ValueError(f"scan takes the result of fit_many, not a {type(fits).__name__}")
    critical_value(level)
    terms = [name for name in fits.terms if name != "Intercept"] or list(fits.terms)
    if (term := terms[0] if term is None and len(terms) == 1 else term) not in fits.terms:
        raise ValueError(f"term= must be one of {listing(fits.terms, 20)}")
    heights, ax = -fits.log10_p[:, fits.terms.index(term)], axes(ax)
    tested, line = np.isfinite(heights), -np.log10(level / max(np.isfinite(heights).sum(), 1))
    for chosen, colour, size in (
        (tested & (heights <= line), SIDES[0], 3),
        (heights > line, SIDES[1], 5),
    ):
        ax.plot(
            np.flatnonzero(chosen),
            heights[chosen],
            "o",
            color=colour,
            markersize=size,
            markeredgewidth=0,
            rasterized=len(fits) > 5000,
        )
    ax.axhline(line, color="grey", linestyle="--", linewidth=0.8)
    named: list[int] = []
    for k in np.argsort(-np.nan_to_num(heights))[: min((heights > line).sum(), 200)].tolist():
        if (
            len(named) < 8
            and len(fits) > 30
            and all(abs(k - other) > len(fits) / 12 for other in named)
        ):
            named.append(k)
            ax.annotate(
                text(fits.keys[k]),
                (k, heights[k]),
                (0, 4),
                textcoords="offset points",
                ha="center",
                fontsize="small",
            )
    if len(fits) <= 30:
        ax.set_xticks(range(len(fits)), map(text, fits.keys), rotation=45, ha="right")
    top = 1.1 * heights.max(initial=line, where=tested)
    if len(separated := np.flatnonzero(np.isinf(fits.coef[:, fits.terms.index(term)]))):
        ax.plot(
            separated,
            np.full(len(separated), top),
            "^",
            color=SIDES[1],
            clip_on=False,
            label="separated: no finite estimate",
        )
        ax.legend(fontsize="small")
    untested = f" ({(~tested).sum():,} without a test)" * bool((~tested).any())
    ax.set(
        xlabel=f"Fit{untested}",
        ylabel="-log10 p" + text(f" of {term}") * (len(fits.terms) > 1),
        ylim=(0, top),
    )
    return ax
