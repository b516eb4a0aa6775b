"""A fit as text and as notebook HTML."""

import html
import math
import textwrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastlogit.results.fit import Fit


class Summary(str):
    """Text that shows itself without quotes, and as a table in a notebook."""

    _html: str

    @classmethod
    def of(cls, fit: "Fit") -> "Summary":
        title = f"Logistic regression of {fit.classes[1]!r} against {fit.classes[0]!r}"
        facts, table, notes = _facts(fit), _table(fit), [str(w) for w in fit.warnings]
        summary = cls(_as_text(title, facts, table, notes))
        summary._html = _as_html(title, facts, table, notes)
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def _facts(fit: "Fit") -> list[tuple[str, str]]:
    method, covariance, dropped = fit._method, fit._covariance, fit._statistics.dropped
    outcome = "converged" if fit.converged else "NOT converged"
    facts = [
        (
            "Observations",
            f"{fit.n_obs:,}" + f" ({dropped:,} incomplete rows dropped)" * (dropped > 0),
        ),
        ("Weights", method.weight_type or "none"),
        ("Covariance", covariance.kind if covariance else "none"),
        ("Solver", f"{method.solver}, {outcome} after {fit.n_iter} iterations"),
        ("Log-likelihood", f"{fit.log_likelihood:,.3f}"),
        ("Deviance", f"{fit.deviance:,.3f} (null {fit.null_deviance:,.3f})"),
    ]
    if method.l2:
        facts.append(("Penalty", f"l2 = {method.l2:g}"))
    elif method.weight_type != "sampling":
        facts.append(("AIC, BIC", f"{fit.aic:,.3f}, {fit.bic:,.3f}"))
    return facts


def _table(fit: "Fit") -> list[list[str]]:
    columns = {"coef": fit.coef}
    if fit._covariance:
        columns["std err"] = fit.std_err
    rows = [
        [
            term,
            *("" if math.isnan(values[j]) else f"{values[j]:.5g}" for values in columns.values()),
        ]
        for j, term in enumerate(fit.terms)
    ]
    return [["term", *columns], *rows]


def _as_text(
    title: str, facts: list[tuple[str, str]], table: list[list[str]], notes: list[str]
) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in table
    ]
    lines.insert(1, "-" * len(lines[0]))
    blocks = [title, "\n".join(f"{name:<16}{value}" for name, value in facts), "\n".join(lines)]
    return "\n\n".join(blocks + [textwrap.fill(note, 88) for note in notes])


def _as_html(
    title: str, facts: list[tuple[str, str]], table: list[list[str]], notes: list[str]
) -> str:
    def cell(tag: str, text: str, side: str) -> str:
        return f'<{tag} style="text-align:{side};padding:2px 10px">{html.escape(text)}</{tag}>'

    def row(cells: "list[str] | tuple[str, str]", tag: str = "td", side: str = "right") -> str:
        rest = "".join(cell(tag, text, side) for text in cells[1:])
        return f"<tr>{cell('th', cells[0], 'left')}{rest}</tr>"

    # The classes keep a notebook's maths renderer away from a $ in a name.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(title)}</strong></p>'
        f"<table>{''.join(row(fact, side='left') for fact in facts)}</table><br>"
        f"<table><thead>{row(table[0], 'th')}</thead>"
        f"<tbody>{''.join(map(row, table[1:]))}</tbody></table>"
        f"{''.join(f'<p>{html.escape(note)}</p>' for note in notes)}</div>"
    )
