"""Several fits side by side."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastlogit.common import optional
from fastlogit.data.outcome import UNSTATED
from fastlogit.results.fit import Fit
from fastlogit.results.summary import Summary, as_html, as_text


class Comparison(Summary):
    """Text that is a table in a notebook, and has the figures as a data frame."""

    _fits: dict[str, Fit]
    _odds_ratios: bool

    def table(self, level: float = 0.95) -> Any:
        """A line for each term, with the columns of `Fit.table` under each model's name."""
        tables = {
            name: fit.table(self._odds_ratios, level).set_axis(fit._labels)
            for name, fit in self._fits.items()
        }
        return (
            optional("pandas", "formula")
            .concat(tables, axis=1, names=["model", None], sort=False)
            .rename_axis("term")
        )


def compare(models: Any, *, odds_ratios: bool = False) -> Comparison:
    """Fits side by side, from a dict of them by name, or a list.

    It shows each coefficient and its standard error or, with `odds_ratios`, each odds ratio and its
    95% interval. `table()` gives the figures as a pandas frame.
    """
    if isinstance(models, (list, tuple)):
        models = {f"({k})": fit for k, fit in enumerate(models, start=1)}
    if not (
        isinstance(models, Mapping)
        and models
        and all(isinstance(fit, Fit) for fit in models.values())
    ):
        raise ValueError("compare takes a dict of fits by name, or a list of them")
    fits = dict(models)
    cells = [_cells(fit, odds_ratios) for fit in fits.values()]
    rows = [["term", *map(str, fits)]]
    rows += [
        [term, *(own.get(term, "") for own in cells)]
        for term in dict.fromkeys(t for own in cells for t in own)
    ]
    figures = list(map(_figures, fits.values()))
    rows += [[""] * len(rows[0])] + [
        [name, *(own[name] for own in figures)]
        for name in figures[0]
        if any(own[name] for own in figures)
    ]
    notes = [f"{name}: {warning}" for name, fit in fits.items() for warning in fit.warnings]
    if len({(fit._statistics.n_obs, fit._statistics.fingerprint) for fit in fits.values()}) > 1:
        notes.append(
            "The fits differ in their rows or responses, so their likelihoods do not compare."
        )
    elif len({fit._predictor.kind == "conditional" for fit in fits.values()}) > 1:
        notes.append("A conditional likelihood does not compare with that of another model.")
    title = (
        "Odds ratios, with 95% intervals" if odds_ratios else "Coefficients, with standard errors"
    )
    comparison = Comparison(as_text(title, {}, rows, notes))
    comparison._html, comparison._fits, comparison._odds_ratios = (
        as_html(title, {}, rows, notes),
        fits,
        odds_ratios,
    )
    return comparison


def _cells(fit: Fit, odds_ratios: bool) -> dict[str, str]:
    coef = fit.coef.ravel()
    has_errors = fit._covariance and fit._covariance.kind != UNSTATED
    spread = np.full((len(coef), 1), np.nan)
    if has_errors:
        spread = (fit.conf_int() if odds_ratios else fit.std_err).reshape(len(coef), -1)
    with np.errstate(over="ignore"):
        values, spread = (np.exp(own) if odds_ratios else own for own in (coef, spread))
    cells = {}
    for j, label in enumerate(fit._labels):
        if not math.isfinite(coef[j]):
            cells[label] = (
                "aliased" if fit.terms[j % len(fit.terms)] in fit.aliased else "separated"
            )
        else:
            beside = "" if np.isnan(spread[j]).any() else f" ({', '.join(map(_short, spread[j]))})"
            cells[label] = _short(values[j]) + beside
    return cells


def _short(value: float) -> str:
    return f"{value:.3f}" if 0.1 <= abs(value) < 1e4 else f"{value:#.3g}" if value else "0"


def _figures(fit: Fit) -> dict[str, str]:
    method, kind = fit._method, fit._covariance and fit._covariance.kind
    has_criteria = (
        method.weight_type in (None, "frequency") and not method.penalised and fit.df is None
    )
    return {
        "Model": "multinomial"
        if fit._multinomial
        else "Firth"
        if method.firth
        else fit._predictor.kind,
        "Penalty": ", ".join(
            f"{name} = {own:g}" for name, own in (("l1", fit.l1), ("l2", fit.l2)) if own
        ),
        "Absorbed": ", ".join(fit.fixed_effects),
        "Observations": f"{fit._statistics.n_obs:,}",
        "Covariance": kind if kind and kind != UNSTATED else "none",
        "Log-likelihood": f"{fit.log_likelihood:,.2f}",
        "AIC": f"{fit.aic:,.2f}" if has_criteria else "",
    }
