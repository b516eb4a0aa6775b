"""A fit as a table of numbers, as text and as notebook HTML."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastlogit.common import Array, listing, optional
from fastlogit.data.outcome import UNSTATED
from fastlogit.inference.model import Model
from fastlogit.inference.normal import as_ratios, wald_columns
from fastlogit.inference.record import STATE_WEIGHT_TYPE

_MOST_ROWS = 2000
_TITLES = {
    "": "Logistic regression",
    "ordinal": "Ordinal logistic regression (proportional odds)",
    "conditional": "Conditional logistic regression",
    "absorbed": "Logistic regression with fixed effects",
}
_HEADINGS = {"std_err": "std err", "p_value": "P>|z|", "ci_low": "2.5%", "ci_high": "97.5%"}


def table(fit: Model, odds_ratios: bool, level: float) -> Any:
    pandas = optional("pandas", "formula")
    columns = _columns(fit, level, fit._covariance is not None)
    columns = as_ratios(columns) if odds_ratios else columns
    index = pandas.Index(fit.terms, name="term")
    if fit._multinomial:
        index = pandas.MultiIndex.from_product([fit.classes[1:], index], names=["class", "term"])
    return pandas.DataFrame(columns, index=index)


def _columns(fit: Model, level: float, errors: bool) -> dict[str, Array]:
    coef = fit.coef.ravel()
    return {"coef": coef} | (
        wald_columns(coef, fit.std_err.ravel(), level, fit.df) if errors else {}
    )


class Summary(str):
    """Text that shows itself without quotes, and as a table in a notebook."""

    _html: str

    @classmethod
    def of(cls, fit: Model) -> Summary:
        rows, notes = _rows(fit), [str(warning) for warning in fit.warnings]
        covariance = fit._covariance
        if covariance and covariance.blind and covariance.why_blind() not in notes:
            notes.append(covariance.why_blind())
        if covariance and covariance.kind == UNSTATED:
            notes.append(f"Standard errors depend on what the weights mean. {STATE_WEIGHT_TYPE}")
        if covariance and covariance.repaired:
            notes.append("The two-way covariance had negative eigenvalues, which were set to zero.")
        if hidden := fit.coef.size + 1 - len(rows):
            notes.insert(0, f"{hidden:,} further terms are not shown; table() has them all.")
        parts = (
            "Firth's logistic regression" if fit._method.firth else _TITLES[fit._predictor.kind],
            _facts(fit),
            rows,
            notes,
        )
        summary = cls(as_text(*parts))
        summary._html = as_html(*parts)
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def _facts(fit: Model) -> dict[str, str]:
    method = fit._method
    covariance = fit._covariance
    dropped = fit._statistics.dropped
    outcome = "converged" if fit.converged else "NOT converged"
    facts = {"Formula": method.named["formula"]} if "formula" in method.named else {}
    if fit._predictor.kind == "ordinal":
        facts["Levels"] = f"{len(fit.classes):,}, from low to high: {listing(fit.classes)}"
    else:
        facts["Event"] = f"{listing(fit.classes[1:], 20)}, against {fit.classes[0]!r}"
    facts |= {
        "Observations": f"{fit._statistics.n_obs:,}"
        + " rows" * (method.weight_type == UNSTATED)
        + f" ({dropped:,} incomplete rows dropped)" * (dropped > 0),
        **_groups(fit),
        "Weights": method.weight_type or "none",
        "Covariance": covariance.kind if covariance and covariance.kind != UNSTATED else "none",
        "Solver": f"{method.solver}, {outcome} after {fit.n_iter} iterations",
        "Log-likelihood": f"{fit.log_likelihood:,.3f}",
        "Deviance": f"{fit.deviance:,.3f} (null {fit.null_deviance:,.3f})",
    }
    if covariance and covariance.clusters:
        facts["Covariance"] += f" ({covariance.clusters:,} groups)"
    if fit.df is not None:
        facts["Covariance"] = f"survey ({covariance.clusters:,} sampling units, t on {fit.df:,} df)"  # type: ignore[union-attr]
    if method.penalised:
        facts["Penalty"] = (
            f"l1 = {method.l1:g}, l2 = {method.l2:g}; {np.count_nonzero(fit.coef):,} nonzero"
        )
    elif method.weight_type in (None, "frequency") and fit.df is None:
        facts["AIC, BIC"] = f"{fit.aic:,.3f}, {fit.bic:,.3f}"
    return facts


def _groups(fit: Model) -> dict[str, str]:
    counts, facts = fit._statistics.counts, {}
    if "sets" in counts:
        facts["Sets"] = f"{counts['sets']:,}"
    if effects := getattr(fit._predictor, "effects", {}):
        used = {name: np.count_nonzero(np.isfinite(own.numbers)) for name, own in effects.items()}
        facts["Absorbed"] = ", ".join(f"{name} ({count:,} levels)" for name, count in used.items())
    if "bias correction" in fit._method.route:
        facts["Bias"] = "corrected analytically"
    if rows := counts.get("rows left out"):
        lost = [
            f"{n:,} levels of {name}"
            for name, own in effects.items()
            if (n := len(own) - used[name])
        ]
        lost = lost if effects else [f"{counts['sets left out']:,} sets"]
        facts["Left out"] = f"{' and '.join([f'{rows:,} rows', *lost])}, whose outcomes are certain"
    return facts


def _rows(fit: Model) -> list[list[str]]:
    """The headings first. A very wide model shows its largest coefficients."""
    columns = _columns(fit, 0.95, bool(fit._covariance and fit._covariance.kind != UNSTATED))
    shown: Any = range(fit.coef.size)
    if len(shown) > _MOST_ROWS:
        shown = np.sort(np.argsort(-np.abs(columns["coef"]))[:50])
    marks = dict.fromkeys(fit.aliased, "aliased") | dict.fromkeys(fit.separated, "separated")
    marks |= dict.fromkeys(fit.at_bound, "at bound")
    headings = _HEADINGS if fit.df is None else _HEADINGS | {"z": "t", "p_value": "P>|t|"}
    rows = [["term", *(headings.get(name, name) for name in columns)]]
    for j in shown:
        equation, term = j // len(fit.terms), fit.terms[j % len(fit.terms)]
        label = f"{fit.classes[1 + equation]}: {term}" if fit._multinomial else term
        rows.append([label, *(_number(name, values[j]) for name, values in columns.items())])
        if (mark := marks.get(term)) and (
            term in fit.at_bound or not np.isfinite(columns["coef"][j])
        ):
            rows[-1][1] = f"{mark} {rows[-1][1]}".strip()
    return rows


def _number(column: str, value: float) -> str:
    if math.isnan(value):
        return ""
    if column == "p_value":
        return "<1e-16" if value < 1e-16 else f"{value:.1e}" if value < 1e-4 else f"{value:.4f}"
    if column == "z":
        return f"{value:.2f}"
    return f"{value:.5f}" if 1e-3 <= abs(value) < 1e5 or value == 0 else f"{value:.3e}"


def as_text(title: str, facts: dict[str, str], rows: list[list[str]], notes: list[str]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        ).rstrip()
        for row in rows
    ]
    lines.insert(1, "-" * len(lines[0]))
    blocks = [title, "\n".join(f"{name:<16}{value}" for name, value in facts.items())]
    return "\n\n".join(
        [*filter(None, blocks), "\n".join(lines), *(textwrap.fill(note, 88) for note in notes)]
    )


def as_html(title: str, facts: dict[str, str], rows: list[list[str]], notes: list[str]) -> str:
    def cell(tag: str, text: str, side: str) -> str:
        return f'<{tag} style="text-align:{side};padding:2px 10px">{html.escape(text)}</{tag}>'

    def row(cells: Sequence[str], tag: str = "td", side: str = "right") -> str:
        rest = "".join(cell(tag, text, side) for text in cells[1:])
        return f"<tr>{cell('th', cells[0], 'left')}{rest}</tr>"

    # The classes keep a notebook's maths renderer away from a $ in a name.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(title)}</strong></p>'
        f"<table>{''.join(row(fact, side='left') for fact in facts.items())}</table><br>"
        f"<table><thead>{row(rows[0], 'th')}</thead>"
        f"<tbody>{''.join(map(row, rows[1:]))}</tbody></table>"
        f"{''.join(f'<p>{html.escape(note)}</p>' for note in notes)}</div>"
    )
